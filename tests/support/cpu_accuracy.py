"""The error of the CPU's float32 maths, in units in the last place, against float64."""

import numpy as np
import torch

from support.cpu_kernels import cpu_kernel

FUNCTIONS = {
    "exp": np.exp,
    "exp2": np.exp2,
    "log": np.log,
    "log2": np.log2,
    "erf": lambda x: torch.erf(torch.from_numpy(x)).numpy(),
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "sin": np.sin,
    "cos": np.cos,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}


def maths_kernel(**options):
    """A function from float32 inputs to each function's results, by name."""
    lines = ["i = tl.program_id(0) * 1024 + tl.arange(0, 1024)", "value = tl.load(x + i, i < n)"]
    for row, name in enumerate(FUNCTIONS):
        module = "libdevice" if name == "tanh" else "tl"
        lines.append(f"tl.store(out + {row} * n + i, {module}.{name}(value), i < n)")
    kernel = cpu_kernel("x: *fp32, out: *fp32, n: i64", "\n".join(lines), **options)

    def evaluate(x):
        out = np.full((len(FUNCTIONS), x.size), 12345, np.float32)
        kernel(x, out, x.size, grid=(-(-x.size // 1024),))
        return dict(zip(FUNCTIONS, out, strict=True))

    return evaluate


def exact_result(name, x):
    with np.errstate(all="ignore"):
        return FUNCTIONS[name](x.astype(np.float64))


def worst_error(name, x, result):
    """Infinite if a NaN or an overflow is missing, or is there when it should not be."""
    exact = exact_result(name, x)
    with np.errstate(all="ignore"):
        rounded = exact.astype(np.float32)
        is_finite = np.isfinite(rounded)
        if not np.array_equal(result[~is_finite], rounded[~is_finite], equal_nan=True):
            return np.inf
        exact = exact[is_finite]
        unit = np.ldexp(1.0, np.frexp(np.maximum(np.abs(exact), 2.0**-126))[1] - 24)
        return np.nan_to_num(np.abs(result[is_finite] - exact) / unit, nan=np.inf).max(initial=0)
