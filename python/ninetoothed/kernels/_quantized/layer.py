"""One description of a call of `quantized_linear`."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Layer:
    """The arrays are the stand-ins of an operator function. Whatever is None is left out."""

    input: Any
    weight: Any
    output: Any
    bits: int
    is_packed: bool
    activation: str | None
    bias: Any = None
    residual: Any = None

    def has_dense_rows(self) -> bool:
        arrays = self.input, self.weight, self.output, self.bias, self.residual
        return all(each.stride(-1) == 1 for each in arrays if each is not None)
