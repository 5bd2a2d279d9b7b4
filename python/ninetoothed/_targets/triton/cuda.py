"""Triton's own pipeline, from its IR to PTX and a cubin."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ninetoothed._specialize.source import KernelSource
from ninetoothed._targets.triton.environment import pinned_environment
from ninetoothed._targets.triton.front_end import front_end


@dataclass(frozen=True)
class CudaKernel:
    ptx: str
    cubin: bytes | None
    metadata: Mapping[str, Any]
    """Triton's, as plain data: `name`, `num_warps`, `shared`, `global_scratch_size` and more."""


def compile_for_cuda(
    source: KernelSource,
    architecture: int,
    options: Mapping[str, Any] | None = None,
    *,
    assemble: bool = True,
) -> CudaKernel:
    """Compile for one architecture, such as 90. Without `assemble`, stop after the PTX.

    `options` are Triton's, such as `ptx_version`, over those that the source implies.
    """
    outputs: dict[str, Any] = {}
    with (
        front_end(source, architecture, options or {}) as lowering,
        # Line numbers stay in the IR, for errors, but out of the code, which is then the same
        # in every folder.
        pinned_environment(TRITON_DISABLE_LINE_INFO="1"),
    ):
        metadata = {"target": lowering.backend.target, **vars(lowering.options)}
        stages: dict[str, Any] = {}
        lowering.backend.add_stages(stages, lowering.options, lowering.language)
        current = lowering.module
        for name, stage in stages.items():
            if assemble or name != "cubin":
                current = outputs[name] = stage(current, metadata)
    del metadata["extern_libs"]  # It holds absolute paths.
    plain = json.loads(json.dumps(metadata, default=vars))
    return CudaKernel(outputs["ptx"], outputs.get("cubin"), plain)
