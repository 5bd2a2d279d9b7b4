"""Draws a word for each row of logits, with a temperature, top-k and top-p.

Divide by the temperature, keep the `top_k` largest (0 keeps all), and then the fewest largest whose
share of those reaches `top_p`. Of equal logits, the first are kept. The result is the first kept
word, in order of index, at which the running share passes `uniform`.

Nothing is sorted. The kept words are those above a *cutoff*, and the first few that equal it.
"""

from functools import partial

import numpy as np

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor, float32, int32
from ninetoothed.kernels import argmax
from ninetoothed.kernels._common import FLOATS, Array, Premade, arrange_rows, wide
from ninetoothed.kernels._sampling import INFINITY, from_rank, pick_lane, shortcut, to_rank, weigh
from ninetoothed.testing import cases

constexpr_param_grid = {"dtype": FLOATS}

_SMALL_STEPS = 2
"""So many turns try the float just above the lower bound, before the halving starts."""


def arrangement(logits, uniform, temperature, top_k, top_p, output, block_size):
    """Each program gets one row of logits, as a sequence of blocks."""
    (logits,) = arrange_rows(logits, block_size=block_size)
    return logits, uniform[:, None], temperature, top_k, top_p, output[:, None]


def application(logits, uniform, temperature, top_k, top_p, output):
    leaders, places = argmax.search_lanes(logits, output.source.dtype)
    largest, word = argmax.choose(leaders, places)
    if not (temperature > 0 and abs(largest) < INFINITY):
        output = word
        return

    scale = largest.to(ntl.float32), temperature
    cutoff, ties = -INFINITY, ntl.zeros((), ntl.float64)
    if 0 < top_k < logits.source.shape[1]:
        cutoff, count = find_cutoff(logits, leaders, scale[0], top_k, None)
        ties = top_k - count
    total = ties * weigh(cutoff, scale)
    for i in range(logits.shape[0]):
        value = logits[i].to(ntl.float32)
        total += ntl.sum(ntl.where(value > cutoff, weigh(value, scale), 0))

    if top_p < 1:
        wanted = total * max(top_p, 0)
        higher, above = find_cutoff(logits, leaders, scale[0], wanted, scale)
        needed = max(ntl.ceil((wanted - above) / weigh(higher, scale)), 1)
        # Rounding must not bring back a word that top-k has dropped.
        if higher > cutoff or (higher == cutoff and needed < ties):
            cutoff, ties, total = higher, needed, above + needed * weigh(higher, scale)

    output = pick(logits, scale, cutoff, ties, total * uniform, word)


def find_cutoff(logits, leaders, largest, wanted, scale):
    """The highest logit at and above which the words add up to `wanted`, and the sum above it.

    With no `scale`, each word counts as 1. `leaders` has the largest logit of each lane. Their own
    cutoff needs no memory to find, and is seldom far below the row's.
    """
    lowest = ntl.full((), -INFINITY, ntl.float32)
    guess, _ = narrow(None, leaders, (lowest, largest), wanted, scale)
    return narrow(logits, leaders, (guess, largest), wanted, scale)


def narrow(logits, leaders, bounds, wanted, scale):
    """Moves the bounds until they meet. With no `logits`, the leaders are the row."""
    low, high, above = bounds[0] + 0, bounds[1] + 0, ntl.zeros((), ntl.float64)
    for turn in range(33 + _SMALL_STEPS):
        if low >= high:
            break
        middle = ((to_rank(low).to(ntl.int64) + to_rank(high) + 1) >> 1).to(ntl.int32)
        is_near = turn < _SMALL_STEPS and bounds[0] > -INFINITY
        middle = from_rank(ntl.where(is_near, to_rank(low) + 1, middle))
        sums = ntl.zeros(leaders.shape, ntl.float32)
        next_up, next_down = sums + INFINITY, sums - INFINITY
        for i in range(1 if logits is None else logits.shape[0]):
            value = (leaders if logits is None else logits[i]).to(ntl.float32)
            is_up = value >= middle
            sums += ntl.where(is_up, 1 if scale is None else weigh(value, scale), 0)
            next_up = min(next_up, ntl.where(is_up, value, INFINITY))
            next_down = max(next_down, ntl.where(is_up, -INFINITY, value))
        # The bounds move on to logits that occur, which spares most of the turns.
        total = ntl.sum(sums.to(ntl.float64))
        if total >= wanted:
            low = ntl.min(next_up)
        else:
            high, above = ntl.max(next_down), total
    return high, above


def pick(logits, scale, cutoff, ties, target, fallback):
    """The first kept word at which the running weight passes `target`, or else the last kept."""
    # First the block. Only that one then needs running sums.
    block, ties_there, target_there = 0, ties, target
    for i in range(logits.shape[0]):
        value = logits[i].to(ntl.float32)
        tied = min(ntl.sum((value == cutoff).to(ntl.int32)), ties)
        weight = ntl.sum(ntl.where(value > cutoff, weigh(value, scale), 0))
        weight += tied * weigh(cutoff, scale)
        if weight > 0:
            block, ties_there, target_there = i, ties, target
            if weight > target:
                break
        ties, target = ties - tied, target - weight

    lane = pick_lane(logits[block].to(ntl.float32), scale, cutoff, ties_there, target_there)
    return block.to(fallback.dtype) * logits.dtype.shape[0] + lane


def premake(
    dtype: str | None = None, index_dtype: str = int32, block_size: int | None = None
) -> Premade:
    rows = Symbol("rows")
    tensors = (
        Tensor((rows, Symbol("words")), dtype=dtype, other=-INFINITY),
        Tensor((rows,), dtype=float32),
        *(Tensor(0, dtype=each) for each in (float32, int32, float32)),
        Tensor((rows,), dtype=index_dtype),
    )
    premade = partial(arrangement, block_size=block_size or 2048), application, tensors
    if block_size:
        return premade
    return ninetoothed.with_shortcut(premade, partial(shortcut, plain=(arrangement, application)))


def inputs_to_test(rows, words, rng):
    # Halves, which every dtype holds, and of which many are equal.
    return {
        "logits": rng.integers(-12, 12, (rows, words)) / 2,
        "uniform": rng.random(rows, np.float32),
        "temperature": float(rng.choice([0, 0.75, 0.75, 1.5])),
        "top_k": int(rng.choice([0, 1, 5, 40])),
        "top_p": float(rng.choice([1, 0.9137, 0.4219])),
    }


@cases(inputs_to_test)
def reference(logits: Array, uniform: Array, temperature: float, top_k: int, top_p: float) -> Array:
    words = argmax.reference(logits)
    for row, values in enumerate(wide(logits)):
        if not (temperature > 0 and np.isfinite(values.max(initial=-np.inf))):
            continue
        order = np.argsort(-values, kind="stable")[: top_k if top_k > 0 else None]
        order = order[np.isfinite(values[order])]
        weights = np.exp((values[order] - values.max()) / temperature)
        if top_p < 1:
            count = np.searchsorted(weights.cumsum(), top_p * weights.sum()) + 1
            order, weights = order[:count], weights[:count]
        order, weights = order[weights > 0], weights[weights > 0]
        running = weights[np.argsort(order)].cumsum()
        place = np.searchsorted(running, uniform[row] * running[-1], side="right")
        words[row] = np.sort(order)[min(place, len(order) - 1)]
    return words
