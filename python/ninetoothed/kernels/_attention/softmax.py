"""The online softmax, and how to merge the results of parts of the keys.

For each row it keeps the `largest` score so far, the sum of the powers (`weight`), and the sum of
the values times their powers (`total`). All powers are relative to the largest score's.
"""

import math

import numpy as np

import ninetoothed.language as ntl

LOWEST = float(np.finfo(np.float32).min)
LOG2_E = math.log2(math.e)


def start(shape):
    """The `total`, `weight` and `largest` of no keys."""
    rows = shape[:1]
    return (
        ntl.zeros(shape, ntl.float32),
        ntl.zeros(rows, ntl.float32),
        ntl.full(rows, LOWEST, ntl.float32),
    )


def absorb(scores, rate, values, total, weight, largest, fuse=False):
    """Updates `total`, `weight` and `largest` with a block whose powers are 2 ** (rate * score)."""
    new_largest = ntl.maximum(largest, ntl.max(scores, 1))
    if fuse:
        # One fused multiply-add for each score. Only the second product is rounded, so the top
        # score's exponent is that rounding error, where it should be 0.
        powers = ntl.exp2(scores * rate - (new_largest * rate)[:, None])
    else:
        powers = ntl.exp2((scores - new_largest[:, None]) * rate)
    decay = ntl.exp2((largest - new_largest) * rate)
    weight = weight * decay + ntl.sum(powers, 1)
    total = ntl.dot(powers.to(values.dtype), values, total * decay[:, None], input_precision="ieee")
    largest = new_largest


def apply_mask(scores, mask):
    """A boolean mask says which keys are seen. Any other is added."""
    return ntl.where(mask, scores, float("-inf")) if mask.dtype == ntl.int1 else scores + mask


def finish(total, weight):
    """A row that saw no key gives zeros."""
    return total * (1 / ntl.where(weight == 0, 1, weight))[:, None]


def store_part(totals, measures, places, total, weight, largest):
    """`totals` is (places, head size), and `measures` (places, 2). A place of -1 is skipped."""
    totals.source[places[:, None], :] = total
    measures.source[places, 0], measures.source[places, 1] = weight, largest


def merge_parts(totals, measures, first, count, block_size, rate=LOG2_E):
    """The result of one row, from `count` parts that were stored side by side."""
    total = ntl.zeros((totals.source.shape[1],), ntl.float32)
    weight, largest = 0.0, LOWEST
    for offset in range(0, count, block_size):
        parts = offset + ntl.arange(0, block_size)
        places = ntl.where(parts < count, first + parts, -1)
        part_totals, weights = totals.source[places[:, None], :], measures.source[places, 0]
        tops = ntl.where(parts < count, measures.source[places, 1], LOWEST)
        new_largest = ntl.maximum(largest, ntl.max(tops, 0))
        factors, decay = (
            ntl.exp2((tops - new_largest) * rate),
            ntl.exp2((largest - new_largest) * rate),
        )
        total = total * decay + ntl.sum(part_totals * factors[:, None], 0)
        weight, largest = weight * decay + ntl.sum(weights * factors, 0), new_largest
    return total / ntl.where(weight == 0, 1, weight)
