"""The instruction sets that we compile for, which are called levels."""

from __future__ import annotations

import functools
import os
import platform
from dataclasses import dataclass
from pathlib import Path

from ninetoothed._errors import UserError

INT8_DOT = "int8 dot"
BFLOAT16_DOT = "bfloat16 dot"


@dataclass(frozen=True)
class _Level:
    """Each level has all that the levels before it have."""

    flags: str = ""
    """For the compiler."""
    features: str = ""
    """What it adds, as /proc/cpuinfo names it."""
    instruction: str | None = None
    """Set if that is all it adds. It is then built only for kernels with a `call` whose attribute
    `instruction` is the same."""


_AVX512 = "-march=x86-64-v4 -mprefer-vector-width=512"

# The order is that of `NineToothedKernelCode.levels` and of csrc/cpu/level.cpp. Only append.
_X86_LEVELS = {
    "baseline": _Level("-march=x86-64"),
    "avx2": _Level("-march=x86-64-v3", "avx avx2 abm bmi1 bmi2 f16c fma movbe"),
    "avx512": _Level(_AVX512, "avx512f avx512bw avx512cd avx512dq avx512vl"),
    "avx512_vnni": _Level(f"{_AVX512} -mavx512vnni", "avx512_vnni", INT8_DOT),
    "avx512_bf16": _Level(f"{_AVX512} -mavx512vnni -mavx512bf16", "avx512_bf16", BFLOAT16_DOT),
}
_ARM_LEVELS = {
    "baseline": _Level(),
    "neon_dotprod": _Level("-march=armv8.2-a+dotprod", "asimddp", INT8_DOT),
    "neon_bf16": _Level("-march=armv8.2-a+dotprod+bf16", "bf16", BFLOAT16_DOT),
}
_FAMILIES = {
    "x86_64": _X86_LEVELS,
    "amd64": _X86_LEVELS,
    "aarch64": _ARM_LEVELS,
    "arm64": _ARM_LEVELS,
}


def _family(machine: str) -> dict[str, _Level]:
    return _FAMILIES.get(machine.lower(), {"baseline": _Level()})


def levels(machine: str) -> tuple[str, ...]:
    """The levels of a processor family such as `x86_64` or `aarch64`, lowest first."""
    return tuple(_family(machine))


def useful_levels(machine: str, instructions: frozenset[str]) -> tuple[str, ...]:
    """Those that change a kernel which works on vectors, and can use these instructions."""
    wanted = {None, *instructions}
    return tuple(name for name, level in _family(machine).items() if level.instruction in wanted)


def level_position(level: str) -> int:
    """Its place among the levels of its family."""
    return next(list(family).index(level) for family in _FAMILIES.values() if level in family)


def level_flags(machine: str, level: str) -> tuple[str, ...]:
    if level not in levels(machine):
        raise ValueError(f"{machine} has no level {level}; it has {', '.join(levels(machine))}.")
    return tuple(_family(machine)[level].flags.split())


def parse_level(name: str, machine: str) -> str:
    """`native` stands for this machine's, unless the compiler is for another family."""
    is_host = _family(machine) == _family(platform.machine())
    choices = (*levels(machine), *("native",) * is_host)
    if name not in choices:
        raise UserError(f"CPU_LEVEL is {name!r}: for {machine}, choose from {', '.join(choices)}.")
    return host_level() if name == "native" else name


def _host_features() -> set[str]:
    try:
        with Path("/proc/cpuinfo").open() as lines:
            listed = (line for line in lines if line.startswith(("flags", "Features")))
            return set(next(listed, "").split())
    except OSError:
        return set()


def _requested_level() -> str:
    return os.environ.get("NINETOOTHED_CPU_LEVEL", "").lower()


def runnable_levels() -> tuple[str, ...]:
    """Those that this machine runs, and that `NINETOOTHED_CPU_LEVEL` allows, lowest first."""
    features, names = _host_features(), []
    for name, level in _family(platform.machine()).items():
        if not features.issuperset(level.features.split()):
            break
        names.append(name)
        if name == _requested_level():
            break
    return tuple(names)


@functools.cache
def host_level() -> str:
    """The fastest of the runnable levels, or the one that `NINETOOTHED_CPU_LEVEL` names."""
    *lower, highest = runnable_levels()
    # On Intel's processors with AMX, vdpbf16ps is slower than widening to float32.
    is_slow = highest == "avx512_bf16" and "amx_bf16" in _host_features()
    return lower[-1] if is_slow and highest != _requested_level() else highest
