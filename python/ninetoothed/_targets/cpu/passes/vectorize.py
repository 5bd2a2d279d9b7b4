"""Turns each nest into loops: scalar ones outside, and runs of vectors along its best axis."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence

from ninetoothed._targets.cpu.ir import (
    FALSE,
    SIZES,
    TRUE,
    Block,
    Builder,
    Cloner,
    Operation,
    Type,
    Value,
    constant,
)
from ninetoothed._targets.cpu.ir.elementwise import MATHS
from ninetoothed._targets.cpu.passes import padding
from ninetoothed._targets.cpu.passes.affine import Affine, NotVectorizableError, Run
from ninetoothed._targets.cpu.passes.dead_code import remove_dead_code
from ninetoothed._targets.cpu.passes.fusion import TINY
from ninetoothed._targets.cpu.passes.lanes import accumulate_scalar, emit_lanes
from ninetoothed._targets.cpu.passes.layouts import DIVISIONS
from ninetoothed._targets.cpu.passes.nested_runs import divisions_along, runs_within_runs
from ninetoothed._targets.cpu.passes.remarks import Remark

_TYPICAL_LANES = 16
# Each run's sum starts afresh, since rounding errors grow with the terms in one register.
_LONGEST_SUM = 16384
_FEW_LANES = 4
_COST_OF_A_RUN = 16


def vectorize(kernel: Block) -> tuple[Block, list[Remark]]:
    vectorizer = _Vectorizer()
    return remove_dead_code(vectorizer.clone(kernel)), list(dict.fromkeys(vectorizer.remarks))


def serialize(kernel: Block) -> Block:
    """Turn each nest into plain scalar loops."""
    return Serializer().clone(kernel)


class Serializer(Cloner):
    @contextlib.contextmanager
    def loops(self, extents: Sequence[Value]) -> Iterator[list[Value]]:
        if not extents:
            yield []
            return
        with self.builder.region([Type("i64")]) as body, self.loops(extents[1:]) as inner:
            yield [*body.arguments, *inner]
        self.builder.emit("for", [constant(0), extents[0], constant(1)], [], [body])

    def rewrite(self, operation: Operation, operands: list[Value]) -> Sequence[Value]:
        if operation.name == "nest":
            with self.loops(operands) as index:
                self.inline(operation.regions[0], index)
            return []
        if operation.name == "accumulate":
            address, value = operands
            accumulate_scalar(self.builder, address, value, operation.attributes["combiner"])
            return []
        return super().rewrite(operation, operands)


class _Vectorizer(Serializer):
    def __init__(self) -> None:
        super().__init__()
        self.remarks: list[Remark] = []

    def rewrite(self, operation: Operation, operands: list[Value]) -> Sequence[Value]:
        if operation.name == "atomic" and operation.attributes["function"] != "atomic_cas":
            self.remark(
                operation, "an atomic goes one element at a time", "each is a locked access"
            )
        if (
            operation.name not in ("nest", "probe")
            or operation.attributes["serial"]
            or not operands
            or _is_tiny(operation)
        ):
            return super().rewrite(operation, operands)
        # A copy in terms of the new values, in which a probe's known answer has been folded.
        copier = Cloner()
        copier.values = dict(self.values)
        body = remove_dead_code(copier.clone(operation.regions[0]))
        try:
            trials = [trial_along(body, axis) for axis in range(len(operands))]
        except NotVectorizableError as error:
            if operation.name == "probe":
                return [FALSE]
            self.remark(operation, "a loop goes one element at a time", str(error))
            return super().rewrite(operation, operands)
        last = len(operands) - 1
        sizes = operation.attributes.get("sizes") or [each.literal or 0 for each in operands]
        axis = min(range(last, -1, -1), key=lambda a: _cost(trials[a], sizes[a], a == last))
        if "fold" in operation.attributes:
            axis = last
        if operation.name == "probe":
            return [self.probe(body, operands, axis, trials[axis])]
        if operation.attributes.get("fold") != "rest":
            self.explain(trials[axis])
            lengths = [each or _TYPICAL_LANES for each in sizes]
            if lengths[axis] <= _FEW_LANES and math.prod(lengths) >= _TYPICAL_LANES**2:
                why = "that is the length of the block's contiguous axis"
                self.remark(
                    operation, f"a loop uses only {lengths[axis]} lanes of each vector", why
                )
        emit = functools.partial(self.live_or_padding, extent=sizes[axis])
        is_cut = sizes[axis] > _LONGEST_SUM and any(map(_sums_floats, body.operations))
        self.runs(body, operands, axis, trials[axis], emit, _LONGEST_SUM if is_cut else None)
        return []

    def runs(
        self,
        body: Block,
        extents: list[Value],
        axis: int,
        trial: Run,
        emit: Callable[[Run], None],
        longest: int | None = None,
    ) -> None:
        builder, extent, others = self.builder, extents[axis], extents[:axis] + extents[axis + 1 :]

        def open_run(outer: Sequence[Value], start: Value) -> Run:
            index = [Affine(part) for part in outer]
            index.insert(axis, Affine(start, constant(1)))
            length = builder.apply("sub", extent, start)
            length = builder.apply("smin", length, longest) if longest else length
            run = Run(builder, dict(zip(body.arguments, index, strict=True)), length)
            run.analyse(body.operations[:-1])
            return run

        @contextlib.contextmanager
        def each_run(outer: Sequence[Value]) -> Iterator[tuple[Value, Run]]:
            with builder.region([Type("i64")]) as region:
                run = open_run(outer, *region.arguments)
                yield region.arguments[0], run
                builder.finish([run.length])
            builder.emit("runs", [extent], [], [region])

        if trial.length.source is None and extent.literal and not longest:
            with self.loops(others) as outer:
                emit(open_run(outer, constant(0)))
        elif others and _is_same_in_each_row(trial.length, body, axis):
            with (
                each_run([constant(0)] * len(others)) as (start, first),
                self.loops(others) as outer,
            ):
                run = open_run(outer, start)
                run.length = first.length
                emit(run)
        elif others and (shared := divisions_along(body, axis)):
            runs_within_runs(builder, body, shared, axis, extent, self.loops(others), emit)
        else:
            with self.loops(others) as outer, each_run(outer) as (_, run):
                emit(run)

    def live_or_padding(self, run: Run, extent: int) -> None:
        guards = padding.guards_of(run)
        if not guards:
            emit_lanes(run, extent)
            return
        condition = padding.is_live(self.builder, guards)
        with self.builder.region() as live:
            emit_lanes(padding.live_part(run, guards), extent)
        with self.builder.region() as padded:
            emit_lanes(padding.padding_part(run, guards), extent)
        self.builder.emit("if", [condition], [], [live, padded])

    def probe(self, body: Block, extents: list[Value], axis: int, trial: Run) -> Value:
        builder = self.builder
        overlaps = [each for each in body.operations if each.name == "overlap"]
        if not all(trial.form(address) for each in overlaps for address in each.operands[::2]):
            return FALSE
        checks = {}
        for each in overlaps:
            type = "Overlap<{}, {}>".format(*each.attributes["sizes"])
            checks[each] = builder.emit("local", [], [Type("i64")], type=type, header="runs").result

        def observe(run: Run) -> None:
            for each, check in checks.items():
                operands = [check]
                for address, mask in (each.operands[:2], each.operands[2:]):
                    form = run.form(address)
                    assert form is not None
                    operands += [form.first, form.stride, run.uniform(mask) or TRUE]
                builder.call("observe", "runs", [*operands, run.length])

        self.runs(body, extents, axis, trial, observe)
        answer = TRUE
        for check in checks.values():
            answer = builder.apply(
                "and", answer, builder.call("is_harmless", "runs", [check], TRUE.type)
            )
        return answer

    def remark(self, operation: Operation, what: str, why: str) -> None:
        self.remarks.append(Remark(operation.lines, what, why))

    def explain(self, run: Run) -> None:
        for operation in run.varying:
            name = operation.name
            if name == "external":
                self.remark(operation, "a function goes one element at a time", "it is libm's")
            if name in DIVISIONS and operation.operands[1].literal is None:
                why = "no vector instruction divides integers, except by a constant"
                self.remark(operation, "a division goes one element at a time", why)
            if name not in ("load", "store"):
                continue
            address, mask = operation.operands[0], operation.operands[1 if name == "load" else 2]
            form, size = run.form(address), _size(operation)
            if operation.attributes.get("scratch"):
                if form is None or form.stride.literal not in (size, 2 * size):
                    why = "the loop that needs it goes in another order"
                    self.remark(operation, "a block is rearranged one element at a time", why)
            elif form is None:
                why = f"its address is not affine: {run.causes[address]}"
                self.remark(operation, f"a {name} goes one element at a time", why)
            elif form.stride.literal is None:
                why = "its stride is known only at run time"
                self.remark(
                    operation, f"a {name} goes one element at a time unless its stride is 1", why
                )
            elif form.stride.literal not in (size, 2 * size if name == "load" else size):
                why = f"its stride is {form.stride.literal // size}"
                self.remark(operation, f"a {name} goes one element at a time", why)
            elif mask in run.causes:
                why = f"its mask is not a range: {run.causes[mask]}"
                self.remark(operation, f"a {name} tests a mask for each element", why)


def _is_tiny(nest: Operation) -> bool:
    count = math.prod(each.literal or TINY + 1 for each in nest.operands)
    return nest.name == "nest" and count <= TINY and not any(x.name in MATHS for x in nest.walk())


def trial_along(body: Block, axis: int) -> Run:
    """The analysis along one axis, with its code thrown away."""
    index = body.arguments[axis]
    run = Run(Builder(), {index: Affine(index, constant(1))}, Value(Type("i64")))
    run.analyse(body.operations[:-1])
    return run


def _sums_floats(operation: Operation) -> bool:
    is_sum = operation.name == "accumulate" and operation.attributes["combiner"] == "add"
    return is_sum and operation.operands[1].type.is_float


def _is_same_in_each_row(length: Value, body: Block, axis: int) -> bool:
    """Whether runs end at the same places whatever the other indices are, as in most tiles."""
    rows = set(body.arguments) - {body.arguments[axis]}
    pending, seen = [length], {length}
    while pending:
        value = pending.pop()
        if value in rows:
            return False
        inputs = (
            {v for each in value.source.walk() for v in each.operands} if value.source else set()
        )
        pending += inputs - seen
        seen |= inputs
    return True


def _size(access: Operation) -> int:
    return SIZES[access.operands[2 if access.name == "load" else 1].element]


def _accesses(operation: Operation) -> list[tuple[Value, int]]:
    if operation.name == "overlap":
        return list(zip(operation.operands[::2], operation.attributes["sizes"], strict=True))
    is_access = operation.name in ("load", "store", "accumulate")
    return [(operation.operands[0], _size(operation))] if is_access else []


def _cost(run: Run, extent: int, is_last: bool) -> float:
    """Roughly, the instructions for each element."""
    length = extent or _TYPICAL_LANES
    cost = _COST_OF_A_RUN / length + len(run.varying) / min(length, _TYPICAL_LANES)
    for operation in run.varying:
        weight = 1 if operation.name == "load" else 1.5
        for address, size in _accesses(operation):
            form = run.form(address)
            if form is None:
                cost += 3 * weight
            elif form.stride.literal is None:
                cost += (0.25 if is_last else 2) * weight  # Most arrays are row-major.
            elif form.stride.literal not in (0, size):
                cost += 2 * weight
    return float(cost)
