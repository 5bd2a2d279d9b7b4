"""A finished arrangement, and how to follow a position in it back to the source."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ninetoothed._errors import KernelError
from ninetoothed._layout.axes import Affine, Axis, Definition, Split
from ninetoothed._layout.tensor import Tensor
from ninetoothed._symbolic.expression import Expression, add, at_most, less
from ninetoothed._symbolic.symbol import Amount, Symbol, names_in_order


@dataclass(frozen=True)
class Trace:
    indices: Mapping[Axis, Expression]
    """The index on every axis, from the levels back to the source."""
    conditions: tuple[Expression, ...]
    """What makes the position valid, given that it lies inside its own levels."""


@dataclass(frozen=True, eq=False)
class Layout:
    """A snapshot of an arranged tensor, which later changes to the tensor do not reach."""

    levels: tuple[tuple[Axis, ...], ...]
    source: tuple[Axis, ...]
    definitions: tuple[Definition, ...]
    """In an order in which each uses only axes that are known by then."""
    symbols: tuple[Symbol, ...]
    """The named symbols, in order of appearance."""
    tiling: tuple[Any, ...] | None
    """For a tensor that is only flattened and tiled, how; otherwise None."""
    name: str
    dtype: Any
    other: float | None
    constexpr: bool
    value: Any
    jagged_dimension: int | None

    @staticmethod
    def of(tensor: Tensor) -> Layout:
        levels = list(tensor._levels())
        source = tensor.source
        definitions = [x for level in levels for x in level._definitions]
        only_tiled = all(step[0] in ("flatten", "tile") for step in tensor._history) and all(
            step[0] == "squeeze" for level in levels[1:] for step in level._history
        )
        jagged = source.jagged_dim
        symbols = (name for amount in tensor._amounts() for name in names_in_order(amount))
        return Layout(
            levels=tuple(level._axes for level in levels),
            source=tensor._source_axes,
            definitions=_in_dependency_order(
                definitions, {axis for level in levels for axis in level._axes}, tensor._source_axes
            ),
            symbols=tuple(dict.fromkeys(symbols)),
            tiling=tensor._history if only_tiled and len(levels) > 1 else None,
            name=source.name,
            dtype=levels[-1].dtype,
            other=source.other,
            constexpr=bool(source.constexpr),
            value=source.value,
            jagged_dimension=jagged + source.ndim if jagged is not None and jagged < 0 else jagged,
        )

    @property
    def is_scalar(self) -> bool:
        return not self.source and not any(self.levels)

    @property
    def inner_axes(self) -> tuple[Axis, ...]:
        """The axes that an application's subscripts fill, in order."""
        return tuple(axis for level in self.levels[1:] for axis in level)

    @property
    def block_rank(self) -> int:
        return len(self.levels[-1]) if len(self.levels) > 1 else 0

    def trace(
        self, position: Mapping[Axis, Expression], convert: Callable[[Amount], Expression]
    ) -> Trace:
        """Follow a position, given on the axes of all levels, back to the source."""
        indices = dict(position)
        conditions: list[Expression] = []
        for definition in self.definitions:
            if isinstance(definition, Split):
                sizes = [convert(axis.size) for axis in definition.defined]
                digits = unravel(indices[definition.flat], sizes)
                indices.update(zip(definition.defined, digits, strict=True))
                continue
            index = indices[definition.axis] = add(
                convert(definition.offset),
                *(indices[axis] * convert(step) for axis, step in definition.terms),
            )
            if not definition.stays_inside:
                conditions += inside(index, convert(definition.axis.size))
        return Trace(indices, tuple(dict.fromkeys(conditions)))


def inside(index: Expression, size: Expression) -> list[Expression]:
    """The conditions for `0 <= index < size`, less those that always hold."""
    return [condition for condition in (at_most(0, index), less(index, size)) if condition != 1]


def unravel(flat: Expression, sizes: Sequence[Expression]) -> list[Expression]:
    """The row-major digits of `flat`. The first does not wrap."""
    digits = []
    for size in reversed(sizes[1:]):
        digits.append(flat % size)
        flat = flat // size
    return [flat, *reversed(digits)] if sizes else []


def _in_dependency_order(
    definitions: Sequence[Definition], known: set[Axis], source: Sequence[Axis]
) -> tuple[Definition, ...]:
    ordered: list[Definition] = []
    waiting = list(reversed(definitions))
    while waiting:
        blocked = []
        for definition in waiting:
            used = (
                [axis for axis, _ in definition.terms]
                if isinstance(definition, Affine)
                else [definition.flat]
            )
            if known.issuperset(used) and known.isdisjoint(definition.defined):
                known.update(definition.defined)
                ordered.append(definition)
            else:
                blocked.append(definition)
        if len(blocked) == len(waiting):
            break
        waiting = blocked
    if waiting or not known.issuperset(source):
        raise KernelError(
            "these levels do not form one tensor: use the outermost level, and assign to `.dtype` "
            "only what was derived from that same `.dtype`"
        )
    return tuple(ordered)
