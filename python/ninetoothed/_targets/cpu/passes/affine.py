"""Affine pointers and masks: how each value of a nest changes along one of its axes.

The axis is cut, at run time, into runs. Within a run an integer is `first + step * i`, and what
would break that form ends the run instead: a comparison that changes its answer, a quotient that
moves on, an integer that wraps. So a mask is one boolean for a whole run, `i // n * stride + i % n`
is contiguous in it, and nothing is assumed about the sizes.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ninetoothed._targets.cpu.ir import (
    ELEMENTWISE,
    SIZES,
    Builder,
    Cloner,
    Operation,
    Type,
    Value,
    constant,
)
from ninetoothed._targets.cpu.ir.elementwise import COMPARISONS

SINKS = ("store", "accumulate", "overlap")

_SHORTEST_RUN = 16
"""A division that is known to make shorter runs is done in each lane."""


class NotVectorizableError(Exception):
    """Its message says what in the nest has no vector form."""


@dataclass(frozen=True)
class Affine:
    first: Value
    step: Value | None = None
    """None if the value is the same throughout the run."""

    @staticmethod
    def of(first: Value, step: Value) -> Affine:
        return Affine(first, None if step.literal == 0 else step)

    @property
    def stride(self) -> Value:
        return self.step or constant(0, self.first.element)


class Run:
    """Emits the scalar code that opens a run, and collects the operations left for its lanes."""

    def __init__(self, builder: Builder, forms: dict[Value, Affine], length: Value) -> None:
        self.builder = builder
        self.forms = forms
        self.length = length
        self.varying: list[Operation] = []
        self.causes: dict[Value, str] = {}
        """For each value that differs freely from lane to lane, why it does."""
        self._limits: set[tuple[object, ...]] = set()

    def form(self, value: Value) -> Affine | None:
        """None if it varies. A value from outside the nest is the same throughout."""
        return None if value in self.causes else self.forms.get(value, Affine(value))

    def uniform(self, value: Value) -> Value | None:
        form = self.form(value)
        return form.first if form and form.step is None else None

    def is_strided(self, operation: Operation) -> bool:
        """Whether it is a load that is not known to be contiguous."""
        if operation.name != "load":
            return False
        form = self.form(operation.operands[0])
        return form is None or form.stride.literal != SIZES[operation.result.element]

    def analyse(self, operations: Iterable[Operation]) -> None:
        for operation in operations:
            self.builder.lines = operation.lines
            forms = [form for operand in operation.operands if (form := self.form(operand))]
            results = None
            if operation.name not in SINKS and len(forms) == len(operation.operands):
                results = self.derive(operation, forms)
            if results is None:
                self.leave_to_lanes(operation)
            else:
                self.forms.update(zip(operation.results, results, strict=True))

    def leave_to_lanes(self, operation: Operation) -> None:
        name = operation.name
        if name not in ELEMENTWISE and name != "load" and name not in SINKS:
            raise NotVectorizableError("each element has a branch or a loop of its own")
        self.varying.append(operation)
        inherited = [self.causes[each] for each in operation.operands if each in self.causes]
        for result in operation.results:
            self.causes[result] = inherited[0] if inherited else _cause(operation)

    def derive(self, operation: Operation, forms: list[Affine]) -> list[Affine] | None:
        if operation.name == "for":
            return self.follow_loop(operation, forms)
        if operation.regions:
            return None
        if all(form.step is None for form in forms):
            return [Affine(value) for value in self.at_first(operation, forms)]
        step = self.step_of(operation, forms)
        return [Affine.of(self.at_first(operation, forms)[0], step)] if step else None

    def at_first(self, operation: Operation, forms: list[Affine]) -> Sequence[Value]:
        return Cloner(self.builder).rewrite(operation, [form.first for form in forms])

    def step_of(self, operation: Operation, forms: list[Affine]) -> Value | None:
        name, apply, left, right = operation.name, self.builder.apply, forms[0], forms[-1]
        if name in ("add", "sub"):
            return apply(name, left.stride, right.stride)
        if name in ("mul", "shl") and right.step is None:
            return apply(name, left.stride, right.first)
        if name == "mul" and left.step is None:
            return apply(name, right.stride, left.first)
        if name == "select":
            return apply(name, left.first, forms[1].stride, right.stride)
        if name in ("convert", "convert_unsigned") and operation.result.type.is_integer:
            if SIZES[operation.result.element] > SIZES[left.first.element]:
                signed = self.as_signed(left) if name == "convert_unsigned" else left
                self.limit("run_without_overflow", signed.first, signed.stride)
            return apply("convert", left.stride, to=operation.result.element)
        if name in COMPARISONS:
            self.limit_comparison(name, left, right)
            return constant(0)
        if name in ("smin", "smax"):
            self.limit_comparison("lt", left, right)
            steps = (left.stride, right.stride)[:: 1 if name == "smin" else -1]
            return apply("select", apply("lt", left.first, right.first), *steps)
        if name in ("sdiv", "udiv", "srem", "urem") and right.step is None:
            divisor, step = right.first.literal, left.stride.literal
            if divisor is not None and step is not None and divisor < _SHORTEST_RUN * abs(step):
                return None
            self.limit("run_of_quotient", left.first, left.stride, right.first)
            return constant(0) if name.endswith("div") else left.stride
        return None

    def as_signed(self, form: Affine) -> Affine:
        """Signed integers that are ordered as these are when they are read as unsigned."""
        sign = 1 << (8 * SIZES[form.first.element] - 1)
        return Affine(self.builder.apply("xor", form.first, sign), form.step)

    def limit_comparison(self, name: str, left: Affine, right: Affine) -> None:
        if name.startswith("u"):
            left, right = self.as_signed(left), self.as_signed(right)
        if not name.endswith("le"):
            self.limit("run_of_less", left.first, left.stride, right.first, right.stride)
        if not name.endswith("lt"):
            self.limit("run_of_less", right.first, right.stride, left.first, left.stride)

    def limit(self, function: str, *operands: Value) -> None:
        if (function, *operands) not in self._limits:
            self._limits.add((function, *operands))
            inputs = [*operands, self.length]
            self.length = self.builder.call(function, "runs", inputs, Type("i64"), pure=True)

    def follow_loop(self, loop: Operation, forms: list[Affine]) -> list[Affine] | None:
        """Run an inner loop once for the whole run, carrying steps beside the values."""
        if any(form.step for form in forms[:3]) or self.causes.keys() & _inputs(loop):
            return None
        body, stepping = loop.regions[0], [form.step is not None for form in forms[3:]]

        def flatten(carried: Iterable[Affine]) -> list[Value]:
            pairs = zip(carried, stepping, strict=True)
            return [v for f, steps in pairs for v in ((f.first, f.stride) if steps else (f.first,))]

        def gather(values: Iterable[Value]) -> list[Affine]:
            items = iter(values)
            return [Affine(next(items), next(items) if steps else None) for steps in stepping]

        # A value that starts without a step may gain one, and then the body is tried again.
        while True:
            initial = [self.length, *flatten(forms[3:])]
            with self.builder.region(value.type for value in (forms[0].first, *initial)) as copy:
                counter, length, *carried = copy.arguments
                known = dict(zip(body.arguments, [Affine(counter), *gather(carried)], strict=True))
                inner = Run(self.builder, self.forms | known, length)
                inner.analyse(body.operations[:-1])
                if inner.varying:
                    return None
                yielded = [inner.forms.get(value, Affine(value)) for value in body.yielded]
                self.builder.finish([inner.length, *flatten(yielded)])
            needed = [
                old or new.step is not None for old, new in zip(stepping, yielded, strict=True)
            ]
            if needed == stepping:
                break
            stepping = needed
        operands = [*(form.first for form in forms[:3]), *initial]
        types = [value.type for value in initial]
        self.length, *results = self.builder.emit("for", operands, types, [copy]).results
        return gather(results)


def _inputs(operation: Operation) -> set[Value]:
    return {operand for each in operation.walk() for operand in each.operands}


def _cause(operation: Operation) -> str:
    if operation.name == "load":
        return "it depends on data"
    if operation.name in ("sdiv", "udiv", "srem", "urem"):
        return "it divides an index by a small constant, or by another index"
    if operation.name == "mul":
        return "it multiplies two indices"
    return f"it applies `{operation.name}` to an index"
