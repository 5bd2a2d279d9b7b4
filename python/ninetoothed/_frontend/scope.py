"""The variables of one function, and what is known about them across branches and loops."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ninetoothed._errors import KernelError
from ninetoothed._frontend.function import MISSING, Function, is_inlined
from ninetoothed._frontend.values import Code, Static, Value


@dataclass(eq=False)
class Variable:
    """A caller shares this object with a callee that it passes the variable to."""

    name: str
    """In generated code."""
    value: Value | None = None
    """None if it has no value that can be used here."""
    is_emitted: bool = False
    """Whether generated code holds the value under `name`."""
    is_carried: bool = False
    """Whether a run-time loop reads it under `name`, so that even a constant must go there."""
    is_parameter: bool = False
    """Whether assigning to it stores to memory."""
    is_unread_scalar: bool = False
    """Whether it is a scalar parameter that nothing reads, so that a result put there is lost."""


State = Mapping[str, tuple[Value | None, bool]]


@dataclass
class Scope:
    function: Function
    variables: dict[str, Variable] = field(default_factory=dict)
    borrowed: set[str] = field(default_factory=set)
    """The parameters that stand for variables of the caller."""
    is_inlined: bool = True
    depth: int = 0
    """How many run-time branches and loops are open."""
    loops: int = 0
    result: Value = Static(None)  # noqa: RUF009 (it is immutable)
    result_name: str | None = None
    """Where `return`s under run-time conditions leave their value."""

    def save(self) -> State:
        return {name: (x.value, x.is_emitted) for name, x in self.variables.items()}

    def restore(self, state: State) -> None:
        for name, variable in self.variables.items():
            variable.value, variable.is_emitted = state.get(name, (None, False))

    def merge(self, other: State) -> None:
        """Keep only what holds on both of two paths."""
        for name, variable in self.variables.items():
            value, is_emitted = other.get(name, (None, False))
            if repr(value) == repr(variable.value):
                variable.is_emitted &= is_emitted
                continue
            paths = ((value, is_emitted), (variable.value, variable.is_emitted))
            variable.is_emitted = all(emitted for x, emitted in paths if x is not None)
            variable.value = Code(variable.name) if variable.is_emitted else None

    def assigned_in(self, statements: Sequence[ast.stmt]) -> list[str]:
        """The names that these statements may assign, themselves or through a call."""
        held = {
            name: variable.value.value
            for name, variable in self.variables.items()
            if isinstance(variable.value, Static)
        }
        return list(dict.fromkeys(_assigned(self.function, statements, held, frozenset())))


def contains_return(statements: Iterable[ast.stmt]) -> bool:
    return any(isinstance(node, ast.Return) for x in statements for node in ast.walk(x))


def loop_variables(statements: Iterable[ast.stmt]) -> set[str]:
    loops = (node for x in statements for node in ast.walk(x) if isinstance(node, ast.For))
    return {name for loop in loops for name in _names_in(loop.target)}


def _names_in(expression: ast.expr) -> set[str]:
    return {node.id for node in ast.walk(expression) if isinstance(node, ast.Name)}


def _assigned(
    function: Function,
    statements: Sequence[ast.stmt],
    held: Mapping[str, Any],
    callers: frozenset[Any],
) -> Iterator[str]:
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        if isinstance(node, ast.Call):
            for callee in _possible_values(function, node.func, held):
                yield from _assigned_by_call(node, callee, callers)


def _possible_values(function: Function, node: ast.expr, held: Mapping[str, Any]) -> list[Any]:
    """What an expression may turn out to be. MISSING stands for anything."""
    if (value := function.resolve(node)) is not MISSING:
        return [value]
    match node:
        case ast.Name(name):
            return [held.get(name, MISSING)]
        case ast.Attribute(owner, name):
            # An owner that we do not know is taken for a block, whose methods assign nothing.
            return [getattr(x, name, None) for x in _possible_values(function, owner, held)]
        case ast.IfExp(_, first, second):
            return [x for each in (first, second) for x in _possible_values(function, each, held)]
        case ast.Subscript(owner):
            match _possible_values(function, owner, held):
                case [Mapping() as table]:
                    return list(table.values())
                case [Sequence() as items]:
                    return list(items)
    return [MISSING]


def _assigned_by_call(call: ast.Call, callee: Any, callers: frozenset[Any]) -> Iterable[str]:
    """The variables that a call passes by reference, and that the callee may assign."""
    first = 0
    if isinstance(callee, functools.partial):
        first, callee = len(callee.args), callee.func
    passed: dict[Any, ast.expr] = dict(enumerate(call.args, first))
    passed |= {keyword.arg: keyword.value for keyword in call.keywords}
    names = {key: value.id for key, value in passed.items() if isinstance(value, ast.Name)}
    if callee is MISSING:
        return names.values()
    if not names or not is_inlined(callee) or callee in callers:
        return ()
    try:
        inner = Function(callee)
        changed = set(_assigned(inner, inner.definition.body, {}, callers | {callee}))
    except KernelError:
        return ()  # It is reported with the calling line, if the call is ever compiled.
    parameters = list(inner.signature.parameters)
    # After a `*`, an argument may land on any parameter.
    stars = (key for key, value in passed.items() if isinstance(value, ast.Starred))
    star = next(stars, first + len(call.args))

    def receivers(key: int | str) -> list[str]:
        if isinstance(key, str):
            return [key]
        return parameters[key : key + 1] if key < star else parameters[star:]

    return [name for key, name in names.items() if not changed.isdisjoint(receivers(key))]
