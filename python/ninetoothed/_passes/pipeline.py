"""Every pass, in order. A pass takes a block and returns one."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ninetoothed._ir import verifier
from ninetoothed._ir.nodes import Block
from ninetoothed._passes.accesses import lower_accesses
from ninetoothed._passes.barriers import place_barriers
from ninetoothed._passes.comparisons import settle_comparisons
from ninetoothed._passes.dead_code import remove_dead_code
from ninetoothed._passes.depth import split_depth
from ninetoothed._passes.descriptors import use_descriptors
from ninetoothed._passes.gathers import mark_consecutive_indices
from ninetoothed._passes.idle_stores import remove_idle_stores
from ninetoothed._passes.lowering import Lowering
from ninetoothed._passes.prefetching import prefetch
from ninetoothed._passes.repetitions import roll_up_repetitions
from ninetoothed._passes.retile import retile
from ninetoothed._passes.rows.pieces import merge_turns, split_rows
from ninetoothed._passes.rows.streams import stream_rows
from ninetoothed._passes.scatters import mask_scatters
from ninetoothed._passes.windows.taps import unroll_taps

_PREPARATIONS = (
    remove_idle_stores,
    # Early, so that no analysis is put off by what the frontend carried only in case.
    remove_dead_code,
    mark_consecutive_indices,
    mask_scatters,
)


def prepare(body: Block) -> Block:
    """The passes that all variants share."""
    for run in _PREPARATIONS:
        verifier.verify_if_asked(body)
        body = run(body)
    verifier.verify_if_asked(body)
    return body


def lower(body: Block, lowering: Lowering) -> Block:
    """The passes of one variant. They leave only operations that Triton has.

    An element-wise kernel has another way, `elementwise.hold_blocks`, which leaves its loads and
    stores to a tiling.
    """
    for run in _passes_for(lowering):
        body = run(body, lowering)
        verifier.verify_if_asked(body, lowering.outside_values())
    body = _begin_and_repeat(body, lowering)
    verifier.verify_if_asked(body)
    return body


def _passes_for(lowering: Lowering) -> Iterator[Callable[[Block, Lowering], Block]]:
    assumptions = lowering.assumptions
    if assumptions.tiles:
        # First, since its analysis is of the body as it came.
        yield retile
    if assumptions.whole_tiles:
        yield settle_comparisons
    if assumptions.pieces:
        # Before the barriers, of which a single turn needs fewer.
        yield merge_turns
    if assumptions.depth:
        yield split_depth
    is_streamed = assumptions.pieces is not None and assumptions.pieces.streamed
    if lowering.device == "cuda" and not is_streamed:
        # While accesses are abstract, so that it can tell which are the same.
        yield place_barriers
    if lowering.program.images and assumptions.unit_stride:
        yield unroll_taps
    # These two take the accesses that they can, and leave the rest to `lower_accesses`.
    if assumptions.pieces:
        yield stream_rows if is_streamed else split_rows
    if assumptions.descriptors:
        yield use_descriptors
    # After the barriers, since a loop gets fewer than the statements that it replaces need.
    yield roll_up_repetitions
    yield lower_accesses
    if assumptions.prefetched:
        yield prefetch


def _begin_and_repeat(body: Block, lowering: Lowering) -> Block:
    """Put the prologue first. A persistent program then does it all again for each of its tiles."""
    builder = lowering.builder
    builder.origin = None
    body = Block([], [*lowering.indices.prologue.operations, *body.operations])
    if lowering.assumptions.persistent:
        tile = Block([lowering.tile], body.operations)
        # A product's first loads overlap the last tile's stores. Rows are slower if prefetched.
        options = {"flatten": True} if lowering.program.dots else {"num_stages": 1}
        with builder.inside() as body:
            count = lowering.indices.typed(lowering.program.count, lowering.indices.dtype)
            bounds = builder.program_id(), count, builder.call("num_programs", 0)
            builder.emit("for", bounds, [], options, [tile])
    body.parameters = lowering.parameters()
    return body
