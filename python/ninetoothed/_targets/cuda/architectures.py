"""GPU architectures: their limits, and the ways that people write them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ninetoothed._errors import UserError
from ninetoothed._targets.cuda.driver import installed_architectures

SHARED_MEMORY = {
    70: 96 * 1024,
    75: 64 * 1024,
    80: 163 * 1024,
    86: 99 * 1024,
    87: 163 * 1024,
    89: 99 * 1024,
    90: 227 * 1024,
    100: 227 * 1024,
    103: 227 * 1024,
    120: 99 * 1024,
    121: 99 * 1024,
}
"""The architectures that we compile for, and the bytes that one block may use on each."""

NEWEST_PORTABLE = 80
"""Fallback PTX comes from this one or an older: from 90 up, Triton's PTX serves one chip only."""

DEFAULT = ("80", "90")

_SPELLING = re.compile(r"(?:sm_?|(?P<compute>compute_))?(\d+)\.?(\d)[af]?(-real|-virtual|\+ptx)?")


@dataclass(frozen=True)
class Target:
    """What to make of one compilation."""

    architecture: int
    cubin: bool = True
    ptx: bool = False
    optional: bool = False
    """Whether it is only a fallback that nobody named, which a kernel may do without."""

    def __str__(self) -> str:
        return f"{'sm' if self.cubin else 'compute'}_{self.architecture}"


def parse_architectures(words: Iterable[str]) -> tuple[Target, ...]:
    """Read a list as CMake does: `80` asks for a cubin and for PTX, `80-real` for a cubin alone."""
    cubins: set[int] = set()
    fallbacks: set[int] = set()
    named_ptx: set[int] = set()
    for word in _expand(words):
        match = _SPELLING.fullmatch(word.lower())
        architecture = int(match[2] + match[3]) if match else 0
        if match is None or architecture not in SHARED_MEMORY:
            raise UserError(
                f"{word!r} is not a CUDA architecture that can be built. Choose from "
                f"{', '.join(map(str, SHARED_MEMORY))}, each with or without -real or -virtual, "
                "or one of native, all and all-major."
            )
        portable = min(architecture, NEWEST_PORTABLE)
        if match["compute"] or match[4] == "-virtual":
            named_ptx.add(portable)
        else:
            cubins.add(architecture)
        if match[4] != "-real":
            fallbacks.add(portable)
    named = cubins | named_ptx
    return tuple(
        Target(number, number in cubins, number in fallbacks, optional=number not in named)
        for number in sorted(cubins | fallbacks)
    )


def serves_others(architecture: int) -> bool:
    """Whether GPUs of other architectures can run this one's code."""
    return architecture < 90


def _expand(words: Iterable[str]) -> list[str]:
    expanded: list[str] = []
    for word in " ".join(words).replace(";", " ").replace(",", " ").split():
        match word.lower():
            case "all":
                expanded += map(str, SHARED_MEMORY)
            case "all-major":
                expanded += (str(number) for number in SHARED_MEMORY if number % 10 == 0)
            case "native":
                expanded += (f"{number}-real" for number in _native())
            case _:
                expanded.append(word)
    return expanded or list(DEFAULT)


def _native() -> tuple[int, ...]:
    if architectures := installed_architectures():
        return architectures
    raise UserError(
        "The CUDA architecture 'native' means the GPUs of this machine, and no GPU was found. "
        "Name the architectures instead, such as 80 and 90."
    )
