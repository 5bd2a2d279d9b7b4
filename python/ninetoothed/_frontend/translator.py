"""Translates an application to IR. Calls are here; the rest is in the classes that it extends."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ninetoothed._errors import KernelError, Origin, Trap
from ninetoothed._frontend import builtins, library, ranges, triton_objects
from ninetoothed._frontend.context import Exit, Path, Scope
from ninetoothed._frontend.function import Function, is_from_triton, is_inlined
from ninetoothed._frontend.joins import UNUSED
from ninetoothed._frontend.kernel import Kernel
from ninetoothed._frontend.loops import LoopTranslator
from ninetoothed._frontend.meanings import (
    Items,
    Meaning,
    Method,
    Static,
    Variable,
    View,
    held,
    is_constant,
    is_static,
    rounded_as,
    settled,
    to_python,
)
from ninetoothed._frontend.parameters import Binding
from ninetoothed._ir import nodes, table
from ninetoothed._ir.types import Type

MAX_CALL_DEPTH = 32
MAX_INLINED_CALLS = 10_000

_Argument = Meaning | Variable
_PARAMETER_METHODS = ("offsets", "stride", "data_ptr", "size")


@dataclass(frozen=True)
class Translation:
    body: nodes.Block
    traps: tuple[Trap, ...]
    shows_block_sizes: bool
    """Whether the body asks for the size of a block."""


def translate(kernel: Kernel, binding: Binding) -> Translation:
    translator, application = Translator(kernel, binding), kernel.application
    names = (x for x in ast.walk(application.definition) if isinstance(x, ast.Name))
    read = {node.id for node in names if isinstance(node.ctx, ast.Load)}
    with translator.builder.inside() as body:
        try:
            for position, name in enumerate(kernel.parameters):
                meaning = translator.parameters.initial_meaning(position)
                variable = translator.declare(name, meaning)
                variable.is_parameter = isinstance(meaning, View)
                variable.is_unread_scalar = not variable.is_parameter and name not in read
            for name, value in application.bound.items():
                translator.declare(name, translator.wrap(value))
            result = translator.run_function()
        except KernelError as error:
            # Errors about sizes and types come from below the frontend, and know no line.
            raise KernelError(error.message, error.origin or translator.builder.origin) from None
        except RecursionError:
            raise translator.error("this is nested too deeply: split it up") from None
    writes = any(table.WRITES in x.definition.effects for x in nodes.walk(body.operations))
    if not is_constant(result, None) and not writes:
        raise KernelError(
            f"`{application.name}` returns its result, which nothing receives: "
            "add a parameter for the output, and assign to it",
            application.origin,
        )
    return Translation(body, tuple(translator.traps), translator.parameters.shows_block_sizes)


class Translator(LoopTranslator):
    _inlined_calls = 0

    def run_function(self) -> Meaning:
        """Translate the function of the present scope, and give what it returns."""
        scope = self.scope
        definition = scope.function.definition
        self.path.meanings[scope.result] = UNUSED
        self.leave(Exit.NONE)
        self.run(
            [*definition.body, ast.Return(None, lineno=definition.end_lineno or 0, col_offset=0)]
        )
        result = self.path.current(self.path.meanings[scope.result])
        for variable in {*scope.variables.values(), scope.exit, scope.result} - scope.borrowed:
            self.path.meanings.pop(variable, None)
        self.path = Path(self.path.meanings)
        return result

    def call(self, node: ast.Call) -> Meaning:
        is_looped_over = node is self.looped_over
        callee = self.evaluate(node.func)
        arguments: list[_Argument] = []
        keywords: dict[str, _Argument] = {}
        if isinstance(callee, Static) and isinstance(partial := callee.value, functools.partial):
            arguments += map(self.wrap, partial.args)
            keywords |= {name: self.wrap(value) for name, value in partial.keywords.items()}
            callee = Static(partial.func)
        names = [keyword.arg for keyword in node.keywords if keyword.arg is not None]
        if len(names) < len(node.keywords):
            raise self.error("`**` is not supported in a call: name each argument")
        operands = [*node.args, *(keyword.value for keyword in node.keywords)]
        by_reference = isinstance(callee, Static) and is_inlined(callee.value)
        given: list[_Argument]
        if by_reference:
            given = list(self._references(operands))
        elif isinstance(callee, Method) and isinstance(callee.owner, View):
            # The owner comes first in the order of reading.
            start = len(self.operations)
            given = list(self.elements(operands))
            if callee.name not in _PARAMETER_METHODS and self.has_effect(table.WRITES, start):
                callee = Method(self.read_at(start, callee.owner), callee.name)
        else:
            given = list(self.elements(operands))
        count = len(given) - len(names)
        arguments += given[:count]
        keywords.update(zip(names, given[count:], strict=True))
        if by_reference and isinstance(callee, Static):
            return self._inline(callee.value, arguments, keywords)
        values = [x for x in arguments if not isinstance(x, Variable)]
        named = {name: x for name, x in keywords.items() if not isinstance(x, Variable)}
        return self._call_by_value(callee, values, named, is_looped_over)

    def function(self, python: Any, parameters: Iterable[Type]) -> nodes.Function:
        with self.builder.inside() as block:
            block.parameters = [self.builder.value(type) for type in parameters]
            result = self._inline(python, list(block.parameters), {})
            block.yields = [
                *map(self.value, result.items if isinstance(result, Items) else [result])
            ]
        if any(x.name == "size" for x in nodes.walk(block.operations)):
            raise self.error(f"`{python.__name__}` works on single elements, and cannot use a size")
        return nodes.Function(python.__name__, block)

    def _references(self, operands: list[ast.expr]) -> Iterator[_Argument]:
        """The arguments of a helper, which gets variables and parameters themselves."""
        for node in operands:
            if isinstance(node, ast.Starred):
                yield from self.elements([node])
                continue
            meaning = self.evaluate(node)
            variable = self.scope.variables.get(node.id) if isinstance(node, ast.Name) else None
            # A loop's variable may stand for a parameter, which the helper can then store to.
            stands_in = isinstance(meaning, View) and variable and not variable.is_parameter
            if variable is not None and not stands_in:
                yield variable
            else:
                yield meaning if isinstance(meaning, View) else self.loaded(meaning)

    def _call_by_value(
        self,
        callee: Meaning,
        values: list[Meaning],
        named: dict[str, Meaning],
        is_looped_over: bool,
    ) -> Meaning:
        match callee:
            case Method(View() as view, name) if name in _PARAMETER_METHODS:
                dims = [*values, *named.values()]
                if len(dims) > 1:
                    raise self.error(f"`{name}` takes at most one dimension")
                return self.parameters.call(view, name, dims[0] if dims else None)
            case Method(Items() as items, name):
                return self.call_list_method(items, name, values)
            case Method(owner, name):
                return library.call_method(self, owner, name, values, named)
            case Static(target) if callable(target):
                pass
            case _:
                raise self.error("this is not a function, so it cannot be called")
        path = triton_objects.spelling(callee)
        are_static = all(map(is_static, (*values, *named.values())))
        if target is range or path in ("tl.range", "tl.static_range"):
            span = ranges.make_range(self, values, named)
            is_unrolled = path == "tl.static_range" or (are_static and not is_looped_over)
            return ranges.unrolled(self, span) if is_unrolled else span
        if triton_objects.makes_code(target):
            if python := triton_objects.users_function(target):
                keywords = {name: self.loaded(each) for name, each in named.items()}
                return held(self._inline(python, [*map(self.loaded, values)], {**keywords}))
            if path is None:
                raise self.error(f"`{target.__name__}` is not exported by Triton: use `ntl`")
            return library.call(self, path, values, named)
        if path == "tl.constexpr" and len(values) == 1:
            return settled(values[0])
        if path == "tl.tuple" and len(values) == 1:
            return Items(builtins.items_of(self, values[0]))
        if path == "tl.condition" and values:  # Its options only steer Triton's optimizer.
            return values[0]
        if path == "triton.cdiv" and not are_static:
            return library.call(self, "tl.cdiv", values, named)
        if is_from_triton(target) or is_from_triton(type(target)):
            return self._compute_in_triton(target, values, named)
        if not are_static or target is print:
            result = builtins.call(self, target, values, named)
        else:
            constants = {name: to_python(each) for name, each in named.items()}
            result = rounded_as(self.compute(target, *map(to_python, values), **constants), values)
        return (
            self.new_list(result.items) if target is list and isinstance(result, Items) else result
        )

    def _compute_in_triton(
        self, target: Any, values: list[Meaning], named: dict[str, Meaning]
    ) -> Meaning:
        """One of Triton's functions of compile-time values, such as `next_power_of_2`."""

        def constant(meaning: Meaning) -> Any:
            return triton_objects.as_triton(self.constant(meaning, "an argument of this function"))

        function = target.fn if type(target).__name__ == "ConstexprFunction" else target
        return self.compute(
            function, *map(constant, values), **{k: constant(v) for k, v in named.items()}
        )

    def _inline(
        self, target: Any, arguments: list[_Argument], keywords: dict[str, _Argument]
    ) -> Meaning:
        function = self.kernel.snapshot.function(target)
        self._inlined_calls += 1
        if self.scope.depth >= MAX_CALL_DEPTH or self._inlined_calls > MAX_INLINED_CALLS:
            raise self.error(
                f"calls are inlined, to a depth of {MAX_CALL_DEPTH} and {MAX_INLINED_CALLS} in "
                f"all, and `{function.name}` goes past that: end its recursion with a "
                "compile-time condition, or use a loop"
            )
        try:
            bound = function.signature.bind(*arguments, **keywords).arguments
        except TypeError as error:
            raise self.error(f"`{function.name}{function.signature}`: {error}") from None

        caller, origin = self.scope, self.builder.origin
        self.scope = scope = Scope(function, caller.depth + 1)
        self._receive(function, bound)
        result = self.run_function()
        self.scope, self.builder.origin = caller, origin
        for variable, place in () if is_constant(result, None) else scope.overwritten.items():
            self._warn_of_overwriting(function, variable, place, variable in scope.borrowed)
        return result

    def _receive(self, function: Function, bound: dict[str, Any]) -> None:
        for name, parameter in function.signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                raise self.error(f"`{function.name}` cannot take `**{name}` in a kernel")
            if parameter.kind is parameter.VAR_POSITIONAL:
                rest = (self.path.meanings.get(x, x) for x in bound.get(name, ()))
                self.declare(name, Items(tuple(rest)))
            elif isinstance(argument := bound.get(name), Variable):
                self.scope.variables[name] = argument
                self.scope.borrowed.add(argument)
            else:
                meaning = self.wrap(parameter.default) if argument is None else argument
                meaning = settled(meaning) if "constexpr" in str(parameter.annotation) else meaning
                self.declare(name, meaning).is_parameter = isinstance(meaning, View)

    def _warn_of_overwriting(
        self, function: Function, variable: Variable, place: Origin, is_borrowed: bool
    ) -> None:
        """A helper that returns a value was probably not meant to change its argument too."""
        what = (
            "stores to its caller's array"
            if variable.is_parameter
            else "changes its caller's variable"
        )
        trap = Trap(
            f"`{function.name}` gets its arguments by reference, so this assignment {what}. "
            "Assign to a new name. If the change is meant, use `+=`, or return nothing.",
            place,
        )
        if variable.is_parameter:
            self.traps[trap] = None
        elif is_borrowed:
            self.traps_if_read[variable] = trap
