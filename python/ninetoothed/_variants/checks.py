"""What a checked call must satisfy, beyond its ranks, dtypes and fixed sizes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ninetoothed._launch.launch import Check, size_of
from ninetoothed._layout.axes import Affine
from ninetoothed._passes.program import Program
from ninetoothed._passes.variables import at_longest
from ninetoothed._symbolic.expression import Expression, equal, multiply
from ninetoothed._symbolic.symbol import Symbol


def checks_of(program: Program) -> tuple[Check, ...]:
    checks: dict[Expression, Check] = {}
    kinds = (_tile_sizes, _shared_symbols, _tiled_alike, _counts)
    for check in (check for kind in kinds for check in kind(program)):
        if check.condition != 1:
            checks.setdefault(check.condition, check)
    return tuple(checks.values())


def _tile_sizes(program: Program) -> Iterator[Check]:
    """A symbol may turn out to be 0, which would give no programs and so silently do nothing."""
    for parameter in program.touched:
        for definition in program.layouts[parameter].definitions:
            if not isinstance(definition, Affine) or len(definition.terms) != 2:
                continue
            inner, _ = definition.terms[1]
            size = at_longest(program.sizes(parameter, inner.size))
            if size.is_constant and size.value <= 0:
                yield Check(
                    equal(at_longest(program.sizes(parameter, definition.axis.size)), 0),
                    f"{program.kernel.parameters[parameter]} is tiled by "
                    f"`{program.kernel.spell(inner.size)}`, which must be positive, "
                    f"but is {size.value}",
                )


def _shared_symbols(program: Program) -> Iterator[Check]:
    names = program.kernel.parameters
    for parameter in program.touched:
        for dimension, axis in enumerate(program.layouts[parameter].source):
            size = axis.size
            if not isinstance(size, Symbol):
                continue
            if not all(str(name) in program.sizes.places for name in size.names()):
                continue
            actual, wanted = size_of(parameter, dimension), at_longest(program.sizes(None, size))
            if not wanted.is_constant:
                symbol = program.kernel.spell(size)
                yield Check(
                    equal(actual, wanted),
                    f"dimension {dimension} of {names[parameter]} has size {{}}, but is declared "
                    f"as `{symbol}`, which another size makes {{}}",
                    (actual, wanted),
                )


def _tiled_alike(program: Program) -> Iterator[Check]:
    names = program.kernel.parameters
    firsts: dict[Any, int] = {}
    for parameter in program.touched:
        layout = program.layouts[parameter]
        if layout.tiling is None:
            continue
        first = firsts.setdefault(repr(layout.tiling), parameter)
        ours, theirs = (
            [size_of(i, dimension) for dimension in range(len(program.layouts[i].source))]
            for i in (parameter, first)
        )
        what = "shape"
        if len(ours) != len(theirs):
            ours, theirs, what = [multiply(*ours)], [multiply(*theirs)], "number of elements"
        message = f"{names[first]} and {names[parameter]} are tiled alike, so need the same {what}"
        for a, b in zip(ours, theirs, strict=True):
            yield Check(equal(a, b), message, compares_shapes=True)


def tile_counts(program: Program) -> dict[int, Expression]:
    """For each parameter whose arrangement is used, how many programs it has tiles for."""
    return {
        parameter: multiply(*program.outer_shape(parameter))
        for parameter in program.touched
        if not all(access.in_source for access in program.accesses(parameter))
    }


def _counts(program: Program) -> Iterator[Check]:
    names = program.kernel.parameters
    for parameter, count in tile_counts(program).items():
        yield Check(
            equal(count, program.count),
            f"{names[program.arrays[0]]} is arranged into {{}} programs, but {names[parameter]} "
            "into {}; if that is intended, build with UNCHECKED_SHAPES",
            (program.count, count),
            compares_shapes=True,
        )
