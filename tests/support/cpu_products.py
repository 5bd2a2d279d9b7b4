"""A plain matrix product in Triton's language, and random operands for it."""

import ml_dtypes
import numpy as np

from support.triton_sources import triton_source

DTYPES = {
    "fp64": np.float64,
    "fp32": np.float32,
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "i8": np.int8,
}


def product_source(left, right, transposed, blocks):
    """It stores whole tiles. `transposed` holds the names of the column-major operands."""
    rows, columns, depth = blocks
    total = {"i8": "i32", "fp64": "fp64"}.get(left, "fp32")
    dtype = "tl." + total.replace("fp", "float").replace("i32", "int32")
    a_steps = ("1", "a_pitch") if "a" in transposed else ("a_pitch", "1")
    b_steps = ("1", "b_pitch") if "b" in transposed else ("b_pitch", "1")
    body = f"""
    i = tl.program_id(0) * {rows} + tl.arange(0, {rows})[:, None]
    j = tl.program_id(1) * {columns} + tl.arange(0, {columns})[None, :]
    d = tl.arange(0, {depth})
    a += i * {a_steps[0]} + d[None, :] * {a_steps[1]}
    b += d[:, None] * {b_steps[0]} + j * {b_steps[1]}
    total = tl.zeros(({rows}, {columns}), {dtype})
    for start in range(0, k, {depth}):
        x = tl.load(a, (i < m) & (d[None, :] < k - start), other=0)
        y = tl.load(b, (j < n) & (d[:, None] + start <= k - 1), other=0)
        total += tl.dot(x, y.to(x.dtype), out_dtype={dtype})
        a += {depth} * {a_steps[1]}
        b += {depth} * {b_steps[0]}
    tl.store(c + i * tl.num_programs(1) * {columns} + j, total)
    """
    integers = ", ".join(f"{name}: i32" for name in ("m", "n", "k", "a_pitch", "b_pitch"))
    return triton_source(f"a: *{left}, b: *{right}, c: *{total}, {integers}", body)


def random_sizes(random):
    """They fall on both sides of each tile, vector and panel."""
    m = random.integers(1, random.choice([3, 10, 26, 140]))
    n = random.choice([random.integers(1, 8), random.integers(1, 300), 64, 256])
    k = random.choice([random.integers(0, 9), random.integers(1, 100), random.integers(1300), 128])
    return int(m), int(n), int(k)


def random_matrix(random, rows, columns, format, is_transposed):
    """Whole numbers, with gaps between the rows, or between the columns if it is transposed."""
    outer, inner = (columns, rows) if is_transposed else (rows, columns)
    limit = 128 if format == "i8" else 8
    numbers = random.integers(-limit, limit, (max(outer, 1), inner + random.integers(1, 4)))
    matrix = numbers.astype(DTYPES[format])[:outer, :inner]
    return matrix.T if is_transposed else matrix
