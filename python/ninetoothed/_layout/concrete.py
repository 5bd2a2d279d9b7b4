"""Running an arrangement in order to look at it, which needs numbers for all of its sizes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from ninetoothed._errors import KernelError
from ninetoothed._layout.layout import Layout
from ninetoothed._layout.tensor import Tensor
from ninetoothed._symbolic.symbol import spelling


def arrange(arrangement: Callable[..., Any], tensors: Iterable[Any]) -> dict[str, Tensor]:
    """What the arrangement returns, each by the name of the parameter that it came in through."""
    tensors = (tensors,) if isinstance(tensors, Tensor) else tuple(tensors)
    result = arrangement(*tensors)
    given: dict[str, Any] = {}
    for name, value in inspect.signature(arrangement).bind(*tensors).arguments.items():
        several = enumerate(value) if isinstance(value, tuple) else None
        given |= {f"{name}[{i}]": item for i, item in several} if several else {name: value}
    names = {value.source.name: name for name, value in given.items() if isinstance(value, Tensor)}

    arranged: dict[str, Tensor] = {}
    for tensor in result if isinstance(result, Iterable) else (result,):
        if not isinstance(tensor, Tensor):
            raise TypeError(f"an arrangement must return Tensors, not {tensor!r}")
        name = names.get(tensor.source.name, f"result {len(arranged)}")
        while name in arranged:
            name += "'"
        arranged[name] = tensor
    return arranged


def concrete(tensor: Tensor, name: str) -> Tensor:
    """A copy, with a source of its own, whose sizes are all integers."""
    shapes = {"source": tensor.source.shape}
    if symbols := sorted(spelling(symbol, shapes) for symbol in tensor.names()):
        raise ValueError(
            f"{name} depends on `{symbols[0]}`, which has no value: "
            "use `Tensor(shape=...)` and integer tile sizes, or give values with `subs`"
        )
    return tensor.subs({})


def standing_alone(tensor: Tensor) -> Tensor:
    """An inner level refers to no elements by itself, so it becomes a tensor of its own."""
    try:
        Layout.of(tensor)
    except KernelError:
        shapes = level_shapes(tensor)
        tensor = Tensor([size for shape in shapes for size in shape])
        # Split levels off its end, innermost first.
        for shape in reversed(shapes[1:]):
            kept = tensor.ndim - len(shape)
            tensor = tensor.tile((1,) * kept + (-1,) * len(shape)).squeeze(range(kept, tensor.ndim))
            tensor.dtype = tensor.dtype.squeeze(range(kept))
    return tensor


def level_shapes(tensor: Tensor) -> list[tuple[int, ...]]:
    """Outermost first."""
    return [level.shape for level in tensor._levels()]
