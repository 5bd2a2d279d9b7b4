"""`output = silu(gate) * up`"""

import ninetoothed.language as ntl
from ninetoothed.kernels import _maths, silu
from ninetoothed.kernels._common import FLOATS, Array, Premade, premake_elements, wide

constexpr_param_grid = {"ndim": (1, 2, 3, 4), "dtype": FLOATS}


def application(gate, up, output):
    value = gate.to(ntl.float32)
    output = value * _maths.sigmoid(value, output.dtype) * up


def premake(ndim: int, dtype: str | None = None, block_size: int = 2048) -> Premade:
    return premake_elements(application, 3, ndim, dtype, block_size)


def reference(gate: Array, up: Array) -> Array:
    return silu.reference(gate) * wide(up)
