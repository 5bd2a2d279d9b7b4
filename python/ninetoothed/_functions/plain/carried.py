"""Making sure that Triton sees all that a loop carries from one turn to the next.

Triton runs one turn, and takes a variable whose value has not changed for a constant. That misses
`previous = current` if both start as one value. So such an assignment is followed by one that makes
a new value, through a function that returns its argument and that Triton later inlines.
"""

from __future__ import annotations

import ast
from collections.abc import Callable

RENEWING_FUNCTION = ("@triton.jit", "def {}(value):", "    return value")


def renew_carried_variables(function: ast.FunctionDef, renewer: Callable[[], str]) -> None:
    """`renewer` gives the name of `RENEWING_FUNCTION`, and is called only if that is needed."""
    _Renewer({each.arg for each in function.args.args}, renewer).visit(function)


class _Renewer(ast.NodeTransformer):
    def __init__(self, parameters: set[str], renewer: Callable[[], str]) -> None:
        self._renewer = renewer
        self._assigned = parameters
        self._older_than_loop: set[str] = set()

    def generic_visit(self, node: ast.AST) -> ast.AST:
        outer = self._older_than_loop
        if isinstance(node, ast.For | ast.While):
            self._older_than_loop = set(self._assigned)
        super().generic_visit(node)
        self._older_than_loop = outer
        return node

    def visit_Assign(self, assignment: ast.Assign) -> list[ast.stmt]:
        targets = (node for target in assignment.targets for node in ast.walk(target))
        names = {node.id for node in targets if isinstance(node, ast.Name)}
        self._assigned |= names
        statements: list[ast.stmt] = [assignment]
        if isinstance(assignment.value, ast.BinOp):  # Arithmetic always makes a new value.
            return statements
        for name in sorted(names & self._older_than_loop):
            text = f"if isinstance({name}, tl.tensor): {name} = {self._renewer()}({name})"
            (renewal,) = ast.parse(text).body
            for node in ast.walk(renewal):
                ast.copy_location(node, assignment)
            statements.append(renewal)
        return statements
