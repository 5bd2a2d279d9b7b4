"""A window in which to pick a tensor, a program and subscripts."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

from matplotlib.widgets import RadioButtons, Slider

from ninetoothed._layout.concrete import level_shapes
from ninetoothed._layout.tensor import Tensor
from ninetoothed._visualization import panels
from ninetoothed._visualization.sheet import INK, UNUSED, Sheet, tint

_WHOLE = -1
"""A subscript's slider starts here, which stands for `:`."""
_ROW = 0.045


class Explorer:
    def __init__(self, figure: Any, arranged: Mapping[str, Tensor]) -> None:
        self._figure = figure
        self._arranged = arranged
        most = max(len(_inner_shape(tensor)) for tensor in arranged.values())
        self._controls_top = min(_ROW * (most + 2), 0.5)
        self._row = self._controls_top / (most + 2)
        self._picture = figure.add_axes((0.2, self._controls_top, 0.78, 0.92 - self._controls_top))
        self._title = figure.text(0.59, 0.95, "", ha="center", size=13, color=INK)

        height = min(0.06 * len(arranged), 0.8)
        colors = [f"C{position}" for position in range(len(arranged))]
        menu = figure.add_axes((0.02, 0.92 - height, 0.16, height), facecolor=UNUSED)
        menu.spines[:].set_visible(False)
        self.tensor = RadioButtons(menu, list(arranged), radio_props={"facecolor": colors})
        self.tensor.on_clicked(self._choose_tensor)
        count = next((panels.program_count(x) for x in arranged.values() if x.ndim), 1)
        self.program = self._slider(0, "program", 0, count - 1)
        self.subscripts: list[Any] = []
        # Widgets only hold their callbacks weakly, so the figure has to keep us alive.
        figure.explorer = self
        figure.canvas.mpl_connect("resize_event", self._draw)
        self._choose_tensor()

    def _slider(self, row: int, label: str, first: int, last: int) -> Any:
        place = (0.3, self._controls_top - self._row * (row + 1), 0.58, self._row * 0.6)
        axes = self._figure.add_axes(place)
        values = range(first, max(last, first) + 1)
        # The ends of a slider have to differ, even if it has one value.
        end = max(last, first + 0.49)
        slider = Slider(
            axes, label, first, end, valinit=first, valstep=values, initcolor="none", color="0.55"
        )
        slider.on_changed(self._draw)
        return slider

    def _choose_tensor(self, _: object = None) -> None:
        for slider in self.subscripts:
            slider.disconnect_events()
            slider.ax.remove()
        shape = _inner_shape(self._arranged[self.tensor.value_selected])
        self.subscripts = [
            self._slider(axis + 1, f"subscript {axis}", _WHOLE, size - 1)
            for axis, size in enumerate(shape)
        ]
        self._draw()

    def _draw(self, _: object = None) -> None:
        name, program = self.tensor.value_selected, int(self.program.val)
        tensor, color = self._arranged[name], f"C{list(self._arranged).index(name)}"
        values = [int(slider.val) for slider in self.subscripts]
        words = [":" if value == _WHOLE else str(value) for value in values]
        for slider, word in zip(self.subscripts, words, strict=True):
            slider.valtext.set_text(word)
        spelling = f"{name}[{', '.join(words)}]" if words else name
        self._title.set(text=f"{spelling} in program {program}", color=tint(color, 1))

        # Every program gets a scalar.
        program = program if tensor.ndim or tensor.source.ndim else 0
        subscripts = [slice(None) if value == _WHOLE else value for value in values]
        whole, part = (panels.elements(tensor, program, each) for each in ((), subscripts))
        sheet = Sheet(self._picture)
        source = panels.draw_source(sheet, 0, 0, tensor, color, whole, part)
        sheet.arrow(source.right + 0.5, source.right + panels.SPACING - 0.5, 0)
        box = panels.draw_elements(sheet, source.right + panels.SPACING, 0, part, color)
        sheet.caption(box, f"{spelling}\n{part.shape}")
        sheet.fit_axes()
        self._figure.canvas.draw_idle()


def _inner_shape(tensor: Tensor) -> list[int]:
    return list(itertools.chain(*level_shapes(tensor)[1:]))
