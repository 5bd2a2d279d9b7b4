"""The index map of an arrangement, as a graph of axes.

A meta-operation makes new axes, and defines the old ones in terms of them. Nothing here is ever
changed, so any number of tensors may share a part of the graph.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ninetoothed._symbolic.symbol import Amount


@dataclass(frozen=True, eq=False)
class Axis:
    """A position is valid only if its index on every axis lies in `[0, size)`."""

    size: Amount


@dataclass(frozen=True, eq=False)
class Affine:
    """`axis = offset + sum(new * step for new, step in terms)`."""

    axis: Axis
    terms: tuple[tuple[Axis, Amount], ...] = ()
    offset: Amount = 0
    stays_inside: bool = False
    """Whether `axis` is in range whenever the new axes are, so that it needs no mask of its own."""

    @property
    def defined(self) -> tuple[Axis, ...]:
        return (self.axis,)

    def rebuild(self, axis: Callable[[Axis], Axis], amount: Callable[[Amount], Amount]) -> Affine:
        terms = tuple((axis(new), amount(step)) for new, step in self.terms)
        return Affine(axis(self.axis), terms, amount(self.offset), self.stays_inside)


@dataclass(frozen=True, eq=False)
class Split:
    """The `defined` axes are the row-major digits of `flat`. The first of them does not wrap."""

    defined: tuple[Axis, ...]
    flat: Axis

    def rebuild(self, axis: Callable[[Axis], Axis], amount: Callable[[Amount], Amount]) -> Split:
        return Split(tuple(map(axis, self.defined)), axis(self.flat))


Definition = Affine | Split
