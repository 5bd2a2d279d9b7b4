"""Every tiling against NumPy. No byte outside the output may change."""

import functools
import mmap
import re

import numpy as np
import pytest

from support import broadcast_kernels
from support.broadcast_layouts import CASES, aligned_copy, extent, view

CASE_NAMES = [name for name, _, _ in CASES]


def blend(out, a, b):
    out = a * 3 - b


@functools.cache
def blender(make, *dtypes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NINETOOTHED_LOG", "1")
        operator = make(blend, *dtypes)
        operator(*(np.zeros(0, dtype) for dtype in dtypes))  # The variable is read on first use.
    return operator


def check(make, dtypes, layouts, capfd, device="cpu"):
    """Returns the name of the tiling that ran."""
    generator = np.random.default_rng(0)
    buffers = [
        aligned_copy(generator.integers(-100, 100, extent(layout)).astype(dtype))
        for dtype, layout in zip(dtypes, layouts, strict=True)
    ]
    wanted = [buffer.copy() for buffer in buffers]
    out, a, b = map(view, wanted, layouts)
    out[...] = np.asarray(a * 3 - b).astype(out.dtype)
    if device == "cpu":
        blender(make, *dtypes)(*map(view, buffers, layouts))
    else:
        cupy = pytest.importorskip("cupy")  # torch has no negative strides.
        buffers = [cupy.asarray(buffer) for buffer in buffers]
        blender(make, *dtypes)(
            *(
                cupy.ndarray(shape, x.dtype, x[offset:].data, [x.itemsize * s for s in strides])
                for x, (shape, strides, offset) in zip(buffers, layouts, strict=True)
            )
        )
        buffers = [buffer.get() for buffer in buffers]
    for actual, expected in zip(buffers, wanted, strict=True):
        np.testing.assert_array_equal(actual, expected)
    (taken,) = re.findall("took (.*)", capfd.readouterr().err)
    return taken


@pytest.mark.parametrize(("name", "tiling", "layouts"), CASES, ids=CASE_NAMES)
def test_the_gpus_tilings_on_the_cpu(name, tiling, layouts, capfd):
    assert check(broadcast_kernels.gpu_tilings_on_the_cpu, ["int16"] * 3, layouts, capfd) == tiling


def test_the_cpus_tilings(capfd):
    dtypes = ["float32", "int16", "float32"]
    taken = {check(broadcast_kernels.operator, dtypes, layouts, capfd) for *_, layouts in CASES}
    assert taken == {"flat", "transposed", "rows", "general"}


@pytest.mark.gpu
@pytest.mark.parametrize(
    "dtypes",
    [
        *([dtype] * 3 for dtype in ("int8", "float16", "float32", "int64")),
        ["float32", "int8", "float16"],
        ["int8", "int64", "int64"],
    ],
    ids="-".join,
)
def test_the_gpus_tilings(dtypes, capfd):
    make = broadcast_kernels.operator
    taken = {check(make, dtypes, layouts, capfd, "cuda") for *_, layouts in CASES}
    assert taken >= {tiling for _, tiling, _ in CASES} - {"shifted"}


def test_offsets_past_32_bits_are_reached_in_parts(capfd):
    # Only the pages that are touched take memory.
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | getattr(mmap, "MAP_NORESERVE", 0x4000)
    memory = mmap.mmap(-1, 2**35, flags=flags)
    shape, strides = (3, 2, 5000), (2**33 + 2, 2**31 + 6, 2)
    out, a = (np.ndarray(shape, "int16", memory, start, strides) for start in (0, 2**20))
    generator = np.random.default_rng(1)
    a[...] = generator.integers(-100, 100, shape)
    b = generator.integers(-100, 100, (3, 1, 5000)).astype("int16")
    blender(broadcast_kernels.gpu_tilings_on_the_cpu, *["int16"] * 3)(out, a[::-1], b)
    np.testing.assert_array_equal(out, a[::-1] * 3 - b)
    assert capfd.readouterr().err.count("took") == 6
