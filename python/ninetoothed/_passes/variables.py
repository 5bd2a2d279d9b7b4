"""The variables of index expressions that only exist inside a running program."""

from __future__ import annotations

from dataclasses import dataclass

from ninetoothed._ir.nodes import Access
from ninetoothed._ir.types import Shape, broadcast_shapes
from ninetoothed._launch.launch import (
    Group,
    GroupRank,
    GroupSize,
    GroupStride,
    Size,
    Stride,
    size_of,
)
from ninetoothed._launch.steps import Processors
from ninetoothed._symbolic.expression import Expression, substitute


@dataclass(frozen=True)
class ProgramId:
    pass


@dataclass(frozen=True)
class Lane:
    """The position along one axis of a block."""

    axis: int
    rank: int
    count: int

    @property
    def shape(self) -> Shape:
        return tuple(self.count if axis == self.axis else 1 for axis in range(self.rank))


@dataclass(frozen=True)
class Subscript:
    """One of the run-time indices of an access."""

    number: int
    in_64_bits: bool = False
    """A range check sees the whole value, even where the arithmetic after it is narrower."""


@dataclass(frozen=True)
class GroupOffset:
    """The offset of element `index` of a group, whatever number of dimensions it collapses to."""

    group: Group
    index: Expression


@dataclass(frozen=True)
class JaggedStart:
    """Where this program's batch starts along the ragged dimension."""

    parameter: int


@dataclass(frozen=True)
class JaggedLength:
    """The length of this program's batch."""

    parameter: int
    dimension: int


_UNIFORM = (Size, Stride, GroupRank, GroupSize, GroupStride, Processors)


def is_uniform(expression: Expression) -> bool:
    """Whether all programs and lanes see one value, which the launcher can then work out."""
    return all(isinstance(key, _UNIFORM) for key in expression.variables)


def is_per_program(expression: Expression, *others: type) -> bool:
    """Whether it has one value in a program, but for variables of the other kinds."""
    kinds = (*_UNIFORM, ProgramId, JaggedStart, JaggedLength, *others)
    return all(isinstance(key, kinds) for key in expression.variables)


def lanes_of(expression: Expression) -> list[Lane]:
    lanes = {key for key in expression.variables if isinstance(key, Lane)}
    for key in expression.variables:
        if isinstance(key, GroupOffset):
            lanes.update(lanes_of(key.index))
    return sorted(lanes, key=lambda lane: lane.axis)


def shape_of(expression: Expression, access: Access) -> Shape:
    """The shape of the block that an expression over this access's lanes and indices gives."""
    shapes = [lane.shape for lane in lanes_of(expression)]
    for key in expression.variables:
        if isinstance(key, Subscript):
            shapes.append(access.indices[key.number].shape)
        elif isinstance(key, GroupOffset):
            shapes.append(shape_of(key.index, access))
    return broadcast_shapes(*shapes)


def at_longest(expression: Expression) -> Expression:
    """With the longest batch's length in place of this program's."""
    lengths = (key for key in expression.variables if isinstance(key, JaggedLength))
    return substitute(expression, {key: size_of(key.parameter, key.dimension) for key in lengths})
