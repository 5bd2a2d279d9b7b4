"""GGUF's blocks of 32 quantised weights: a float16 scale, and then 8 or 4 bits for each weight."""

import numpy as np

import ninetoothed.language as ntl
from ninetoothed.kernels._common import Array, wide

FORMATS = ("q8_0", "q4_0")

LENGTH = 32
"""The weights in a block."""


def block_bytes(format: str) -> int:
    if format not in FORMATS:
        raise ValueError(f"format is {format!r}: choose from {', '.join(FORMATS)}")
    return 34 if format == "q8_0" else 18


def row_bytes(length, format):
    """If `length` is no multiple of 32, the end of the last block is not used."""
    return (length + LENGTH - 1) // LENGTH * block_bytes(format)


def decode(table, rows, blocks, format):
    """In a body: some blocks of the uint8 parameter `table`, in float32.

    `rows` and `blocks` broadcast against each other, and end in an axis of size 1, which in the
    result has size 32. A block that is outside the table gives zeros.
    """
    start = blocks * (34 if format == "q8_0" else 18)
    scale = scale_of(table.source[rows, start], table.source[rows, start + 1])
    places = ntl.arange(0, LENGTH)
    if format == "q8_0":
        return scale * table.source[rows, start + 2 + places].to(ntl.int8)
    return scale * (half_of(table.source[rows, start + 2 + places % 16], places) - 8)


def scale_of(low_byte, high_byte):
    bits = low_byte.to(ntl.int32) | high_byte.to(ntl.int32) << 8
    return bits.to(ntl.int16).to(ntl.float16, bitcast=True).to(ntl.float32)


def half_of(byte, places):
    """In q4_0, the first 16 weights are the low halves of the bytes, and the others the high."""
    return byte.to(ntl.int32) >> places // 16 * 4 & 15


def split(table: Array, format: str) -> Array:
    """(rows, blocks, bytes in a block)."""
    size = block_bytes(format)
    return np.array(table, np.uint8, order="C").reshape(len(table), table.shape[1] // size, size)


def dequantize(table: Array, format: str) -> Array:
    """What `decode` does, in NumPy, for the whole table."""
    blocks = split(table, format)
    scales, codes = wide(blocks[..., :2].copy().view("<f2")), blocks[..., 2:]
    if format == "q4_0":
        codes = np.concatenate([codes & 15, codes >> 4], -1) - np.uint8(8)
    values: Array = scales * codes.view(np.int8)
    return values.reshape(len(table), blocks.shape[1] * LENGTH)


def random_table(rng: np.random.Generator, rows: int, blocks: int, format: str) -> Array:
    """For tests: any codes, with scales that make weights of about 1."""
    table = rng.integers(0, 256, (rows, blocks, block_bytes(format)), np.uint8)
    scales = rng.uniform(-1, 1, (rows, blocks, 1)) / (32 if format == "q8_0" else 2)
    table[..., :2] = scales.astype("<f2").view(np.uint8)
    return table.reshape(rows, blocks * block_bytes(format))
