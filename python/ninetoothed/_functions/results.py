"""The end of a run: giving the returned arrays to the caller, and writing the path down."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ninetoothed._errors import KernelError
from ninetoothed._functions import elementwise
from ninetoothed._functions import strides as rules
from ninetoothed._functions.arrays import Array, place_of
from ninetoothed._functions.conditions import all_of, negation
from ninetoothed._functions.savings import needed_steps
from ninetoothed._functions.spelling import spell
from ninetoothed._functions.trace import Trace
from ninetoothed._functions.views import FIRST_SCRATCH, Place
from ninetoothed._launch.launch import Check, Guard, size_of, stride_of
from ninetoothed._launch.steps import Apart, Path, Real, SameAddress, Scratch, Substitute, View
from ninetoothed._symbolic.expression import Expression, constant, equal, variable


def returned_places(returned: Any) -> Iterator[Place]:
    if isinstance(returned, Array):
        yield returned.place
    elif isinstance(returned, tuple | list):
        for each in returned:
            yield from returned_places(each)
    elif returned is not None:
        place_of(returned)
        raise KernelError(
            f"the function returns {returned!r:.80}, but an operator can only return arrays. "
            "Drop the rest in a lambda, such as `lambda x: function(x)[0]`."
        )


def result_names(count: int, taken: Sequence[str]) -> list[str]:
    stem = "out"
    while any(name == stem or name.startswith(f"{stem}_") for name in taken):
        stem = "result" if stem == "out" else f"{stem}s"
    return [stem] if count == 1 else [f"{stem}_{number}" for number in range(count)]


def deliver(trace: Trace, results: Sequence[Place], names: Sequence[str]) -> None:
    """Each result is made in the caller's array if it can be, and is otherwise copied there."""
    # Parameters that are returned go first, since another result may be written over one of them.
    for number, result in sorted(enumerate(results), key=lambda x: x[1].base >= FIRST_SCRATCH):
        position, axes = trace.setting.parameters + number, range(len(result.shape))
        for axis, size in enumerate(result.shape):
            actual = size_of(position, axis)
            message = (
                f"dimension {axis} of `{names[number]}` has size {{}}, but must have size {{}}"
            )
            if (condition := trace.resolved(equal(actual, size))) != 1:
                trace.checks.append(Check(condition, message, (actual, trace.resolved(size))))
        strides = tuple(stride_of(position, axis) for axis in axes)
        target = Place(position, result.dtype, constant(0), result.shape, strides)
        is_alike = rules.are_same(result.shape, strides, result.strides)
        elementwise.copy(result, target, negation(_is_there(trace, result, position, is_alike)))


def _is_there(trace: Trace, result: Place, position: int, is_alike: Expression) -> Expression:
    """When the result needs no copy."""
    base, conditions = result.base, [is_alike, equal(result.offset, 0)]
    while base >= FIRST_SCRATCH:
        scratch = trace.scratch[base - FIRST_SCRATCH]
        if scratch.substitute is None:
            if not result.is_whole:
                return constant(0)
            condition = all_of([*conditions, variable(Apart(position), 0, 1)])
            substitute = Substitute(condition, position, constant(0))
            trace.scratch[base - FIRST_SCRATCH] = replace(scratch, substitute=substitute)
            return condition
        base = scratch.substitute.parameter
        conditions += (scratch.substitute.condition, equal(scratch.substitute.offset, 0))
    return all_of([*conditions, variable(SameAddress(position, base), 0, 1)])


def path_of(trace: Trace, results: int) -> Path:
    """Scratch arrays that no step uses are left out."""
    needed = needed_steps(trace)
    arguments = [each for step in needed for each in step.arguments]
    used = sorted({x.base for x in arguments if isinstance(x, View) and x.base >= FIRST_SCRATCH})
    bases = {base: trace.setting.parameters + results + x for x, base in enumerate(used)}

    def final(value: Any) -> Any:
        match value:
            case Expression():
                return trace.resolved(value)
            case tuple():
                return tuple(map(final, value))
            case View():
                where = final((value.offset, value.shape, value.strides))
                return View(bases.get(value.base, value.base), value.dtype, *where)
            case Real():
                return Real(value.operation, final(value.operands), final(value.value))
            case Substitute():
                base = bases.get(value.parameter, value.parameter)
                return Substitute(final(value.condition), base, final(value.offset))
            case Scratch():
                return Scratch(value.name, final(value.size), final(value.substitute))
        return value

    scratch = tuple(final(trace.scratch[base - FIRST_SCRATCH]) for base in used)
    steps = tuple(
        replace(step, arguments=final(step.arguments), condition=final(step.condition))
        for step in needed
    )
    return replace(bare_path(trace), scratch=scratch, steps=steps)


def bare_path(trace: Trace) -> Path:
    """Its guards and checks. A guard that the next implies is left out."""
    guards: list[Guard] = []
    for condition in () if trace.setting.is_rehearsal else reversed(trace.guards):
        if not (guards and trace.setting.facts.given(guards[-1].condition).prove(condition)):
            guards.append(Guard(condition, spell(condition, trace.setting.names)))
    return Path(
        trace.setting.device,
        tuple(reversed(guards)),
        architectures=None if trace.architecture is None else frozenset([trace.architecture]),
        checks=tuple(dict.fromkeys(trace.checks)),
    )
