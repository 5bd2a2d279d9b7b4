"""The checks that Triton makes when it loads a kernel, made while compiling, with no GPU.

Triton compiles a kernel that is too large without a word. It would then fail to launch, or trap.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from ninetoothed._errors import KernelError, Origin, TooLargeError
from ninetoothed._launch.source import KernelSource
from ninetoothed._targets.cuda.architectures import SHARED_MEMORY, runs_on
from ninetoothed._targets.cuda.resources import registers_and_spills, static_shared_memory
from ninetoothed._targets.image import Image

_WARP_SIZE = 32
_MAX_THREADS = 1024
_TENSOR_MEMORY_COLUMNS = 512
_SCRATCH_ALIGNMENT = 256
_REGISTERS = 65536
# A multiprocessor's registers are in four banks, each of which holds whole warps, and a thread is
# given them eight at a time.
_REGISTER_BANKS, _REGISTER_STEP = 4, 8


def threads_of(metadata: Mapping[str, Any]) -> int:
    """Warp specialisation can add to the warps that were asked for."""
    return _WARP_SIZE * int(metadata["num_warps"])


def check_needs(source: KernelSource, architecture: int, metadata: Mapping[str, Any]) -> None:
    """Check what Triton's metadata tells."""
    _check_shared_memory(source, architecture, metadata["shared"])
    check_tensor_memory(source, architecture, metadata.get("tmem_size") or 0)
    if (threads := threads_of(metadata)) > _MAX_THREADS:
        _refuse(
            source,
            f"The kernel needs {threads} threads in a block, and the limit is {_MAX_THREADS}. "
            "Use a lower num_warps.",
        )
    if (metadata.get("global_scratch_align") or 0) > _SCRATCH_ALIGNMENT:
        raise KernelError(
            f"The kernel needs scratch memory at a multiple of {metadata['global_scratch_align']} "
            f"bytes, and a launch gives it only {_SCRATCH_ALIGNMENT}.",
            _first_line(source),
        )
    if metadata.get("profile_scratch_size"):
        raise KernelError(
            "The kernel needs memory for Triton's profiler, and a launch allocates none. Remove "
            "the profiler's calls.",
            _first_line(source),
        )


def check_cubin(
    source: KernelSource, architecture: int, metadata: Mapping[str, Any], cubin: bytes
) -> None:
    """Check what only the assembler knows."""
    static = static_shared_memory(cubin, metadata["name"], architecture)
    _check_shared_memory(source, architecture, metadata["shared"] + static)
    registers, _ = registers_and_spills(cubin)
    if registers and (threads := threads_of(metadata)) > (most := _most_threads(registers)):
        _refuse(
            source,
            f"The kernel needs {registers} registers for each of {threads} threads, and a block "
            f"has enough for {most} such threads. Use a lower num_warps, or smaller tiles.",
        )


def check_tensor_memory(source: KernelSource, architecture: int, columns: int) -> None:
    """From sm_100, this is where the sums of a matrix product are kept."""
    if columns > _TENSOR_MEMORY_COLUMNS:
        _refuse(
            source,
            f"The kernel needs {columns} columns of tensor memory, and sm_{architecture} has "
            f"{_TENSOR_MEMORY_COLUMNS}. Use smaller tiles, or leave that architecture out.",
        )


def gpus_too_small_for(images: Sequence[Image]) -> list[int]:
    """The architectures that could run some of a kernel's images, but for their shared memory."""
    too_small = []
    for gpu, limit in SHARED_MEMORY.items():
        needs = [image.shared_memory for image in images if runs_on(image, gpu)]
        if needs and min(needs) > limit:
            too_small.append(gpu)
    return too_small


def _check_shared_memory(source: KernelSource, architecture: int, need: int) -> None:
    if need > (limit := SHARED_MEMORY.get(architecture, need)):
        _refuse(
            source,
            f"The kernel needs {need} bytes of shared memory, and sm_{architecture} has {limit}. "
            "Use smaller tiles or a lower num_stages, or leave that architecture out.",
        )


def _most_threads(registers: int) -> int:
    for_each_warp = _WARP_SIZE * _REGISTER_STEP * -(-registers // _REGISTER_STEP)
    return _WARP_SIZE * _REGISTER_BANKS * (_REGISTERS // _REGISTER_BANKS // for_each_warp)


def _refuse(source: KernelSource, message: str) -> NoReturn:
    raise TooLargeError(message, _first_line(source))


def _first_line(source: KernelSource) -> Origin | None:
    return next(filter(None, source.origins), None)
