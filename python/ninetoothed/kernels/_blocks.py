"""GGUF's blocks of 32 quantised weights: a float16 scale, and then 8 or 4 bits for each weight."""

import numpy as np

import ninetoothed.language as ntl
from ninetoothed.kernels._common import Array, wide

FORMATS = ("q8_0", "q4_0")

LENGTH = 32
"""The weights in a block."""

PANEL = 32
"""The rows of a table that `pack_weight` makes one row of."""


def block_bytes(format: str) -> int:
    if format not in FORMATS:
        raise ValueError(f"format is {format!r}: choose from {', '.join(FORMATS)}")
    return 34 if format == "q8_0" else 18


def bits(format: str) -> int:
    return (block_bytes(format) - 2) * 8 // LENGTH


def packed_shape(rows, row_bytes):
    return (rows + PANEL - 1) // PANEL, PANEL * row_bytes


def row_bytes(length, format):
    """If `length` is no multiple of 32, the end of the last block is not used."""
    return (length + LENGTH - 1) // LENGTH * block_bytes(format)


def decode(table, rows, blocks, format, packed=False):
    """In a body: some blocks of the uint8 parameter `table`, in float32.

    `rows` and `blocks` broadcast against each other, and end in an axis of size 1, which in the
    result has size 32. A block that is outside the table gives zeros.
    """
    start = blocks * (34 if format == "q8_0" else 18)
    places = ntl.arange(0, LENGTH)
    byte = places if format == "q8_0" else places % 16
    if packed:
        row, lane = rows // PANEL, rows % PANEL
        of_scale = start * PANEL + 2 * lane
        of_codes = (start + 2) * PANEL + 4 * lane + (byte // 4 * 4 * PANEL + byte % 4)
    else:
        row, of_scale, of_codes = rows, start, start + 2 + byte
    scale = scale_of(table.source[row, of_scale], table.source[row, of_scale + 1])
    codes = table.source[row, of_codes]
    if format == "q8_0":
        return scale * (codes ^ 128 if packed else codes).to(ntl.int8)
    return scale * (half_of(codes, places) - 8)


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


def pack(table: Array, format: str) -> Array:
    """What `pack_weight` does, in NumPy."""
    size = block_bytes(format)
    whole = table[:, : table.shape[1] // size * size]
    padded = split(np.pad(whole, ((0, -len(table) % PANEL), (0, 0))), format)
    panels, blocks = len(padded) // PANEL, padded.shape[1]
    padded = padded.reshape(panels, PANEL, blocks, size).swapaxes(1, 2)
    words = padded[..., 2:].reshape(panels, blocks, PANEL, (size - 2) // 4, 4).swapaxes(2, 3)
    scales = padded[..., :2].reshape(panels, blocks, 2 * PANEL)
    codes = words.reshape(panels, blocks, (size - 2) * PANEL) ^ np.uint8(128 * (format == "q8_0"))
    return np.concatenate([scales, codes], -1).reshape(panels, blocks * size * PANEL)


def unpack(packed: Array, format: str) -> Array:
    """The table that was packed, with the rows that fill up its last panel."""
    size, panels = block_bytes(format), len(packed)
    blocks = packed.shape[1] // (size * PANEL)
    parts = np.array(packed, np.uint8).reshape(panels, blocks, size * PANEL)
    scales = parts[..., : 2 * PANEL].reshape(panels, blocks, PANEL, 2)
    words = parts[..., 2 * PANEL :].reshape(panels, blocks, (size - 2) // 4, PANEL, 4)
    codes = words.swapaxes(2, 3).reshape(panels, blocks, PANEL, size - 2)
    table = np.concatenate([scales, codes ^ np.uint8(128 * (format == "q8_0"))], -1)
    return table.swapaxes(1, 2).reshape(panels * PANEL, blocks * size)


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
