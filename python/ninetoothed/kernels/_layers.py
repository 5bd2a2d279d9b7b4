"""What a linear layer does after its product: `activation(product + bias) + residual`."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import ninetoothed.language as ntl
from ninetoothed.kernels import _maths, gelu, silu
from ninetoothed.kernels._common import Array, wide

_ACTIVATIONS: dict[str | None, Callable[[Array], Array]] = {
    None: lambda value: value,
    "relu": lambda value: np.maximum(value, 0),
    "gelu": gelu.reference,
    "approximate_gelu": partial(gelu.reference, approximate=True),
    "silu": silu.reference,
}


def check_activation(activation: str | None) -> None:
    if activation not in _ACTIVATIONS:
        names = ", ".join(name for name in _ACTIVATIONS if name)
        raise ValueError(f"activation is {activation!r}: choose from {names}")


def finish(total, bias, residual, activation, result_dtype):
    """`total` is a float32 tile of the product. Each of the next three may be None."""
    result = total if bias is None else total + bias.to(ntl.float32)
    if activation == "relu":
        result = ntl.where(result < 0, 0.0, result)
    if activation == "gelu":
        result = 0.5 * result * (1 + ntl.erf(result * math.sqrt(0.5)))
    if activation == "approximate_gelu":
        result *= ntl.sigmoid(math.sqrt(8 / math.pi) * (result + 0.044715 * result**3))
    if activation == "silu":
        result *= _maths.sigmoid(result, result_dtype)
    return result if residual is None else result + residual.to(ntl.float32)


def reference_finish(total: Array, bias: Any, residual: Any, activation: str | None) -> Array:
    """`bias` and `residual` are arrays, or False as in `premake`, which adds nothing."""
    return _ACTIVATIONS[activation](total + wide(bias)) + wide(residual)
