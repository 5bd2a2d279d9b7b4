"""Ready kernels, each a module for `MODULE ninetoothed.kernels.<name>`.

Each has a `premake`, a default `constexpr_param_grid`, and a NumPy `reference`. A kernel takes its
input arrays, then its scalars, then its output.
"""

from __future__ import annotations

import importlib
from types import ModuleType

__all__ = [
    "add_rms_norm",
    "addmm",
    "append_cache",
    "argmax",
    "attention",
    "bmm",
    "conv2d",
    "copy",
    "embedding",
    "gelu",
    "layer_norm",
    "linear",
    "matmul",
    "max_pool2d",
    "pack_weight",
    "paged_attention",
    "quantized_linear",
    "relu",
    "rms_norm",
    "rotary_embedding",
    "sample",
    "silu",
    "softmax",
    "swiglu",
]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(f"there is no kernel {name!r}: choose from {', '.join(__all__)}")
    return importlib.import_module(f"{__name__}.{name}")


def __dir__() -> list[str]:
    return __all__
