"""Pictures of arrangements. They need matplotlib."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable
from typing import Any

from ninetoothed._layout.concrete import arrange, concrete, standing_alone
from ninetoothed._visualization import figures
from ninetoothed._visualization.explorer import Explorer
from ninetoothed.tensor import Tensor

__all__ = ["visualize", "visualize_arrangement"]

_colors = (f"C{position}" for position in itertools.count())


def visualize(
    tensor: Tensor, color: Any = None, save_path: str | os.PathLike[str] | None = None
) -> None:
    """Draw each level of a concrete tensor, in a window or into the file `save_path`.

    `color` is any of matplotlib's, and defaults to the next in its cycle.
    """
    tensor = concrete(standing_alone(tensor), "the tensor")
    color = next(_colors) if color is None else color
    if save_path is not None:
        figures.save(figures.of_levels(tensor, color), save_path)
        return
    from matplotlib import pyplot

    figures.of_levels(tensor, color, pyplot.figure())
    pyplot.show()


def visualize_arrangement(arrangement: Callable[..., Any], tensors: Iterable[Any]) -> None:
    """Open a window that shows which elements each program gets, and wait until it is closed."""
    from matplotlib import pyplot

    arranged = {name: concrete(x, f"`{name}`") for name, x in arrange(arrangement, tensors).items()}
    if not arranged:
        raise ValueError("the arrangement returns no tensors, so there is nothing to show")
    Explorer(pyplot.figure("NineToothed", figsize=(11, 6.5), clear=True), arranged)
    pyplot.show(block=True)
