"""Makes one long axis of a fold's turns and of the places in each turn.

Most loops use the two only as `turn * size + place`. Then the first turn can simply go on to the
end, and the size of the user's block no longer matters.

The long axis is cut into pieces. That keeps a place far from overflowing, and a long sum of floats
as accurate as it was in a block.
"""

from __future__ import annotations

from collections.abc import Sequence

from ninetoothed._targets.cpu.ir import Block, Builder, Cloner, Operation, Type, Value, constant
from ninetoothed._targets.cpu.passes.periodic import LONGEST_CHUNK, REMAINDERS, divisor_of

_INDEX = Type("i64")
_PIECES = {"summed": 16384, "kept": 256}
"""In places. A sum along the lanes is shared among many more totals."""
_LARGEST_GAP = 1 << 16


def merge_turns(builder: Builder, nest: Operation, axis: int) -> None:
    """Emit the nest with `axis` and the next one as one axis, if that helps."""
    (turns, size), body = nest.operands[axis : axis + 2], nest.regions[0]
    turn, place = body.arguments[axis : axis + 2]
    limits = _turn_limits(body, turn, place, size.literal) if size.literal > 1 else None
    if limits is None and size.literal > LONGEST_CHUNK:
        builder.block.operations.append(nest)
        return

    def emit(first: Value, count: Value, most: int | None) -> None:
        extents = [*nest.operands]
        sizes = [each.literal for each in extents]
        extents[axis : axis + 2] = [builder.apply("mul", count, size)]
        sizes[axis : axis + 2] = [most and most * size.literal]
        with builder.region([_INDEX] * len(extents)) as merged:
            index = merged.arguments[axis]
            pair = [first, index]
            if size.literal == 1:
                pair = [builder.apply("add", first, index), constant(0)]
            elif limits is None:
                later, inner = (builder.apply(name, index, size) for name in ("udiv", "urem"))
                pair = [builder.apply("add", first, later), inner]
            arguments = [*merged.arguments[:axis], *pair, *merged.arguments[axis + 1 :]]
            _Merger(builder, limits or {}, index, first, count, size).inline(body, arguments)
        sizes = [each or 0 for each in sizes]
        builder.emit("nest", extents, [], [merged], **nest.attributes, sizes=tuple(sizes))

    piece = max(1, _PIECES.get(nest.attributes["fold"], 0) // size.literal)
    if nest.attributes["fold"] not in _PIECES or (turns.literal or piece + 1) <= piece:
        emit(constant(0), turns, turns.literal)
        return
    with builder.region([_INDEX]) as loop:
        (first,) = loop.arguments
        emit(first, builder.apply("smin", builder.apply("sub", turns, first), piece), piece)
    builder.emit("for", [constant(0), turns, constant(piece)], [], [loop])


class _Merger(Cloner):
    def __init__(
        self,
        builder: Builder,
        limits: dict[Operation, int],
        index: Value,
        first: Value,
        count: Value,
        size: Value,
    ) -> None:
        super().__init__(builder)
        self.limits, self.index = limits, index
        self.first, self.count, self.size = first, count, size

    def rewrite(self, operation: Operation, operands: list[Value]) -> Sequence[Value]:
        if operation not in self.limits:
            return super().rewrite(operation, operands)
        # `turn * step < bound`, as a bound on the merged index.
        apply, step = self.builder.apply, self.limits[operation]
        bound = apply("smax", apply("convert", operands[1], to="i64"), 0)
        turns = apply("sub", apply("udiv", apply("add", bound, step - 1), step), self.first)
        return [apply("lt", self.index, apply("mul", apply("smin", turns, self.count), self.size))]


def _turn_limits(body: Block, turn: Value, place: Value, size: int) -> dict[Operation, int] | None:
    """None unless a turn later is the same as `size` places further.

    The only exceptions may be tests of `turn * step < bound`, which are returned with their steps.
    """
    # How much more a value gains from the one than from the other.
    gaps: dict[Value, int] = {turn: 1, place: -size}
    multiples, varying, naturals, limits = {turn}, {turn, place}, {turn, place}, {}
    for operation in body.operations[:-1]:
        name, operands = operation.name, operation.operands
        if varying.isdisjoint(operands):
            continue
        varying.update(operation.results)
        if name == "lt" and operands[0] in multiples and operands[1] not in varying:
            limits[operation] = gaps[operands[0]]
            continue
        found = [gaps.get(operand, 0) for operand in operands]
        is_natural = all(
            x in naturals or (x.literal is not None and x.literal >= 0) for x in operands
        )
        gap = _gap(operation, found, is_natural) if any(found) else 0
        if gap is None or abs(gap) > _LARGEST_GAP * size:
            return None
        if gap:
            gaps[operation.result] = gap
            if is_natural and name != "sub":
                naturals.add(operation.result)
            if name in ("convert", "mul") and gap > 0 and not multiples.isdisjoint(operands):
                multiples.add(operation.result)
    return limits


def _gap(operation: Operation, gaps: list[int], is_natural: bool) -> int | None:
    name, number = operation.name, operation.operands[-1].literal
    if name in ("add", "sub"):
        return gaps[0] + gaps[1] if name == "add" else gaps[0] - gaps[1]
    if name in ("lt", "le"):
        return 0 if gaps[0] == gaps[1] else None
    if name == "convert" or (name == "convert_unsigned" and is_natural):
        return gaps[0] if operation.result.element in ("i32", "i64") else None
    if name == "mul":
        factor = operation.operands[0].literal if number is None else number
        return None if factor is None else int(sum(gaps) * factor)
    if name == "shl" and number is not None and 0 <= number < 31:
        return int(gaps[0] << number)
    divisor = divisor_of(operation)
    if divisor and is_natural and gaps[0] % divisor == 0:
        return 0 if name in REMAINDERS else gaps[0] // divisor
    return None
