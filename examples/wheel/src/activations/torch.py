"""The same operators as torch functions, which `torch.compile` and CUDA graphs can take."""

import torch

from activations import _operators

_leaky_relu = _operators.leaky_relu.register_torch("activations::leaky_relu")


def leaky_relu(x: torch.Tensor, slope: float = 0.01) -> torch.Tensor:
    out = torch.empty_like(x)
    _leaky_relu(x, slope, out)
    return out
