"""The compiler's options, which a grid, a config or `make` may set."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

from ninetoothed._errors import KernelError

COMPILER_OPTIONS = {
    "num_warps": ((1, 2, 4, 8, 16, 32), "1, 2, 4, 8, 16 or 32"),
    "num_stages": (range(65), "a whole number from 0 to 64"),
}


def check_option(name: str, value: object) -> int | None:
    """None stands for the default.

    The CPU has no use for either option, but refuses what a GPU would, so that a kernel that is
    tested on one runs on the other.
    """
    if name not in COMPILER_OPTIONS:
        raise KernelError(f"{name} is not one of the options {' and '.join(COMPILER_OPTIONS)}.")
    if value is None:
        return None
    allowed, in_words = COMPILER_OPTIONS[name]
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or value not in allowed:
        raise KernelError(f"{name} is {value!r}; it must be {in_words}.")
    return int(value)


def check_options(options: Mapping[str, object]) -> dict[str, Any]:
    return {name: check_option(name, value) for name, value in options.items()}
