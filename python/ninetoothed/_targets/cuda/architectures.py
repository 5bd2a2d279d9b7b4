"""GPU architectures: which code runs on which, and the ways that people write them."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass

from ninetoothed._errors import UserError
from ninetoothed._targets.cuda.driver import installed_architectures
from ninetoothed._targets.image import Image
from ninetoothed._targets.triton import assembler_release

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
    110: 227 * 1024,
    120: 99 * 1024,
    121: 99 * 1024,
}
"""The architectures that we compile for, and the bytes that one block may use on each."""

NEWEST_PORTABLE = 80
"""Fallback PTX comes from this one or an older: from 90 up, Triton's PTX serves one chip only."""

PORTABLE_PTX_VERSION = 80
"""ISA 8.0, which every driver from 525 on can compile."""

DEFAULT = ("80", "90")

# GPUs that run another architecture's cubins, and have the same limits.
_SAME_CODE = {72: 70, 88: 86}
# 101 is what CUDA 12 calls 110.
_KNOWN = {*SHARED_MEMORY, *_SAME_CODE, 101}
# The release of `ptxas` that an architecture needs, where some supported Triton has an older one.
_NEEDED_ASSEMBLER = {110: 13}
# What nvcc's suffix `f` covers. Triton's code serves one chip, so each member is compiled.
_FAMILIES = {100: (100, 103), 120: (120, 121)}

_SPELLING = re.compile(
    r"(?:sm_?|(?P<compute>compute_))?(?P<major>\d+)\.?(?P<minor>\d)(?P<suffix>[af]?)"
    r"(?P<form>-real|-virtual|\+ptx)?"
)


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


def target_for_gpu(architecture: int) -> Target:
    """The best code that the installed Triton can make for a GPU, even one newer than itself."""
    architecture = _SAME_CODE.get(architecture, architecture)
    if serves_others(architecture) or (
        architecture in SHARED_MEMORY and _can_assemble(architecture)
    ):
        return Target(architecture)
    return Target(NEWEST_PORTABLE, cubin=False, ptx=True)


def options_for(architecture: int) -> dict[str, int]:
    """For Triton."""
    return {"ptx_version": PORTABLE_PTX_VERSION} if architecture <= NEWEST_PORTABLE else {}


def parse_architectures(words: Iterable[str]) -> tuple[Target, ...]:
    """Read a list as CMake does: `80` asks for a cubin and for PTX, `80-real` for a cubin alone."""
    cubins: set[int] = set()
    fallbacks: set[int] = set()
    named_ptx: set[int] = set()
    for word in _expand(words):
        match = _SPELLING.fullmatch(word.lower())
        architecture = int(match["major"] + match["minor"]) if match else 0
        if match is None or architecture not in _KNOWN:
            raise UserError(
                f"{word!r} is not a CUDA architecture that can be built. Choose from "
                f"{', '.join(map(str, SHARED_MEMORY))}, each with or without -real or -virtual, "
                "or one of native, all and all-major. For a newer GPU, choose "
                f"{NEWEST_PORTABLE}-virtual, which its driver compiles."
            )
        target = target_for_gpu(architecture)
        portable = min(target.architecture, NEWEST_PORTABLE)
        if match["compute"] or match["form"] == "-virtual":
            named_ptx.add(portable)
        elif not target.cubin:
            named_ptx.add(portable)
            _warn_of_no_cubin(architecture)
        elif match["suffix"] == "f":
            cubins.update(_FAMILIES.get(architecture, [target.architecture]))
        else:
            cubins.add(target.architecture)
        if match["form"] != "-real":
            fallbacks.add(portable)
    named, with_ptx = cubins | named_ptx, fallbacks | named_ptx
    return tuple(
        Target(number, number in cubins, number in with_ptx, optional=number not in named)
        for number in sorted(cubins | with_ptx)
    )


def installed_gpus() -> list[str]:
    """Words for `parse_architectures` that serve this machine's GPUs. Empty if there are none."""
    return [
        str(number) if number in _KNOWN or serves_others(number) else f"{NEWEST_PORTABLE}-virtual"
        for number in installed_architectures()
    ]


def serves_others(architecture: int) -> bool:
    """Whether GPUs of other architectures can run this one's code."""
    return architecture < 90


def runs_on(image: Image, gpu: int) -> bool:
    """Whether the driver takes the image. Its shared memory may still be too much."""
    if not serves_others(image.architecture):
        return image.architecture == gpu
    is_same_generation = image.architecture // 10 == gpu // 10
    return image.architecture <= gpu and (image.kind == "ptx" or is_same_generation)


def _can_assemble(architecture: int) -> bool:
    needed = _NEEDED_ASSEMBLER.get(architecture)
    return needed is None or assembler_release(architecture) >= needed


def _warn_of_no_cubin(architecture: int) -> None:
    cure = " Triton 3.7 and later can." if architecture in _NEEDED_ASSEMBLER else ""
    warnings.warn_explicit(
        f"The installed Triton cannot compile for sm_{architecture}.{cure} That GPU gets PTX for "
        f"sm_{NEWEST_PORTABLE}, which its driver compiles.",
        UserWarning,
        "CUDA_ARCHITECTURES",
        1,
    )


def _expand(words: Iterable[str]) -> list[str]:
    expanded: list[str] = []
    for word in " ".join(words).replace(";", " ").replace(",", " ").split():
        match word.lower():
            case "all":
                expanded += map(str, filter(_can_assemble, SHARED_MEMORY))
            case "all-major":
                majors = (number for number in SHARED_MEMORY if number % 10 == 0)
                expanded += map(str, filter(_can_assemble, majors))
            case "native":
                expanded += _native()
            case _:
                expanded.append(word)
    return expanded or list(DEFAULT)


def _native() -> list[str]:
    if words := installed_gpus():
        return [word if "-" in word else f"{word}-real" for word in words]
    raise UserError(
        "The CUDA architecture 'native' means the GPUs of this machine, and no GPU was found. "
        "Name the architectures instead, such as 80 and 90."
    )
