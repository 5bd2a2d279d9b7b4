"""Padding as one uniform value: what is left of a run in which every mask is false."""

from __future__ import annotations

import functools

from ninetoothed._targets.cpu.ir import FALSE, TRUE, Builder, Operation, Value
from ninetoothed._targets.cpu.passes.affine import SINKS, Affine, Run


def _mask_of(operation: Operation) -> Value | None:
    position = {"load": 1, "store": 2}.get(operation.name)
    return None if position is None else operation.operands[position]


def guards_of(run: Run) -> list[Value]:
    """Booleans of the run such that, if all are false, no lane differs from another."""
    sinks = [operation for operation in run.varying if operation.name in SINKS]
    for operations in (sinks, run.varying):
        masks = (mask and run.uniform(mask) for mask in map(_mask_of, operations))
        guards = list(dict.fromkeys(mask for mask in masks if mask and mask.literal is None))
        remainder = assuming(run, dict.fromkeys(guards, FALSE), Builder()).varying
        if guards and all(operation.name in SINKS for operation in remainder):
            return guards
    return []


def any_of(builder: Builder, guards: list[Value]) -> Value:
    return functools.reduce(lambda a, b: builder.apply("or", a, b), guards)


def live_part(run: Run, guards: list[Value]) -> Run:
    """The run, given that some guard is true."""
    return assuming(run, {guards[0]: TRUE}, run.builder) if len(guards) == 1 else run


def padding_part(run: Run, guards: list[Value]) -> Run:
    return assuming(run, dict.fromkeys(guards, FALSE), run.builder)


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
        if is_off and (other := part.uniform(operation.operands[2])):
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


def _needed(operations: list[Operation]) -> list[Operation]:
    used: set[Value] = set()
    kept = []
    for operation in reversed(operations):
        if operation.name in SINKS or operation.result in used:
            used.update(operation.operands)
            kept.append(operation)
    return kept[::-1]
