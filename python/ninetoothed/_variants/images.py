"""The variants of a kernel on images, which may have their channels first or last."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import replace

from ninetoothed._passes.addressing import Addressing
from ninetoothed._passes.alignment import divisors_for
from ninetoothed._passes.assumptions import Assumptions, InapplicableError
from ninetoothed._passes.program import Program
from ninetoothed._passes.windows.geometry import channel_dimension


def image_variants(program: Program, best: Assumptions, on_demand: bool) -> Iterator[Assumptions]:
    """Windows start anywhere along a row, so as a rule only the channels give aligned vectors."""
    convolution = None if on_demand else program.convolution
    if convolution and (convolution.may_pad or not best.aligned):
        return  # Its shortcuts take all the calls that these would.
    first = [best] if best.aligned and has_aligned_windows(program, best) else []
    first.append(replace(best, name="contiguous", aligned=False))
    last = [best] if best.aligned and not convolution else []
    last = [with_channels_last(program, x) for x in (*last, replace(best, aligned=False))]
    # With one channel both layouts hold, and rows are then far longer than the channels.
    yield from (*first, *last) if suits_channels_first(program) else (*last, *first)


def suits_channels_first(program: Program) -> bool:
    """Whether its shapes and its flattenings both put them before the positions."""
    splits = program.reordering.splits if program.reordering else ()
    is_moved = not splits or any(old.defined != new.defined for _, old, new in splits)
    return channel_dimension(program) == 1 and is_moved


def has_aligned_windows(program: Program, assumptions: Assumptions) -> bool:
    """Whether some call could load every image in vectors, as patches that do not overlap can."""
    addressing = Addressing(program, assumptions)
    for image in program.images & program.read:
        for access in program.accesses(image):
            try:
                place = addressing.place(access)
            except InapplicableError:
                return False
            element_size = program.element_type(image).size
            if divisors_for(place.offset, place.conditions, element_size) is None:
                return False
    return True


def with_channels_last(
    program: Program, base: Assumptions, but_for: Container[int] = ()
) -> Assumptions:
    return replace(
        base,
        name="aligned, channels last" if base.aligned else "channels last",
        orders=tuple(each for each in program.channels_last.items() if each[0] not in but_for),
        in_range=base.aligned,
        reordering=program.reordering,
    )
