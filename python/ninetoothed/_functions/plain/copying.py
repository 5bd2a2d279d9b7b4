"""Copying a `@triton.jit` function, and all that it uses, into a module that stands alone."""

from __future__ import annotations

import ast
import builtins
import collections
import copy
import enum
import functools
import math
import sys
import types
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ninetoothed._errors import KernelError, Origin
from ninetoothed._frontend.function import MISSING, Function, is_from_triton
from ninetoothed._functions.plain.carried import RENEWING_FUNCTION, renew_carried_variables
from ninetoothed._targets.triton import gluon, jit

Line = tuple[str, Origin | None]


class Module:
    """Its names `triton` and `tl` are always those modules."""

    def __init__(self, reserved: Sequence[str], wide_ids: bool) -> None:
        """With `wide_ids`, program ids are int64, so that offsets made of them do not overflow."""
        self.wide_ids = wide_ids
        self.lines: list[Line] = [("import triton", None), ("import triton.language as tl", None)]
        self._taken = {*reserved, "triton", "tl", *vars(builtins)}
        self._names: dict[tuple[int, str], str] = {}
        self._in_python = False
        """Whether the function that is being copied runs as plain Python, while compiling."""

    def fork(self) -> Module:
        """A copy to add to."""
        other = copy.copy(self)
        other.lines, other._taken, other._names = [*self.lines], {*self._taken}, {**self._names}
        return other

    def name_for(self, value: Any, wish: str, user: Function | None = None) -> str:
        """The name that `value` has here, once it is defined. `user` is the function that asks."""
        if isinstance(value, types.ModuleType) and (wish, value.__name__) in (
            ("triton", "triton"),
            ("tl", "triton.language"),
        ):
            return wish
        name = self._names.get((id(value), wish))
        # `helpers.step` becomes `step`, which a local of this function may hide.
        if name is None or (user and user.is_local(name)):
            name = wish
            while name in self._taken or (user and user.is_local(name)):
                name += "_"
            self._taken.add(name)
            self._names[id(value), wish] = name
            # Defining it adds the lines of what it uses, and those must come first.
            lines = list(self._define(value, name))
            self.lines += lines
        return name

    def literal(self, value: Any) -> str:
        """An expression for a compile-time value."""
        if jit.decorator_of(value):
            return self.name_for(value, jit.python_function(value).__name__)
        value = jit.plain_value(value)
        if isinstance(value, np.generic | enum.IntEnum):
            value = value.item() if isinstance(value, np.generic) else int(value)
        if isinstance(value, float) and not math.isfinite(value):
            return f'float("{value}")'
        if isinstance(value, dict) and self._in_python:
            items = (f"{self.literal(key)}: {self.literal(each)}" for key, each in value.items())
            return f"{{{', '.join(items)}}}"
        if isinstance(value, tuple | list):
            return self.tuple_of(type(value), [self.literal(each) for each in value])
        for kind in (bool, int, float, str):
            if isinstance(value, kind):
                return repr(kind(value))
        if value is None:
            return "None"
        if (fields := gluon.layout_fields(value)) is not None:
            given = ", ".join(f"{name}={self._field(each)}" for name, each in fields.items())
            return f"{self.name_for(type(value), type(value).__name__)}({given})"
        if name := jit.name_in_language(value):
            return f"tl.{name}"
        if callable(value) and (is_from_triton(value) or is_from_triton(type(value))):
            return self.name_for(value, value.__name__)
        raise KernelError(
            f"{value!r} cannot be compiled in: a constexpr is a number, a string, None, a dtype of "
            "Triton's, a layout of Gluon's, a `@triton.jit` function, or a tuple of these"
        )

    def gluon_decorator(self) -> str:
        return f"{self.name_for(sys.modules[gluon.PACKAGE], 'gluon_module')}.jit"

    def gluon_language(self) -> str:
        return self.name_for(sys.modules[f"{gluon.PACKAGE}.language"], "gluon_language")

    def tuple_of(self, kind: type, items: Sequence[str]) -> str:
        """An expression for a tuple of these items. The kind may be a named tuple."""
        name = self.name_for(kind, kind.__name__) if hasattr(kind, "_fields") else ""
        return f"{name}({''.join(f'{each}, ' for each in items)})"

    def reserve(self, name: str) -> bool:
        """Keep a name for the caller's use, unless it is taken."""
        is_free = name not in self._taken
        self._taken.add(name)
        return is_free

    def _field(self, value: Any) -> str:
        """Layouts compare their fields, and a list never equals a tuple."""
        if isinstance(value := jit.plain_value(value), list):
            return f"[{', '.join(map(self._field, value))}]"
        return self.literal(value)

    def _define(self, value: Any, name: str) -> Iterator[Line]:
        decorator = jit.decorator_of(value)
        if value is RENEWING_FUNCTION:
            yield from ((line.format(name), None) for line in RENEWING_FUNCTION)
        elif _is_importable(value):
            yield f"import {value.__name__} as {name}", None
        elif decorator and not is_from_triton(jit.python_function(value)):
            yield from self._copy(Function(jit.python_function(value)), decorator, name)
        elif isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields"):
            make = self.name_for(collections.namedtuple, "namedtuple")
            yield f"{name} = {make}({value.__name__!r}, {value._fields!r})", None
        elif _is_importable(home := _home_of(value)) or home is collections:
            yield f"from {home.__name__} import {value.__name__} as {name}", None
        elif jit.plain_value(value) is not value:
            yield f"{name} = tl.constexpr({self.literal(value)})", None
        elif isinstance(value, types.FunctionType) and self._in_python:
            yield from self._copy(Function(value), None, name)
        elif isinstance(value, types.FunctionType):
            raise KernelError(f"a kernel can call `{value.__name__}` only if it is `@triton.jit`")
        else:
            yield f"{name} = {self.literal(value)}", None

    def _copy(self, function: Function, decorator: str | None, name: str) -> Iterator[Line]:
        definition = copy.deepcopy(function.definition)
        definition.name, definition.decorator_list, definition.returns = name, [], None
        outer, self._in_python = self._in_python, decorator not in jit.KERNEL_DECORATORS
        definition = _Renamer(self, function).visit(definition)
        if not self._in_python:
            renewer = functools.partial(self.name_for, RENEWING_FUNCTION, "renewed", function)
            renew_carried_variables(definition, renewer)
        self._in_python = outer
        text = ast.unparse(definition)
        pairs = zip(_statements(ast.parse(text).body[0]), _statements(definition), strict=True)
        origins = {new.lineno: Origin(function.file, old.lineno) for new, old in pairs}
        if decorator == "gluon.jit":
            decorator = self.gluon_decorator()
        if decorator:
            yield f"@{decorator}", function.origin
        for number, line in enumerate(text.splitlines(), start=1):
            yield line, origins.get(number)


class _Renamer(ast.NodeTransformer):
    def __init__(self, module: Module, function: Function) -> None:
        self._module, self._function = module, function

    def visit_arg(self, node: ast.arg) -> ast.arg:
        """Other annotations may name what is not copied, and the entry function applies them."""
        is_constexpr = node.annotation and "constexpr" in ast.unparse(node.annotation)
        node.annotation = ast.parse("tl.constexpr", mode="eval").body if is_constexpr else None
        return node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._outer(node, node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        owner = self._function.resolve(node.value)
        if isinstance(owner, types.ModuleType) and not _is_importable(owner):
            return self._outer(node, node.attr)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_id = jit.name_in_language(self._function.resolve(node.func)) == "program_id"
        self.generic_visit(node)
        if is_id and self._module.wide_ids:
            return ast.parse(f"{ast.unparse(node)}.to(tl.int64)", mode="eval").body
        return node

    def _outer(self, node: ast.expr, wish: str) -> ast.expr:
        value = self._function.resolve(node)
        if value is MISSING or (isinstance(node, ast.Name) and value is vars(builtins).get(wish)):
            return node
        try:
            return ast.Name(self._module.name_for(value, wish, self._function), ast.Load())
        except KernelError as error:
            origin = error.origin or Origin(self._function.file, node.lineno)
            raise KernelError(error.message, origin) from None


def _is_importable(value: Any) -> bool:
    """Whether it is a module that any machine that compiles has too."""
    return isinstance(value, types.ModuleType) and (
        is_from_triton(value) or value.__name__ in sys.builtin_module_names or value is math
    )


def _home_of(value: Any) -> Any:
    """The module that has a function or a class under its own name."""
    defined_in = getattr(getattr(value, "fn", value), "__module__", None) or ""
    name = getattr(value, "__name__", "")
    # Gluon wraps many of Triton's functions, which still name their first home.
    homes = map(sys.modules.get, (defined_in, f"{gluon.PACKAGE}.language"))
    return next((home for home in homes if getattr(home, name, MISSING) is value), None)


def _statements(tree: ast.AST) -> list[ast.stmt]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]
