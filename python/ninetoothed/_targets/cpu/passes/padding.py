"""Padding as one uniform value: what is left of a run that masks, or a `where`, hide."""

from __future__ import annotations

import functools

from ninetoothed._targets.cpu.ir import FALSE, TRUE, Builder, Operation, Value
from ninetoothed._targets.cpu.passes.affine import SINKS, Affine, Run

Guards = dict[Value, Value]
"""Booleans of a run, each with the answer that it has in the padding."""


def _mask_of(operation: Operation) -> Value | None:
    position = {"load": 1, "store": 2}.get(operation.name)
    return None if position is None else operation.operands[position]


def _masks(run: Run, operations: list[Operation]) -> Guards:
    masks = (mask and run.uniform(mask) for mask in map(_mask_of, operations))
    return {mask: FALSE for mask in masks if mask}


def _choices(run: Run) -> Guards:
    """As in `where(is_seen, scores, -inf)`, after which hidden scores all go the same way."""
    choices = (map(run.uniform, each.operands) for each in run.varying if each.name == "select")
    return {mask: FALSE if no else TRUE for mask, yes, no in choices if mask and (yes or no)}


def guards_of(run: Run) -> Guards:
    """Booleans whose answers can make all lanes of the run alike. Empty if there are none."""
    sinks = [operation for operation in run.varying if operation.name in SINKS]
    for found in (_masks(run, sinks), _masks(run, run.varying), _choices(run)):
        guards = {mask: answer for mask, answer in found.items() if mask.literal is None}
        remainder = assuming(run, guards, Builder()).varying
        if guards and all(operation.name in SINKS for operation in remainder):
            return guards
    return {}


def is_live(builder: Builder, guards: Guards) -> Value:
    terms = (mask if answer is FALSE else builder.negate(mask) for mask, answer in guards.items())
    return functools.reduce(lambda a, b: builder.apply("or", a, b), terms)


def live_part(run: Run, guards: Guards) -> Run:
    """The run, given that some guard has the other answer.

    A `where` is kept, since it parts a product from a later sum: see `select` in vector.hpp.
    """
    is_one_mask = len(guards) == 1 and guards.items() <= _masks(run, run.varying).items()
    return assuming(run, dict.fromkeys(guards, TRUE), run.builder) if is_one_mask else run


def padding_part(run: Run, guards: Guards) -> Run:
    return assuming(run, guards, run.builder)


def assuming(run: Run, facts: dict[Value, Value], builder: Builder) -> Run:
    """The run once some of its booleans are known. What becomes uniform is emitted as scalars."""
    forms = {
        value: Affine(facts.get(form.first, form.first), form.step)
        for value, form in (*((fact, Affine(fact)) for fact in facts), *run.forms.items())
    }
    part = Run(builder, forms, run.length)
    part.causes = dict(run.causes)
    for operation in run.varying:
        mask = _mask_of(operation)
        is_off = mask is not None and part.uniform(mask) is FALSE
        if is_off and operation.name == "store":
            continue
        scalars = [scalar for value in operation.operands if (scalar := part.uniform(value))]
        taken = operation.operands[2] if is_off else _chosen_by(operation, part)
        if taken and (other := part.uniform(taken)):
            result = other
        elif operation.name not in SINKS and len(scalars) == len(operation.operands):
            result = part.at_first(operation, [Affine(scalar) for scalar in scalars])[0]
        else:
            part.varying.append(operation)
            continue
        forms[operation.result] = Affine(result)
        del part.causes[operation.result]
    part.varying = _needed(part.varying)
    return part


def _chosen_by(operation: Operation, run: Run) -> Value | None:
    condition = run.uniform(operation.operands[0]) if operation.name == "select" else None
    return operation.operands[1 + (condition is FALSE)] if condition in (TRUE, FALSE) else None


def _needed(operations: list[Operation]) -> list[Operation]:
    used: set[Value] = set()
    kept = []
    for operation in reversed(operations):
        if operation.name in SINKS or operation.result in used:
            used.update(operation.operands)
            kept.append(operation)
    return kept[::-1]
