"""Kernels that only shortcuts launch."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from ninetoothed import Tensor

PREFETCH = "{\n.reg .pred wanted;\nsetp.ne.s32 wanted, $2, 0;\n@wanted prefetch.global.L2 [$1];\n}"
"""Assembly that fetches an address into a GPU's L2 cache, if its second operand is not 0."""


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


def made_once(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `functools.cache`, for a function that makes steps from plain values, never from sizes.

    The tracer empties that cache after each path, so each would translate the steps again.
    """
    made: dict[object, Any] = {}

    @functools.wraps(function)
    def remembering(*arguments: Any) -> Any:
        if (key := repr(arguments)) not in made:
            made[key] = function(*arguments)
        return made[key]

    return remembering


def least(*sizes: Any) -> Any:
    """As `min`, but worked out at each call, where `min` would make a path for each outcome."""
    return _of_sizes("minimum", sizes)


def most(*sizes: Any) -> Any:
    return _of_sizes("maximum", sizes)


def _of_sizes(name: str, sizes: Sequence[Any]) -> Any:
    from ninetoothed._functions.sizes import expression_of, integer
    from ninetoothed._symbolic import expression

    return integer(functools.reduce(getattr(expression, name), map(expression_of, sizes)))
