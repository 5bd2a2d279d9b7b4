"""Settles the masks that applications make for themselves: `x.offsets(d) < x.source.shape[d]`."""

from __future__ import annotations

import collections
import re
from collections.abc import Sequence
from dataclasses import replace

from ninetoothed._frontend.body import Line, Offsets, SizeQuery, Statement, Suite
from ninetoothed._specialize.addressing import Addressing
from ninetoothed._specialize.program import Program
from ninetoothed._symbolic.expression import Expression

_ASSIGNMENT = re.compile(r"(\w+)(?:: tl\.constexpr)? = (.*)")
_RESHAPED = r"(\w+)(?:\[[\w:, ]*\])?"
_COMPARISON = re.compile(rf"(?<![\w.])\(({_RESHAPED}) < (\w+)\)")


def without_settled_comparisons(program: Program, addressing: Addressing) -> Sequence[Statement]:
    """The statements, with `True` for each such comparison whose block has no mask."""
    statements = list(program.body.walk())
    assignments = [
        match for x in statements if isinstance(x, Line) and (match := _ASSIGNMENT.match(x.text))
    ]
    counts = collections.Counter(match[1] for match in assignments)
    sizes = {x.target: x.size for x in statements if isinstance(x, SizeQuery)}
    bounds: dict[str, Expression] = {}
    for query in statements:
        if isinstance(query, Offsets) and query.dimension is not None:  # noqa: SIM102
            if not addressing.trace(query.access).conditions:
                axis = program.layouts[query.access.parameter].source[query.dimension]
                bounds[query.target] = program.sizes(query.access.parameter, axis.size)
    for match in assignments:
        if counts[match[1]] == 1 and (copied := re.fullmatch(_RESHAPED, match[2])):
            for known in (sizes, bounds):
                if copied[1] in known:
                    known[match[1]] = known[copied[1]]

    def settle(match: re.Match[str]) -> str:
        offsets, name, size = match.groups()
        is_true = name in bounds and bounds[name] == (
            int(size) if size.isdigit() else sizes.get(size)
        )
        return f"tl.full({offsets}.shape, 1, tl.int1)" if is_true else match[0]

    def rewrite(statement: Statement) -> Statement:
        if isinstance(statement, Suite):
            return replace(statement, statements=list(map(rewrite, statement.statements)))
        if isinstance(statement, Line):
            return replace(statement, text=_COMPARISON.sub(settle, statement.text))
        return statement

    return list(map(rewrite, program.body.statements)) if bounds else program.body.statements
