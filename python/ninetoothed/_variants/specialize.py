"""Settles a kernel's compile-time values, and writes its variants."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ninetoothed._dtypes import DATA_TYPES, DataType, find_data_type
from ninetoothed._errors import KernelError
from ninetoothed._frontend.kernel import Kernel
from ninetoothed._launch.launch import Device, Parameter, Specialization, Variant
from ninetoothed._launch.steps import Path
from ninetoothed._passes.assumptions import Assumptions
from ninetoothed._passes.program import Program
from ninetoothed._symbolic.expression import TOO_INTRICATE
from ninetoothed._variants.checks import checks_of
from ninetoothed._variants.convolutions import convolution_shortcuts
from ninetoothed._variants.defaults import default_meta_values
from ninetoothed._variants.elementwise.planned import planned_variants
from ninetoothed._variants.footprints import footprint_of
from ninetoothed._variants.ladder import ladder
from ninetoothed._variants.products import BY_RULE, product_shortcuts
from ninetoothed._variants.render import render
from ninetoothed._variants.rows.parts import path_in_parts


def specialize_ahead_of_time(
    kernel: Kernel,
    *,
    devices: Iterable[Device] = ("cpu", "cuda"),
    num_warps: int | None = None,
    num_stages: int | None = None,
) -> Specialization:
    return specialize(settle_ahead_of_time(kernel), devices, num_warps, num_stages)


def settle_for_broadcasting(kernel: Kernel) -> Program:
    """The arrangement is set aside, so its blocks need not fit each other."""
    try:
        return settle_ahead_of_time(kernel)
    except KernelError:
        return settle_ahead_of_time(kernel, ignores_block_shapes=True)


def settle_ahead_of_time(kernel: Kernel, *, ignores_block_shapes: bool = False) -> Program:
    """Take the dtypes and constants that the tensors declare."""
    dtypes: list[DataType | None] = []
    constants: dict[int, Any] = {}
    with _blamed_on(kernel):
        for parameter, layout in enumerate(kernel.layouts):
            name = kernel.parameters[parameter]
            is_constant = layout.constexpr and layout.is_scalar
            dtypes.append(None if is_constant else find_data_type(layout.dtype))
            if layout.jagged_dimension is not None:
                raise KernelError(f"`{name}` is jagged, which only works just in time")
            if is_constant and layout.value is None:
                raise KernelError(
                    f"ahead of time, the constexpr `{name}` needs `Tensor(value=...)`"
                )
            if is_constant:
                constants[parameter] = layout.value
            elif dtypes[-1] is None:
                raise KernelError(
                    f"ahead of time, `{name}` needs `Tensor(dtype=...)`, and {layout.dtype!r} is "
                    f"not one of {', '.join(data_type.name for data_type in DATA_TYPES)}"
                )
        values = default_meta_values(kernel, {})
    return settle(kernel, dtypes, constants, values, ignores_block_shapes=ignores_block_shapes)


def settle(
    kernel: Kernel,
    dtypes: Sequence[DataType | None],
    constants: Mapping[int, Any],
    values: Mapping[str, int],
    **options: Any,
) -> Program:
    """`constants` holds the constexpr scalars, and `values` the compile-time symbols."""
    with _blamed_on(kernel):
        program = Program(kernel, dtypes, constants, values, **options)
        for trap in program.traps:
            trap.warn()
    return program


def specialize(
    program: Program,
    devices: Iterable[Device],
    num_warps: int | None = None,
    num_stages: int | None = None,
    *,
    on_demand: bool = False,
    only: Collection[str] | None = None,
) -> Specialization:
    """Write all variants, or `only` those of these names."""
    variants: list[Variant] = []
    writers = {device: _writer(program, device, num_warps, num_stages) for device in devices}
    shortcuts: list[Path] = []
    with _blamed_on(program.kernel):
        parameters = tuple(_parameters(program))
        for device in writers:
            for assumptions in ladder(program, device, on_demand=on_demand, by_name=bool(only)):
                if only is not None and assumptions.name not in only:
                    continue
                if assumptions.planned:
                    variants += planned_variants(program, device, on_demand=on_demand)
                    continue
                if assumptions.pieces and assumptions.pieces.parts:
                    path = path_in_parts(program, assumptions, device, parameters, writers[device])
                    shortcuts += [path] if path else []
                    continue
                variant = writers[device](assumptions)
                if variant is not None and not any(_hides(x, variant) for x in variants):
                    variants.append(variant)
        whole = Specialization(parameters, checks_of(program), program.count, tuple(variants))
        for device in writers if only is None else ():
            shortcuts += convolution_shortcuts(program, whole, device, num_warps, num_stages)
        if "cuda" in writers and (only is None or BY_RULE in only):
            # Just in time, the tiles have been chosen by timing them.
            options = num_warps, num_stages
            shortcuts += product_shortcuts(program, whole, *options, may_choose=not on_demand)
        return replace(whole, shortcuts=tuple(shortcuts))


def _writer(
    program: Program, device: Device, num_warps: int | None, num_stages: int | None
) -> Callable[[Assumptions], Variant | None]:
    # The CPU has neither, so points that differ only in them share their code.
    options = (num_warps, num_stages) if device == "cuda" else (1, 1)
    return functools.cache(lambda assumptions: render(program, assumptions, device, *options))


def _hides(earlier: Variant, later: Variant) -> bool:
    """Whether every call that could take the later variant takes the earlier one."""
    needed = {guard.condition for guard in later.guards}
    is_there = earlier.device == later.device and (later.optional or not earlier.optional)
    return is_there and all(x.condition in needed for x in earlier.guards)


def _parameters(program: Program) -> Iterator[Parameter]:
    names = program.kernel.parameters
    for parameter, layout in enumerate(program.layouts):
        name, data_type = names[parameter], program.dtypes[parameter]
        if parameter in program.constants:
            yield Parameter(name, "constant", None)
        elif layout.is_scalar:
            yield Parameter(name, "scalar", data_type)
        else:
            is_used = parameter in program.touched or parameter == program.arrays[0]
            sizes = (program.sizes(parameter, axis.size) for axis in layout.source)
            shape = tuple(size.value if size.is_constant and is_used else None for size in sizes)
            read, written = parameter in program.read, parameter in program.written
            footprint = footprint_of(program, parameter)
            yield Parameter(name, "array", data_type, shape, read, written, footprint)
    for parameter in program.jagged:
        bounds = f"{names[parameter]}_bounds"
        yield Parameter(bounds, "array", find_data_type("int64"), (None, 2), read=True)


@contextlib.contextmanager
def _blamed_on(kernel: Kernel) -> Iterator[None]:
    """Point an error that has no line of its own at the application."""
    try:
        yield
    except KernelError as error:
        raise KernelError(error.message, error.origin or kernel.application.origin) from None
    except RecursionError:
        raise KernelError(TOO_INTRICATE, kernel.application.origin) from None
