"""Most kernels have the same PTX from sm_80 to sm_90, so that only `ptxas` need run for each.

A wrong guess costs speed at worst, since PTX for sm_80 is right on every later GPU.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

from ninetoothed._errors import KernelError
from ninetoothed._launch.source import KernelSource
from ninetoothed._targets.cuda import limits
from ninetoothed._targets.cuda.architectures import NEWEST_PORTABLE, Target, options_for
from ninetoothed._targets.triton import CudaKernel, Lowered, finish_for_cuda, lower_for_cuda

# From sm_100 on, even float32 arithmetic has new instructions.
_ARCHITECTURES = range(NEWEST_PORTABLE, 91)

# What later GPUs do in other ways, as it shows in the kernel's text, and in LLVM's IR. The last
# is arithmetic in bfloat16, where sm_80 must convert.
_IN_TEXT = re.compile(r"descriptor|tensordesc|float8|fp8|atomic_")
_IN_LLVM = re.compile(
    r"\bmma\b|\bldmatrix\b|= f(add|sub|mul|div|rem|neg|cmp)\b.*\bbfloat\b|@llvm\S*\.(v\d+)?bf16\b"
)


def sharing_targets(source: KernelSource, targets: Sequence[Target]) -> list[Target]:
    """Those that may be able to share, and so are best compiled by one process."""
    types = " ".join(argument.type for argument in source.arguments)
    is_exact = "ieee" in source.text and not re.search(r"(f|fp|i|u)(8|16)\b", types)
    if _IN_TEXT.search(f"{source.text} {types}") or ("dot" in source.text and not is_exact):
        return []
    found = [target for target in targets if target.architecture in _ARCHITECTURES]
    has_first = any(target.architecture == NEWEST_PORTABLE for target in found)
    return found if has_first and len(found) > 1 else []


def compile_shared(source: KernelSource, target: Target) -> CudaKernel | None:
    """None if the target needs a compilation of its own, which will also explain any failure."""
    architecture = target.architecture
    try:
        lowered = _lowered(source)
        if architecture != NEWEST_PORTABLE and _IN_LLVM.search(lowered.llvm):
            return None
        limits.check_needs(source, architecture, lowered.metadata)
        options = options_for(architecture)
        return finish_for_cuda(source, lowered, architecture, options, assemble=target.cubin)
    except KernelError:
        return None


@functools.lru_cache(maxsize=1)
def _lowered(source: KernelSource) -> Lowered:
    check_needs = functools.partial(limits.check_needs, source, NEWEST_PORTABLE)
    return lower_for_cuda(source, NEWEST_PORTABLE, options_for(NEWEST_PORTABLE), check_needs)
