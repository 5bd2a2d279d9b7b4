"""The guards of a row variant: how long the rows are, and how they lie in memory."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ninetoothed._ir.nodes import Access
from ninetoothed._passes.addressing import PROGRAM_ID
from ninetoothed._passes.assumptions import InapplicableError, Pieces
from ninetoothed._passes.lowering import Lowering
from ninetoothed._passes.rows.geometry import Row, Span
from ninetoothed._passes.variables import ProgramId, is_uniform
from ninetoothed._symbolic.expression import (
    Expression,
    add,
    at_most,
    constant,
    equal,
    less,
    maximum,
    multiply,
    substitute,
)

# Positions in a row have 32 bits.
_LONGEST_ROW = 2**30


@dataclass(frozen=True)
class Layouts:
    spans: dict[Access, Span]
    """With 1 for each stride that must be 1."""
    in_step: list[Access]
    """The rows whose middles are aligned. The first decides where the middle starts."""
    shifted: list[Access]
    """The rows that start aligned, though the middle does not."""


def require_layouts(lowering: Lowering, row: Row, pieces: Pieces) -> Layouts:
    require = lowering.addressing.require
    longest = sum(pieces.widths) + (row.vector - 1 if pieces.peeled else 0)
    longest = _LONGEST_ROW if pieces.streamed else longest
    require(at_most(row.length, longest), f"rows have at most {longest} elements")
    for guard in pieces.guards:
        require(guard.condition, guard.description)
    spans = {access: _with_unit_stride(lowering, row, pieces, access) for access in row.spans}
    along = {access: x for access, x in spans.items() if access.parameter not in pieces.across}
    if pieces.across:
        # Each thread needs only a few elements of a row that all the others share.
        along = {access: span for access, span in along.items() if not is_uniform(span.start)}
    in_step: list[Access] = []
    shifted: list[Access] = []
    if pieces.aligned and along:
        in_step, shifted = _require_alignment(lowering, row, pieces, along)
    for guard in row.guards:
        require(guard.condition, guard.description)
    return Layouts(spans, in_step, shifted)


def _with_unit_stride(lowering: Lowering, row: Row, pieces: Pieces, access: Access) -> Span:
    span, require = row.spans[access], lowering.addressing.require
    name = lowering.program.kernel.parameters[access.parameter]
    if access.parameter in pieces.across:
        coefficients = _coefficients(span.start)
        fastest = next(filter(_counts_programs, coefficients), None)
        if fastest is None:
            raise InapplicableError
        are_neighbours = equal(coefficients[fastest], 1) * equal(equal(span.step, 1), 0)
        require(are_neighbours, f"the rows of {name} lie side by side")
        terms = (x if x == fastest else x * factor for x, factor in coefficients.items())
        return replace(span, start=add(*terms))
    is_contiguous = maximum(equal(span.step, 1), less(row.length, 2))
    require(is_contiguous, f"the rows of {name} have stride 1")
    return replace(span, step=constant(1))


def _require_alignment(
    lowering: Lowering, row: Row, pieces: Pieces, spans: dict[Access, Span]
) -> tuple[list[Access], list[Access]]:
    require, written, vector = lowering.addressing.require, lowering.program.written, row.vector
    in_step = sorted(spans, key=lambda access: access.parameter not in written)
    shifted = []
    if pieces.peeled:
        require(less(vector, row.length), f"rows have more than {vector} elements")
        wanted = _coefficients(spans[in_step[0]].start)
        first_input = next(iter(spans)).parameter
        in_step = [
            access
            for access in in_step
            if (access.parameter in {first_input, *written} or pieces.inputs_in_step)
            and is_uniform(spans[access].start) == is_uniform(spans[in_step[0]].start)
        ]
        if pieces.inputs_in_step:
            shifted = [x for x in spans if x not in in_step and is_uniform(spans[x].start)]
            shifted = [x for x in shifted if x.parameter not in written]
    else:
        require(equal(row.length % vector, 0), f"the rows' length is a multiple of {vector}")
        wanted = {}
    for access in (*in_step, *shifted):
        wanted = {} if access in shifted else wanted
        own = _coefficients(spans[access].start)
        name = lowering.program.kernel.parameters[access.parameter]
        for factor in {**wanted, **own}:
            gap = own.get(factor, constant(0)) - wanted.get(factor, 0)
            how = "as far off alignment as the others" if wanted else "aligned"
            is_in_step = equal(gap % vector, 0)
            if substitute(factor, {ProgramId(): 0}) == 0:
                # A lone row has no next one, and the launcher gives it any stride.
                is_in_step = maximum(is_in_step, less(row.count, 2))
            require(is_in_step, f"the rows of {name} are {how}")
        lowering.align_address(access.parameter)
    return in_step, shifted


def _counts_programs(value: Expression) -> bool:
    """Whether it rises by one from each program to the next, but for starting again."""
    return value == PROGRAM_ID or (value.operation == "modulo" and value.operands[0] == PROGRAM_ID)


def _coefficients(start: Expression) -> dict[Expression, Expression]:
    """An offset as a sum: for each part that varies with the program, its uniform factor."""
    coefficients: dict[Expression, Expression] = {}
    for term in start.operands if start.operation == "add" else (start,):
        factors = term.operands if term.operation == "multiply" else (term,)
        varying = multiply(*(x for x in factors if not is_uniform(x)))
        uniform = multiply(*filter(is_uniform, factors))
        coefficients[varying] = uniform + coefficients.get(varying, 0)
    return coefficients
