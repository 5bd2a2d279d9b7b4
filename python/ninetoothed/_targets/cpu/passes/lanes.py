"""The vector loop over one run."""

from __future__ import annotations

from collections.abc import Callable

from ninetoothed._targets.cpu.ir import (
    ELEMENTWISE,
    FALSE,
    LANES,
    SIZES,
    TRUE,
    Builder,
    Cloner,
    Operation,
    Type,
    Value,
    constant,
)
from ninetoothed._targets.cpu.passes.affine import Run
from ninetoothed._targets.cpu.passes.fusion import identity_of

# A long reduction of so little work for each vector is unrolled, as its totals would hold it up.
_LIGHT_WORK = 12
_LONG_AXIS = 512


def accumulate_scalar(builder: Builder, address: Value, value: Value, combiner: str) -> None:
    operands = [address, TRUE, constant(0, value.element)]
    total = builder.emit("load", operands, [value.type], scratch=True).result
    builder.emit("store", [address, builder.apply(combiner, total, value), TRUE], scratch=True)


def accumulate_copies(
    builder: Builder, address: Value, value: Value, count: Value, combiner: str
) -> None:
    """For any combiner but `mul` and `xor`."""
    if combiner == "add":
        value = builder.apply("mul", value, builder.apply("convert", count, to=value.element))
    accumulate_scalar(builder, address, value, combiner)


def emit_lanes(run: Run, extent: int) -> None:
    """`extent` is that of the whole axis, or 0 if it is not known."""
    builder = run.builder
    operations = [each for each in run.varying if not _accumulate_at_once(run, each)]
    if not operations:
        return
    reductions = [x for x in operations if x.name == "accumulate" and run.uniform(x.operands[0])]
    work = sum(ELEMENTWISE[x.name].cost if x.name in ELEMENTWISE else 1 for x in operations)
    in_fours = len(reductions) == 1 and work <= _LIGHT_WORK and extent >= _LONG_AXIS
    with builder.region() as scope:
        totals = {each: _declare_accumulator(builder, each, in_fours) for each in reductions}
        with builder.region([Type("i64")] * 2) as body:
            lanes = _Lanes(run, totals, *body.arguments)
            for operation in operations:
                lanes.emit(operation)
        builder.emit("vectors", [run.length], [], [body], extent=extent, in_fours=in_fours)
        for operation, accumulator in totals.items():
            address, value = operation.operands
            total = builder.call("total_of", "reduce", [accumulator], value.type)
            place = run.uniform(address) or address
            accumulate_scalar(builder, place, total, operation.attributes["combiner"])
    vectors = [value for each in scope.walk() for value in each.results if value.shape]
    widest = max([4, *(SIZES[value.element] for value in vectors)])
    builder.emit("lanes", [], [], [scope], widest=widest)


def _accumulate_at_once(run: Run, operation: Operation) -> bool:
    """Reduce a run of equal values in one step, if the combiner allows it."""
    if operation.name != "accumulate":
        return False
    address, value = map(run.uniform, operation.operands)
    combiner = operation.attributes["combiner"]
    if not address or not value or combiner in ("mul", "xor"):
        return False
    accumulate_copies(run.builder, address, value, run.length, combiner)
    return True


def _declare_accumulator(builder: Builder, operation: Operation, in_fours: bool) -> Value:
    combiner, element = operation.attributes["combiner"], operation.operands[1].element
    type = f"Accumulator<Combiner::{combiner.capitalize()}, {element}, W{', true' * in_fours}>"
    operands = [identity_of(combiner, element)]
    return builder.emit("local", operands, [Type("i64")], type=type, header="reduce").result


class _Lanes:
    """Emits the body of the loop, which handles `count` lanes from `offset` on."""

    def __init__(
        self, run: Run, totals: dict[Operation, Value], offset: Value, count: Value
    ) -> None:
        self.run, self.builder = run, run.builder
        self.offset, self.count = offset, count
        self.totals = totals
        self.vectors: dict[Value, Value] = {}
        self.access: int | None = None

    def first_lane(self, first: Value, step: Value) -> Value:
        offset = self.builder.apply("convert", self.offset, to=first.element)
        return self.builder.apply("add", first, self.builder.apply("mul", offset, step))

    def vector(self, value: Value) -> Value:
        if value not in self.vectors:
            form = self.run.form(value)
            assert form is not None
            if form.step is None:
                return self.builder.repeat(form.first, LANES)
            self.vectors[value] = self.builder.ramp(
                self.first_lane(form.first, form.step), form.step
            )
        return self.vectors[value]

    def emit(self, operation: Operation) -> None:
        builder, name, operands = self.builder, operation.name, operation.operands
        builder.lines, self.access = operation.lines, operation.attributes.get("access")
        if name == "load":
            self.vectors[operation.result] = self.load(*operands)
        elif name == "store":
            self.store(operands[0], self.vector(operands[1]), operands[2])
        elif operation in self.totals:
            inputs = [self.totals[operation], self.vector(operands[1]), self.count]
            builder.call("accumulate", "reduce", inputs)
            builder.call("set_aside", "reduce", [self.totals[operation], self.offset])
        elif name == "accumulate":
            total = self.load(operands[0], TRUE, constant(0, operands[1].element))
            total = builder.apply(operation.attributes["combiner"], total, self.vector(operands[1]))
            self.store(operands[0], total, TRUE)
        else:
            inputs = [self.vector(operand) for operand in operands]
            self.vectors[operation.result] = Cloner(builder).rewrite(operation, inputs)[0]

    def place(self, address: Value, mask: Value, element: str) -> tuple[str, list[Value]]:
        """How an access reaches its lanes: the end of its function's name, and the operands."""
        form = self.run.form(address)
        if form is None:
            return "scattered", [self.vector(address), self.vector(mask)]
        start = self.first_lane(form.first, form.stride)
        if not self.run.uniform(mask):
            return "masked", [start, form.stride, self.vector(mask)]
        if form.stride.literal == SIZES[element]:
            return "contiguous", [start]
        return "strided", [start, form.stride]

    def call(self, function: str, operands: list[Value], type: Type | None = None) -> Value:
        access = self.access if "contiguous" in function else None
        return self.builder.call(function, "memory", [*operands, self.count], type, access=access)

    def load(self, address: Value, mask: Value, other: Value) -> Value:
        kind, inputs = self.place(address, mask, other.element)
        if kind == "strided" and inputs[1].literal == 2 * SIZES[other.element]:
            kind, inputs = "alternate", inputs[:1]
        function, type = f"load_{kind}<{other.element}, W>", Type(other.element, LANES)
        if kind in ("scattered", "masked"):
            return self.call(function, [*inputs, self.vector(other)], type)
        return self.when(mask, lambda: [self.call(function, inputs, type)], [self.vector(other)])[0]

    def store(self, address: Value, value: Value, mask: Value) -> None:
        kind, inputs = self.place(address, mask, value.element)

        def emit() -> list[Value]:
            self.call(f"store_{kind}", [*inputs, value])
            return []

        self.when(TRUE if kind in ("scattered", "masked") else mask, emit, [])

    def when(
        self, mask: Value, emit: Callable[[], list[Value]], others: list[Value]
    ) -> list[Value]:
        condition = self.run.uniform(mask)
        assert condition is not None
        if condition in (TRUE, FALSE):
            return emit() if condition is TRUE else others
        with self.builder.region() as taken:
            self.builder.finish(emit())
        with self.builder.region() as skipped:
            self.builder.finish(others)
        return self.builder.emit(
            "if", [condition], [v.type for v in others], [taken, skipped]
        ).results
