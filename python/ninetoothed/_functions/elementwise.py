"""Steps that copy, fill, convert and combine arrays. Each is a kernel that broadcasts."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ninetoothed._dtypes import DataType, unsigned
from ninetoothed._frontend.kernel import make_kernel
from ninetoothed._functions import strides as rules
from ninetoothed._functions import views
from ninetoothed._functions.conditions import negation, select
from ninetoothed._functions.data_types import BY_NAME
from ninetoothed._functions.sizes import as_argument, is_integer, is_number
from ninetoothed._functions.strides import Sizes
from ninetoothed._functions.trace import current, refuse
from ninetoothed._functions.views import Place
from ninetoothed._launch.launch import Device, Specialization
from ninetoothed._launch.steps import Step, Substitute
from ninetoothed._layout.tensor import Tensor
from ninetoothed._symbolic.expression import Expression
from ninetoothed._variants.elementwise import specialize_with_broadcasting
from ninetoothed._variants.specialize import settle_for_broadcasting

Operand = Place | tuple[Any, DataType]
"""An array, or a number with the dtype to pass it in."""

_BLOCK = 1024


def run(
    name: str,
    application: Callable[..., None],
    output: Place,
    inputs: Sequence[Operand],
    condition: Expression | None = None,
) -> None:
    """The application takes the output, and then the inputs, which are stretched to its shape."""
    trace = current()
    output = output if output.shape else views.unsqueeze(output, 0)
    arguments: list[Any] = [output]
    kinds = [(len(output.shape), output.dtype)]
    for each in inputs:
        if isinstance(each, Place):
            arguments.append(views.expand(each, output.shape))
            kinds.append((len(output.shape), each.dtype))
        else:
            arguments.append(as_argument(each[0]))
            kinds.append((0, each[1]))
    trace.count_launch()
    if not trace.setting.is_rehearsal:
        specialization = _specialization(name, application, tuple(kinds), trace.setting.device)
        trace.add_step(Step(name, specialization, tuple(arguments), condition=condition))


@functools.lru_cache(maxsize=256)
def _specialization(
    name: str,
    application: Callable[..., None],
    kinds: tuple[tuple[int, DataType], ...],
    device: Device,
) -> Specialization:
    def arrangement(*tensors: Tensor) -> list[Tensor]:
        return [each.flatten().tile((_BLOCK,)) if each.ndim else each for each in tensors]

    tensors = [Tensor(rank, dtype=dtype.short_name) for rank, dtype in kinds]
    kernel = make_kernel(arrangement, application, tensors, name=name)
    return specialize_with_broadcasting(settle_for_broadcasting(kernel), [device])


def copy(source: Place, target: Place, condition: Expression | None = None) -> None:
    from ninetoothed._functions import applications

    while len(source.shape) > len(target.shape) and source.shape[0] == 1:
        source = views.squeeze(source, [0])
    if source.dtype == target.dtype:
        # Copies of one width share their code.
        bits = unsigned(source.dtype.size)
        source, target = replace(source, dtype=bits), replace(target, dtype=bits)
    application = applications.conversion(source.dtype, target.dtype)
    run("copy", application, target, [source], condition)


def fill(target: Place, value: Any) -> None:
    from ninetoothed._functions import applications

    if isinstance(value, Place) and not value.shape:
        copy(value, target)
        return
    if not is_number(value):
        refuse(f"an array is filled with a number, not {value!r}")
    if type(value) in (int, bool, float) and str(value) in ("0", "0.0", "False"):
        # Zero has the same bits in every dtype.
        target, value = replace(target, dtype=unsigned(target.dtype.size)), 0
    kind = BY_NAME["int64" if is_integer(value) else "float64"]
    if target.dtype.name == "float32":
        kind = target.dtype
    trace = current()
    start = len(trace.steps)
    run("fill", applications.conversion(kind, target.dtype), target, [(value, kind)])
    trace.fills += trace.steps[start:]


def cloned(place: Place, data_type: DataType, strides: Sizes | None) -> Place:
    clone = views.allocate(place.shape, data_type, strides)
    copy(place, clone)
    return clone


def contiguous(place: Place) -> Place:
    strides = rules.row_major(place.shape)
    return _viewed_or_copied(place, place.is_contiguous, place.shape, strides)


def reshape(place: Place, wanted: Sizes) -> Place:
    shape = views.settled_shape(place, wanted)
    is_possible, strides = rules.viewed(place.shape, place.strides, shape)
    return _viewed_or_copied(place, is_possible, shape, strides)


def _viewed_or_copied(place: Place, is_possible: Expression, shape: Sizes, strides: Sizes) -> Place:
    """One path serves both cases, with a scratch array that is the original if it can be."""
    trace = current()
    low, high = trace.facts.bounds(is_possible)
    dense = rules.row_major(shape)
    if low == high:
        if low:
            return replace(place, shape=shape, strides=strides)
        return replace(cloned(place, place.dtype, None), shape=shape, strides=dense)
    substitute = Substitute(is_possible, place.base, place.offset)
    either = views.allocate(place.shape, place.dtype, substitute=substitute)
    copy(place, either, negation(is_possible))
    strides = tuple(select(is_possible, a, b) for a, b in zip(strides, dense, strict=True))
    return replace(either, shape=shape, strides=strides, name=place.name, is_whole=place.is_whole)
