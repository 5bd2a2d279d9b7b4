"""`output = input * Φ(input)`, or with `approximate`, the form that uses `tanh`."""

import math

import numpy as np

import ninetoothed.language as ntl
from ninetoothed.kernels._common import FLOATS, Array, Premade, premake_elements, wide

constexpr_param_grid = {"ndim": (1, 2, 3, 4), "dtype": FLOATS}


def application(input, output):
    value = input.to(ntl.float32)
    output = 0.5 * value * (1 + ntl.erf(value * math.sqrt(0.5)))


def approximate_application(input, output):
    value = input.to(ntl.float32)
    # (1 + tanh(x)) / 2 is sigmoid(2 * x), which is cheaper.
    output = value * ntl.sigmoid(math.sqrt(8 / math.pi) * (value + 0.044715 * value**3))


def premake(
    ndim: int, dtype: str | None = None, approximate: bool = False, block_size: int = 2048
) -> Premade:
    chosen = approximate_application if approximate else application
    return premake_elements(chosen, 2, ndim, dtype, block_size)


def reference(input: Array, *, approximate: bool = False) -> Array:
    value = wide(input)
    if approximate:
        return 0.5 * value * (1 + np.tanh(math.sqrt(2 / math.pi) * (value + 0.044715 * value**3)))
    return 0.5 * value * np.vectorize(math.erfc, otypes=[float])(-value * math.sqrt(0.5))
