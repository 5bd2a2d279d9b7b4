"""The families of cases, and their targets."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from models import attention, images, products, rows, serving
from models.cases import Case


@dataclass(frozen=True)
class Family:
    title: str
    cases: Callable[[str], Iterable[Case]]
    """Takes the device."""
    targets: Mapping[str, tuple[float, float]]
    """For each device, the least geometric mean and the least worst case, in times torch."""


MAIN_FAMILIES = {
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
FAMILIES = MAIN_FAMILIES | {
    "q8_0": Family(
        "One row by q8_0 weights", partial(serving.one_row, "q8_0"), {"cuda": (1.6, 1.6)}
    ),
    "q4_0": Family(
        "One row by q4_0 weights", partial(serving.one_row, "q4_0"), {"cuda": (2.5, 2.5)}
    ),
    "paged": Family(
        "Paged attention, with our dense attention in place of torch",
        serving.paged,
        {"cuda": (0.9, 0.9)},
    ),
    "serving": Family("The other kernels for serving", serving.others, {}),
}


def select(families: Sequence[str], device: str, match: str = "") -> list[Case]:
    """The cases of these families, or of the main ones, that have `match` in their name."""
    if unknown := [name for name in families if name not in FAMILIES]:
        raise ValueError(f"there is no family {unknown[0]!r}: choose from {', '.join(FAMILIES)}")
    try:
        pattern = re.compile(match)
    except re.error as error:
        raise ValueError(f"{match!r} is no regular expression: {error}") from None
    cases = [
        dataclasses.replace(case, family=name)
        for name in dict.fromkeys(families or MAIN_FAMILIES)
        for case in FAMILIES[name].cases(device)
        if pattern.search(f"{case.name}, {case.dtype}")
    ]
    if not cases:
        raise ValueError(f"no case has {match!r} in its name")
    return cases
