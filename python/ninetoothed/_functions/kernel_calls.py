"""A traced call of a kernel from `make` or `jit`."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ninetoothed._dtypes import DataType, find_data_type
from ninetoothed._frontend.kernel import Kernel
from ninetoothed._functions import shadows
from ninetoothed._functions.arrays import Array, place_of
from ninetoothed._functions.data_types import BY_NAME, in_triton
from ninetoothed._functions.reachable import reachable
from ninetoothed._functions.shortcuts import add_shortcuts
from ninetoothed._functions.sizes import (
    as_argument,
    bounds_of,
    expression_of,
    is_number,
    python_type_of,
    value_of,
)
from ninetoothed._functions.trace import current, refuse
from ninetoothed._launch.launch import Device, Specialization
from ninetoothed._launch.steps import Step
from ninetoothed._passes.program import Program
from ninetoothed._symbolic.expression import at_most, minimum
from ninetoothed._variants.specialize import settle

Defaults = Callable[[Mapping[str, int], Device], Mapping[str, int]]
"""The values of a kernel's meta symbols, given those of its constexpr ones."""
Specializer = Callable[[Program, Device], Specialization]

_made: weakref.WeakKeyDictionary[Kernel, dict[object, Specialization]] = weakref.WeakKeyDictionary()


def call_kernel(
    kernel: Kernel, values: Sequence[Any], defaults: Defaults, specialize: Specializer
) -> None:
    """`values` has one for each parameter, and then one for each constexpr Symbol."""
    trace = current()
    trace.count_launch()
    arguments: list[Any] = []
    dtypes: list[DataType | None] = []
    constants: dict[int, Any] = {}
    for position, (name, layout) in enumerate(zip(kernel.parameters, kernel.layouts, strict=True)):
        value, subject = values[position], f"`{name}` of the kernel {kernel.name}"
        if layout.is_scalar and layout.constexpr:
            constants[position] = in_triton(value_of(value, f"the constexpr {subject}"))
            arguments.append(None)
            dtypes.append(None)
        elif layout.is_scalar:
            if not is_number(value):
                refuse(f"{subject} is a scalar, so needs a number. For an array, use `Tensor(1)`.")
            arguments.append(as_argument(value))
            dtypes.append(find_data_type(layout.dtype) or _scalar_type(value, subject))
        else:
            arguments.append(place_of(value))
            if not isinstance(value, Array) or value.dim() != len(layout.source):
                refuse(
                    f"{subject} needs an array of {len(layout.source)} dimensions, not {value!r}"
                )
            if layout.jagged_dimension is not None:
                refuse(f"{subject} is jagged, which an operator function's arrays cannot be")
            dtypes.append(value.data_type)

    known = {
        str(symbol): value_of(value, f"the constexpr `{name}`")
        for (name, symbol), value in zip(
            kernel.keywords.items(), values[len(dtypes) :], strict=True
        )
    }
    for name, (position, dimension) in kernel.constexpr_sizes.items():
        purpose = f"the constexpr size of `{kernel.parameters[position]}`"
        known[name] = value_of(values[position].size(dimension), purpose)
    if trace.setting.is_rehearsal:
        return

    device, architectures = trace.setting.device, trace.setting.architectures
    floats = [x for x, dtype in enumerate(dtypes) if dtype and type(values[x]) is float]
    key = (device, architectures, tuple(dtypes), repr(constants), repr(known), tuple(floats))
    made = _made.setdefault(kernel, {})
    if key not in made:
        with shadows.conversions(False):
            every = {**known, **defaults(known, device)}
            program = settle(kernel, dtypes, constants, every, python_floats=floats)
            made[key] = add_shortcuts(specialize(program, device), program, architectures)
    module = kernel.application.python.__module__.rpartition(".")[2]
    name = module if kernel.name == "application" else kernel.name
    step = made[key]
    # A shortcut has many paths, and knows too little of its arrays to make this worth the time.
    if not trace.setting.is_shortcut:
        step = reachable(step, arguments, trace.facts)
    trace.add_step(Step(name, step, tuple(arguments), trace.setting.checks_shapes))


def _scalar_type(value: Any, subject: str) -> DataType:
    """As in a just-in-time call, where the value decides."""
    if declared := getattr(value, "data_type", None):
        return declared  # type: ignore[no-any-return]
    if python_type_of(value) is not int:
        return BY_NAME["bool" if python_type_of(value) is bool else "float32"]
    low, high = bounds_of(value)
    if high < -(2**31) or low >= 2**31:
        return BY_NAME["int64" if low < 2**63 else "uint64"]
    whole = expression_of(value)
    current().require(
        minimum(at_most(-(2**31), whole), at_most(whole, 2**31 - 1)),
        f"{subject} is {value}, which needs more than 32 bits: declare it with `dtype=int64`",
    )
    return BY_NAME["int32"]
