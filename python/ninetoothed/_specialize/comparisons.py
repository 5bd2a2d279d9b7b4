"""Settles the masks that applications make for themselves: `x.offsets(d) < x.source.shape[d]`."""

from __future__ import annotations

import ast
import collections
from collections.abc import Sequence
from dataclasses import replace

from ninetoothed._frontend.body import Line, Offsets, SizeQuery, Statement, Suite, assigned_names
from ninetoothed._specialize.addressing import Addressing
from ninetoothed._specialize.program import Program
from ninetoothed._symbolic.expression import Expression, constant


def without_settled_comparisons(program: Program, addressing: Addressing) -> Sequence[Statement]:
    """The statements, with `True` for each such comparison whose block has no mask."""
    statements = program.body.statements
    bounds: dict[str, Expression] = {}
    for query in program.body.walk():
        if not isinstance(query, Offsets) or query.dimension is None:
            continue
        if not addressing.trace(query.access).conditions:
            axis = program.layouts[query.access.parameter].source[query.dimension]
            bounds[query.target] = program.sizes(query.access.parameter, axis.size)
    if not bounds:
        return statements
    sizes = {x.target: x.size for x in program.body.walk() if isinstance(x, SizeQuery)}
    return _Settler(statements, bounds, sizes).rewrite(statements)


class _Settler:
    """Only trusts a variable that is assigned in one place, since no branch or loop changes it."""

    def __init__(
        self,
        statements: Sequence[Statement],
        bounds: dict[str, Expression],
        sizes: dict[str, Expression],
    ) -> None:
        """`bounds` holds what some variables are below in every lane, and `sizes` what some are."""
        self._assignments = collections.Counter(assigned_names(statements))
        self._bounds, self._sizes = bounds, sizes

    def rewrite(self, statements: Sequence[Statement]) -> list[Statement]:
        return [self._statement(statement) for statement in statements]

    def _statement(self, statement: Statement) -> Statement:
        if isinstance(statement, Suite):
            return replace(statement, statements=self.rewrite(statement.statements))
        if not isinstance(statement, Line):
            return statement
        node = statement.parse()
        match node:
            case ast.Assign([ast.Name(name)], value) if self._assignments[name] == 1:
                if (bound := self._bound(value)) is not None:
                    self._bounds[name] = bound
                if isinstance(value, ast.Name) and value.id in self._sizes:
                    self._sizes[name] = self._sizes[value.id]
        # A node's columns count bytes. Going from the right keeps those on the left valid.
        text = statement.text.encode()
        settled = (x for x in ast.walk(node) if isinstance(x, ast.Compare) and self._is_true(x))
        for comparison in sorted(settled, key=lambda x: -x.col_offset):
            assert comparison.end_col_offset is not None
            # The translator puts every comparison in parentheses of its own, which go with it.
            start, end = comparison.col_offset - 1, comparison.end_col_offset + 1
            true = f"tl.full({ast.unparse(comparison.left)}.shape, 1, tl.int1)"
            text = text[:start] + true.encode() + text[end:]
        return replace(statement, text=text.decode())

    def _is_true(self, comparison: ast.Compare) -> bool:
        match comparison:
            case ast.Compare(left, [ast.Lt()], [right]) if (bound := self._bound(left)) is not None:
                return bound == self._size(right)
        return False

    def _bound(self, node: ast.expr) -> Expression | None:
        match node:
            case ast.Name(name) | ast.Subscript(ast.Name(name)):
                return self._bounds.get(name)
        return None

    def _size(self, node: ast.expr) -> Expression | None:
        match node:
            case ast.Constant(int(value)):
                return constant(value)
            case ast.Name(name):
                return self._sizes.get(name)
        return None
