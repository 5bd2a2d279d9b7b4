"""Tells whether an arrangement gives each program the same elements of each array, each once."""

from __future__ import annotations

from collections.abc import Iterator

from ninetoothed._layout.axes import Affine
from ninetoothed._layout.layout import Layout
from ninetoothed._passes.program import Program


def faults_of_arrangement(program: Program) -> Iterator[str]:
    names = program.kernel.parameters
    firsts: dict[int, int] = {}
    for parameter in program.touched:
        layout = program.layouts[parameter]
        if not _is_plain(layout):
            yield f"the arrangement does more to `{names[parameter]}` than flatten and tile it"
        squeezed = (x.axis for x in layout.definitions if isinstance(x, Affine) and not x.terms)
        if any(program.sizes(parameter, axis.size) != 1 for axis in squeezed):
            yield f"the arrangement squeezes a dimension of `{names[parameter]}` that is not 1"
        first = firsts.setdefault(len(layout.source), parameter)
        if repr(layout.tiling) != repr(program.layouts[first].tiling):
            yield f"the arrangement tiles `{names[first]}` and `{names[parameter]}` differently"


def _is_plain(layout: Layout) -> bool:
    """Whether the blocks hold each element once, in order."""
    if layout.tiling is None:
        return layout.levels == (layout.source,)
    tiles = (x.terms for x in layout.definitions if isinstance(x, Affine) and x.terms)
    return all(gap == 1 and repr(step) == repr(inner.size) for (_, step), (inner, gap) in tiles)
