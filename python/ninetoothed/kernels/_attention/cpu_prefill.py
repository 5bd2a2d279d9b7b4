"""`attention` for many queries on the CPU.

A tile's rows are a few tokens of all the heads that share a key head. They see nearly the same
keys, so little of a causal tile is hidden. Hidden scores cost the CPU next to nothing, and so one
loop serves for all blocks.
"""

from functools import partial

import ninetoothed.language as ntl
from ninetoothed import Tensor, float32
from ninetoothed.kernels._attention import programs, softmax
from ninetoothed.kernels._steps import made_once, make_step


def arrangement(query, key, *others, rows):
    batch, heads, length, _ = query.shape
    key_heads = key.shape[1]
    count = batch * key_heads * ((heads // key_heads * length + rows - 1) // rows)
    return tuple(programs.share(tensor, count) for tensor in (query, key, *others))


def attend_by_group(query, key, value, scale, output, mask, sizes, causal):
    rows, block_size = sizes
    _, heads, length, _ = query.source.shape
    key_heads, key_length = key.source.shape[1:3]
    group_size = heads // key_heads
    rest, tile = divmod(ntl.program_id(0), ntl.cdiv(group_size * length, rows))
    batch, key_head = divmod(rest, key_heads)
    token, member = divmod(tile * rows + ntl.arange(0, rows)[:, None], group_size)
    head = key_head * group_size + member
    queries = query.source[batch, head, token, :]

    # How many keys each row sees, and the most that any does.
    seen, most = key_length, key_length
    if causal:
        last_token = min((tile * rows + rows - 1) // group_size, length - 1)
        seen, most = (each + (key_length - length + 1) for each in (token, last_token))
    seen = ntl.where(token < length, seen, 0)
    total, weight, largest = softmax.start(queries.shape)

    for first in range(0, most, block_size):
        position = first + ntl.arange(0, block_size)
        # A place of -1 reads as 0, and the CPU does not multiply by such keys.
        places = ntl.where(position < most, position, -1)[:, None]
        keys = key.source[batch, key_head, places, :]
        values = value.source[batch, key_head, places, :]
        scores = ntl.dot(queries, ntl.trans(keys), input_precision="ieee") * scale
        if mask is not None:
            scores = softmax.apply_mask(scores, mask.source[batch, head, token, position[None, :]])
        scores = ntl.where(position[None, :] < seen, scores, float("-inf"))
        softmax.absorb(scores, softmax.LOG2_E, values, total, weight, largest)

    output.source[batch, head, token, :] = softmax.finish(total, weight)


@made_once
def make_kernel(head_size, causal, has_mask, sizes):
    """It takes the mask, if there is one, after the output."""
    heads = partial(Tensor, (None, None, None, head_size), other=0)
    masks, absent = ([Tensor(4, other=0)], {}) if has_mask else ([], {"mask": None})
    return make_step(
        partial(arrangement, rows=sizes[0]),
        partial(attend_by_group, **absent, sizes=sizes, causal=causal),
        (heads(), heads(), heads(), Tensor(0, dtype=float32), heads(), *masks),
    )
