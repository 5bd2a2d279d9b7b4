"""How a kernel's blocks lie in its images."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ninetoothed._ir.nodes import Access
from ninetoothed._layout.axes import Affine, Axis, Split
from ninetoothed._layout.layout import Layout, Trace
from ninetoothed._passes.arguments import Arguments
from ninetoothed._passes.variables import lanes_of

if TYPE_CHECKING:
    from ninetoothed._passes.program import Program

_LONGEST_STEP = 4
"""Windows that start further apart share no vector, so nothing is gained by going across them."""


def images_of(program: Program) -> frozenset[int]:
    """The arrays that callers may pass with their channels last. Most kernels have none."""
    arrays = [x for x in program.touched if len(program.layouts[x].source) > 2]
    if program.jagged or not any(_is_windowed(program, x) for x in arrays):
        return frozenset()
    return frozenset(x for x in arrays if _has_channels_in_blocks(program, x))


def channel_dimension(program: Program) -> int:
    """1, as in torch. It is -1 if windows slide along dimension 1, and not along the last."""
    for parameter in sorted(program.read):
        source = program.layouts[parameter].source
        if len(source) > 2 and _slides(program, parameter, source[1]):
            return 1 if _slides(program, parameter, source[-1]) else -1
    return 1


def _slides(program: Program, parameter: int, axis: Axis) -> bool:
    """Whether its index is the sum of two others, of which one is part of a flattened axis."""
    layout, terms = program.layouts[parameter], {axis}
    for definition in reversed(layout.definitions):
        if isinstance(definition, Affine) and definition.axis in terms:
            terms.remove(definition.axis)
            terms.update(x for x in _terms(definition) if program.sizes(parameter, x.size) != 1)
    return len(terms) > 1 and any(terms.intersection(x.defined) for x in splits_of(layout))


def _is_windowed(program: Program, parameter: int) -> bool:
    """Whether positions are flattened, other than for an element-wise kernel or a row."""
    layout = program.layouts[parameter]
    positions = feeding(layout, layout.source[-channel_dimension(program)])
    return _has_channels_in_blocks(program, parameter) and any(
        len(digits := digits_of(program, parameter, split)) > 1
        and not positions.isdisjoint(digits)
        and bool(program.dots or split not in program.groups(parameter))
        for split in splits_of(layout)
    )


def _has_channels_in_blocks(program: Program, parameter: int) -> bool:
    channel = program.layouts[parameter].source[channel_dimension(program)]
    accesses = program.accesses(parameter)
    return any(lanes_of(program.general.trace(each).indices[channel]) for each in accesses)


def splits_of(layout: Layout) -> list[Split]:
    return [each for each in layout.definitions if isinstance(each, Split)]


def digits_of(program: Arguments, parameter: int, split: Split) -> list[Axis]:
    """The axes that were flattened, less those of size 1, whose place makes no difference."""
    return [axis for axis in split.defined if program.sizes(parameter, axis.size) != 1]


def feeding(layout: Layout, axis: Axis) -> set[Axis]:
    """The axis, and all that its index is worked out from."""
    found = {axis}
    for definition in reversed(layout.definitions):
        if not found.isdisjoint(definition.defined):
            found.update([definition.flat] if isinstance(definition, Split) else _terms(definition))
    return found


def _terms(definition: Affine) -> Iterable[Axis]:
    return (axis for axis, _ in definition.terms)


def is_plain_matrix(access: Access) -> bool:
    """Whether it is a block of two axes, which no other block picks the elements of."""
    is_gathered = access.in_source or any(index.shape for index in access.indices)
    return len(access.shape) == 2 and not is_gathered


def has_windows_as_rows(program: Arguments, access: Access, trace: Trace, dimension: int) -> bool:
    """Whether each row of a block is a window, and neighbours in `dimension` are in its columns.

    A row then lies in many short pieces, and a column in a few long ones.
    """
    layout = program.layouts[access.parameter]
    axes = feeding(layout, layout.source[dimension]) if layout.source else set()
    for definition in layout.definitions:
        if isinstance(definition, Affine) and definition.axis in axes:
            along = [[x.axis for x in lanes_of(trace.indices[axis])] for axis in _terms(definition)]
            if along == [[0], [1]]:
                step = program.sizes(access.parameter, definition.terms[0][1])
                return step.upper <= _LONGEST_STEP
    return False
