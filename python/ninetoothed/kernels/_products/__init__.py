"""The shortcuts of `matmul`, `bmm`, `addmm` and `linear`, which choose by a call's sizes.

The CPU needs none, since there the compiler chooses the tiles of any plain product.
"""

from collections.abc import Callable
from typing import Any

import ninetoothed
from ninetoothed.kernels._common import Premade
from ninetoothed.kernels._products import gpu
from ninetoothed.kernels._products.product import Product

__all__ = ["Product", "with_shortcuts"]


def with_shortcuts(premade: Premade, describe: Callable[..., Product]) -> Premade:
    """`describe` takes the kernel's arguments."""
    # The last to be added is the first to be tried.
    for shortcut in reversed(gpu.SHORTCUTS):
        premade = ninetoothed.with_shortcut(premade, _on("cuda", shortcut, describe))
    return premade


def _on(
    device: str, shortcut: Callable[[Product], Any], describe: Callable[..., Product]
) -> Callable[..., Any]:
    def product(*arguments: Any) -> Any:
        is_there = ninetoothed.device_properties().type == device
        return shortcut(describe(*arguments)) if is_there else NotImplemented

    return product
