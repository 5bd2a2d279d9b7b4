"""The signs, in a kernel's source, that it takes a grid parameter for a string."""

from __future__ import annotations

import ast
import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable
from types import ModuleType

from ninetoothed._dtypes import find_data_type
from ninetoothed._package.user_code import kernel_files


class StringUses(ast.NodeVisitor):
    """Variables are matched by name, and strings without regard to case."""

    def __init__(self, sources: Iterable[str | bytes] = ()) -> None:
        # By the variable that they are compared with. Under None are those of any other use.
        self._strings: defaultdict[str | None, set[str]] = defaultdict(set)
        self._string_variables: set[str | None] = set()
        for source in sources:
            self.visit(ast.parse(source))

    @classmethod
    def of_module(cls, module: ModuleType) -> StringUses:
        uses = cls()
        for file in kernel_files(module):
            # A module may be compiled, or may have been loaded from a file that is gone.
            with contextlib.suppress(OSError, SyntaxError, ValueError):
                uses.visit(ast.parse(file.read_bytes()))
        return uses

    def treats_as_string(self, variable: str) -> bool:
        """As `mode == "ON"`, `mode.lower()` and `len(mode)` do. A dtype is a string too."""
        compared = self._strings[variable]
        return variable in self._string_variables or not all(map(find_data_type, compared))

    def strings_for(self, parameter: str, grid: Iterable[str]) -> set[str]:
        """Those that a parameter may meet: all but the ones that are compared with another."""
        others = set(grid) - {parameter}
        return set().union(*(each for name, each in self._strings.items() if name not in others))

    def visit_Constant(self, node: ast.Constant) -> None:
        self._strings[None] |= _strings_in(node)

    def visit_Compare(self, node: ast.Compare) -> None:
        self._compare(node.left, node.comparators)
        if isinstance(node.ops[0], ast.Eq | ast.NotEq) and isinstance(node.left, ast.Constant):
            self._strings[_variable(node.comparators[0])] |= _strings_in(node.left)

    def visit_Match(self, node: ast.Match) -> None:
        self._compare(node.subject, [case.pattern for case in node.cases])
        for case in node.cases:
            for statement in case.body:
                self.visit(statement)

    def visit_Call(self, node: ast.Call) -> None:
        match node:
            case ast.Call(ast.Name("len"), [value]):
                self._string_variables.add(_variable(value))
            case ast.Call(ast.Name("dict"), keywords=keywords):
                self._strings[None] |= {each.arg.lower() for each in keywords if each.arg}
            case ast.Call(ast.Attribute(ast.Constant(str(text)), "split")):
                self._strings[None] |= set(re.findall(r"\w+", text.lower()))
            case ast.Call(ast.Attribute(value, method)) if hasattr(str, method):
                self._string_variables.add(_variable(value))
        # A string that is only passed on, as in `Symbol("N")`, says nothing about the grid.
        for part in (node.func, *node.args, *(keyword.value for keyword in node.keywords)):
            if not isinstance(part, ast.Constant):
                self.visit(part)

    def _compare(self, subject: ast.expr, others: Iterable[ast.AST]) -> None:
        if not isinstance(subject, ast.Constant):
            self.visit(subject)
        for other in others:
            if _is_literal(other):
                self._strings[_variable(subject)] |= _strings_in(other)
            else:
                self._strings[None] |= _strings_in(other)
                self.visit(other)


def _variable(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name) | ast.Call(ast.Name("str"), [ast.Name(name)]):
            return name
    return None


def _is_literal(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant | ast.Tuple | ast.List | ast.Set | ast.pattern)


def _strings_in(node: ast.AST) -> set[str]:
    constants = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
    return {value.lower() for value in constants if isinstance(value, str)}
