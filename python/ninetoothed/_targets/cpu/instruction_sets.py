"""The instruction sets that we compile for."""

from __future__ import annotations

import functools
import os
import platform
from pathlib import Path

_X86_LEVELS = {
    "baseline": ("x86-64", ""),
    "avx2": ("x86-64-v3", "avx avx2 abm bmi1 bmi2 f16c fma movbe"),
    "avx512": ("x86-64-v4", "avx512f avx512bw avx512cd avx512dq avx512vl"),
}


def _is_x86(machine: str) -> bool:
    return machine.lower() in ("x86_64", "amd64")


def levels(machine: str) -> tuple[str, ...]:
    """The levels of a processor family such as `x86_64` or `aarch64`, lowest first."""
    return tuple(_X86_LEVELS) if _is_x86(machine) else ("baseline",)


def level_flags(machine: str, level: str) -> tuple[str, ...]:
    if level not in levels(machine):
        raise ValueError(f"{machine} has no level {level}; it has {', '.join(levels(machine))}.")
    if not _is_x86(machine):
        return ()
    width = ("-mprefer-vector-width=512",) if level == "avx512" else ()
    return (f"-march={_X86_LEVELS[level][0]}", *width)


@functools.cache
def host_level() -> str:
    """The highest level that this machine runs, and that `NINETOOTHED_CPU_LEVEL` allows."""
    try:
        with Path("/proc/cpuinfo").open() as lines:
            features = next(
                (set(line.split()) for line in lines if line.startswith("flags")), set()
            )
    except OSError:
        features = set()
    best = "baseline"
    for level in levels(platform.machine()):
        if not features.issuperset(_X86_LEVELS[level][1].split()):
            break
        best = level
        if level == os.environ.get("NINETOOTHED_CPU_LEVEL", "").lower():
            break
    return best
