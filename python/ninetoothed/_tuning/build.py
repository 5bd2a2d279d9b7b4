"""The work of `ninetoothed.build`: of the configs that share their keys, the fastest is built."""

from __future__ import annotations

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ninetoothed._calling.ahead_of_time import build_and_load, output_folder
from ninetoothed._calling.operators import Launcher
from ninetoothed._errors import UserError
from ninetoothed._launch.launch import Device
from ninetoothed._launch.options import COMPILER_OPTIONS
from ninetoothed._package.configs import (
    Candidate,
    Config,
    choice_of,
    make_candidates,
    make_operator,
)
from ninetoothed._package.grid import show_values
from ninetoothed._package.names import check_name
from ninetoothed._package.standalone import device_of
from ninetoothed._package.sweep import Premake
from ninetoothed._package.user_code import origin_of_function
from ninetoothed._targets.cuda.driver import installed_architectures
from ninetoothed._tuning.arguments import TrialArguments
from ninetoothed._tuning.hashes import hash_configs
from ninetoothed._tuning.kernel_trials import try_kernels
from ninetoothed._tuning.store.build_table import BuildTable
from ninetoothed._tuning.tuner import Tuner, fastest

_SYMBOLIC_SIZE = 256
_MAX_ELEMENTS = 2**26


def build_configs(
    premake: Premake,
    configs: Iterable[Config],
    meta_parameters: Iterable[str] | None,
    caller: str,
    kernel_name: str | None,
    output_dir: str | os.PathLike[str] | None,
) -> Launcher:
    device = device_of(caller)
    candidates = make_candidates(kernel_name, premake, configs, device)
    name = check_name(kernel_name or candidates[0].kernel.name)
    keys = list(candidates[0].values)
    with output_folder(output_dir) as folder:
        if meta_parameters is not None:
            tuned = [meta_parameters] if isinstance(meta_parameters, str) else [*meta_parameters]
            if unknown := [each for each in tuned if each not in keys]:
                raise UserError(
                    f"`meta_parameters` has {unknown[0]}, which `premake` does not take. "
                    f"Choose from {', '.join(keys)}.",
                    origin_of_function(premake),
                )
            keys = [key for key in keys if key not in tuned and key not in COMPILER_OPTIONS]
            candidates = _winners(premake, candidates, keys, device, folder / f"{name}.csv")
        return build_and_load(make_operator(name, candidates, keys), device, folder)


def _winners(
    premake: Premake,
    candidates: Sequence[Candidate],
    keys: Sequence[str],
    device: Device,
    path: Path,
) -> list[Candidate]:
    """The fastest for each tuple of keys, unless the table at `path` has it already."""
    by_keys: dict[object, list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        by_keys[tuple(choice_of(candidate.values[key]) for key in keys)].append(candidate)
    groups = {f"{device}-{hash_configs(premake, rivals)}": rivals for rivals in by_keys.values()}
    table = BuildTable(path, {key: [x.values for x in rivals] for key, rivals in groups.items()})
    for fingerprint, rivals in groups.items():
        if len(rivals) == 1:
            table.winners[fingerprint] = 0
        elif fingerprint not in table.winners:
            table.winners[fingerprint] = _fastest(path.stem, rivals, device)
            table.save()  # At once, so that an interrupted build loses no result.
    table.save()
    return [rivals[table.winners[fingerprint]] for fingerprint, rivals in groups.items()]


def _fastest(name: str, rivals: Sequence[Candidate], device: Device) -> int:
    """If none can run, the first, whose own build then says why."""
    if device == "cuda" and not installed_architectures():
        raise UserError(
            "Tuning times each config on a GPU, and none was found. Build where there is one and "
            "keep the .csv file that it writes, or give one config for each tuple of keys."
        )
    # `launch_<op>` checks no shapes either.
    kernels = [
        (
            show_values(x.values),
            x.outcome if isinstance(x.outcome, UserError) else replace(x.outcome, checks=()),
        )
        for x in rivals
    ]
    tuner = Tuner(name, thorough=True)
    trials = try_kernels(tuner, kernels, lambda position: _arguments(rivals[position], device))
    return fastest([trial.seconds for trial in trials])


def _arguments(candidate: Candidate, device: Device) -> TrialArguments:
    parameters = candidate.specialization.parameters
    size = _SYMBOLIC_SIZE
    while True:
        shapes = {
            parameter.name: tuple(
                min(size, getattr(axis.size, "upper_bound", size)) if fixed is None else fixed
                for fixed, axis in zip(parameter.shape, layout.source, strict=True)
            )
            for parameter, layout in zip(parameters, candidate.kernel.layouts, strict=True)
        }
        if size == 1 or max(map(math.prod, shapes.values())) <= _MAX_ELEMENTS:
            return TrialArguments.random(parameters, shapes, {}, device)
        size //= 2
