"""What a case is: an operator of the library, its inputs, and how torch does the same work."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

Function = Callable[..., torch.Tensor | tuple[torch.Tensor, ...]]

Random = Callable[..., torch.Tensor]
"""Takes sizes, and gives normal random values in the case's dtype, on the device under test."""


@dataclass(frozen=True)
class Operator:
    """A kernel of the library at one point of its grid."""

    kernel: str
    grid: tuple[tuple[str, object], ...]

    @classmethod
    def of(cls, kernel: str, **grid: object) -> Operator:
        return cls(kernel, tuple(grid.items()))

    @property
    def name(self) -> str:
        return "_".join((self.kernel, *(f"{key}_{value}" for key, value in self.grid))).lower()


@dataclass(frozen=True)
class Problem:
    inputs: Sequence[Any]
    """The operator's arguments before its outputs, which get the layout of torch's results."""
    peers: Mapping[str, Function]
    """The ways that torch has to do the same from the same inputs. The fastest counts."""
    operations: int = 0
    reference: Function | None = None
    """Gets the inputs in a wider dtype. By default it is the first peer."""
    peer_inputs: Sequence[Any] | None = None
    """If the peers need the same data in another form."""
    tolerance: float | None = None
    """If the operator may err by more than its dtype explains."""
    bytes: int | None = None
    """If it touches only a part of its arrays."""


@dataclass(frozen=True)
class Case:
    name: str
    dtype: str
    operator: Operator
    prepare: Callable[[Random], Problem]
    family: str = ""
    rival: Operator | None = None
    """Another operator of ours, which takes the place of torch. Its output is a peer input."""
