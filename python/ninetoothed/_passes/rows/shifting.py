"""Wide loads of a row that is not aligned as the others are, such as the weight of a norm.

Each thread loads the two aligned vectors that hold its elements, and shifts them into place. That
takes a quarter of the L1 cache's time that loading the elements one by one does.
"""

from __future__ import annotations

import itertools

from ninetoothed._dtypes import DataType
from ninetoothed._ir.builder import Builder
from ninetoothed._ir.nodes import Value
from ninetoothed._ir.types import UINT16, UINT32, Type


def shift(builder: Builder, first: Value, second: Value, count: Value, vector: int) -> Value:
    """Each vector of `first`, less `count` elements, and then the start of that of `second`."""
    dtype = first.dtype
    assert isinstance(dtype, DataType)
    places = [*_take_apart(builder, first, vector), *_take_apart(builder, second, vector)]
    if dtype.size == 2:
        # Two of these share a register, and move together but for the last step.
        halves = [_as(builder, each, UINT16).to(UINT32) for each in places]
        words = [low | high << 16 for low, high in zip(halves[::2], halves[1::2], strict=True)]
        words = _drop(builder, words, count >> 1, vector // 2)
        bits, places = ((count & 1) << 4).to(UINT32), []
        for low, high in itertools.pairwise(words):
            # LLVM knows this form for a funnel shift, which is one instruction.
            word = builder.call("where", bits.differs_from(0), low >> bits | high << 32 - bits, low)
            places += (_as(builder, each.to(UINT16), dtype) for each in (word, word >> 16))
    else:
        places = _drop(builder, places[:-1], count, vector)
    return builder.call("reshape", _put_together(builder, places), first.shape)


def _drop(builder: Builder, places: list[Value], count: Value, limit: int) -> list[Value]:
    """The places from `count` on, which is below `limit`. The list gets `limit - 1` shorter."""
    while limit := limit // 2:
        moves = (count & limit).differs_from(0)
        pairs = zip(places[limit:], places, strict=False)
        places = [builder.call("where", moves, later, own) for later, own in pairs]
    return places


def _as(builder: Builder, value: Value, dtype: DataType) -> Value:
    return builder.call("cast", value, dtype, bitcast=True)


def _take_apart(builder: Builder, block: Value, vector: int) -> list[Value]:
    """For each place in a vector, a block of the elements there."""
    *outer, lanes = block.shape
    halvings = vector.bit_length() - 1
    places = [builder.call("reshape", block, (*outer, lanes // vector, *(2,) * halvings))]
    for _ in range(halvings):
        half = Type(block.dtype, places[0].shape[:-1])
        even, odd = zip(*(builder.emit("split", [x], [half, half]) for x in places), strict=True)
        places = [*even, *odd]
    return places


def _put_together(builder: Builder, places: list[Value]) -> Value:
    if len(places) == 1:
        return places[0]
    even, odd = _put_together(builder, places[::2]), _put_together(builder, places[1::2])
    return builder.emit("join", [even, odd], [Type(even.dtype, (*even.shape, 2))])[0]
