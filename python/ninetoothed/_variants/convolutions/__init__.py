"""The shortcuts that the compiler gives a convolution, in place of most of its variants.

| Module | Job |
|---|---|
| `gpu`, `cpu` | Choose the tiles from a call's sizes, and list the paths. |
| `copies` | Puts copies to and from channels-last scratch around a path. |
| `gpu_tiles` | Says how long a GPU takes with each tile. |
| `paths` | Makes a path of one launch. |
"""

from __future__ import annotations

from collections.abc import Iterable

from ninetoothed._launch.launch import Device, Specialization
from ninetoothed._launch.steps import Path
from ninetoothed._passes.program import Program
from ninetoothed._variants.convolutions import cpu, gpu


def convolution_shortcuts(
    program: Program,
    whole: Specialization,
    device: Device,
    num_warps: int | None,
    num_stages: int | None,
) -> Iterable[Path]:
    if program.convolution is None:
        return ()
    if device == "cpu":
        return cpu.paths(program, program.convolution, whole)
    return gpu.paths(program, program.convolution, whole, num_warps, num_stages)
