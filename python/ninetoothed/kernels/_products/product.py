"""One description of a call, for all the library's matrix products."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Product:
    """`output = activation(alpha * (a @ b) + bias) + beta * residual`

    The arrays are the stand-ins of an operator function. Whatever is None is left out.
    """

    a: Any
    """(m, k), or (batch, m, k)."""
    b: Any
    """(k, n), or (batch, k, n)."""
    output: Any
    bias: Any = None
    """(n)."""
    residual: Any = None
    """Of the output's shape. It may be the output itself, and is not read if `beta` is 0."""
    activation: str | None = None
    alpha: Any = None
    beta: Any = None
    windows: Any = None
    """In a convolution `a` holds images, and stands for these `hopper_windows.Windows` of them."""
