"""Triton's options for compiling, which a launch gives among its keywords."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

from ninetoothed._errors import KernelError
from ninetoothed._launch.options import COMPILER_OPTIONS, check_option

# Each only allows or reports something, so that a kernel gives the same result without it.
_IGNORED = ("launch_pdl", "sanitize_overflow", "instrumentation_mode", "ptx_version")
# For each, the value that asks for nothing, and why no other can be had.
_REFUSED = {
    "num_ctas": (1, "kernels are not launched in clusters"),
    "launch_cooperative_grid": (False, "kernels are not launched as cooperative grids"),
    "debug": (False, "a kernel's assertions are not compiled in"),
    "warmup": (False, "the kernel is compiled when the operator is built"),
    "extern_libs": (None, "only Triton's own libdevice is linked"),
    "ir_override": (None, "the kernel is compiled from its source"),
    "ptx_options": (None, "`ptxas` runs with its defaults"),
}
_EXACTNESS = ("enable_fp_fusion", "enable_reflect_ftz")
_MOST_REGISTERS = 255

USUAL_ONLY = "_usual_only"
"""For the library's shortcuts: build only the fastest variant, and pass over other calls."""

OPTIONS = frozenset((*COMPILER_OPTIONS, *_IGNORED, *_REFUSED, *_EXACTNESS, "maxnreg", USUAL_ONLY))


def source_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a `KernelSource` that give these options, and `USUAL_ONLY`."""
    fields: dict[str, Any] = {}
    for name, value in options.items():
        if value is None:
            continue
        if name in COMPILER_OPTIONS:
            fields[name] = check_option(name, value)
        elif name == USUAL_ONLY:
            fields[name] = value
        elif name in _EXACTNESS and not value:
            fields["exact_arithmetic"] = True
        elif name == "maxnreg":
            if not isinstance(value, numbers.Integral) or int(value) < 1:
                raise KernelError(f"maxnreg is {value!r}; it must be a whole number above 0.")
            fields["max_registers"] = min(int(value), _MOST_REGISTERS)
        elif name in _REFUSED and value and value != _REFUSED[name][0]:
            raise KernelError(
                f"{name}={value!r} cannot be compiled, since {_REFUSED[name][1]}. Leave it out."
            )
    return fields
