"""Run an operator's grid, and write its header and manifest. CMake runs this when configuring."""

from __future__ import annotations

import copy
import importlib.util
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from types import ModuleType

from ninetoothed._cli import tuning_options
from ninetoothed._cli.kernel_module import find_grid, find_premake
from ninetoothed._compile.cache import make_key
from ninetoothed._compile.progress import counted
from ninetoothed._package import names, user_code
from ninetoothed._package.build_folder import BuildFolder
from ninetoothed._package.header import header_text
from ninetoothed._package.manifest import Manifest
from ninetoothed._package.sweep import parse_devices, sweep
from ninetoothed._package.sweep_inputs import SweepInputs, digest_of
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
    tools = [cuda.cuda_fingerprint()]
    if "cpu" in devices:
        tools += [cpu.backend_fingerprint(), cpu.Toolchain(tuple(arguments.compiler)).fingerprint]
    request = make_key(sys.argv[1:], sys.executable, sys.path, repr(targets), tools)
    folder = BuildFolder(arguments.folder)
    if folder.is_swept(request):
        return

    inputs = SweepInputs(request, {str(file): digest_of(file) for file in arguments.depends})
    inputs.watch()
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
            name, premake, grid, devices, arguments.unchecked_shapes, arguments.broadcast
        )
        tuning = Findings()
    inputs.sources |= {str(file): digest for file, digest in tuning.files.items()}

    manifest = Manifest.of(operator, targets, arguments.compiler)
    record = manifest.record
    files = {*user_code.imported_files(), *arguments.depends, *_generator_files()}
    files |= {file for file, digest in tuning.files.items() if digest}
    variables = {
        "sweep_devices": devices,
        "sweep_names": [*names.exported_names(record), *(n for n, _ in names.named_keys(record))],
        "sweep_inputs": sorted(map(str, files)),
        "sweep_summary": [_summary(manifest) + (f", {tuning}" if space else "")],
        "sweep_tunable": ["ON" if space else "OFF"],
        "sweep_awaited": [str(file) for file, digest in tuning.files.items() if not digest],
    }
    inputs.sources |= user_code.loaded_digests
    inputs.add_files(files)
    # A copy, since the original would go on to note what is written here.
    folder.write_sweep(manifest, header_text(operator), variables, copy.deepcopy(inputs))


def import_kernel(arguments: Namespace) -> ModuleType:
    if arguments.source:
        return user_code.import_source(arguments.source, arguments.python_path)
    return user_code.import_module(arguments.module, arguments.python_path)


def _generator_files() -> list[Path]:
    """Those that only the compile step loads, which an upgrade changes too."""
    backends = Path(cpu.__file__).parent.parent
    files = [path for path in backends.rglob("*.*") if path.suffix in (".py", ".h", ".hpp")]
    triton = importlib.util.find_spec("triton")
    return [*files, Path(triton.origin)] if triton and triton.origin else files


def _summary(manifest: Manifest) -> str:
    devices: list[str] = [kernel.device for kernel in manifest.kernels]
    parts = [counted(len(manifest.record["points"]), "point")]
    for device, where in (("cpu", "the CPU"), ("cuda", " ".join(map(str, manifest.targets)))):
        if count := devices.count(device):
            parts.append(f"{counted(count, 'kernel')} for {where}")
    return ", ".join(parts)
