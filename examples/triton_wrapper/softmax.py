"""A softmax in plain Triton, with the wrapper that one would call on torch tensors.

Nothing here knows of NineToothed. A short row takes one launch. A long one takes two, so that many
programs can share it.
"""

import torch
import triton
import triton.language as tl

CHUNK = 1024


@triton.jit
def load_chunk(x, stride, columns, scale, BLOCK: tl.constexpr):
    column = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + tl.program_id(0) * stride + column, column < columns)
    return column, tl.where(column < columns, values.to(tl.float32) * scale, -float("inf"))


@triton.jit
def log_sum_exp(values):
    largest = tl.max(values)
    return largest + tl.log(tl.sum(tl.exp(values - largest)))


@triton.jit
def whole_row_kernel(x, out, stride, columns, scale, BLOCK: tl.constexpr):
    column, values = load_chunk(x, stride, columns, scale, BLOCK)
    shares = tl.exp(values - log_sum_exp(values))
    tl.store(out + tl.program_id(0) * columns + column, shares, column < columns)


@triton.jit
def sum_chunks_kernel(x, sums, stride, columns, scale, BLOCK: tl.constexpr):
    _, values = load_chunk(x, stride, columns, scale, BLOCK)
    tl.store(sums + tl.program_id(0) * tl.num_programs(1) + tl.program_id(1), log_sum_exp(values))


@triton.jit
def divide_kernel(x, sums, out, stride, columns, scale, BLOCK: tl.constexpr, CHUNKS: tl.constexpr):
    row, chunks, chunk = tl.program_id(0), tl.num_programs(1), tl.arange(0, CHUNKS)
    total = log_sum_exp(tl.load(sums + row * chunks + chunk, chunk < chunks, -float("inf")))
    column, values = load_chunk(x, stride, columns, scale, BLOCK)
    tl.store(out + row * columns + column, tl.exp(values - total), column < columns)


def softmax(x, temperature):
    if x.stride(1) != 1:
        x = x.contiguous()
    rows, columns = x.shape
    out = torch.empty((rows, columns), dtype=x.dtype, device=x.device)
    common = (x.stride(0), columns, 1 / temperature)
    if columns <= CHUNK:
        whole_row_kernel[(rows,)](x, out, *common, BLOCK=max(triton.next_power_of_2(columns), 512))
        return out
    chunks = triton.cdiv(columns, CHUNK)
    sums = torch.empty((rows, chunks), dtype=torch.float32, device=x.device)
    sum_chunks_kernel[rows, chunks](x, sums, *common, BLOCK=CHUNK)
    padded = max(triton.next_power_of_2(chunks), 128)
    divide_kernel[rows, chunks](x, sums, out, *common, BLOCK=CHUNK, CHUNKS=padded)
    return out
