"""`sample` for long rows on a GPU, and the arithmetic that it shares with the plain kernel.

A row gets one large program, or if that would leave the GPU idle, is cut into parts that each have
one. A launch adds up each part's words, and their weights, at and above 16 thresholds. The
next puts 16 closer ones where the totals cross what is wanted, so eight launches find all 32 bits
of a cutoff.
"""

import functools

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Tensor, float32, int32
from ninetoothed.kernels import argmax
from ninetoothed.kernels._steps import made_once, make_step

INFINITY = float("inf")
_MOST_PARTS = 256
_LARGE_BLOCK = 8192
_THRESHOLDS = 16
_STEPS = tuple(_THRESHOLDS**power for power in range(7, -1, -1))


def weigh(value, scale):
    """A word's weight, which is 1 for the largest logit."""
    largest, temperature = scale
    return ntl.where(value > -INFINITY, ntl.exp((value - largest) / temperature), 0)


def to_rank(value):
    """Integers in the order of the floats."""
    bits = value.to(ntl.int32, bitcast=True)
    return ntl.where(bits < 0, -(bits & 0x7FFFFFFF), bits)


def from_rank(rank):
    """Any rank below that of -inf gives -inf."""
    bits = abs(max(rank, -0x7F800000))
    return ntl.where(rank < 0, -1.0, 1.0) * bits.to(ntl.float32, bitcast=True)


def first_past(weights, target):
    """The first lane at which the running weight passes `target`, or else the last with any."""
    lanes = ntl.arange(0, weights.shape[0])
    last = ntl.max(ntl.where(weights > 0, lanes, 0))
    passes = weights > 0 and ntl.cumsum(weights.to(ntl.float64)) > target
    return ntl.min(ntl.where(passes, lanes, last))


def pick_lane(value, scale, cutoff, ties, target):
    is_tie = value == cutoff
    is_kept = value > cutoff or (is_tie and ntl.cumsum(is_tie.to(ntl.int32)) <= ties)
    return first_past(ntl.where(is_kept, weigh(value, scale), 0), target)


# A `tally` is (rows, parts, 2, thresholds): counts, and then weights. `low` is its first threshold.


def read_cut(tally, low, row):
    """For thresholds one apart: the cutoff, and each part's words and weight above it, and ties."""
    parts = ntl.arange(0, _MOST_PARTS)
    count, weight = [tally.source[row, parts, kind, 1] for kind in (0, 1)]
    return from_rank(low.source[row, 0]), count, weight, tally.source[row, parts, 0, 0] - count


def count_words(
    logits, low, tally, maxima, earlier_low, earlier, kept_low, kept,
    temperature, top_k, top_p, by_weight, earlier_step, step,
):  # fmt: skip
    row, part, parts = low.offsets(0), low.offsets(1), ntl.arange(0, _MOST_PARTS)
    places = ntl.arange(0, _THRESHOLDS)
    # All loads come first, so that the program waits for memory only once.
    value, largest = logits.to(ntl.float32), maxima.source[row, parts].to(ntl.float32)
    sums = earlier.source[row, parts[:, None], by_weight, places[None, :]]
    first = earlier_low.source[row, 0].to(ntl.int64)
    cutoff, count, weight, _ = read_cut(kept, kept_low, row)

    scale, wanted = (ntl.max(largest), temperature), top_k.to(ntl.float32)
    if by_weight > 0:
        wanted = top_p * (ntl.sum(weight) + (top_k - ntl.sum(count)) * weigh(cutoff, scale))
    totals = ntl.sum(sums, 0)
    place = ntl.max(ntl.where(totals >= wanted and totals > 0, places, 0))
    first = ntl.where(earlier_step > 0, first + place.to(ntl.int64) * earlier_step, -(2**31))

    thresholds = (first + places.to(ntl.int64) * step).to(ntl.int32)
    is_above = to_rank(value)[None, :] >= thresholds[:, None]
    if by_weight == 0 or step == 1:
        tally.source[row, part, 0, places] = ntl.sum(is_above.to(ntl.float32), 1)
    if by_weight > 0 or step == 1:
        tally.source[row, part, 1, places] = ntl.sum(ntl.where(is_above, weigh(value, scale), 0), 1)
    low = first


def finish(
    output, uniform, logits, maxima, places, kept_low, kept, last_low, last,
    temperature, top_k, top_p,
):  # fmt: skip
    row, parts = output.offsets(0), ntl.arange(0, _MOST_PARTS)
    largest, word = argmax.choose(maxima.source[row, parts], places.source[row, parts])
    scale = largest.to(ntl.float32), temperature

    cutoff, count, weight, tied = read_cut(kept, kept_low, row)
    ties = top_k - ntl.sum(count)
    if top_p < 1:
        wanted = top_p * (ntl.sum(weight) + ties * weigh(cutoff, scale))
        higher, _, above, equal = read_cut(last, last_low, row)
        needed = max(ntl.ceil((wanted - ntl.sum(above)) / weigh(higher, scale)), 1)
        # Rounding must not bring back a word that top-k has dropped.
        if higher > cutoff or (higher == cutoff and needed < ties):
            cutoff, ties, weight, tied = higher, needed, above, equal

    ties_left = ties - (ntl.cumsum(tied) - tied)
    weight += min(max(ties_left, 0), tied) * weigh(cutoff, scale)
    target = ntl.sum(weight) * uniform
    part = first_past(weight, target)
    target -= ntl.sum(ntl.where(parts < part, weight, 0))
    ties = ntl.sum(ntl.where(parts == part, ties_left, 0))
    value = logits.source[row, part * argmax.PART_SIZE + ntl.arange(0, argmax.PART_SIZE)]
    lane = pick_lane(value.to(ntl.float32), scale, cutoff, ties, target)
    output = ntl.where(abs(largest) < INFINITY, part * argmax.PART_SIZE + lane, word)


@functools.cache
def _kernels():
    def share(programs, tensors):
        axes = (None,) * (programs.ndim - 1)
        for x in tensors:
            yield x.tile((1,) * x.ndim).flatten()[axes].expand(programs.shape) if x.ndim else x

    def arrange_parts(logits, low, *others):
        return argmax.cut_into_parts(logits), low, *share(low, others)

    def arrange_rows(output, uniform, *others):
        return output, uniform, *share(output, others)

    def tallies(count):
        return (Tensor(rank) for rank in (2, 4) * count)

    def scalars(*dtypes):
        return (Tensor(0, dtype=dtype) for dtype in (float32, int32, float32, *dtypes))

    rows, options = argmax.padded_rows, {"num_warps": 8, "variants": ["contiguous", "general"]}
    counted = rows(), *tallies(1), rows(), *tallies(2), *scalars(int32, int32, int32)
    picked = Tensor(1), Tensor(1), rows(), rows(), Tensor(2), *tallies(2), *scalars()
    return (
        make_step(arrange_parts, count_words, counted, **options),
        make_step(arrange_rows, finish, picked, **options),
    )


def in_parts(logits, uniform, temperature, top_k, top_p, output):
    rows, length = logits.shape
    shape = rows, -(-length // argmax.PART_SIZE)
    count, pick = _kernels()
    maxima, places = argmax.search_parts(logits)

    def new_tally():
        return ninetoothed.empty(shape, int32), ninetoothed.empty((*shape, 2, _THRESHOLDS), float32)

    def search(steps, by_weight, kept):
        """It ends with a tally whose first threshold is the cutoff."""
        earlier, earlier_step = kept, 0
        for step in (*steps, 1):
            tally, settings = new_tally(), (temperature, top_k, top_p, by_weight)
            count(logits, *tally, maxima, *earlier, *kept, *settings, earlier_step, step)
            earlier, earlier_step = tally, step
        return earlier

    kept = search(_STEPS if 0 < top_k < length else (), 0, new_tally())
    last = search(_STEPS, 1, kept) if top_p < 1 else kept
    pick(output, uniform, logits, maxima, places, *kept, *last, temperature, top_k, top_p)


@made_once
def _with_large_blocks(arrangement, application):
    scalars = (Tensor(0, dtype=dtype) for dtype in (float32, int32, float32))
    tensors = argmax.padded_rows(), Tensor(1), *scalars, Tensor(1)
    arranged = functools.partial(arrangement, block_size=_LARGE_BLOCK)
    return make_step(arranged, application, tensors, 16, 1, ["aligned", "contiguous"])


def shortcut(logits, uniform, temperature, top_k, top_p, output, plain):
    """`plain` is the arrangement and the application of `sample` itself."""
    device = ninetoothed.device_properties()
    if device.type == "cpu":
        return NotImplemented
    if not temperature > 0:
        return argmax.in_parts(logits, output)
    rows, length = logits.shape
    if length < _LARGE_BLOCK:
        return NotImplemented
    parts = length // argmax.PART_SIZE
    # One program finds the cutoff of top-k in a few turns, but not that of top-p alone.
    waves = 1 if 0 < top_k < length else 4
    if (parts < _MOST_PARTS) * (rows * parts <= waves * device.processors):
        return in_parts(logits, uniform, temperature, top_k, top_p, output)
    return _with_large_blocks(*plain)(logits, uniform, temperature, top_k, top_p, output)
