"""The evaluator's arrays, and the ways in which a body reaches them. Races are caught here."""

import operator
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np

from fuzz.blocks import (
    BOOL,
    INT32,
    Block,
    Offsets,
    UndefinedError,
    arithmetic,
    as_block,
    convert,
    masked_in_any,
    total_error,
    undefined_where,
)
from fuzz.tilings import Tiling, lanes_for

_NOBODY, _SEVERAL = -1, -2


class Array:
    """The elements of an argument, in row-major order."""

    def __init__(self, values, other, is_shared, launch):
        self.shape, self.dtype, self.other = values.shape, values.dtype, other
        self.is_shared = is_shared
        self.values, self.errors = values.flatten(), np.zeros(values.size)
        self.strides = [int(np.prod(self.shape[d + 1 :])) for d in range(values.ndim)]
        self.launch = launch
        self._reader, self._writer = np.full((2, values.size), _NOBODY)
        self._shared_updates = set()

    @property
    def is_written(self):
        return bool((self._writer != _NOBODY).any())

    def read(self, places, inside, doubt=None, other=None):
        self._visit(self._reader, places[inside], rivals=[self._writer])
        places = np.where(inside, places, 0)
        other = convert(self.other if other is None else other, self.dtype)
        error = total_error(np.where(inside, self.errors[places], other.errors), doubt)
        masked = ~inside if inside.shape else None
        return Block(np.where(inside, self.values[places], other.values), error, masked)

    def write(self, places, inside, value):
        places, values, errors = self._lanes(places, inside, value)
        self._visit(self._writer, places, rivals=[self._reader, self._writer])
        self.values[places], self.errors[places] = values, errors
        if (self.values[places] != values).any():
            raise UndefinedError("two lanes store to one element")

    def update_in_any_order(self, function, places, inside, value):
        """An atomic on integers whose result is not used, which programs may therefore share."""
        places, values, _ = self._lanes(places, inside, value)
        self._shared_updates.add(function)
        if len(self._shared_updates) > 1 or (self._writer[places] >= 0).any():
            raise UndefinedError("the order of these updates matters")
        self._visit(self._writer, places, rivals=[self._reader])
        self._writer[places] = _SEVERAL
        function.at(self.values, places, values)

    def _lanes(self, places, inside, value):
        value = convert(value, self.dtype)
        parts = (places, value.values, value.errors)
        places, values, errors = (np.broadcast_to(x, inside.shape)[inside] for x in parts)
        if not (errors <= 0.01 * (np.abs(values) + 1.0)).all() or np.isinf(errors).any():
            raise UndefinedError("a stored value is undefined, or too sensitive to rounding")
        return places, values, errors

    def _visit(self, visitors, places, rivals):
        program = self.launch.program
        for others in (x[places] for x in rivals):
            if ((others != _NOBODY) & (others != program)).any():
                raise UndefinedError("two programs race for one element")
        before = visitors[places]
        visitors[places] = np.where((before == _NOBODY) | (before == program), program, _SEVERAL)


def _locate(array, indices):
    """The places of elements, which of them are in the array, and the error of the indices."""
    places, inside = 0, np.True_
    for index, size, stride in zip(indices, array.shape, array.strides, strict=True):
        if index.dtype.kind not in "iu":
            raise UndefinedError("a subscript is not an integer")
        places = places + index.values.astype(np.int64) * stride
        inside = inside & (index.values >= 0) & (index.values < size)
    return np.asarray(places), np.asarray(inside), total_error(*(x.error for x in indices))


def _require_sure(doubt, inside):
    if doubt is not None and (inside & (doubt > 0)).any():
        raise UndefinedError("an address is undefined")


class Reference:
    """What is loaded at each mention, and stored to by an assignment."""

    is_block = True


@dataclass(frozen=True)
class View(Reference):
    """A parameter, perhaps with subscripts."""

    array: Array
    tiling: Tiling
    subscripts: tuple = ()

    def __getitem__(self, key):
        key = key if isinstance(key, tuple) else (key,)
        if any(x is None for x in key):
            return self.load()[key]
        return replace(self, subscripts=self.subscripts + key)

    def __len__(self):
        return operator.index(self.shape[0])

    @property
    def is_block(self):
        return self._turns is None or bool(self.subscripts)

    @property
    def source(self):
        return Source(self.array)

    @property
    def shape(self):
        if not self.is_block:
            return (as_block(self._turns),)
        return self.load().shape if self.subscripts else self.tiling.sizes

    @property
    def dtype(self):
        if self.is_block:
            return self.array.dtype
        return SimpleNamespace(shape=self.tiling.sizes, dtype=self.array.dtype)

    def offsets(self, dimension=None):
        indices, in_block = self._indices()
        if dimension is None:
            return Block(_locate(self.array, indices)[0], undefined_where(~in_block))
        values = indices[dimension].values.astype(INT32)
        if not values.shape:
            return Block(values)
        size = self.tiling.sizes[dimension % len(indices) - len(indices)]
        return Offsets(values.ravel(), undefined_where(np.arange(values.size) >= size))

    def load(self):
        indices, in_block = self._indices()
        places, inside, doubt = _locate(self.array, indices)
        return self.array.read(places, inside & in_block, doubt)

    def store(self, value):
        indices, in_block = self._indices()
        places, inside, doubt = _locate(self.array, indices)
        _require_sure(doubt, np.True_)
        self.array.write(places, np.asarray(inside & in_block), value)

    @property
    def _turns(self):
        return self.tiling.turns(self.array.shape)

    def _indices(self):
        """Each lane's index in each dimension, and whether the lane belongs to the block."""
        launch, sizes, subscripts = self.array.launch, self.tiling.sizes, list(self.subscripts)
        turn = None if self._turns is None else operator.index(subscripts.pop(0))
        starts = self.tiling.block_at(self.array.shape, launch.grid, launch.program, turn)
        indices, in_block = [Block(x) for x in starts[: len(starts) - len(sizes)]], np.True_
        for axis, size in enumerate(sizes):
            if subscripts:
                lanes = as_block(subscripts.pop(0))
            else:
                trailing = (1,) * (len(sizes) - 1 - axis)
                lanes = Block(np.arange(lanes_for(size)).reshape(-1, *trailing))
            in_block = in_block & (lanes.values >= 0) & (lanes.values < size)
            indices.append(Block(starts[len(indices)] * size + lanes.values, lanes.error))
        return indices, in_block


@dataclass(frozen=True)
class Source(Reference):
    """`x.source`, perhaps with subscripts."""

    array: Array
    indices: tuple = ()

    def __getitem__(self, key):
        return Source(self.array, tuple(map(as_block, key if isinstance(key, tuple) else (key,))))

    @property
    def shape(self):
        return tuple(map(as_block, self.array.shape))

    @property
    def dtype(self):
        return self.array.dtype

    def stride(self, dimension):
        return as_block(self.array.strides[dimension])

    def data_ptr(self):
        return Pointer(self.array, as_block(0))

    def load(self):
        return self.array.read(*_locate(self.array, self.indices))

    def store(self, value):
        places, inside, doubt = _locate(self.array, self.indices)
        masked = masked_in_any(as_block(value), *self.indices)
        is_live = np.True_ if masked is None else ~masked
        _require_sure(doubt, is_live)
        self.array.write(places, np.asarray(inside & is_live), value)


@dataclass(frozen=True)
class Pointer:
    array: Array
    offsets: Block

    def __add__(self, offsets):
        return Pointer(self.array, arithmetic(operator.add, self.offsets, offsets))

    def load(self, mask=True, other=None):
        places, inside = self._places(mask)
        doubt = undefined_where(~inside) if other is None else None
        return self.array.read(places, inside, doubt, other)

    def store(self, value, mask=True):
        self.array.write(*self._places(mask), value)

    def atomic_add(self, value, mask=True):
        return self._atomic(np.add, value, mask)

    def atomic_max(self, value, mask=True):
        return self._atomic(np.maximum, value, mask)

    def atomic_xchg(self, value, mask=True):
        return self._atomic(None, value, mask)

    def _atomic(self, function, value, mask):
        places, inside = self._places(mask)
        if self.array.is_shared and function is not None:
            self.array.update_in_any_order(function, places, inside, value)
            return Block(np.zeros(places.shape, self.array.dtype), np.inf)
        if len(np.unique(places[inside])) < inside.sum():
            raise UndefinedError("two lanes update one element")
        old, value = self.load(mask), convert(value, self.array.dtype)
        if function is not None:
            value = arithmetic(operator.add if function is np.add else function, old, value)
        self.store(value, mask)
        return old

    def _places(self, mask):
        mask = convert(mask, BOOL)
        places, inside = np.broadcast_arrays(self.offsets.values, mask.values)
        _require_sure(mask.error, np.True_)
        _require_sure(self.offsets.error, inside)
        if (inside & ((places < 0) | (places >= self.array.values.size))).any():
            raise UndefinedError("a pointer leaves its array")
        return places, inside
