"""What a case is: an operator of the library, its inputs, and how torch does the same work."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

Function = Callable[..., torch.Tensor]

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
    """The operator's arguments before its output, which gets the layout of torch's result."""
    peers: Mapping[str, Function]
    """The ways that torch has to do the same from the same inputs. The fastest counts."""
    operations: int = 0
    reference: Function | None = None
    """Gets the inputs in a wider dtype. By default it is the first peer."""


@dataclass(frozen=True)
class Case:
    name: str
    dtype: str
    operator: Operator
    prepare: Callable[[Random], Problem]
    family: str = ""
