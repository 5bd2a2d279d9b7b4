"""Decides which blocks are kept in scratch. Every other is computed in the loop that needs it."""

from __future__ import annotations

import bisect
import math
from collections import defaultdict
from dataclasses import dataclass, field, replace

from ninetoothed._targets.cpu.ir import ELEMENTWISE, SIZES, Block, Operation, Value, constant
from ninetoothed._targets.cpu.passes.layouts import contiguous_axis

INDEX_ARITHMETIC = {
    *("add", "sub", "mul", "shl", "sdiv", "udiv", "srem", "urem", "smin", "smax"),
    *("eq", "ne", "lt", "le", "ult", "ule", "select", "convert", "convert_unsigned"),
}
"""On integers, what the affine analysis sees through."""

COMBINERS = {
    *("add", "mul", "and", "or", "xor", "smin", "smax", "umin", "umax"),
    *("minnum", "maxnum", "minimum", "maximum"),
}

TINY = 4
"""So few elements are faster one at a time, and faster copied than probed for overlaps."""

_CHEAPER_THAN_A_BUFFER = 4
_CHEAP_ENOUGH_TO_REPEAT = 3
_MOST_COPIES = 8
"""Even cheap code, if repeated in more loops than this, makes the C++ slow to compile."""
SMALLEST_TRANSPOSITION = 8
_MANY_TAPS = 4
_DEEPEST_EXPRESSION = 100
"""Lowering follows an expression by recursion."""


@dataclass
class Plan:
    buffered: set[Operation] = field(default_factory=set)
    """The fusible operations that are not fused."""
    hosts: dict[Operation, Operation] = field(default_factory=dict)
    """For some of those, the later reduction whose loop fills the buffer as it goes."""
    homes: dict[Value, Value] = field(default_factory=dict)
    """For a value that a loop carries, the argument whose buffer it may overwrite."""
    hazards: set[Operation] = field(default_factory=set)
    """The stores that are fused with a load."""
    transposed: dict[Operation, int] = field(default_factory=dict)
    """The loads of a matrix that is then stored along its other axis, and the axis they follow."""
    accumulated: set[Operation] = field(default_factory=set)
    """The reductions that are fused with their operand."""


def is_fusible(operation: Operation) -> bool:
    """Whether it gives a block of which any one element can be computed alone."""
    name = operation.name
    return (name in ELEMENTWISE or name in ("iota", "view", "take", "load", "map")) and bool(
        operation.results[0].shape
    )


def combiner_of(reduction: Operation) -> str | None:
    """The name of a reduction's combiner, if it is one of the common ones."""
    region = reduction.regions[0]
    first = region.operations[0]
    plain = set(first.operands) == set(region.arguments) and first.results == region.yielded
    return first.name if plain and first.name in COMBINERS else None


def identity_of(combiner: str, element: str) -> Value:
    top = 1 << (8 * SIZES[element] - 1)
    identities = {
        **{"add": -0.0, "mul": 1, "and": -1, "or": 0, "xor": 0},
        **{"smin": top - 1, "smax": -top, "umin": -1, "umax": 0},
        **{"minnum": math.nan, "maxnum": math.nan, "minimum": math.inf, "maximum": -math.inf},
    }
    return constant(identities[combiner], element)


def plan_without_fusion(kernel: Block) -> Plan:
    return Plan(buffered={operation for operation in kernel.walk() if is_fusible(operation)})


def plan_fusion(kernel: Block) -> Plan:
    planner = _Planner()
    planner.survey(kernel, None)
    planner.decide(kernel, None)
    return planner.plan


@dataclass(frozen=True)
class _Demand:
    """A loop's need for the elements of a value."""

    site: Operation
    aligned: bool = True
    """Iteration `i` needs element `i` alone."""
    repeated: bool = False
    """Some elements are needed more than once."""
    settled: bool = False
    """Memory must have been read before the loop starts."""
    axis: int | None = None
    """The axis that the loop's vectors will lie along, if that is known."""


def _is_free(operation: Operation) -> bool:
    """Index arithmetic is never kept: in a buffer, an address is no longer known to be affine."""
    if operation.name == "map":
        return bool(operation.attributes.get("indexing"))
    values = operation.operands + operation.results
    return (
        operation.name in ("iota", "view", "take")
        or all(value.element == "bool" for value in values)
        or (operation.name in INDEX_ARITHMETIC and not any(v.type.is_float for v in values))
    )


def _planned_regions(operation: Operation) -> list[Block]:
    """Nothing inside a fold gets a buffer."""
    return [] if operation.name == "fold" else operation.regions


class _Planner:
    def __init__(self) -> None:
        self.plan = Plan()
        self.times: dict[Operation, int] = {}
        self.blocks: dict[Operation, Block] = {}
        self.loops: dict[Operation, Operation | None] = {}
        self.write_times: list[int] = []
        self.costs: dict[Value, int] = defaultdict(int)
        self.depths: dict[Value, int] = defaultdict(int)
        self.demands: dict[Value, set[_Demand]] = defaultdict(set)

    def survey(self, block: Block, loop: Operation | None) -> None:
        for operation in block.operations:
            self.times[operation] = len(self.times)
            self.blocks[operation], self.loops[operation] = block, loop
            if operation.writes and not operation.regions:
                self.write_times.append(self.times[operation])
            for region in _planned_regions(operation):
                self.survey(region, operation if operation.name in ("for", "while") else loop)
            if is_fusible(operation):
                self.measure(operation)

    def measure(self, operation: Operation) -> None:
        depth = 1 + max((self.depths[value] for value in operation.operands), default=0)
        inner = {each.name for region in operation.regions for each in region.walk()}
        if depth > _DEEPEST_EXPRESSION or operation.writes or inner & {"load", "print"}:
            self.plan.buffered.add(operation)
            return
        cost = sum(self.costs[value] for value in set(operation.operands))
        if not _is_free(operation):
            known = ELEMENTWISE.get(operation.name)
            cost += known.cost if known else 1 + 4 * len(inner)
        for result in operation.results:
            self.costs[result], self.depths[result] = cost, depth

    def decide(self, block: Block, owner: Operation | None) -> None:
        carried = []
        if owner and owner.name == "for":
            carried = [
                (value, argument)
                for value, argument in zip(block.yielded, block.arguments[1:], strict=True)
                if value.shape and self.can_take_over(value, block)
            ]
            self.plan.buffered.update(
                v.source for v, _ in carried if v.source and is_fusible(v.source)
            )
        for operation in reversed(block.operations):
            for region in _planned_regions(operation):
                self.decide(region, operation)
            demands = self.place(operation)
            for position, operand in enumerate(operation.operands):
                if operand.shape:
                    self.demands[operand].update(_pass_on(d, operation, position) for d in demands)
        for value, argument in carried:
            writer = value.source
            if writer and all(
                demand.aligned
                if demand.site is writer
                else self.times[demand.site] < self.times[writer]
                for demand in self.demands[argument]
            ):
                self.plan.homes[value] = argument

    def can_take_over(self, value: Value, body: Block) -> bool:
        source = value.source
        return (
            source is not None
            and (source.name in ELEMENTWISE or source.name in ("dot", "load"))
            and self.blocks[source] is body
            and body.yielded.count(value) == 1
        )

    def place(self, operation: Operation) -> set[_Demand]:
        """Decide where an operation is computed, and return those places."""
        if operation.name == "reduce" and combiner_of(operation):
            self.plan.accumulated.add(operation)
        if operation.name == "store":
            address, value, _ = operation.operands
            if value.source and is_fusible(value.source) and _has_many_taps(value):
                self.plan.buffered.add(value.source)
            return {_Demand(operation, axis=contiguous_axis(address, value.element))}
        if not is_fusible(operation) or operation in self.plan.buffered:
            return {_Demand(operation)}
        demands = {demand for result in operation.results for demand in self.demands[result]}
        if (axis := _crossed_axis(operation, demands)) is not None:
            self.plan.buffered.add(operation)
            self.plan.transposed[operation] = axis
            return {_Demand(operation)}
        if _is_free(operation) or not self.needs_buffer(operation, demands):
            if operation.name == "load":
                self.plan.hazards.update(d.site for d in demands if d.site.name == "store")
            return demands
        self.plan.buffered.add(operation)
        first = min((demand.site for demand in demands), key=self.times.__getitem__)
        if (
            first in self.plan.accumulated
            and first.operands[0].shape == operation.results[0].shape
            and self.blocks[first] is self.blocks[operation]
            and not self.is_written_between(operation, first)
        ):
            self.plan.hosts[operation] = first
            return {_Demand(first)}
        return {_Demand(operation)}

    def needs_buffer(self, operation: Operation, demands: set[_Demand]) -> bool:
        if any(self.loops[d.site] is not self.loops[operation] for d in demands):
            return True
        # To load a vector again for each row of a sum is no slower than to read a copy of it.
        is_cheap = self.costs[operation.results[0]] <= _CHEAP_ENOUGH_TO_REPEAT
        if any(d.repeated and not (is_cheap and self.is_one_sum(d.site)) for d in demands):
            return True
        if operation.name == "load" and any(
            demand.settled or self.is_written_between(operation, demand.site) for demand in demands
        ):
            return True
        sites = {demand.site for demand in demands}
        is_costly = self.costs[operation.results[0]] > _CHEAPER_THAN_A_BUFFER
        return len(sites) > (1 if is_costly else _MOST_COPIES)

    def is_one_sum(self, site: Operation) -> bool:
        """Whether it is a reduction along the last axis, and no loop."""
        if site in self.plan.accumulated:
            return bool(site.attributes["axis"] == len(site.operands[0].shape) - 1)
        return site.name == "fold" and site.operands[0].literal == 1

    def is_written_between(self, first: Operation, second: Operation) -> bool:
        earlier = bisect.bisect_right(self.write_times, self.times[first])
        return bisect.bisect_left(self.write_times, self.times[second]) > earlier


def _has_many_taps(value: Value) -> bool:
    """Whether it comes from many loads in short runs, as in a pooling.

    To store it directly, each run of each load would first be compared with the store's.
    """
    behind, pending = set(), [value.source]
    while pending:
        if (source := pending.pop()) and source not in behind and is_fusible(source):
            behind.add(source)
            pending += (operand.source for operand in source.operands)
    names = [each.name for each in behind]
    return names.count("load") >= _MANY_TAPS and names.count("sdiv") > 1


def _crossed_axis(operation: Operation, demands: set[_Demand]) -> int | None:
    """The contiguous axis of a load, if all that want it go along the other."""
    shape = operation.results[0].shape
    if operation.name != "load" or len(shape) != 2 or min(shape) < SMALLEST_TRANSPOSITION:
        return None
    axis = contiguous_axis(operation.operands[0], operation.result.element)
    return axis if axis is not None and all(d.axis == 1 - axis for d in demands) else None


def _pass_on(demand: _Demand, user: Operation, position: int) -> _Demand:
    """What a demand for the result of `user` asks of one of its operands."""
    if user.name == "view":
        grows = user.result.type.count > user.operands[0].type.count
        axes = user.attributes["axes"]
        axis = axes.index(demand.axis) if demand.axis in axes else None
        return replace(demand, aligned=False, repeated=demand.repeated or grows, axis=axis)
    if user.name == "take" and position == 0:
        return replace(demand, aligned=False, repeated=True, axis=None)
    if user.name == "fold":
        is_repeated = position > len(user.results) and user.operands[0].literal != 1
        return replace(demand, aligned=False, repeated=is_repeated)
    if user.name == "dot" and position < 2:
        return replace(demand, aligned=False)
    if user.name in ("atomic", "map") and user.writes:
        return replace(demand, settled=True)
    if user.name == "store" and (position != 1 or user.operands[1].type.count <= TINY):
        return replace(demand, settled=True)
    return demand
