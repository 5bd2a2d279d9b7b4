"""The shortcut that copies a convolution's inputs to scratch, with their channels last.

A convolution reads each element many times, so one more pass costs little beside what it gains. A
GPU needs aligned vectors to feed its tensor cores, and only the channels give those. The CPU does
well with either layout, as long as the image and the filters have the same one.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ninetoothed._dtypes import DataType
from ninetoothed._frontend.kernel import make_kernel
from ninetoothed._launch.launch import (
    Address,
    Device,
    Guard,
    ScalarValue,
    Specialization,
    Variant,
    size_of,
    stride_of,
)
from ninetoothed._launch.steps import Path, Real, Scratch, Step, Substitute, View
from ninetoothed._layout.tensor import Tensor
from ninetoothed._passes.alignment import VECTOR_BYTES
from ninetoothed._passes.assumptions import Assumptions
from ninetoothed._passes.program import Program
from ninetoothed._passes.windows.geometry import CHANNELS
from ninetoothed._symbolic.expression import (
    Expression,
    constant,
    equal,
    less,
    maximum,
    multiply,
    variable,
)
from ninetoothed._variants.ladder import ladder

_SIDE = 64


def copying_shortcuts(
    program: Program,
    whole: Specialization,
    device: Device,
    render: Callable[[Assumptions], Variant | None],
) -> Iterator[Path]:
    """`render` writes a variant of the program for the device."""
    inputs = sorted(program.images - program.written)
    # A kernel with shortcuts of its own has chosen its layouts.
    if not (inputs and program.dots) or program.pointers or program.kernel.shortcuts:
        return
    # The body would see the strides of the copies.
    if any(each.name in ("stride", "offsets") for each in program.operations):
        return
    ours = [x for x in ladder(program, device, on_demand=False) if x.channels_last]
    if device == "cuda":
        outputs = program.images & program.written
        name = f"{ours[0].name} but for the output"
        ours.insert(1, replace(ours[0], name=name, channels_last=frozenset(inputs), odd=outputs))
    variants = {each.name: each for each in filter(None, map(render, ours))}

    arguments: list[Any] = [_as_given(program, x) for x in range(len(whole.parameters))]
    scratch: list[Scratch] = []
    steps = []
    for parameter in inputs:
        name, given = program.kernel.parameters[parameter], arguments[parameter]
        copy = replace(given, base=len(arguments) + len(scratch), strides=_channels_last(given))
        is_there = _is_ready(given)
        size = multiply(*given.shape, given.dtype.size)
        scratch.append(Scratch(name, size, Substitute(is_there, parameter, constant(0))))
        copier = _copier(len(given.shape), given.dtype, device)
        operands = given, _with_channels_moved(copy)
        steps.append(Step(f"copy of {name}", copier, operands, condition=equal(is_there, 0)))
        arguments[parameter] = copy
    main = replace(whole, checks=(), variants=tuple(variants.values()))
    steps.append(Step(program.kernel.name, main, tuple(arguments)))
    guards = (
        *_guards(program, inputs, device),
        *(Guard(x.condition, "the shapes agree") for x in whole.checks),
    )
    yield Path(device, guards, tuple(scratch), tuple(steps))


def _guards(program: Program, inputs: list[int], device: Device) -> Iterator[Guard]:
    views = [_as_given(program, each) for each in sorted(program.images)]
    yield Guard(equal(multiply(*map(_is_ready, views)), 0), "an image has its channels first")
    is_mixed = equal(multiply(*(_is_unit(view, -1) for view in views)), 0)
    channels = (size_of(x, CHANNELS) * program.element_type(x).size for x in inputs)
    has_vectors = multiply(*(equal(each % VECTOR_BYTES, 0) for each in channels))
    pays = maximum(is_mixed, has_vectors) if device == "cuda" else is_mixed
    yield Guard(pays, "the copies pay")


def _as_given(program: Program, parameter: int) -> Any:
    """A step's argument that passes the parameter on."""
    if parameter in program.constants:
        return None
    dtype = program.element_type(parameter)
    if program.layouts[parameter].is_scalar:
        return (
            Real("scalar", value=parameter) if dtype.is_float else variable(ScalarValue(parameter))
        )
    dimensions = range(len(program.layouts[parameter].source))
    shape, strides = (tuple(of(parameter, x) for x in dimensions) for of in (size_of, stride_of))
    return View(parameter, dtype, constant(0), shape, strides)


def _channels_last(view: View) -> tuple[Expression, ...]:
    """The strides that leave no gaps."""
    batch, channels, *sides = view.shape
    batch, *sides = (multiply(channels, *sides[place:]) for place in range(len(sides) + 1))
    return batch, constant(1), *sides


def _with_channels_moved(view: View) -> View:
    shape, strides = ((x[0], *x[CHANNELS + 1 :], x[CHANNELS]) for x in (view.shape, view.strides))
    return replace(view, shape=shape, strides=strides)


def _is_unit(view: View, dimension: int) -> Expression:
    return maximum(equal(view.strides[dimension], 1), less(view.shape[dimension], 2))


def _is_ready(view: View) -> Expression:
    """Whether a parameter is laid out as its copy would be."""
    places = zip(view.shape, view.strides, _channels_last(view), strict=True)
    return multiply(
        equal(variable(Address(view.base)) % VECTOR_BYTES, 0),
        *(maximum(equal(stride, wanted), less(size, 2)) for size, stride, wanted in places),
    )


@functools.cache
def _copier(rank: int, dtype: DataType, device: Device) -> Specialization:
    # That module imports this one.
    from ninetoothed._variants.specialize import specialize_ahead_of_time

    tensors = [Tensor(rank, dtype=dtype.short_name) for _ in range(2)]
    kernel = make_kernel(_arrange_pixels, _copy, tensors, name="channels_last")
    return specialize_ahead_of_time(kernel, devices=(device,))


def _arrange_pixels(source: Tensor, target: Tensor) -> tuple[Tensor, ...]:
    source = source.permute((0, *range(CHANNELS + 1, source.ndim), CHANNELS))
    return tuple(each.flatten(end_dim=-1).tile((_SIDE, _SIDE)) for each in (source, target))


def _copy(source: Any, target: Any) -> None:
    target = source  # noqa: F841
