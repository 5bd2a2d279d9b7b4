"""Triton's own pipeline, from its IR to PTX and a cubin."""

from __future__ import annotations

import json
import re
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ninetoothed._errors import KernelError
from ninetoothed._launch.source import KernelSource
from ninetoothed._targets.triton import waiting
from ninetoothed._targets.triton.diagnostics import retold_errors
from ninetoothed._targets.triton.environment import pinned_environment
from ninetoothed._targets.triton.front_end import backend_for, front_end, preload
from ninetoothed._targets.triton.widening import with_quick_widening

# Line numbers stay in the IR, for errors, but out of the code, which is then the same in every
# folder.
_NO_LINES = {"TRITON_DISABLE_LINE_INFO": "1"}


@dataclass(frozen=True)
class CudaKernel:
    ptx: str
    cubin: bytes | None
    metadata: Mapping[str, Any]
    """Triton's, as plain data: `name`, `num_warps`, `shared`, `global_scratch_size` and more."""


@dataclass(frozen=True)
class Lowered:
    """A kernel that Triton has compiled, and `ptxas` has yet to see."""

    llvm: str
    ptx: str
    metadata: Mapping[str, Any]


def compile_for_cuda(
    source: KernelSource,
    architecture: int,
    options: Mapping[str, Any] | None = None,
    *,
    assemble: bool = True,
    check_needs: Callable[[Mapping[str, Any]], None] = lambda metadata: None,
) -> CudaKernel:
    """Compile for one architecture, such as 90. Without `assemble`, only check the PTX.

    `options` are Triton's, such as `ptx_version`, over those that the source implies.
    `check_needs` gets the metadata as soon as memory is laid out, and may raise to save the rest.
    """
    lowered = lower_for_cuda(source, architecture, options or {}, check_needs)
    return finish_for_cuda(source, lowered, architecture, options or {}, assemble=assemble)


def lower_for_cuda(
    source: KernelSource,
    architecture: int,
    options: Mapping[str, Any],
    check_needs: Callable[[Mapping[str, Any]], None],
) -> Lowered:
    outputs: dict[str, Any] = {}
    with front_end(source, architecture, options) as lowering, pinned_environment(**_NO_LINES):
        metadata = {"target": lowering.backend.target, **vars(lowering.options)}
        stages: dict[str, Any] = {}
        lowering.backend.add_stages(stages, lowering.options, lowering.language)
        del stages["cubin"]
        current = lowering.module
        if source.descriptors_as_pointers:
            _rewrite_descriptors(current)
        for name, stage in stages.items():
            current = outputs[name] = stage(current, metadata)
            if name == "llir":
                check_needs(metadata)
    del metadata["extern_libs"]  # It holds absolute paths.
    return Lowered(outputs["llir"], outputs["ptx"], json.loads(json.dumps(metadata, default=vars)))


def finish_for_cuda(
    source: KernelSource,
    lowered: Lowered,
    architecture: int,
    options: Mapping[str, Any],
    *,
    assemble: bool,
) -> CudaKernel:
    """The architecture may be a later one than it was lowered for."""
    ptx = with_quick_widening(lowered.ptx)
    if architecture != lowered.metadata["target"]["arch"]:
        ptx = re.sub(r"^\.target \w+", f".target {_chip(architecture)}", ptx, flags=re.MULTILINE)
    if architecture >= waiting.FIRST_ARCHITECTURE:
        ptx = waiting.with_wait(ptx)
    if not assemble:
        _check_ptx(ptx, architecture)
        return CudaKernel(ptx, None, lowered.metadata)
    backend, parsed = backend_for(source, architecture, options)
    with pinned_environment(**_NO_LINES), retold_errors(source, {}):
        cubin = backend.make_cubin(ptx, dict(lowered.metadata), parsed, architecture)
    return CudaKernel(ptx, cubin, lowered.metadata)


def assembler_release(architecture: int) -> int:
    """The major release of CUDA whose `ptxas` Triton uses for this architecture."""
    return int(_assembler(architecture).version.partition(".")[0])


def _rewrite_descriptors(module: Any) -> None:
    """As Triton itself does for a GPU before sm_90."""
    from triton._C.libtriton import ir, passes

    manager = ir.pass_manager(module.context)
    passes.common.add_inliner(manager)
    passes.ttir.add_rewrite_tensor_descriptor_to_pointer(manager)
    manager.run(module, "descriptors_as_pointers")


def _check_ptx(ptx: str, architecture: int) -> None:
    """Triton writes instructions that the architecture lacks, and leaves `ptxas` to refuse them.

    For a `compute_` target `ptxas` checks each instruction and generates nothing, which is quick.
    PTX that serves one chip has no such target.
    """
    path = str(Path(_assembler(architecture).path).absolute())
    name = f"compute_{architecture}" if architecture < 90 else _chip(architecture)
    with tempfile.TemporaryDirectory(prefix="ninetoothed-") as folder:
        Path(folder, "kernel.ptx").write_text(ptx, encoding="utf-8")
        command = [path, f"--gpu-name={name}", "kernel.ptx"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if result.returncode != 0:
        raise KernelError(f"`ptxas` refuses the PTX for {name}:\n{result.stderr.strip()}")


def _chip(architecture: int) -> str:
    return f"sm_{architecture}" + "a" * (architecture >= 90)


def _assembler(architecture: int) -> Any:
    preload()
    from triton.backends.nvidia.compiler import get_ptxas

    with pinned_environment():
        return get_ptxas(architecture)
