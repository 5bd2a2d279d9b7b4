"""The work of `ninetoothed.build`."""

from __future__ import annotations

import os
from collections.abc import Iterable

from ninetoothed._calling.ahead_of_time import build_and_load, output_folder
from ninetoothed._calling.operators import Launcher
from ninetoothed._errors import UserError
from ninetoothed._package.configs import Config, make_candidates, make_operator
from ninetoothed._package.names import check_name
from ninetoothed._package.options import COMPILER_OPTIONS
from ninetoothed._package.standalone import device_of
from ninetoothed._package.sweep import Premake
from ninetoothed._package.user_code import origin_of_function
from ninetoothed._tuning.build_tuning import choose_winners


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
            candidates = choose_winners(candidates, keys, device, folder / f"{name}.csv")
        return build_and_load(make_operator(name, candidates, keys), device, folder)
