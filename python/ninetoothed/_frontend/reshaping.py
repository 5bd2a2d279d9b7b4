"""Refuses a reshape to rounded-up sizes that would put padding among a block's elements."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ninetoothed._errors import KernelError
from ninetoothed._frontend.meanings import Extent, Items, Meaning, Static, are_same, settled
from ninetoothed._ir.types import Shape, round_up_to_power_of_two

_COMPLAINT = (
    "blocks are padded to powers of two, so this reshape may mix padding with elements: "
    "shape the block in the arrangement, or write the padded sizes"
)


def check_reshape(shape: Shape, before: Meaning | None, after: Meaning) -> None:
    """`before` is `shape` without its padding, which only a parameter is known to have."""
    wanted = _runs(after)
    if not any(map(_is_padded, wanted)):
        return
    if before is None:
        is_vector = math.prod(shape) in (*shape[:1], *shape[-1:])
        lines_up = len(wanted) == 1 and is_vector
    else:
        lines_up = are_same(Items(tuple(_runs(before))), Items(tuple(wanted)))
    if not lines_up:
        raise KernelError(_COMPLAINT)


def _runs(shape: Meaning) -> list[Meaning]:
    """The sizes from the last, with axes merged wherever no padding lies between their elements."""
    runs: list[Meaning] = []
    for size in reversed(_sizes(shape)):
        match runs[-1:], size:
            case _, Static(1):
                pass
            case [Static(int(inner)) as last], Static(int(outer)) if not _is_padded(last):
                runs[-1] = Static(inner * outer)
            case _:
                runs.append(size)
    return runs


def _sizes(shape: Meaning) -> Sequence[Meaning]:
    if isinstance(shape, Items):
        return [size for item in shape.items for size in _sizes(item)]
    return [settled(shape)]


def _is_padded(size: Meaning) -> bool:
    if isinstance(size, Static) and isinstance(size.value, int):
        return round_up_to_power_of_two(size.value) != size.value
    return isinstance(size, Extent)
