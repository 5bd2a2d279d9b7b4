"""How the CPU multiplies matrices, by their sizes."""

from collections.abc import Callable
from typing import Any

from ninetoothed.kernels._products.product import Product

SHORTCUTS: tuple[Callable[[Product], Any], ...] = ()
"""In the order in which they are tried. Each runs the product, or returns `NotImplemented`."""
