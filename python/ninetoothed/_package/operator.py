"""An operator: one kernel at each point of a grid."""

from __future__ import annotations

from dataclasses import dataclass

from ninetoothed._launch.launch import Specialization


@dataclass(frozen=True)
class GridValue:
    value: object
    """What `premake` is given."""
    key: int
    """What a C caller passes to choose it."""
    spelling: str
    """Its part in the name of a point: `fp32`, `true`, `m1`, `0p5`."""
    named: bool = False
    """Whether the key is only a position, so that the header must name it."""


@dataclass(frozen=True)
class GridParameter:
    name: str
    values: tuple[GridValue, ...]


@dataclass(frozen=True)
class Point:
    values: tuple[GridValue, ...]
    """One for each grid parameter."""
    specialization: Specialization


@dataclass(frozen=True)
class Operator:
    name: str
    grid: tuple[GridParameter, ...]
    points: tuple[Point, ...]
    """Not always the whole product: `build` lists its points one by one."""
    unchecked_shapes: bool = False
