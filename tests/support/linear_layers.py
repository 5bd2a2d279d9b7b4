"""A call of the library's `linear`, with any of its parameters, and the same in torch."""

import functools

from torch.nn import functional

from support.language import poisoned, random
from support.library_cases import DTYPES

ACTIVATIONS = {
    None: lambda value: value,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "approximate_gelu": functools.partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
}
TOLERANCES = {"fp16": 1e-3, "bf16": 8e-3, "fp32": 5e-5}


def arguments_for(point, m, n, k, device):
    """By name, in the kernel's order."""
    dtype = DTYPES[point["dtype"]]
    weights, outputs = (DTYPES.get(point.get(x), dtype) for x in ("weight_dtype", "output_dtype"))

    def draw(dtype, *shape, scale=1.0):
        return (random(*shape, device=device) * scale).to(dtype)

    every = {
        "input": draw(dtype, m, k),
        "weight": draw(weights, n, k, scale=max(k, 1) ** -0.5),
        "bias": draw(weights, n) if point.get("bias") else None,
        "residual": draw(outputs, m, n) if point.get("residual") else None,
        "output": poisoned(m, n, device=device, dtype=outputs),
    }
    return {name: value for name, value in every.items() if value is not None}


def in_torch(point, arguments):
    """In float64."""
    wide = {name: array.double() for name, array in arguments.items()}
    total = functional.linear(wide["input"], wide["weight"], wide.get("bias"))
    return ACTIVATIONS[point.get("activation")](total) + wide.get("residual", 0)


def tolerance_for(point):
    return TOLERANCES[point.get("output_dtype", point["dtype"])]
