"""Finds what must be divisible for an access to use 16-byte instructions."""

from __future__ import annotations

from collections.abc import Iterable

from ninetoothed._passes.indices import parts_of, sides_of
from ninetoothed._passes.variables import Lane, is_uniform, lanes_of
from ninetoothed._symbolic.expression import Expression

VECTOR_BYTES = 16


def divisors_for(
    offset: Expression, conditions: Iterable[Expression], element_size: int
) -> dict[Expression, int] | None:
    """What each kernel argument must be a multiple of, or None if nothing would be enough."""
    conditions = list(conditions)
    for lane in reversed(lanes_of(offset)):
        search = _Search(lane, min(VECTOR_BYTES // element_size, lane.count))
        if search.counts_up(offset) and all(map(search.holds_for_whole_vectors, conditions)):
            return dict.fromkeys(search.multiples, search.width)
    return None


class _Search:
    """A vector is `width` neighbouring positions of `lane`, the first a multiple of `width`."""

    def __init__(self, lane: Lane, width: int) -> None:
        self.lane = lane
        self.width = width
        self.multiples: list[Expression] = []

    def counts_up(self, value: Expression) -> bool:
        """Whether it starts each vector at a multiple of the width, and then rises by one."""
        if value.operation == "variable":
            return bool(value.value == self.lane)
        if value.operation == "modulo":
            return self.counts_up(value.operands[0]) and self.is_multiple(value.operands[1])
        if value.operation != "add":
            return False
        parts = parts_of(value)
        rising = [x for x in parts if x.operation != "multiply" and self.lane in x.variables]
        return (
            len(rising) == 1
            and self.counts_up(rising[0])
            and all(self.is_multiple(x) for x in parts if x is not rising[0])
        )

    def is_multiple(self, value: Expression) -> bool:
        """Whether it is one multiple of the width over a whole vector."""
        if value.is_constant:
            return bool(value.value % self.width == 0)
        if is_uniform(value):
            self.multiples.append(value)
            return True
        parts = parts_of(value)
        if value.operation == "add":
            return all(map(self.is_multiple, parts))
        if value.operation != "multiply" or not all(map(self.is_level, parts)):
            return False
        factors = sorted(filter(is_uniform, parts), key=lambda x: not x.is_constant)
        return any(map(self.is_multiple, factors))

    def is_level(self, value: Expression) -> bool:
        """Whether it has one value over a whole vector."""
        if self.lane not in lanes_of(value):
            return True
        if value.operation == "floor_divide" and self.counts_up(value.operands[0]):
            return self.is_multiple(value.operands[1])
        return bool(value.operands) and all(map(self.is_level, value.operands))

    def holds_for_whole_vectors(self, condition: Expression) -> bool:
        if self.lane not in lanes_of(condition):
            return True
        left, _, right = sides_of(condition)
        if self.counts_up(left):
            return self.is_multiple(right)
        return self.is_level(left) and self.is_level(right)
