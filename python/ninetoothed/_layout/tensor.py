"""Tensor: the description of a kernel's argument, and of how it is cut into blocks."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ninetoothed import naming
from ninetoothed._layout import operations
from ninetoothed._layout.axes import Affine, Axis, Definition
from ninetoothed._symbolic.symbol import Amount, Symbol, names_in_order

if TYPE_CHECKING:
    import numpy

MAX_RANK = 16

_tensors = itertools.count()


class Tensor:
    """A chain of levels: this one, then `dtype` if that is a Tensor, and so on. It holds no data.

    Each meta-operation returns a new tensor and leaves this one as it was.
    """

    # Indexing a symbolic size never fails, so iteration would never end.
    __iter__ = None

    def __init__(
        self,
        ndim: int | Sequence[Any] | None = None,
        shape: Iterable[Any] | None = None,
        dtype: Any = None,
        jagged_dim: int | None = None,
        other: float | None = None,
        shape_options: Mapping[str, Any] | Iterable[Mapping[str, Any] | None] | None = None,
        constexpr: bool | None = None,
        value: Any = None,
        name: str | None = None,
    ) -> None:
        if isinstance(ndim, Sequence):
            if shape is not None:
                raise ValueError("the shape is given twice: as the first argument and as `shape`")
            ndim, shape = None, ndim
        if shape is None:
            if ndim is None:
                raise AssertionError("a Tensor needs `ndim` or `shape`")
            if not isinstance(ndim, numbers.Integral):
                raise TypeError(
                    f"a Tensor is made from a rank or a shape, not a {type(ndim).__name__}: "
                    "it holds no data, so write `Tensor(array.ndim)`"
                )
            if ndim < 0:
                raise ValueError(f"`ndim` cannot be negative, and {ndim} is")
            shape = (None,) * _checked_rank(int(ndim))
        if not isinstance(shape, Iterable):
            raise TypeError(f"a shape must be a tuple, as in `Tensor((3, 4))`, not `{shape}`")
        shape = tuple(shape)
        if ndim is not None and ndim != len(shape):
            raise ValueError(f"`ndim` is {ndim}, but the shape {shape} has {len(shape)} entries")
        if constexpr and shape:
            raise ValueError(
                "only a 0-dim tensor can be `constexpr`; for sizes, use `shape_options`"
            )
        if other is not None and not hasattr(other, "__float__"):
            raise TypeError(f'`other` must be a number, such as 0 or float("-inf"), not {other!r}')
        if value is not None and not constexpr:
            raise ValueError("only a `constexpr` tensor can have a `value`")

        self.name = naming.auto_generate(f"tensor_{next(_tensors)}") if name is None else name
        self.dtype = dtype
        self.jagged_dim = jagged_dim
        self.other = other
        self.constexpr = constexpr
        self.value = value
        self.source = self

        if shape_options is None or isinstance(shape_options, Mapping):
            shape_options = itertools.repeat(shape_options)
        self._shape_options = tuple(itertools.islice(shape_options, len(shape)))
        self._axes: tuple[Axis, ...]
        self._source_axes: tuple[Axis, ...]
        self._definitions: tuple[Definition, ...] = ()
        # The names of the operations on this level, with what tells two uses of one apart.
        self._history: tuple[tuple[Any, ...], ...] = ()
        self.shape = shape

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(axis.size for axis in self._axes)

    @shape.setter
    def shape(self, shape: Iterable[Any]) -> None:
        if self.source is not self:
            raise AttributeError("`shape` can only be assigned before the tensor is arranged")
        shape = tuple(shape)
        _checked_rank(len(shape))
        self._axes = self._source_axes = tuple(
            Axis(self._size_symbol(position) if size is None else operations.as_size(size))
            for position, size in enumerate(shape)
        )

    @property
    def ndim(self) -> int:
        return len(self._axes)

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def innermost(self) -> Tensor:
        *_, level = self._levels()
        return level

    def names(self) -> set[Symbol]:
        """The named symbols that the arrangement depends on."""
        return {name for amount in self._amounts() for name in names_in_order(amount)}

    def tile(
        self,
        tile_shape: Iterable[Any],
        strides: Iterable[Any] | None = None,
        dilation: Iterable[Any] | None = None,
        floor_mode: bool = False,
    ) -> Tensor:
        """Replace this level by two: the tiles, and the elements of a tile. -1 means all."""
        change, inner_axes = operations.tile(self._axes, tile_shape, strides, dilation, floor_mode)
        sizes = tuple(
            -1 if inner.size is old.size and isinstance(old.size, Symbol) else inner.size
            for old, inner in zip(self._axes, inner_axes, strict=True)
        )
        plain = strides is None and dilation is None and not floor_mode
        outer = self._apply(change, "tile" if plain else "window", *sizes)
        inner = outer._copy()
        inner._axes, inner._definitions, inner._history = inner_axes, (), ()
        outer.dtype = inner
        return outer

    def expand(self, shape: Iterable[Any]) -> Tensor:
        """Repeat index 0 of a dimension to the given size. -1 keeps a dimension."""
        return self._apply(operations.expand(self._axes, shape), "expand")

    def squeeze(self, dim: int | Iterable[int]) -> Tensor:
        """Remove dimensions, keeping their index 0."""
        return self._apply(operations.squeeze(self._axes, dim), "squeeze")

    def unsqueeze(self, dim: int) -> Tensor:
        """Insert a dimension of size 1."""
        return self._apply(operations.unsqueeze(self._axes, dim), "unsqueeze")

    def permute(self, dims: Iterable[int]) -> Tensor:
        """Reorder the dimensions."""
        return self._apply(operations.permute(self._axes, dims), "permute")

    def flatten(self, start_dim: int | None = None, end_dim: int | None = None) -> Tensor:
        """Merge the dimensions `[start_dim:end_dim]`. Unlike in torch, `end_dim` is exclusive."""
        change = operations.flatten(self._axes, start_dim, end_dim)
        start = next(i for i, axis in enumerate(change.axes) if axis not in self._axes)
        return self._apply(change, "flatten", start, len(change.axes))

    def pad(self, pad: Sequence[Sequence[Any]]) -> Tensor:
        """Add masked elements: one `(before, after)` for each dimension. Negative amounts crop."""
        return self._apply(operations.pad(self._axes, pad), "pad")

    def ravel(self) -> Tensor:
        """Join this level and all deeper ones into one."""
        outer, *deeper = self._levels()
        change = operations.Change(
            tuple(axis for level in (outer, *deeper) for axis in level._axes),
            tuple(definition for level in deeper for definition in level._definitions),
        )
        result = self._apply(change, "ravel")
        result.dtype = self.innermost().dtype
        return result

    def __getitem__(self, key: Any) -> Tensor:
        return self._apply(operations.index(self._axes, key), "index")

    def eval(self, subs: Mapping[Any, Any] | None = None) -> numpy.ndarray[Any, Any]:
        """The source element that each position refers to, or -1 where it is masked."""
        from ninetoothed._layout.evaluation import evaluate

        return evaluate(self, subs)

    def subs(self, subs: Mapping[Any, Any]) -> Tensor:
        """The same arrangement with numbers in place of symbols."""
        from ninetoothed._layout.evaluation import substitute

        return substitute(self, subs)

    def __repr__(self) -> str:
        return f"Tensor(shape={self.shape}, dtype={self.dtype!r})"

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        result = self._copy()
        if self.source is self:
            result.source = result
        return result

    def _size_symbol(self, position: int) -> Symbol:
        options = self._shape_options[position] if position < len(self._shape_options) else None
        name = naming.auto_generate(f"{self.name}_size_{position}")
        if not name.isidentifier():
            raise ValueError(f"a tensor's name must be an identifier, and {self.name!r} is not")
        return Symbol(name, **(options or {}))

    def _levels(self) -> Iterator[Tensor]:
        level: Any = self
        while isinstance(level, Tensor):
            yield level
            level = level.dtype

    def _amounts(self) -> Iterator[Amount]:
        yield from (axis.size for axis in self._source_axes)
        for level in self._levels():
            yield from (axis.size for axis in level._axes)
            for definition in level._definitions:
                yield from (axis.size for axis in definition.defined)
                if isinstance(definition, Affine):
                    yield definition.offset
                    yield from (step for _, step in definition.terms)

    def _copy(self) -> Tensor:
        # Deeper levels are copied too, since assigning to their `dtype` changes them in place.
        result = object.__new__(type(self))
        vars(result).update(vars(self))
        if isinstance(self.dtype, Tensor):
            result.dtype = self.dtype._copy()
        return result

    def _apply(self, change: operations.Change, *step: Any) -> Tensor:
        result = self._copy()
        result._axes = change.axes
        result._definitions += change.definitions
        result._history += (step,)
        return result

    def _map_amounts(self, convert: Callable[[Amount], Amount]) -> Tensor:
        axes: dict[Axis, Axis] = {}

        def rebuild(axis: Axis) -> Axis:
            return axes.setdefault(axis, Axis(convert(axis.size)))

        source = self.source.__deepcopy__({})
        source._axes = source._source_axes = tuple(map(rebuild, self._source_axes))
        if self.source is self:
            return source
        result = self._copy()
        for level in result._levels():
            level.source, level._source_axes = source, source._axes
            level._axes = tuple(map(rebuild, level._axes))
            level._definitions = tuple(x.rebuild(rebuild, convert) for x in level._definitions)
        return result


def _checked_rank(rank: int) -> int:
    if rank > MAX_RANK:
        raise ValueError(f"this tensor has {rank} dimensions, and the limit is {MAX_RANK}")
    return rank
