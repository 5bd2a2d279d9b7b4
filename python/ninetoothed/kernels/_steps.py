"""Kernels that only shortcuts launch."""

from collections.abc import Callable, Sequence
from typing import Any

from ninetoothed import Tensor


def make_step(
    arrangement: Callable[..., Any],
    application: Callable[..., Any],
    tensors: Sequence[Tensor],
    num_warps: int | None = None,
    num_stages: int | None = None,
    variants: Sequence[str] = (),
) -> Callable[..., None]:
    """As `make`, but only the named variants are built, which spares the build.

    By default that is the one for the usual call: "aligned" on a GPU, and "contiguous" on the CPU.
    For a call that suits none, the shortcut is passed over.
    """
    from ninetoothed._calling.just_in_time import JustInTimeKernel
    from ninetoothed._frontend.kernel import make_kernel
    from ninetoothed._functions.shadows import conversions
    from ninetoothed._tuning.just_in_time import FewVariants

    with conversions(False):
        kernel = make_kernel(arrangement, application, tensors)
    return JustInTimeKernel(kernel, FewVariants(kernel, num_warps, num_stages, variants))
