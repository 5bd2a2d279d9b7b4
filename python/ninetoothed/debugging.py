"""Checking an arrangement by running it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

from ninetoothed._layout.concrete import arrange, concrete, level_shapes
from ninetoothed.make import make
from ninetoothed.tensor import Tensor

__all__ = ["simulate_arrangement"]

_BLOCK_SIZE = 256


def simulate_arrangement(
    arrangement: Callable[..., Any], tensors: Iterable[Any], device: Any = None
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Number the elements of each tensor, and let a kernel read them through the arrangement.

    Returns `(sources, targets)`: for each arranged tensor, the numbered int64 torch tensor, and
    what was read from it, with -1 where it is masked. A target's first axis is the program id.
    `device` defaults to the GPU if there is one.
    """
    import torch

    if device is None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
    sources, targets = [], []
    for name, symbolic in arrange(arrangement, tensors).items():
        tensor = concrete(symbolic, f"`{name}`")
        shape = tensor.source.shape
        source = torch.arange(math.prod(shape), device=device).reshape(shape)
        outermost, *inner = level_shapes(tensor)
        if shape or outermost or any(inner):
            target = source.new_empty((math.prod(outermost), *itertools.chain(*inner)))
            tensor.source.other, tensor.source.jagged_dim = -1, None
            make(_in_order, _copy, (tensor, Tensor(1)))(source, target.view(-1))
        else:
            target = source.clone()
        sources.append(source)
        targets.append(target)
    return tuple(sources), tuple(targets)


def _in_order(*tensors: Tensor) -> list[Tensor]:
    return [tensor.ravel().flatten().tile((_BLOCK_SIZE,)) for tensor in tensors]


def _copy(source: Any, target: Any) -> None:
    target = source  # noqa: F841 (it is a store)
