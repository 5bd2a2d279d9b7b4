"""Leaving out of a step the variants and shortcuts that its arguments rule out.

A function often knows sizes and strides that its kernels do not, and each variant that is left out
is one less to compile.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ninetoothed._errors import KernelError
from ninetoothed._functions.facts import Facts
from ninetoothed._functions.views import Place
from ninetoothed._launch.launch import Guard, Size, Specialization, Stride, Variant
from ninetoothed._launch.steps import Path, Processors, View
from ninetoothed._symbolic.expression import Expression, substitute, variable


@dataclass(frozen=True)
class _Inner:
    """A variable of a step, which must not be taken for the caller's of the same name."""

    key: object
    depth: int


class _Arguments:
    """Says the step's expressions in the terms of the outermost function."""

    def __init__(self, given: Sequence[Any], outer: _Arguments | None = None) -> None:
        self._depth: int = 0 if outer is None else outer._depth + 1
        self._known: dict[object, Expression] = {Processors(): variable(Processors(), 1)}
        for position, array in enumerate(given):
            if isinstance(array, Place | View):
                for kind, values in (Size, array.shape), (Stride, array.strides):
                    for axis, value in enumerate(values):
                        self._known[kind(position, axis)] = outer(value) if outer else value

    def __call__(self, expression: Expression) -> Expression:
        unknown = {key: variable(_Inner(key, self._depth)) for key in expression.variables}
        return substitute(expression, unknown | self._known)


def reachable(step: Specialization, arguments: Sequence[Any], facts: Facts) -> Specialization:
    try:
        return _reachable(step, _Arguments(arguments), facts)
    except (KernelError, ZeroDivisionError):  # An expression grew too large, or an array is empty.
        return step


def _reachable(step: Specialization, arguments: _Arguments, facts: Facts) -> Specialization:
    # A tuned step has a ladder for each candidate, and a broadcasting one has no sizes of its own.
    if step.tuned or step.broadcasts:
        return step
    variants = tuple(_variants(step.variants, arguments, facts))
    return replace(
        step, variants=variants, shortcuts=tuple(_paths(step.shortcuts, arguments, facts))
    )


def _may_hold(guards: Sequence[Guard], arguments: _Arguments, facts: Facts) -> bool:
    return all(facts.bounds(arguments(guard.condition)) != (0, 0) for guard in guards)


def _variants(ladder: Sequence[Variant], arguments: _Arguments, facts: Facts) -> Iterator[Variant]:
    # For each earlier variant, what a call must still satisfy to take it.
    earlier: list[set[Expression]] = []
    for variant in ladder:
        is_last = variant is ladder[-1]
        if not (is_last or _may_hold(variant.guards, arguments, facts)):
            continue
        conditions = (arguments(guard.condition) for guard in variant.guards)
        doubts = {each for each in conditions if not facts.prove(each)}
        if variant.optional and not is_last and any(each <= doubts for each in earlier):
            continue
        yield variant
        if variant.planned or variant.architectures:
            continue
        earlier.append(doubts)
        # A GPU may lack the room for a variant's code, and so keeps the general one too.
        may_end = variant.device == "cpu" or variant.name == "general"
        if may_end and not (doubts or variant.optional):
            return


def _paths(paths: Sequence[Path], arguments: _Arguments, facts: Facts) -> Iterator[Path]:
    for path in paths:
        if _may_hold(path.guards, arguments, facts):
            steps = (
                replace(
                    step,
                    specialization=_reachable(
                        step.specialization, _Arguments(step.arguments, arguments), facts
                    ),
                )
                for step in path.steps
            )
            yield replace(path, steps=tuple(steps))
        elif path.architectures:
            # A GPU that no path names would take those of an earlier one.
            yield replace(path, scratch=(), steps=(), checks=())
