"""Refuses a reshape to rounded-up sizes that would put padding among a block's elements."""

from __future__ import annotations

from collections.abc import Sequence

from ninetoothed._frontend.builder import Builder
from ninetoothed._frontend.values import (
    Code,
    Extent,
    Items,
    Static,
    Value,
    round_up_to_power_of_two,
    settled,
)

_COMPLAINT = (
    "blocks are padded to powers of two, so this reshape may mix padding with elements: "
    "shape the block in the arrangement, or write the padded sizes"
)


def check_reshape(builder: Builder, block: Code, before: Value | None, after: Value) -> None:
    """`before` is the shape without padding, which only a parameter is known to have."""
    wanted = _runs(after)
    if not any(map(_is_padded, wanted)):
        return
    if before is None and len(wanted) == 1:
        name = block.text
        is_vector = f"{name}.shape[0] == {name}.numel or {name}.shape[-1] == {name}.numel"
        builder.require(is_vector, _COMPLAINT)
    elif before is None or _runs(before) != wanted:
        raise builder.error(_COMPLAINT)


def _runs(shape: Value) -> list[Value]:
    """The sizes from the last, with axes merged wherever no padding lies between their elements."""
    runs: list[Value] = []
    for size in reversed(_sizes(shape)):
        match runs[-1:], size:
            case _, Static(1):
                pass
            case [Static(int(inner)) as last], Static(int(outer)) if not _is_padded(last):
                runs[-1] = Static(inner * outer)
            case _:
                runs.append(size)
    return runs


def _sizes(shape: Value) -> Sequence[Value]:
    if isinstance(shape, Items):
        return [size for item in shape.items for size in _sizes(item)]
    return [settled(shape)]


def _is_padded(size: Value) -> bool:
    if isinstance(size, Static) and isinstance(size.value, int):
        return round_up_to_power_of_two(size.value) != size.value
    return isinstance(size, Extent)
