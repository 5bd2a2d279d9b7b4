"""Translates an application to a body. Calls are here; the rest is in the classes it extends."""

from __future__ import annotations

import ast
import functools
import inspect
import math
import types
from collections.abc import Iterator
from typing import Any

from ninetoothed import language
from ninetoothed._errors import KernelError
from ninetoothed._frontend import library
from ninetoothed._frontend.body import Body, Store
from ninetoothed._frontend.builder import Builder
from ninetoothed._frontend.function import Function, is_from_triton, is_inlined
from ninetoothed._frontend.kernel import Kernel
from ninetoothed._frontend.parameters import Binding, Parameters
from ninetoothed._frontend.reshaping import check_reshape
from ninetoothed._frontend.scope import Scope, Variable
from ninetoothed._frontend.statements import StatementTranslator
from ninetoothed._frontend.values import (
    Code,
    Extent,
    Items,
    Method,
    Static,
    Value,
    View,
    is_static,
    to_python,
)
from ninetoothed._symbolic.expression import maximum, minimum

MAX_CALL_DEPTH = 32
MAX_INLINED_CALLS = 10_000

_Argument = Value | Variable


def translate(kernel: Kernel, binding: Binding) -> Body:
    translator = Translator(kernel, binding)
    names = (x for x in ast.walk(kernel.application.definition) if isinstance(x, ast.Name))
    read = {node.id for node in names if isinstance(node.ctx, ast.Load)}
    for position, name in enumerate(kernel.parameters):
        variable = translator.declare(name, translator.parameters.initial_value(position))
        variable.is_parameter = isinstance(variable.value, View)
        variable.is_unread_scalar = not variable.is_parameter and name not in read
    try:
        translator.run(kernel.application.definition.body)
    except KernelError as error:
        # Errors about sizes come from below the frontend, and know no line.
        raise KernelError(error.message, error.origin or translator.builder.origin) from None
    except RecursionError:
        raise translator.builder.too_deep() from None
    body = translator.builder.finish()
    if translator.scope.result != Static(None) and not _may_write(body):
        raise KernelError(
            f"`{kernel.application.name}` returns its result, which nothing receives: "
            "add a parameter for the output, and assign to it",
            kernel.application.origin,
        )
    return body


def _may_write(body: Body) -> bool:
    return any(isinstance(statement, Store) for statement in body.walk()) or any(
        name.startswith(("store", "atomic_")) for name in body.triton_calls
    )


class Translator(StatementTranslator):
    def __init__(self, kernel: Kernel, binding: Binding) -> None:
        self.builder = Builder(kernel.application.origin)
        self.parameters = Parameters(kernel, binding, self.builder)
        self.scope = Scope(kernel.application)
        self._call_depth = 0
        self._inlined_calls = 0
        self._function_names: dict[Any, str] = {}

    def call(self, node: ast.Call) -> Value:
        callee = self.evaluate(node.func)
        target = callee.value if isinstance(callee, Static) else None
        arguments: list[_Argument] = []
        keywords: dict[str, _Argument] = {}
        if isinstance(target, functools.partial):
            arguments += map(self.wrap, target.args)
            keywords |= {name: self.wrap(value) for name, value in target.keywords.items()}
            callee = Static(target := target.func)
        inlined = is_inlined(target)
        names = [keyword.arg for keyword in node.keywords if keyword.arg is not None]
        if len(names) < len(node.keywords):
            raise self.builder.error("`**` is not supported in a call: name each argument")
        operands = self._operands(node, inlined)
        # A function that is inlined takes parameters by reference, so they are not loaded.
        given: list[_Argument] = list(operands) if inlined else self.in_order(operands)
        count = len(given) - len(names)
        arguments += given[:count]
        keywords.update(zip(names, given[count:], strict=True))
        if inlined:
            return self._inline(target, arguments, keywords)

        values = [x for x in arguments if not isinstance(x, Variable)]
        named = {name: x for name, x in keywords.items() if not isinstance(x, Variable)}
        match callee:
            case Method(View() as view, method):
                dims = [*values, *named.values()]
                if len(dims) > 1:
                    raise self.builder.error(f"`{method}` takes at most one dimension")
                return self.parameters.call(view, method, dims[0] if dims else None)
            case Method(number, _):
                return library.call(self.builder, self.code, "tl.cast", [number, *values], named)
            case Static():
                return self._call_static(callee, values, named)
        code = self.code(callee)
        self.builder.triton_calls.add(code.text.rpartition(".")[2])
        return Code(self._call_text(code.text, values, named), code.is_constexpr)

    def function_name(self, function: Any) -> str | None:
        python = getattr(function, "fn", function)  # `@triton.jit` keeps the function there.
        if not is_inlined(python):
            return None
        if python not in self._function_names:
            self._function_names[python] = name = self.builder.names.fresh(python.__name__)
            self._define(Function(python), name)
        return self._function_names[python]

    def _operands(self, node: ast.Call, inlined: bool) -> Iterator[_Argument]:
        for argument in (*node.args, *(keyword.value for keyword in node.keywords)):
            if isinstance(argument, ast.Starred):
                yield from self.elements([argument])
            else:
                yield self._argument(argument, inlined)

    def _argument(self, node: ast.expr, inlined: bool) -> _Argument:
        value = self.evaluate(node)
        if not inlined:
            return value
        variable = self.scope.variables.get(node.id) if isinstance(node, ast.Name) else None
        # A loop's variable may stand for a parameter, which the callee can then store to.
        if variable is not None and not (
            isinstance(value, View) and self.parameters.is_block(value)
        ):
            return variable
        return value if isinstance(value, View) else self.frozen(value, "argument")

    def _call_static(self, callee: Static, values: list[Value], named: dict[str, Value]) -> Value:
        target = callee.value
        if not callable(target):
            raise self.builder.error(f"{target!r} is not a function, so it cannot be called")
        name = library.spelling(callee)
        all_static = all(map(is_static, (*values, *named.values())))
        if name is not None and not (all_static and name.startswith("triton.")):
            name = "tl.cdiv" if name == "triton.cdiv" else name
            if name == "tl.reshape" and values:
                values[0] = self._reshaped(values[0], named.get("shape", Items(tuple(values[1:]))))
            return library.call(self.builder, self.code, name, values, named)
        is_compile_time = type(target).__name__ == "ConstexprFunction"
        if is_from_triton(type(target)) and not is_compile_time and name is None:
            name = self.function_name(target)
            if name is not None:
                return Code(self._call_text(name, values, named))
        if all_static and target is not print:
            function = target.fn if is_compile_time else target
            keywords = {keyword: to_python(value) for keyword, value in named.items()}
            return self.compute(function, *map(to_python, values), **keywords)
        return self._call_builtin(target, values, named)

    def _reshaped(self, value: Value, shape: Value) -> Code:
        before = self.parameters.unpadded_shape(value) if isinstance(value, View) else None
        block = self.builder.keep(self.code(value))
        check_reshape(self.builder, block, before, shape)
        return block

    def _call_builtin(self, target: Any, values: list[Value], named: dict[str, Value]) -> Value:
        """A Python function with run-time arguments."""
        name = getattr(target, "__name__", repr(target))
        first = values[0] if values else None
        if target is len and isinstance(first, View):
            return self.parameters.call(first, "size", Static(0))
        if isinstance(first, Items) and len(values) == 1:
            if target in (len, tuple, list):
                return Static(len(first.items)) if target is len else first
            if target in (min, max):
                values = list(first.items)
        if target in (min, max) and len(values) == 2 and (sizes := _level_sizes(values)):
            return Extent((minimum if target is min else maximum)(*sizes))
        if target in (int, float) and first is not None:
            code = self.code(first)
            if code.is_constexpr:
                return Code(f"{name}({code.text})", is_constexpr=True)
            return Code(f"{library.conversion(self.builder, name)}({code.text})")
        if target in (min, max, len, print):
            codes: list[Value] = [self.code(value) for value in values]
            constant = target is len or all(self.code(x).is_constexpr for x in codes)
            if target in (min, max) and not constant and len(codes) > 1:
                # Triton has deprecated the builtins for blocks.
                return functools.reduce(
                    lambda a, b: Code(self._call_text(f"tl.{name}imum", [a, b], named)), codes
                )
            if target is print:
                self.builder.triton_calls.add("device_print")
            return Code(self._call_text(name, codes, named), constant and target is not print)
        if target in (pow, math.pow) and len(values) == 2:
            return self.binary(ast.Pow(), *map(self.loaded, values))
        in_math = isinstance(target, types.BuiltinFunctionType) and target.__module__ == "math"
        if (target is abs or in_math) and hasattr(language, name):
            return self._call_static(Static(getattr(language, name)), values, named)
        cure = f"use `ntl.{name}`" if hasattr(language, name) else "use the functions of `ntl`"
        raise self.builder.error(f"`{name}` cannot take a run-time value in a kernel: {cure}")

    def _call_text(self, function: str, values: list[Value], named: dict[str, Value]) -> str:
        codes = [self.code(value) for value in values]
        keywords = {keyword: self.code(value) for keyword, value in named.items()}
        return f"{function}({library.argument_list(codes, keywords)})"

    def _inline(
        self, target: Any, arguments: list[_Argument], keywords: dict[str, _Argument]
    ) -> Value:
        function = Function(target)
        self._inlined_calls += 1
        if self._call_depth >= MAX_CALL_DEPTH or self._inlined_calls > MAX_INLINED_CALLS:
            raise self.builder.error(
                f"calls are inlined, to a depth of {MAX_CALL_DEPTH} and {MAX_INLINED_CALLS} in "
                f"all, and `{function.name}` goes past that: end its recursion with a "
                "compile-time condition, or use a loop"
            )
        try:
            bound = function.signature.bind(*arguments, **keywords).arguments
        except TypeError as error:
            raise self.builder.error(f"`{function.name}{function.signature}`: {error}") from None

        caller, origin = self.scope, self.builder.origin
        self.scope = Scope(function)
        for name, parameter in function.signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                raise self.builder.error(f"`{function.name}` cannot take `**{name}` in a kernel")
            if parameter.kind is parameter.VAR_POSITIONAL:
                rest = (x.value if isinstance(x, Variable) else x for x in bound.get(name, ()))
                self.declare(name, Items(tuple(x for x in rest if x is not None)))
            elif isinstance(argument := bound.get(name), Variable):
                self.scope.variables[name] = argument
                self.scope.borrowed.add(name)
            else:
                value = self.wrap(parameter.default) if argument is None else argument
                self.declare(name, value).is_parameter = isinstance(value, View)
        self._call_depth += 1
        self.run(function.definition.body)
        self._call_depth -= 1
        result = self.scope.result
        self.scope, self.builder.origin = caller, origin
        return result

    def _define(self, function: Function, name: str) -> None:
        """Copy a function that is called by value, so that the module stands alone."""
        caller = self.scope
        self.scope = Scope(function, is_inlined=False)
        signature = []
        with self.builder.nested() as statements:
            for parameter in function.signature.parameters.values():
                is_constexpr = "constexpr" in str(parameter.annotation)
                # Callers may pass it by keyword, so it keeps its name.
                self.builder.names.taken.add(parameter.name)
                self.declare(parameter.name, Code(parameter.name, is_constexpr))
                text = parameter.name + (": tl.constexpr" if is_constexpr else "")
                if parameter.default is not inspect.Parameter.empty:
                    text += f" = {self.code(self.wrap(parameter.default)).text}"
                signature.append(text)
            self.run(function.definition.body)
        self.builder.define(f"{name}({', '.join(signature)})", statements, function.origin)
        self.scope = caller


def _level_sizes(values: list[Value]) -> list[Any] | None:
    """The values as expressions, if each is an integer or the size of a level."""
    sizes: list[Any] = []
    for value in values:
        match value:
            case Extent(size, False) | Static(int(size)):
                sizes.append(size)
            case _:
                return None
    return sizes
