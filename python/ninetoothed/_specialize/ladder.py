"""Which variants a program gets, fastest first."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

from ninetoothed._frontend.body import Load, Suite, walk
from ninetoothed._specialize.addressing import Addressing
from ninetoothed._specialize.assumptions import Assumptions
from ninetoothed._specialize.launch import Device
from ninetoothed._specialize.program import Program
from ninetoothed._specialize.variables import lanes_of

_MOST_TRANSPOSED_PARAMETERS = 3


def ladder(program: Program, device: Device, *, on_demand: bool) -> Iterator[Assumptions]:
    """`on_demand` is for variants that are compiled when first needed, so that more are free."""
    on_gpu = device == "cuda"
    # The offsets of a jagged tensor are data, which no guard can bound.
    narrow = on_gpu and not program.jagged
    contiguous = Assumptions("contiguous", unit_stride=True, gaps=0, bits=32 if narrow else 64)
    best = replace(contiguous, shared_grid=True)
    if on_gpu:
        best = replace(best, name="aligned", aligned=True)
    if _is_linear(program, best):
        # Without divisions 64 bits cost nothing, and then one kernel serves every size.
        yield replace(best, bits=64, unmasked_interior=on_gpu and not program.has_loop)
    else:
        yield best

    if program.flattens:
        yield replace(best, name=f"{best.name} rows", gaps=1)
    for transposed in _transpositions(program, on_demand):
        names = " and ".join(program.kernel.parameters[parameter] for parameter in transposed)
        yield replace(
            best, name=f"{best.name}, {names} transposed", transposed=frozenset(transposed)
        )
    if on_demand:
        yield replace(best, name=f"{best.name}, own grids", shared_grid=False)
    if on_gpu:
        yield contiguous
    if on_demand:
        yield Assumptions("strided", gaps=1, bits=contiguous.bits)

    yield Assumptions("general", any_count=True)
    if program.sees_source:
        yield Assumptions("huge", visible_bits=64, any_count=True)


def _is_linear(program: Program, assumptions: Assumptions) -> bool:
    addressing = Addressing(program, assumptions)
    offsets = (addressing.place(transfer.access).offset for transfer in program.transfers)
    return not program.has_dot and not any(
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
    elif program.has_dot:
        loops = [x for x in program.body.walk() if isinstance(x, Suite) and x.is_loop]
        streamed = {x.access.parameter for x in walk(loops) if isinstance(x, Load)}
        for parameter in matrices:
            if parameter in streamed and len(program.layouts[parameter].source) <= 3:
                yield (parameter,)


def _is_matrix(program: Program, parameter: int) -> bool:
    """Whether its blocks run along its last two dimensions, each on an axis of its own."""
    source = program.layouts[parameter].source
    addressing = Addressing(program, Assumptions("general"))
    for access in program.accesses(parameter) if len(source) >= 2 else ():
        indices = addressing.trace(access).indices
        rows, columns = (lanes_of(indices[axis]) for axis in source[-2:])
        if len(rows) == len(columns) == 1 and rows != columns:
            return True
    return False
