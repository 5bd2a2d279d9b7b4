"""The CUDA back end: what NVIDIA's GPUs and driver ask of the code that Triton makes."""

from ninetoothed._targets.cuda.architectures import Target, parse_architectures, target_for_gpu
from ninetoothed._targets.cuda.compiler import compile_images, cuda_fingerprint

__all__ = ["Target", "compile_images", "cuda_fingerprint", "parse_architectures", "target_for_gpu"]
