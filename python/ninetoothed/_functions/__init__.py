"""Plain `@triton.jit` kernels, for `KERNEL`: from a traced launch to variants and their guards."""

from ninetoothed._functions.tracing import Launch, traced_premake
from ninetoothed._functions.variants import specialize_launch

__all__ = ["Launch", "specialize_launch", "traced_premake"]
