"""The shortcuts of a matrix product on the GPU, which suit its tiles to the call's sizes.

A kernel that leaves its block sizes open is built with several tiles. With any tile, its depth is
split where there would be too few programs.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ninetoothed._errors import KernelError
from ninetoothed._ir import types
from ninetoothed._ir.nodes import producers_in
from ninetoothed._launch.launch import Guard, Specialization
from ninetoothed._launch.steps import Path, Step
from ninetoothed._passes.assumptions import Assumptions
from ninetoothed._passes.depth import elements_of_sums, product_loops
from ninetoothed._passes.program import Program
from ninetoothed._symbolic.expression import Expression, at_most, minimum
from ninetoothed._symbolic.symbol import Symbol
from ninetoothed._variants import product_costs
from ninetoothed._variants.ladder import ladder, shares_rows_and_columns, streamed_by
from ninetoothed._variants.product_costs import Tile
from ninetoothed._variants.render import render
from ninetoothed._variants.space import values_of
from ninetoothed._variants.split_depth import fitting, split_paths
from ninetoothed._variants.steps import as_given, shapes_agree

BY_RULE = "tiles by rule"
"""Among the names of the only variants to build, it stands for these shortcuts."""

_WARP_GROUP_ROWS = 64


@dataclass(frozen=True)
class _Choice:
    program: Program
    tile: Tile
    parts: Expression
    cost: Expression


def product_shortcuts(
    program: Program,
    whole: Specialization,
    num_warps: int | None,
    num_stages: int | None,
    *,
    may_choose: bool,
) -> Iterator[Path]:
    # A kernel with shortcuts of its own has made these choices.
    if program.kernel.shortcuts or not _is_product(program):
        return
    choices = list(_choices(program)) if may_choose else []
    if not choices and elements_of_sums(program.body) <= product_costs.LARGEST_SPLIT_TILE:
        parts, _ = product_costs.best_split(program)
        ours = _ladder(program, is_last=False)
        yield from split_paths(program, whole, ours, parts, (), num_warps, num_stages)[:1]
    for position, choice in enumerate(choices):
        # If a GPU has no code for the best, the call thus takes the best of those that follow.
        least = functools.reduce(minimum, (each.cost for each in choices[position:]))
        guards = [Guard(at_most(choice.cost, least), "no smaller tile would be faster")]
        warps = num_warps or choice.tile.warps
        stages = choice.tile.stages if num_stages is None else num_stages
        if choice.tile.splits:
            ours = _ladder(choice.program, is_last=choice is choices[-1])
            paths = split_paths(choice.program, whole, ours, choice.parts, guards, warps, stages)
            yield from paths[-1:] if choice.parts == 1 else paths
        elif path := _whole_path(choice.program, whole, guards, warps, stages):
            yield path


def _is_product(program: Program) -> bool:
    if not program.dots or program.jagged or program.images or program.flattens:
        return False
    loops = product_loops(program.body)
    is_matrix = all(len(x.shape) == 2 for loop in loops for x in loop.results)
    return bool(loops) and is_matrix and shares_rows_and_columns(program)


def _choices(program: Program) -> Iterator[_Choice]:
    """Each side gets the value nearest to the tile's that its symbol allows."""
    symbols = open_sides(program)
    nearest: dict[tuple[bool, tuple[tuple[str, int], ...]], tuple[int, Tile]] = {}
    for tile in product_costs.tiles_for(program) if any(symbols) else ():
        # One symbol for several sides takes the shortest of them.
        wishes = sorted(zip(symbols, tile[:3], strict=True), key=lambda pair: -pair[1])
        values = {str(x): _nearest(x, side) for x, side in wishes if x is not None}
        misses = sum(x is None or values[str(x)] != side for x, side in wishes)
        if tile.is_lean and misses:
            continue
        # Of tiles that come to the same, the one that suits best gives the warps and stages.
        key = tile.is_lean, tuple(sorted(values.items()))
        if key not in nearest or misses <= nearest[key][0]:
            nearest[key] = misses, tile
    for (_, chosen), (_, tile) in nearest.items():
        with contextlib.suppress(KernelError):
            other = program.with_values(dict(chosen))
            if _is_product(other):
                yield _Choice(other, tile, *product_costs.parts_and_cost(other, tile))


def _nearest(symbol: Symbol, wish: int) -> int:
    return min(values_of(symbol), key=lambda value: max(value / wish, wish / value))


def open_sides(program: Program) -> tuple[Symbol | None, ...]:
    """The meta symbols that are the rows, the columns and the depth of the tiles, if any are."""
    by_name = {str(each): each for each in program.kernel.meta_symbols}

    def sides(parameter: int) -> list[str]:
        sizes = (axis.size for axis in program.layouts[parameter].levels[-1])
        return [str(size) for size in sizes if program.sizes(parameter, size) != 1]

    outputs = [each for each in map(sides, sorted(program.written)) if len(each) == 2]
    if not outputs:
        return None, None, None
    others = {name for each in streamed_by(program) for name in sides(each)} - set(outputs[0])
    return *map(by_name.get, outputs[0]), by_name.get(others.pop()) if len(others) == 1 else None


def _ladder(program: Program, is_last: bool) -> list[Assumptions]:
    """Aligned operands, of which the last may be transposed, as a linear layer's weight is."""
    aligned = [x for x in ladder(program, "cuda", on_demand=False) if x.name.startswith("aligned")]
    producers, streamed = producers_in(program.body), streamed_by(program)
    # An operand that is worked out in registers can only be the left one.
    operands = [producers.get(x) for dot in program.dots for x in dot.operands[:2]]
    is_read = all(
        x and x.name == "read" and types.is_narrow_float(x.result.dtype) for x in operands
    )
    rows, columns = program.dots[0].result.shape[-2:]
    has_few_rows = rows < _WARP_GROUP_ROWS
    ours = [
        replace(
            each,
            in_range=True,
            flipped=is_read and has_few_rows and columns >= _WARP_GROUP_ROWS,
            prefetched=tuple(sorted(streamed - program.written)),
            # So small a result gains nothing from wide stores, and may then have any layout.
            odd=frozenset(program.touched) - streamed if has_few_rows else frozenset(),
        )
        for each in dict.fromkeys((aligned[0], aligned[-1]))
    ]
    if is_last and (last := ours[-1]).transposed:
        # Of the kernel's own variants, only the general one would take such a call.
        ours.append(replace(last, name=last.name.replace("aligned", "contiguous"), aligned=False))
    return ours


def _whole_path(
    program: Program, whole: Specialization, guards: list[Guard], num_warps: int, num_stages: int
) -> Path | None:
    """For a large tile, whose parts would be too slow to add."""
    every = list(ladder(program, "cuda", on_demand=False))
    wanted = [x for x in every if x.descriptors] or [
        replace(x, in_range=True) for x in every if x.name.startswith("aligned")
    ]
    variants = tuple(
        filter(None, (render(program, x, "cuda", num_warps, num_stages) for x in wanted))
    )
    if not variants:
        return None
    kernel = Specialization(whole.parameters, (), program.count, tuple(map(fitting, variants)))
    arguments = tuple(as_given(program, each) for each in range(len(whole.parameters)))
    step = Step(program.kernel.name, kernel, arguments)
    return Path("cuda", (*guards, *shapes_agree(whole)), steps=(step,))
