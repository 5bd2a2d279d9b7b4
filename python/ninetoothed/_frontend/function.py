"""A Python function that is read and never run: its syntax, and what its names refer to."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import inspect
import linecache
import types
from collections.abc import Iterator
from typing import Any

from ninetoothed._errors import KernelError, Origin

MISSING: Any = object()


class Function:
    """Holds the source and the outer variables as they are now, since we compile later."""

    def __init__(self, function: Any) -> None:
        self.bound: dict[str, Any] = {}
        """The parameters to which `functools.partial` gave values."""
        if isinstance(function, functools.partial) and not function.args:
            function, self.bound = function.func, dict(function.keywords)
        function = inspect.unwrap(getattr(function, "__func__", function))
        if not isinstance(function, types.FunctionType) or function.__name__ == "<lambda>":
            raise KernelError(f"{function!r} is not a function written with `def`")
        self.python = function
        self.name = function.__name__
        self.signature = inspect.signature(function)
        code = function.__code__
        self.file = code.co_filename
        self.origin = Origin(self.file, code.co_firstlineno)
        linecache.checkcache(self.file)
        self._lines = linecache.getlines(self.file, function.__globals__)
        if not self._lines:
            raise KernelError(
                f"the source of `{self.name}` cannot be found: "
                "define it in a file or a notebook cell, not in `exec` or `python -c`"
            )
        self.names = frozenset(_names_in(code))
        """The globals and the attributes that its code mentions."""
        namespace = function.__globals__
        self.outer = {name: namespace[name] for name in sorted(self.names) if name in namespace}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # The variable may be assigned later.
                self.outer[name] = cell.cell_contents

    @functools.cached_property
    def definition(self) -> ast.FunctionDef:
        definition = _definitions("".join(self._lines)).get(self.origin.line)
        if definition is None or definition.name != self.python.__code__.co_name:
            raise KernelError(
                f"the file of `{self.name}` has changed since it was imported: import it again",
                self.origin,
            )
        return definition

    def lookup(self, name: str) -> Any:
        """The value of a name that is not a local, or MISSING."""
        if name in self.outer:
            return self.outer[name]
        code = self.python.__code__
        if name in code.co_freevars:
            with contextlib.suppress(ValueError):
                return (self.python.__closure__ or ())[code.co_freevars.index(name)].cell_contents
        return self.python.__globals__.get(name, getattr(builtins, name, MISSING))

    def is_local(self, name: str) -> bool:
        code = self.python.__code__
        return name in code.co_varnames or name in code.co_cellvars

    def resolve(self, node: ast.expr) -> Any:
        """The value of a dotted name that starts outside the function, or MISSING."""
        if isinstance(node, ast.Name) and not self.is_local(node.id):
            return self.lookup(node.id)
        if isinstance(node, ast.Attribute):
            owner = self.resolve(node.value)
            if isinstance(owner, types.ModuleType):
                return vars(owner).get(node.attr, MISSING)
            if owner is not MISSING:
                return getattr(owner, node.attr, MISSING)
        return MISSING

    def references(self) -> Iterator[Any]:
        """Everything outside the function that its body names."""
        for statement in self.definition.body:
            for node in ast.walk(statement):
                if isinstance(node, ast.expr) and (value := self.resolve(node)) is not MISSING:
                    yield value


def is_inlined(value: Any) -> bool:
    """Whether this is a plain function of the user's."""
    return isinstance(value, types.FunctionType) and not is_from_triton(value)


def is_from_triton(value: Any) -> bool:
    name = value.__name__ if isinstance(value, types.ModuleType) else None
    name = name or getattr(value, "__module__", None) or ""
    return str(name).partition(".")[0] == "triton"


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for nested in code.co_consts:
        if isinstance(nested, types.CodeType):
            yield from _names_in(nested)


@functools.lru_cache(maxsize=256)
def _definitions(text: str) -> dict[int, ast.FunctionDef]:
    """The functions of a file, by the line that their code objects start on."""
    try:
        tree = ast.parse(text)
    except SyntaxError:
        return {}
    return {
        min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)]): node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
    }
