"""The families of cases, and their targets."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from models import attention, images, products, rows
from models.cases import Case


@dataclass(frozen=True)
class Family:
    title: str
    cases: Callable[[str], Iterable[Case]]
    """Takes the device."""
    targets: Mapping[str, tuple[float, float]]
    """For each device, the least geometric mean and the least worst case, in times torch."""


FAMILIES = {
    "few-rows": Family(
        "Linear layers, few rows", products.few_rows, {"cuda": (1.03, 0.9), "cpu": (1.8, 1.1)}
    ),
    "many-rows": Family(
        "Linear layers, many rows", products.many_rows, {"cuda": (0.95, 0.8), "cpu": (1.2, 0.9)}
    ),
    "decoding": Family(
        "Attention, decoding", attention.decoding, {"cuda": (1.1, 0.9), "cpu": (1.5, 1.0)}
    ),
    "prefill": Family(
        "Attention, prefill", attention.prefill, {"cuda": (0.97, 0.9), "cpu": (2.0, 1.5)}
    ),
    "rows": Family("Norms, softmax and GELU", rows.cases, {"cuda": (1.7, 0.9), "cpu": (1.7, 0.95)}),
    "images": Family(
        "Convolution and pooling", images.cases, {"cuda": (1.1, 0.8), "cpu": (1.0, 0.7)}
    ),
}


def select(families: Sequence[str], device: str, match: str = "") -> list[Case]:
    """The cases of these families, or of all, that have `match` in their name and dtype."""
    if unknown := [name for name in families if name not in FAMILIES]:
        raise ValueError(f"there is no family {unknown[0]!r}: choose from {', '.join(FAMILIES)}")
    try:
        pattern = re.compile(match)
    except re.error as error:
        raise ValueError(f"{match!r} is no regular expression: {error}") from None
    cases = [
        dataclasses.replace(case, family=name)
        for name in dict.fromkeys(families or FAMILIES)
        for case in FAMILIES[name].cases(device)
        if pattern.search(f"{case.name}, {case.dtype}")
    ]
    if not cases:
        raise ValueError(f"no case has {match!r} in its name")
    return cases
