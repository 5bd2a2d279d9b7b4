"""Keeps a store from using lanes that were masked in its indices or, for a scatter, in its value.

A masked lane reads as `other`, so as an index it would point at element 0, and as a value it would
be written past the elements that were meant.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ninetoothed._ir import table
from ninetoothed._ir.builder import Builder
from ninetoothed._ir.nodes import Access, Block, Operation, Value, values_in, walk
from ninetoothed._ir.rewriter import Rewriter
from ninetoothed._ir.types import BOOL, Type


@dataclass(frozen=True)
class _Inside:
    """The lanes of an access that are not masked: an `inside` or `offsets_inside` operation."""

    name: str
    operands: tuple[Any, ...]
    access: Access
    indices: tuple[Value, ...]
    type: Type


@dataclass(frozen=True)
class _Moved:
    """A mask that is rearranged as its value was."""

    mask: _Mask
    operation: Operation


@dataclass(frozen=True)
class _Combined:
    word: str
    masks: tuple[_Mask, ...]


@dataclass(frozen=True)
class _Chosen:
    """The lanes in which a `where` takes one of its two sides."""

    condition: Value
    side: bool


_Mask = _Inside | _Moved | _Combined | _Chosen
_EVERY_LANE = _Combined("and", ())
"""For data with no masked lanes that we know of. What is not data, as an `arange`, has None."""


def mask_scatters(body: Block) -> Block:
    if not any(x.name == "write" and _governing(x) for x in walk(body.operations)):
        return body
    masks = _Masks()
    masks.follow(body)
    return _Masker(masks).run(body)


def _governing(write: Operation) -> list[Value]:
    """The values whose masked lanes this store leaves out."""
    access = write.access
    indices = [write.indices[index.number] for index in access.indices if index.below is None]
    is_scatter = (access.in_source and access.indices) or not all(x.is_single for x in indices)
    return [*indices, *write.operands] if is_scatter else indices


class _Masks:
    """Which lanes of each value stand for an element."""

    def __init__(self) -> None:
        self.of: dict[Value, _Mask | None] = {}
        self._positions: set[Value] = set()
        """The values that come from offsets, and from no data."""

    def follow(self, block: Block) -> None:
        for operation in block.operations:
            if operation.blocks:
                masks = self._branch(operation) if operation.name == "if" else self._loop(operation)
            else:
                masks = [self._mask(operation)] * len(operation.results)
            self.of.update(zip(operation.results, masks, strict=True))

    def _mask(self, operation: Operation) -> _Mask | None:
        inputs, lanes = operation.inputs(), operation.definition.lanes
        if operation.name in ("read", "offsets"):
            if operation.name == "offsets":
                self._positions.add(operation.result)
            name = "inside" if operation.name == "read" else "offsets_inside"
            type = Type(BOOL, operation.result.shape)
            own = _Inside(name, operation.operands, operation.access, operation.indices, type)
            return _combine("and", [own, *map(self.of.get, operation.indices)])
        masked = [value for value in inputs if self.of.get(value) is not None]
        if not masked:
            return _EVERY_LANE if table.READS in operation.definition.effects else None
        if self._positions.issuperset(masked):
            self._positions.update(operation.results)
        if operation.name == "where" and operation.operands[0] in self._positions:
            return _EVERY_LANE  # The body has dealt with its masked lanes itself.
        if operation.name == "where" and (filled := self._filled_by_hand(*operation.operands)):
            return _combine("or", [filled, *map(self.of.get, masked)])
        if lanes is table.MOVES and len(inputs) == 1 and self.of[inputs[0]] != _EVERY_LANE:
            return _Moved(self.of[inputs[0]] or _EVERY_LANE, operation)
        if lanes not in (table.EACH, table.FILLS) or not operation.results:
            return _EVERY_LANE
        # In `centre + left`, a lane counts if either has an element there. In `rows * columns`,
        # where neither is as large as the result, it needs both.
        whole = [value for value in masked if value.shape == operation.results[0].shape]
        return _combine("or" if whole else "and", map(self.of.get, whole or masked))

    def _filled_by_hand(self, condition: Any, *sides: Any) -> _Mask | None:
        """The lanes that get a constant, in the likes of `where(arange(0, 8) < n, x, -1)`."""
        if not isinstance(condition, Value) or condition.is_single or self.of.get(condition):
            return None
        is_data = [self.of.get(side) is not None for side in sides]
        return None if all(is_data) else _Chosen(condition, is_data[1])

    def _branch(self, operation: Operation) -> list[_Mask | None]:
        sides = [self._yielded(block) for block in operation.blocks]
        return [_either(*pair) for pair in zip(*sides, strict=True)]

    def _loop(self, operation: Operation) -> list[_Mask | None]:
        (block,), ties = operation.blocks, operation.ties()
        carried = [tie.parameter for tie in ties if tie.parameter]
        masks = [self.of.get(tie.sources[0]) for tie in ties]
        while True:
            self.of.update(zip(carried, masks, strict=True))
            # An accumulator that starts as a constant takes the mask of what is added to it.
            pairs = zip(masks, self._yielded(block), strict=True)
            wider = [new if old is None else _either(old, new) for old, new in pairs]
            if wider == masks:
                return masks
            pairs = zip(masks, wider, strict=True)
            masks = [new if old in (None, new) else _EVERY_LANE for old, new in pairs]

    def _yielded(self, block: Block) -> list[_Mask | None]:
        """A mask that depends on a value of the block cannot be worked out after it."""
        self.follow(block)
        own = {*block.parameters, *(x for each in walk(block.operations) for x in each.results)}
        masks = map(self.of.get, block.yields)
        return [x if x is None or own.isdisjoint(_values_of(x)) else _EVERY_LANE for x in masks]


def _either(first: _Mask | None, second: _Mask | None) -> _Mask | None:
    return first if first == second else _combine("or", [x or _EVERY_LANE for x in (first, second)])


def _combine(word: str, masks: Iterable[_Mask | None]) -> _Mask:
    parts: list[_Mask] = []
    for mask in (each for each in masks if each is not None):
        if mask == _EVERY_LANE and word == "or":
            return _EVERY_LANE
        parts += mask.masks if isinstance(mask, _Combined) and mask.word == word else [mask]
    unique = tuple(dict.fromkeys(parts))
    return unique[0] if len(unique) == 1 else _Combined(word, unique)


def _values_of(mask: _Mask) -> Iterator[Value]:
    if isinstance(mask, _Inside):
        yield from mask.indices
    elif isinstance(mask, _Chosen):
        yield mask.condition
    else:
        for part in mask.masks if isinstance(mask, _Combined) else [mask.mask]:
            yield from _values_of(part)


class _Masker(Rewriter):
    def __init__(self, masks: _Masks) -> None:
        super().__init__(Builder())
        self._masks = masks

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation.name == "write":
            mask = _combine("and", map(self._masks.of.get, _governing(operation)))
            if mask != _EVERY_LANE:
                options = self.new_options(operation) | {"mask": self._computed(mask)}
                return self.builder.emit("write", self.new(operation.operands), [], options)
        return self.copy(operation)

    def _computed(self, mask: _Mask) -> Value:
        builder = self.builder
        if isinstance(mask, _Combined):
            values = map(self._computed, mask.masks)
            return functools.reduce(functools.partial(builder.call, mask.word), values)
        if isinstance(mask, _Chosen):
            return builder.call("not_equal" if mask.side else "equal", self.new(mask.condition), 0)
        if isinstance(mask, _Inside):
            options = {"access": mask.access, "indices": self.new(mask.indices)}
            return builder.emit(mask.name, mask.operands, [mask.type], options)[0]
        move = mask.operation
        (source,) = values_in(move.operands)
        operands = [builder.broadcast(self._computed(mask.mask), source.shape), *move.operands[1:]]
        return builder.emit(move.name, operands, [Type(BOOL, move.result.shape)], move.options)[0]
