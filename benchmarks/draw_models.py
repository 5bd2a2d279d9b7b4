"""Draw the README's picture from the figures that `python benchmarks/models --json` kept."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

import models
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from models.families import MAIN_FAMILIES
from models.results import by_family, geometric_mean

ROOT = Path(__file__).resolve().parents[1]
FIGURES = [ROOT / "benchmarks" / "results" / f"models_{device}.json" for device in ("gpu", "cpu")]

FASTER, SLOWER, INK, FAINT = "#1f6feb", "#d1242f", "#1f2328", "#656d76"
TICKS = {1 / 16: "1/16", 1 / 8: "1/8", 1 / 4: "1/4", 1 / 2: "1/2"} | {2**n: 2**n for n in range(9)}
DOT = {"linestyle": "none", "marker": "o", "markersize": 5.5, "markeredgewidth": 0, "alpha": 0.7}
MEAN = {"linestyle": "none", "marker": "|", "markersize": 26, "markeredgewidth": 2, "color": INK}


def draw_panel(panel: Axes, title: str, results: Sequence[models.Result]) -> None:
    families = by_family(results)
    panel.set_title(title, loc="left", weight="bold", size=11)
    panel.set_xscale("log")
    panel.axvline(1, color=FAINT, linewidth=1)
    panel.axvspan(1e-3, 1, color=SLOWER, alpha=0.06, linewidth=0)
    write_columns(panel, -0.85, ("mean", "worst", "slower"), (FAINT,) * 3)
    for row, name in enumerate(MAIN_FAMILIES):
        ratios = sorted(each.ratio for each in families[name])
        for place, ratio in enumerate(ratios):
            # Neighbours go to different heights, so that they do not hide one another.
            panel.plot(ratio, row + (place * 2 % 5 - 2) * 0.11, color=color_of(ratio), **DOT)
        mean, slower = geometric_mean(families[name]), sum(ratio < 1 for ratio in ratios)
        panel.plot(mean, row, **MEAN)
        texts = f"{mean:.2f}", f"{ratios[0]:.2f}", f"{slower} of {len(ratios)}"
        write_columns(panel, row, texts, (color_of(mean), color_of(ratios[0]), INK))
    panel.set_yticks(range(len(MAIN_FAMILIES)), [each.title for each in MAIN_FAMILIES.values()])
    panel.set_ylim(len(MAIN_FAMILIES) - 0.4, -0.6)
    panel.set_xticks(list(TICKS), [f"{label}×" for label in TICKS.values()])  # noqa: RUF001
    panel.minorticks_off()
    panel.grid(axis="x", color="#d0d7de", linewidth=0.5)
    panel.tick_params(length=0, labelbottom=True)
    panel.spines[:].set_visible(False)


def color_of(ratio: float) -> str:
    return SLOWER if ratio < 1 else FASTER


def write_columns(panel: Axes, row: float, texts: Sequence[str], colors: Sequence[str]) -> None:
    place = panel.get_yaxis_transform()
    for left, text, color in zip((1.09, 1.19, 1.33), texts, colors, strict=True):
        panel.text(left, row, text, color=color, ha="right", va="center", transform=place)


def draw(runs: Sequence[tuple[str, Sequence[models.Result]]]) -> Figure:
    figure = Figure(figsize=(9, 2.9 * len(runs) + 0.8), layout="constrained")
    figure.get_layout_engine().set(hspace=0.08)
    panels = figure.subplots(len(runs), sharex=True, squeeze=False)[:, 0]
    for panel, run in zip(panels, runs, strict=True):
        draw_panel(panel, *run)
    ratios = [each.ratio for _, results in runs for each in results]
    panels[-1].set_xlim(min(0.5, *ratios) / 1.15, max(2, *ratios) * 1.15)
    panels[-1].set_xlabel("Our speed over torch's, at the shapes of real models")
    marks = [
        Line2D([], [], color=SLOWER, label="a case where we are slower", **DOT),
        Line2D([], [], color=FASTER, label="a case where we are faster", **DOT),
        Line2D([], [], label="geometric mean", **MEAN | {"markersize": 12}),
    ]
    figure.legend(handles=marks, loc="outside lower center", ncols=3, frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", nargs="*", type=Path, default=FIGURES, metavar="JSON")
    parser.add_argument("--output", type=Path, default=ROOT / "docs" / "images" / "models.png")
    options = parser.parse_args()
    runs = []
    for path in options.figures:
        title, results = models.load(path)
        results = [each for each in results if each.family in MAIN_FAMILIES]
        # A picture that left something out would flatter us.
        lacking = [each.case for each in results if each.error]
        lacking += [name for name in MAIN_FAMILIES if name not in by_family(results)]
        if lacking:
            parser.error(f"{path} has no figure for {'; '.join(lacking)}. Measure it again.")
        runs.append((title, results))
    draw(runs).savefig(options.output, dpi=130, bbox_inches="tight")


if __name__ == "__main__":
    main()
