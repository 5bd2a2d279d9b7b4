"""Cells, captions and lines, in units of one cell, with y running down."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.patches import Rectangle

from ninetoothed._visualization.grid import Grid, Index

Color = tuple[float, ...]

INK, LINE, PAPER, UNUSED = map(to_rgb, ("#22262b", "#5c6570", "white", "#e9ecef"))

_INCHES_PER_CELL = 0.34
_MARGIN = 0.4
_TEXT_HEIGHT = 0.42
_LETTER_WIDTH = 0.62
"""As a share of the height."""


class Cell(NamedTuple):
    color: Color | None
    """None if it is masked."""
    label: str = ""


@dataclass(frozen=True)
class Box:
    left: float
    top: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height


def tint(color: Any, strength: float) -> Color:
    return tuple(1 - strength * (1 - part) for part in to_rgb(color))


class Sheet:
    def __init__(self, axes: Any) -> None:
        axes.clear()
        axes.set_axis_off()
        self._axes = axes
        self._boxes: list[Box] = []
        self._texts: list[tuple[Any, float]] = []

    @property
    def bounds(self) -> Box:
        """Around all that is drawn, with a margin."""
        left, top = min(x.left for x in self._boxes), min(x.top for x in self._boxes)
        right, bottom = max(x.right for x in self._boxes), max(x.bottom for x in self._boxes)
        width, height = right - left + 2 * _MARGIN, bottom - top + 2 * _MARGIN
        return Box(left - _MARGIN, top - _MARGIN, width, height)

    def grid(self, grid: Grid, left: float, middle: float, cell: Callable[[Index], Cell]) -> Box:
        box = Box(left, middle - grid.height / 2, grid.width, grid.height)
        squares, colors, masked = [], [], []
        for index, across, down in grid.cells():
            x, y = box.left + across, box.top + down
            square = [(x, y), (x + 1, y), (x + 1, y + 1), (x, y + 1)]
            color, label = cell(index)
            squares.append(square)
            colors.append(color or PAPER)
            if color is None:
                masked.append(square)
            elif label:
                is_dark = 0.3 * color[0] + 0.59 * color[1] + 0.11 * color[2] < 0.55
                height = min(_TEXT_HEIGHT, 0.86 / (_LETTER_WIDTH * len(label)))
                self._text(x + 0.5, y + 0.53, label, height, color=PAPER if is_dark else INK)
        add = self._axes.add_collection
        add(PolyCollection(squares, facecolors=colors, edgecolors=[LINE], linewidths=0.7))
        add(PolyCollection(masked, facecolors="none", edgecolors=[LINE], lw=0, hatch="////"))
        for runs_across, across, down in grid.omissions():
            dots = "⋯" if runs_across else "⋮"
            self._text(box.left + across + 0.5, box.top + down + 0.5, dots, 0.5, color=LINE)
        self._boxes.append(box)
        return box

    def image(self, pixels: Any, box: Box) -> None:
        self._axes.imshow(pixels, extent=(box.left, box.right, box.bottom, box.top))
        self.outline(box, 0.7)

    def outline(self, box: Box, weight: float) -> None:
        corner = box.left, box.top
        self._axes.add_patch(
            Rectangle(corner, box.width, box.height, fill=False, ec=INK, lw=weight, zorder=2)
        )
        self._boxes.append(box)

    def caption(self, box: Box, text: str) -> None:
        """Under the box."""
        lines = text.splitlines()
        width = _LETTER_WIDTH * _TEXT_HEIGHT * max(map(len, lines))
        area = Box(box.left + (box.width - width) / 2, box.bottom + 0.25, width, 0.6 * len(lines))
        backing = {"facecolor": PAPER, "edgecolor": "none", "pad": 1}
        self._text(area.left + width / 2, area.top, text, _TEXT_HEIGHT, va="top", bbox=backing)
        self._boxes.append(area)

    def heading(self, right: float, middle: float, text: str, color: Color) -> None:
        width = 0.7 * 0.55 * len(text)
        self._text(right, middle, text, 0.55, color=color, ha="right", weight="bold")
        self._boxes.append(Box(right - width, middle - 0.5, width, 1))

    def arrow(self, start: float, end: float, middle: float) -> None:
        style = {"arrowstyle": "-|>", "color": LINE, "linewidth": 1}
        self._axes.annotate("", (end, middle), (start, middle), arrowprops=style)

    def magnify(self, cell: Box, box: Box) -> None:
        """Show that the box is what the cell holds."""
        for ys in ((cell.top, box.top), (cell.bottom, box.bottom)):
            self._axes.plot((cell.right, box.left), ys, color=LINE, lw=0.9, linestyle="--")

    def fit_figure(self) -> None:
        """Give the figure the size of the drawing."""
        bounds = self.bounds
        self._axes.figure.set_size_inches(
            bounds.width * _INCHES_PER_CELL, bounds.height * _INCHES_PER_CELL
        )
        self.fit_axes()

    def fit_axes(self) -> None:
        """Centre the drawing, as large as fits without looking swollen, and scale its text."""
        axes, bounds = self._axes, self.bounds
        width, height = axes.get_position(original=True).size * axes.figure.get_size_inches()
        inches = min(width / bounds.width, height / bounds.height, 1.3 * _INCHES_PER_CELL)
        x, y = bounds.left + bounds.width / 2, bounds.top + bounds.height / 2
        axes.set_xlim(x - width / inches / 2, x + width / inches / 2)
        axes.set_ylim(y + height / inches / 2, y - height / inches / 2)
        axes.set_aspect("equal")
        for text, cells in self._texts:
            text.set_fontsize(72 * inches * cells)

    def _text(self, x: float, y: float, text: str, height: float, **style: Any) -> None:
        style = {"ha": "center", "va": "center", "color": INK, "parse_math": False, **style}
        self._texts.append((self._axes.text(x, y, text, **style), height))
