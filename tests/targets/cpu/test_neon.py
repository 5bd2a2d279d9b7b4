"""Kernels for AArch64: their results under an emulator, and the instructions that they hold."""

import numpy as np
import pytest

from ninetoothed._targets import cpu
from support.aarch64 import COMPILER, EMULATOR, vector_instructions
from support.cpu_kernels import CpuKernel
from support.cpu_products import product_source, random_matrix
from support.kernels_from_c import run_from_c
from support.random_triton import Call
from support.triton_sources import triton_source

ARITHMETIC = triton_source(
    "x: *fp32, wide: *fp64, half: *fp16, brain: *bf16, out: *i32, long: *i64",
    """
    i = tl.arange(0, 64)
    v, w = tl.load(x + i), tl.load(wide + i)
    tl.store(out + i, v.to(tl.int32) ^ tl.floor(v).to(tl.uint32))
    tl.store(long + i, w.to(tl.int64) ^ tl.ceil(w).to(tl.uint64))
    bits = v.to(tl.uint32, bitcast=True)
    tl.store(out + 64 + i, tl.umulhi(bits, bits + i), v > 0)
    tl.store(wide + i, tl.fma(w, w, tl.sqrt_rn(tl.abs(v)).to(tl.float64)), v == v)
    tl.store(half + i, tl.fma(tl.load(half + i).to(tl.float32), 3.0, tl.load(brain + i) * 1.0))
    """,
    exact_arithmetic=True,
)


def as_bytes(array):
    return np.frombuffer(array.tobytes(), np.uint8)


def test_arithmetic_uses_neon_and_gives_the_bits_of_plain_code(tmp_path):
    random = np.random.default_rng(0)
    special = [np.nan, np.inf, -np.inf, 0.0, -0.0, 0.5, -0.5, 2.0**31, -(2.0**31), 2.0**63, 2.0**64]
    wide = np.append(special, random.normal(size=53) * 10.0 ** random.integers(0, 20, 53))
    half = random.normal(size=64).astype(np.float16)
    brain = random.integers(0x3C00, 0x4200, 64).astype(np.int16)
    arrays = [
        wide.astype(np.float32),
        wide,
        half,
        brain,
        np.full(128, 77, np.int32),
        np.full(64, 77),
    ]
    call = Call([*map(as_bytes, arrays)], [(i, 0) for i in range(6)], (1, 1, 1))
    result = run_from_c(ARITHMETIC, [call], tmp_path, COMPILER, "baseline", EMULATOR)

    CpuKernel(ARITHMETIC, optimize=False, level="baseline")(*arrays)
    np.testing.assert_array_equal(result, np.concatenate([*map(as_bytes, arrays)]))
    wanted = {"fcvtzs", "fcvtzu", "frintm", "umull2", "fsqrt", "fmla", "fcvtl", "fcvtn", "shll"}
    assert wanted <= vector_instructions(tmp_path / "kernel.o")


@pytest.mark.parametrize(
    ("format", "transposed", "level", "instruction"),
    [("i8", "b", "neon_dotprod", "sdot"), ("bf16", "", "neon_bf16", "bfdot")],
)
def test_narrow_products_use_the_dot_instructions(format, transposed, level, instruction, tmp_path):
    source = product_source(format, format, transposed, (32, 64, 64))
    assert cpu.translate(source).levels("aarch64") == ("baseline", level)
    random, calls, expected = np.random.default_rng(0), [], []
    for m, n, k in ((1, 70, 300), (3, 64, 7), (9, 5, 129), (45, 131, 203)):
        a = random_matrix(random, m, k, format, False).copy()
        b = random_matrix(random, k, n, format, bool(transposed))
        grid = -(-m // 32), -(-n // 64), 1
        c = np.zeros((32 * grid[0], 64 * grid[1]), np.int32 if format == "i8" else np.float32)
        inputs = as_bytes(a), as_bytes(b.T if transposed else b)
        numbers = [(None, each) for each in (m, n, k, k, k if transposed else n)]
        calls.append(Call([*inputs, as_bytes(c + 77)], [(0, 0), (1, 0), (2, 0), *numbers], grid))
        c[:m, :n] = a.astype(np.float64) @ b.astype(np.float64)
        expected += [*inputs, as_bytes(c)]
    result = run_from_c(source, calls, tmp_path, COMPILER, level, EMULATOR)
    np.testing.assert_array_equal(result, np.concatenate(expected))
    assert instruction in vector_instructions(tmp_path / "kernel.o")
