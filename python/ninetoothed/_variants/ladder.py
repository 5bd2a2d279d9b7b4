"""Which variants a program gets, fastest first."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ninetoothed._ir.nodes import walk
from ninetoothed._launch.launch import Device
from ninetoothed._layout.axes import Affine, Split
from ninetoothed._passes import effects
from ninetoothed._passes.addressing import Addressing
from ninetoothed._passes.assumptions import Assumptions
from ninetoothed._passes.prefetching import matrices_by_vectors
from ninetoothed._passes.program import Program
from ninetoothed._passes.rows.geometry import row_of
from ninetoothed._passes.variables import lanes_of
from ninetoothed._variants.cpu_tiles import with_cpu_tiles
from ninetoothed._variants.defaults import largest_block
from ninetoothed._variants.images import image_variants
from ninetoothed._variants.rows import row_variants, takes_any_length

_MOST_TRANSPOSED_PARAMETERS = 3
_BAND = 16
_LEAST_DESCRIBED_TILE = 128 * 256


def ladder(
    program: Program, device: Device, *, on_demand: bool, by_name: bool = False
) -> Iterator[Assumptions]:
    """`on_demand` is for variants that are compiled when first needed, so that more are free.

    `by_name` is for a caller that takes only some, so that none can stand in for another.
    """
    on_gpu = device == "cuda"
    # The offsets of a jagged tensor are data, which no guard can bound.
    narrow = on_gpu and not program.jagged
    contiguous = Assumptions("contiguous", unit_stride=True, gaps=0, bits=32 if narrow else 64)
    # Triton pipelines only those operands of a `dot` that come straight from a load.
    contiguous = replace(contiguous, loads_once=on_gpu and not program.dots)
    best = replace(contiguous, shared_grid=True)
    if on_gpu:
        prefetched = tuple(matrices_by_vectors(program))
        best = replace(best, name="aligned", aligned=True, prefetched=prefetched)
    is_product = on_gpu and bool(program.dots) and shares_rows_and_columns(program)
    if is_product:
        best = replace(best, band=_BAND)
    transposed = [_transposed(program, best, x) for x in _transpositions(program, on_demand)]

    def tiled(base: Assumptions) -> Iterable[Assumptions]:
        return [base] if on_gpu else with_cpu_tiles(program, base)

    yield from row_variants(program, device, on_demand=on_demand)
    if is_product and narrow and largest_block(program) >= _LEAST_DESCRIBED_TILE:
        yield from (_with_descriptors(program, x) for x in (best, *transposed))
    if on_gpu and _loops_over_tiles(program) and (on_demand or not program.flattens):
        # Ahead of time, only the transposition that a linear layer's weight has.
        yield from map(_with_whole_tiles, (best, *(transposed if on_demand else transposed[-1:])))

    if program.images:
        yield from image_variants(program, best, on_demand)
    elif takes_any_length(program) and not (on_demand or by_name):
        pass  # The row variants have left it no call.
    elif _is_linear(program, best):
        # Without divisions 64 bits cost nothing, and then one kernel serves every size.
        yield replace(best, bits=64, unmasked_interior=on_gpu and not program.loops)
    else:
        yield from tiled(best)

    if program.flattens and (on_demand or not program.images):
        yield replace(best, name=f"{best.name} rows", gaps=1)
    yield from (each for base in transposed for each in tiled(base))
    yield Assumptions("planned", planned=True)
    if on_demand:
        yield replace(best, name=f"{best.name}, own grids", shared_grid=False)
    if on_gpu and (on_demand or not program.images):
        yield contiguous
    if on_demand:
        yield Assumptions("strided", gaps=1, bits=contiguous.bits)

    yield Assumptions("general", any_count=True)
    if program.sees_source or program.sees_long_level:
        yield Assumptions("huge", visible_bits=64, any_count=True)


def _transposed(program: Program, base: Assumptions, parameters: tuple[int, ...]) -> Assumptions:
    names = " and ".join(program.kernel.parameters[parameter] for parameter in parameters)
    return replace(base, name=f"{base.name}, {names} transposed", transposed=frozenset(parameters))


def _with_descriptors(program: Program, base: Assumptions) -> Assumptions:
    """A persistent grid only pays if the copy engine stores a tile while the next one starts."""
    is_small = all(program.element_type(parameter).size <= 2 for parameter in program.written)
    name = base.name.replace("aligned", "descriptors", 1)
    return replace(base, name=name, in_range=True, descriptors=True, persistent=is_small)


def _with_whole_tiles(base: Assumptions) -> Assumptions:
    name = base.name.replace("aligned", "whole tiles", 1)
    return replace(base, name=name, in_range=True, whole_tiles=True)


def _loops_over_tiles(program: Program) -> bool:
    row = row_of(program)
    return bool(program.dots or program.loops) and not (row and row.analysis.merges_turns)


def streamed_by(program: Program) -> set[int]:
    """The parameters that loops read."""
    return effects.parameters_in(walk(program.loops), "read")


def shares_rows_and_columns(program: Program) -> bool:
    """Whether the programs of a row of the grid share one input, and those of a column another."""
    rank = len(program.outer_shape(program.arrays[0]))
    shared = set()
    for layout in (program.layouts[parameter] for parameter in streamed_by(program)):
        used = {x.flat for x in layout.definitions if isinstance(x, Split)}
        used |= {axis for x in layout.definitions if isinstance(x, Affine) for axis, _ in x.terms}
        shared |= {position for position, axis in enumerate(layout.levels[0]) if axis not in used}
    return not program.sees_grid and shared >= {rank - 2, rank - 1}


def _is_linear(program: Program, assumptions: Assumptions) -> bool:
    addressing = Addressing(program, assumptions)
    offsets = (addressing.place(transfer.access).offset for transfer in program.transfers)
    return not program.dots and not any(
        node.operation in ("floor_divide", "modulo") or len(lanes_of(node)) > 1
        for offset in offsets
        for node in offset.walk()
    )


def _transpositions(program: Program, on_demand: bool) -> Iterator[tuple[int, ...]]:
    """Ahead of time, only what an engine needs: one operand of a matrix product at a time."""
    matrices = [parameter for parameter in program.touched if _is_matrix(program, parameter)]
    if on_demand:
        matrices = matrices[:_MOST_TRANSPOSED_PARAMETERS]
        for count in range(1, len(matrices) + 1):
            yield from itertools.combinations(matrices, count)
    elif program.dots:
        streamed = streamed_by(program)
        for parameter in matrices:
            if parameter in streamed and len(program.layouts[parameter].source) <= 3:
                yield (parameter,)


def _is_matrix(program: Program, parameter: int) -> bool:
    """Whether its blocks run along its last two dimensions, each on an axis of its own."""
    source = program.layouts[parameter].source
    for access in program.accesses(parameter) if len(source) >= 2 else ():
        indices = program.general.trace(access).indices
        rows, columns = (lanes_of(indices[axis]) for axis in source[-2:])
        if len(rows) == len(columns) == 1 and rows != columns:
            return True
    return False
