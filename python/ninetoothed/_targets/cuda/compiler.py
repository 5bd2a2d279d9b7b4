"""From a kernel's source to images that the launcher can run."""

from __future__ import annotations

import functools
import hashlib
import re
from dataclasses import replace
from pathlib import Path

from ninetoothed._dtypes import find_data_type
from ninetoothed._errors import KernelError, TooLargeError
from ninetoothed._launch.source import TENSOR_MAP_ARCHITECTURE, KernelSource
from ninetoothed._targets.cuda import limits
from ninetoothed._targets.cuda.architectures import Target, options_for
from ninetoothed._targets.cuda.assembler import check_assembler_finished, check_is_whole
from ninetoothed._targets.cuda.sharing import compile_shared
from ninetoothed._targets.image import Image
from ninetoothed._targets.triton import CudaKernel, compile_for_cuda, triton_fingerprint

_POINTER_SIZE = 8
_SCRATCH_POINTERS = 2
_TENSOR_MAP_SIZE = 128
# Such as `.param .u64 .ptr .global .align 1 x` or `.param .align 2 .b8 x[2]`.
_PARAMETER = re.compile(r"\.param\s[^,]*?\.[bsuf](\d+)\s[^,\[]*(?:\[(\d+)\])?")
# Triton 3.6 stops at a single tile that is larger than tensor memory, in these words.
_TILE_TOO_WIDE = re.compile(r"nCol / .* must be less than or equal to .* but got (\d+)")


@functools.cache
def cuda_fingerprint() -> str:
    """Changes with anything but the source and the target that could change an image."""
    digest = hashlib.sha256(triton_fingerprint().encode())
    for module in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(module.read_bytes())
    return digest.hexdigest()


def compile_images(source: KernelSource, target: Target, shares: bool = False) -> tuple[Image, ...]:
    """The cubin, the PTX or both, from one compilation. Nothing if it is meant for other GPUs.

    `shares` is for each of the `sharing_targets`.
    """
    architecture = target.architecture
    only = source.gluon_architecture or (source.tensor_maps and TENSOR_MAP_ARCHITECTURE)
    if only and architecture != only:
        return ()
    try:
        kernel = _compile(source, target, shares)
    except TooLargeError:
        if not source.flexible_stages or source.num_stages <= 1:
            raise
        return compile_images(replace(source, num_stages=source.num_stages - 1), target)
    _check_parameters(source, kernel)
    _check_tensor_maps(source, kernel)

    threads = limits.threads_of(kernel.metadata)
    launch = (architecture, kernel.metadata["name"], threads, kernel.metadata["shared"])
    scratch = kernel.metadata.get("global_scratch_size") or 0
    images = []
    if kernel.cubin is not None:
        images.append(Image("cubin", *launch, kernel.cubin, scratch))
    if target.ptx:
        images.append(Image("ptx", *launch, _without_comments(kernel.ptx).encode(), scratch))
    return tuple(images)


def _compile(source: KernelSource, target: Target, shares: bool) -> CudaKernel:
    architecture = target.architecture
    check_needs = functools.partial(limits.check_needs, source, architecture)
    try:
        kernel = (compile_shared(source, target) if shares else None) or compile_for_cuda(
            source,
            architecture,
            options_for(architecture),
            assemble=target.cubin,
            check_needs=check_needs,
        )
    except KernelError as error:
        if tile := _TILE_TOO_WIDE.search(error.message):
            limits.check_tensor_memory(source, architecture, int(tile[1]))
        check_assembler_finished(error)
        raise
    if kernel.cubin is not None:
        check_is_whole(kernel.cubin)
        limits.check_cubin(source, architecture, kernel.metadata, kernel.cubin)
    return kernel


def _check_parameters(source: KernelSource, kernel: CudaKernel) -> None:
    """The launcher passes arguments by position, so a layout that differs would corrupt memory."""
    entry = re.search(rf"\.entry {re.escape(kernel.metadata['name'])}\(([^)]*)\)", kernel.ptx)
    declared = _PARAMETER.findall(entry[1]) if entry else []
    found = [-(-int(bits) // 8) * int(length or 1) for bits, length in declared]
    expected = [size for argument in source.arguments for size in _sizes_of(argument.type)]
    expected += [_POINTER_SIZE] * _SCRATCH_POINTERS
    if found != expected:
        raise KernelError(
            f"Triton gave {source.name} parameters of {found} bytes, where the launcher passes "
            f"{expected}. Install a version of Triton that this release supports."
        )


def _check_tensor_maps(source: KernelSource, kernel: CudaKernel) -> None:
    """The launcher encodes the maps from the record, which is written before Triton has its say."""
    found = [
        (each["elem_size"], tuple(each["block_size"]), each["swizzle"])
        for each in kernel.metadata.get("tensordesc_meta") or ()
    ]
    expected = [(each.element_size, each.box, each.swizzle) for each in source.tensor_maps]
    if found != expected:
        raise KernelError(
            f"Triton wants the tensor maps {found} for {source.name}, where the launcher makes "
            f"{expected} (element size, box, swizzle). Load and store through pointers instead."
        )


def _sizes_of(argument_type: str) -> list[int]:
    if argument_type.startswith("tensordesc"):
        rank = argument_type.partition("]")[0].count(",") + 1
        return [_TENSOR_MAP_SIZE, *[4] * rank, *[8] * rank]
    data_type = find_data_type(argument_type)
    return [data_type.size if data_type else _POINTER_SIZE]


def _without_comments(ptx: str) -> str:
    """Comments and padding are about a third of the text, which is embedded as it is."""
    lines = (
        line.strip() if '"' in line else " ".join(line.partition("//")[0].split())
        for line in ptx.splitlines()
    )
    return "".join(f"{line}\n" for line in lines if line)
