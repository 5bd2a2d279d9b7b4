"""A library kernel that an operator function calls keeps the tuning that it ships with."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from ninetoothed._dtypes import find_data_type
from ninetoothed._launch.launch import Device, Specialization
from ninetoothed._package.grid import all_points, by_name, make_grid
from ninetoothed._package.sweep import kernel_of
from ninetoothed._passes.program import Program
from ninetoothed._targets.cuda import target_for_gpu
from ninetoothed._tuning.space import Space
from ninetoothed._tuning.winners import sweep_tuned
from ninetoothed._variants.fingerprint import fingerprint_of
from ninetoothed._variants.specialize import settle_ahead_of_time


def with_shipped_tuning(
    program: Program, device: Device, architectures: Sequence[int]
) -> Specialization | None:
    """None, unless the kernel is just what its module makes at a point of its own grid."""
    kernel = program.kernel
    module = sys.modules.get(kernel.application.python.__module__)
    if not (
        module
        and module.__name__.startswith("ninetoothed.kernels.")
        and hasattr(module, "tuning_file")
    ):
        return None
    grid = make_grid(module.constexpr_param_grid)
    for values in all_points(grid):
        point = by_name(grid, values)
        if find_data_type(point.get("dtype")) not in (None, *program.dtypes):
            continue
        standard = settle_ahead_of_time(kernel_of(kernel.name, module.premake(**point)))
        only = make_grid({name: [value] for name, value in point.items()})
        if fingerprint_of(standard) == fingerprint_of(program) and (
            space := Space.find(module, module.premake, only, ())
        ):
            targets = list(map(target_for_gpu, architectures)) if device == "cuda" else []
            operator, _ = sweep_tuned(kernel.name, space, [device], targets, False, None)
            return operator.points[0].specialization
    return None
