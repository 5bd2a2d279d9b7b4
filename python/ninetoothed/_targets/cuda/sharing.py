"""Most kernels have the same PTX from sm_80 to sm_90, so that only `ptxas` need run for each.

PTX for sm_80 is right on every later GPU, but may be slower, or round a conversion twice. So a
kernel that has any sign of what a later GPU does in another way is compiled for each.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

from ninetoothed._errors import KernelError
from ninetoothed._launch.source import KernelSource
from ninetoothed._targets.cuda import limits
from ninetoothed._targets.cuda.architectures import NEWEST_PORTABLE, Target, options_for
from ninetoothed._targets.cuda.assembler import check_assembler_finished
from ninetoothed._targets.triton import CudaKernel, Lowered, finish_for_cuda, lower_for_cuda

# From sm_100 on, even float32 arithmetic has new instructions.
_ARCHITECTURES = range(NEWEST_PORTABLE, 91)

_IN_TEXT = re.compile(r"dot|descriptor|tensordesc|float8|fp8|atomic_")
# On sm_80, all that is done with a bfloat16 goes through float32.
_IN_LLVM = re.compile(
    r"= (f(add|sub|mul|div|rem|neg|cmp)|[su]itofp|fpto[su]i)\b.*\bbfloat\b"
    r"|= fp(ext|trunc)\b(?=.*\bbfloat\b).*\b(double|half)\b"
    r"|@llvm\S*\.(v\d+)?bf16\b"
)
# From sm_90 on, `stmatrix` may move a block between threads.
_IN_PTX = re.compile(r"\bldmatrix\b|\bst\.shared\S*\.v\d")


def sharing_targets(source: KernelSource, targets: Sequence[Target]) -> list[Target]:
    """Those that may be able to share, and so are best compiled by one process."""
    types = " ".join(argument.type for argument in source.arguments)
    if _IN_TEXT.search(f"{source.text} {types}"):
        return []
    found = [target for target in targets if target.architecture in _ARCHITECTURES]
    has_first = any(target.architecture == NEWEST_PORTABLE for target in found)
    return found if has_first and len(found) > 1 else []


def compile_shared(source: KernelSource, target: Target) -> CudaKernel | None:
    """None if the target needs a compilation of its own, which will also explain any failure."""
    architecture = target.architecture
    try:
        lowered = _lowered(source)
        differs = _IN_LLVM.search(lowered.llvm) or _IN_PTX.search(lowered.ptx)
        if differs and architecture != NEWEST_PORTABLE:
            return None
        limits.check_needs(source, architecture, lowered.metadata)
        options = options_for(architecture)
        return finish_for_cuda(source, lowered, architecture, options, assemble=target.cubin)
    except KernelError as error:
        check_assembler_finished(error)
        return None


@functools.lru_cache(maxsize=1)
def _lowered(source: KernelSource) -> Lowered:
    check_needs = functools.partial(limits.check_needs, source, NEWEST_PORTABLE)
    return lower_for_cuda(source, NEWEST_PORTABLE, options_for(NEWEST_PORTABLE), check_needs)
