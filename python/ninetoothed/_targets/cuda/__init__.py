"""The CUDA back end: what NVIDIA's GPUs and driver ask of the code that Triton makes."""

from ninetoothed._targets.cuda.architectures import (
    NEWEST_PORTABLE,
    Target,
    parse_architectures,
    target_for_gpu,
)
from ninetoothed._targets.cuda.compiler import compile_images, cuda_fingerprint
from ninetoothed._targets.cuda.sharing import sharing_targets

__all__ = [
    "NEWEST_PORTABLE",
    "Target",
    "compile_images",
    "cuda_fingerprint",
    "parse_architectures",
    "sharing_targets",
    "target_for_gpu",
]
