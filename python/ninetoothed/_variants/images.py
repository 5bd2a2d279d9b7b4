"""The variants of a kernel on images, which may have their channels first or last."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ninetoothed._passes.assumptions import Assumptions
from ninetoothed._passes.program import Program
from ninetoothed._passes.windows.order import channels_to_the_end


def image_variants(program: Program, best: Assumptions, on_demand: bool) -> Iterator[Assumptions]:
    """Windows start anywhere along a row, so as a rule only the channels give aligned vectors."""
    convolution = None if on_demand else program.convolution
    if convolution and (convolution.may_pad or not best.aligned):
        return  # Its shortcuts take all the calls that these would.
    if on_demand:
        yield best
    # With one channel both layouts hold, and rows are then far longer than the channels.
    yield replace(best, name="contiguous", aligned=False)
    if best.aligned and not convolution:
        yield with_channels_last(program, best)
    yield with_channels_last(program, replace(best, aligned=False))


def with_channels_last(program: Program, base: Assumptions) -> Assumptions:
    return replace(
        base,
        name="aligned, channels last" if base.aligned else "channels last",
        channels_last=program.images,
        in_range=base.aligned,
        reordering=channels_to_the_end(program, program.images),
    )
