"""How the GPU multiplies by a quantised weight, by the number of rows."""

from typing import Any

import triton

import ninetoothed
from ninetoothed.kernels import linear
from ninetoothed.kernels._quantized import gpu_rows, gpu_tiles
from ninetoothed.kernels._quantized.ending import ending_of
from ninetoothed.kernels._quantized.layer import Layer
from ninetoothed.kernels._steps import make_step

_FEW_ROWS = 6
_MOST_ROWS_FOR_TILES = 64
_MOST_PREFETCHED_BYTES = 7 << 20
"""A larger weight keeps the memory busy anyway, and measured slower."""
_REGISTERS = 65536

# Rows of the input and of the weight, threads, and registers. Left to itself, `ptxas` saves
# registers by waiting for one load before it starts the next.
_ONE_ROW = 1, 4, 128, 64
_ONE_ROW_BY_MORE = 1, 8, 128, 80
_ONE_ROW_BY_MANY = 1, 8, 64, 72
_SOME_ROWS = 2, 8, 128, 96


def multiply(layer: Layer) -> Any:
    if layer.is_packed:
        return NotImplemented
    m, k = layer.input.shape
    if (m <= _FEW_ROWS) * (triton.cdiv(k, 32) % 2 == 0):
        _by_rows(layer)
    elif layer.input.element_size() == 2 and m <= _MOST_ROWS_FOR_TILES:
        _by_tiles(layer)
    else:
        _by_decoding(layer)
    return None


def _by_rows(layer: Layer) -> None:
    input, weight = layer.input, layer.weight.view(ninetoothed.int32)
    (m, k), n = input.shape, layer.output.shape[1]
    processors, size = ninetoothed.device_properties().processors, 4 * n * weight.shape[1]
    is_small = size <= _MOST_PREFETCHED_BYTES
    if m > 1:
        rows, outputs, threads, registers = _SOME_ROWS
    elif layer.bits == 4 and n >= 80 * processors:
        # There are programs enough, so each shares the rounding of the input among more outputs.
        rows, outputs, threads, registers = _ONE_ROW_BY_MANY
    elif layer.bits == 4 and (n > 32 * processors) * (n <= 48 * processors):
        # Twice as many programs would not all run at once.
        rows, outputs, threads, registers = _ONE_ROW_BY_MORE
    else:
        rows, outputs, threads, registers = _ONE_ROW
    programs = triton.cdiv(m, rows) * triton.cdiv(n, outputs)
    at_once = _REGISTERS // (threads * registers) * processors
    early = is_small * (programs <= at_once) * outputs * weight.stride(0)
    gpu_rows.multiply_rows[(programs,)](
        input, weight, ending_of(layer), m, n, k, triton.cdiv(k, 32), weight.stride(0),
        input.stride(0), early, rows, outputs, threads, layer.bits, layer.activation,
        num_warps=threads // 32, num_stages=1, maxnreg=registers, _usual_only=True,
    )  # fmt: skip


def _by_tiles(layer: Layer) -> None:
    input, weight = layer.input, layer.weight.view(ninetoothed.int16)
    (m, k), n = input.shape, layer.output.shape[1]
    blocks, tiles = triton.cdiv(k, 32), triton.cdiv(n, 64)
    # The depth is cut into enough parts to fill the GPU, of about eight blocks or more.
    programs, most = 4 * ninetoothed.device_properties().processors, triton.cdiv(blocks, 8)
    parts = triton.cdiv(programs * most, tiles * most + programs)
    sums = ninetoothed.empty((parts, m, n), ninetoothed.float32)
    gpu_tiles.multiply_tiles[tiles, parts](
        input, weight, sums, m, n, k, blocks, weight.stride(0), input.stride(0),
        M=32 if m <= 32 else 64, N=64, BLOCKS=4, BITS=layer.bits, num_stages=2, _usual_only=True,
    )  # fmt: skip
    grid = triton.cdiv(n, 256), m
    gpu_tiles.add_parts[grid](sums, ending_of(layer), m, n, parts, layer.activation)


def _by_decoding(layer: Layer) -> None:
    """So many rows pay for decoding the whole weight once."""
    input, weight = layer.input, layer.weight.view(ninetoothed.int16)
    k, n = input.shape[1], layer.output.shape[1]
    blocks, decoded = triton.cdiv(k, 32), ninetoothed.empty((n, k), input.dtype)
    gpu_tiles.decode_weight[triton.cdiv(n, 2), triton.cdiv(blocks, 32)](
        weight, decoded, n, k, blocks, weight.stride(0), 2, 32, layer.bits, _usual_only=True
    )
    # One size of tile, since `linear`'s own shortcuts would make the build four times larger.
    side = 128 if input.element_size() == 2 else 64
    premade = linear.premake(
        input.dtype,
        output_dtype=layer.output.dtype,
        bias=layer.bias is not None,
        residual=layer.residual is not None,
        activation=layer.activation,
        block_size_m=side,
        block_size_n=side,
        block_size_k=side // 2,
    )
    addends = (each for each in (layer.bias, layer.residual) if each is not None)
    make_step(*premade, side // 16, 3, ("aligned", "contiguous"))(
        input, decoded, *addends, layer.output
    )
