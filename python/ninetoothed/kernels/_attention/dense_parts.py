"""`attention` for few queries, as in decoding, where the time goes into reading keys and values.

The queries of all heads that share a key head are the rows of one tile, so that it is read once.
Each program takes one part of the keys. If there are several parts, a second kernel merges them.
"""

from functools import partial

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Tensor, float32
from ninetoothed.kernels._attention import programs, softmax
from ninetoothed.kernels._steps import made_once, make_step


def arrangement(query, key, value, scale, totals, measures, output, mask=None, *, rows):
    batch, heads, length, _ = query.shape
    key_heads, parts = key.shape[1], totals.shape[0] // (batch * heads * length)
    count = batch * key_heads * ((heads // key_heads * length + rows - 1) // rows) * parts
    tensors = query, key, value, scale, totals, measures, output, mask
    return tuple(programs.share(tensor, count) for tensor in tensors if tensor is not None)


def attend_to_part(query, key, value, scale, totals, measures, output, mask, sizes, causal, on_cpu):
    rows, block_size = sizes
    batches, heads, length, _ = query.source.shape
    key_heads, key_length = key.source.shape[1:3]
    group_size, parts = heads // key_heads, totals.source.shape[0] // (batches * heads * length)
    rest, tile = divmod(ntl.program_id(0), ntl.cdiv(group_size * length, rows))
    rest, part = divmod(rest, parts)
    batch, key_head = divmod(rest, key_heads)

    first, step, turns = programs.blocks_of_part(
        ntl.cdiv(key_length, block_size), part, parts, on_cpu
    )
    for early in () if on_cpu else (first, first + step):
        programs.prefetch_rows(key, batch, key_head, early * block_size, block_size)
        programs.prefetch_rows(value, batch, key_head, early * block_size, block_size)

    member, token = divmod(tile * rows + ntl.arange(0, rows), length)
    # An index that is out of range reads as 0, and is not written.
    head = ntl.where(member < group_size, key_head * group_size + member, -1)
    seen = token + (key_length - length + 1) if causal else key_length
    # The CPU does not multiply rows of zeros.
    seen = ntl.where(head < 0, 0, seen)[:, None]
    queries = query.source[batch, head[:, None], token[:, None], :]
    total, weight, largest = softmax.start(queries.shape)

    for turn in range(turns):
        position = (first + turn * step) * block_size + ntl.arange(0, block_size)
        keys = key.source[batch, key_head, position[:, None], :]
        values = value.source[batch, key_head, position[:, None], :]
        scores = ntl.dot(queries, ntl.trans(keys), input_precision="ieee") * scale
        if mask is not None:
            hidden = mask.source[batch, head[:, None], token[:, None], position[None, :], 0]
            scores = softmax.apply_mask(scores, hidden)
        scores = ntl.where(position[None, :] < seen, scores, float("-inf"))
        softmax.absorb(scores, softmax.LOG2_E, values, total, weight, largest)

    if parts == 1:
        output.source[batch, head[:, None], token[:, None], :] = softmax.finish(total, weight)
    else:
        places = ((batch * heads + head) * length + token) * parts + part
        softmax.store_part(
            totals, measures, ntl.where(head < 0, -1, places), total, weight, largest
        )


def merge_arrangement(totals, measures, output):
    count = output.shape[0] * output.shape[1] * output.shape[2]
    return tuple(programs.share(tensor, count) for tensor in (totals, measures, output))


def merge(totals, measures, output, block_size):
    row, parts = ntl.program_id(0), totals.source.shape[0] // ntl.num_programs(0)
    rest, token = divmod(row, output.source.shape[2])
    batch, head = divmod(rest, output.source.shape[1])
    merged = softmax.merge_parts(totals, measures, row * parts, parts, block_size)
    output.source[batch, head, token, :] = merged


@made_once
def make_kernels(head_size, causal, has_mask, tiles, on_cpu):
    heads = partial(Tensor, (None, None, None, head_size), other=0)
    scratch = Tensor((None, head_size), other=0), Tensor((None, 2), other=0)
    tensors = [heads(), heads(), heads(), Tensor(0, dtype=float32), *scratch, heads()]
    if has_mask:
        tensors.append(Tensor((None, None, None, None, 1), other=0))
    sizes, absent = (tiles.rows, tiles.keys), {} if has_mask else {"mask": None}
    first = make_step(
        partial(arrangement, rows=tiles.rows),
        partial(attend_to_part, **absent, sizes=sizes, causal=causal, on_cpu=on_cpu),
        tensors,
        num_warps=tiles.warps,
        num_stages=tiles.stages,
    )
    second = make_step(
        merge_arrangement,
        partial(merge, block_size=tiles.merged),
        (*scratch, heads()),
        num_warps=tiles.merging_warps,
    )
    return first, second


def launch(inputs, masks, output, causal, tiles, parts):
    """`masks` is empty, or has the mask with a fifth dimension of size 1."""
    query = inputs[0]
    batch, heads, length, head_size = query.shape
    first, second = make_kernels(head_size, causal, bool(masks), tiles, query.device.type == "cpu")
    places = batch * heads * length * parts
    scratch = (
        ninetoothed.empty((places, head_size), float32),
        ninetoothed.empty((places, 2), float32),
    )
    first(*inputs, *scratch, output, *masks)
    if parts > 1:
        second(*scratch, output)
