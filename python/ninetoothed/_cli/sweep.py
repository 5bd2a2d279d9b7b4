"""Run an operator's grid, and write its header and manifest. CMake runs this when configuring."""

from __future__ import annotations

import contextlib
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from ninetoothed._cli import tuning_options
from ninetoothed._cli.kernel_module import find_grid, find_premake
from ninetoothed._compile.progress import counted
from ninetoothed._errors import KernelWarning, Origin, UserError
from ninetoothed._functions.plain.configs import choosing_configs
from ninetoothed._package import names, user_code
from ninetoothed._package.build_folder import BuildFolder
from ninetoothed._package.cmake_text import path_text
from ninetoothed._package.header import header_text
from ninetoothed._package.manifest import Manifest
from ninetoothed._package.sweep import parse_devices, sweep
from ninetoothed._package.sweep_inputs import SweepInputs, digest_of
from ninetoothed._package.watching import watching
from ninetoothed._targets import cpu, cuda
from ninetoothed._tuning.winners import Findings, sweep_tuned


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--name", required=True)
    origin = parser.add_mutually_exclusive_group(required=True)
    origin.add_argument("--source", type=Path)
    origin.add_argument("--module")
    parser.add_argument("--premake", default="premake")
    parser.add_argument("--kernel")
    parser.add_argument("--grid")
    parser.add_argument("--dtype-keys", default="ninetoothed")
    parser.add_argument("--cpu-level")
    parser.add_argument("--broadcast", action="store_true")
    parser.add_argument("--unchecked-shapes", action="store_true")
    for option in ("--backends", "--cuda-architectures", "--compiler"):
        parser.add_argument(option, action="append", default=[])
    for option in ("--python-path", "--depends"):
        parser.add_argument(option, action="append", default=[], type=Path)
    tuning_options.add_arguments(parser)


def run(arguments: Namespace) -> None:
    name = names.check_name(arguments.name)
    devices = parse_devices(arguments.backends)
    targets = cuda.parse_architectures(arguments.cuda_architectures) if "cuda" in devices else ()
    inputs = SweepInputs()
    inputs.add_generator(arguments.compiler[:1])
    if "native" in " ".join(arguments.cuda_architectures).lower():
        inputs.listed.add(Path("/proc/driver/nvidia/gpus"))
        inputs.variables.add("CUDA_VISIBLE_DEVICES")
    level = arguments.cpu_level if "cpu" in devices else None
    if level == "native":
        inputs.variables.add("NINETOOTHED_CPU_LEVEL")
    level = level and cpu.parse_level(level, cpu.Toolchain(tuple(arguments.compiler)).machine)
    sources = {file: digest_of(file) for file in arguments.depends}

    with watching(inputs), _kernel_warnings() as traps, choosing_configs({}) as configs:
        module = import_kernel(arguments)
        premake = find_premake(module, arguments.premake, arguments.kernel)
        grid = find_grid(module, premake, arguments.grid, arguments.dtype_keys)
        if space := tuning_options.find_space(arguments, module, premake, grid):
            operator, tuning = sweep_tuned(
                name, space, devices, targets, arguments.unchecked_shapes, arguments.tuning_file
            )
            tuning_options.warn(name, tuning)
        else:
            operator = sweep(
                name,
                premake,
                grid,
                devices,
                arguments.unchecked_shapes,
                arguments.broadcast,
                targets,
            )
            tuning = Findings()
        manifest = replace(Manifest.of(operator, targets, arguments.compiler), cpu_level=level)
    sources |= tuning.files
    sources |= {Path(file): digest for file, digest in user_code.loaded_digests.items()}

    record = manifest.record
    variables = {
        "sweep_devices": devices,
        "sweep_names": [*names.exported_names(record), *(n for n, _ in names.named_keys(record))],
        "sweep_sources": sorted(path_text(file) for file, digest in sources.items() if digest),
        "sweep_summary": [_summary(manifest) + (f", {tuning}" if space else "")],
        "sweep_tunable": ["ON" if space or configs.found else "OFF"],
    }
    header = header_text(operator) + _hidden_header(name, cpu.Toolchain(tuple(arguments.compiler)))
    BuildFolder(arguments.folder).write_sweep(
        manifest, header, "\n".join(traps), variables, sources, inputs
    )


def import_kernel(arguments: Namespace) -> ModuleType:
    if arguments.source:
        return user_code.import_source(arguments.source, arguments.python_path)
    return user_code.import_module(arguments.module, arguments.python_path)


@contextlib.contextmanager
def _kernel_warnings() -> Iterator[dict[str, None]]:
    """Collect the text of each, once, for CMake to show. Other warnings go their usual way."""
    texts: dict[str, None] = {}
    show = warnings.showwarning

    def collect(message: Any, category: type[Warning], file: str, line: int, *rest: Any) -> None:
        if issubclass(category, KernelWarning):
            texts[f"KernelWarning: {message}\n{Origin(file, line).show()}"] = None
        else:
            show(message, category, file, line, *rest)

    with warnings.catch_warnings():
        warnings.showwarning = collect  # type: ignore[assignment]
        yield texts


def _hidden_header(name: str, toolchain: cpu.Toolchain) -> str:
    """If the system has a header of the same name, as it has <error.h>, lines that include it."""
    try:
        toolchain.run("-x", "c", "-fsyntax-only", "-", text=f"#include <{name}.h>\n")
    except UserError:
        return ""
    return (
        f"\n/* This file hides the system's <{name}.h>, and so stands in for it too. */\n"
        "#if defined(__has_include_next) && __INCLUDE_LEVEL__\n"
        "#pragma GCC system_header\n"
        f"#if __has_include_next(<{name}.h>)\n#include_next <{name}.h>\n#endif\n#endif\n"
    )


def _summary(manifest: Manifest) -> str:
    devices: list[str] = [kernel.device for kernel in manifest.kernels]
    parts = [counted(len(manifest.record["points"]), "point")]
    for device, where in (("cpu", "the CPU"), ("cuda", " ".join(map(str, manifest.targets)))):
        if count := devices.count(device):
            parts.append(f"{counted(count, 'kernel')} for {where}")
    return ", ".join(parts)
