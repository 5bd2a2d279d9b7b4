"""The variants of a kernel on images, which may have their channels first or last."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ninetoothed._passes.addressing import Addressing
from ninetoothed._passes.alignment import divisors_for
from ninetoothed._passes.assumptions import Assumptions, InapplicableError
from ninetoothed._passes.program import Program
from ninetoothed._passes.windows.order import channels_to_the_end


def image_variants(program: Program, best: Assumptions, on_demand: bool) -> Iterator[Assumptions]:
    """Windows start anywhere along a row, so as a rule only the channels give aligned vectors."""
    convolution = None if on_demand else program.convolution
    if convolution and (convolution.may_pad or not best.aligned):
        return  # Its shortcuts take all the calls that these would.
    if best.aligned and has_aligned_windows(program, best):
        yield best
    # With one channel both layouts hold, and rows are then far longer than the channels.
    yield replace(best, name="contiguous", aligned=False)
    if best.aligned and not convolution:
        yield with_channels_last(program, best)
    yield with_channels_last(program, replace(best, aligned=False))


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


def with_channels_last(program: Program, base: Assumptions) -> Assumptions:
    return replace(
        base,
        name="aligned, channels last" if base.aligned else "channels last",
        channels_last=program.images,
        in_range=base.aligned,
        reordering=channels_to_the_end(program, program.images),
    )
