"""Building an operator into a folder from Python, and loading it."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ninetoothed._calling.library import load
from ninetoothed._calling.operators import Launcher
from ninetoothed._files import write_if_changed
from ninetoothed._frontend.kernel import Kernel
from ninetoothed._functions.operator_function import OperatorFunction
from ninetoothed._launch.launch import Device
from ninetoothed._package.names import check_name
from ninetoothed._package.operator import Operator, Point
from ninetoothed._package.standalone import device_of, link_library, targets_for, write_source
from ninetoothed._package.sweep import specialize


def build_kernel(
    kernel: Kernel,
    *,
    caller: str,
    kernel_name: str | None = None,
    output_dir: str | os.PathLike[str] | None = None,
    num_warps: object = None,
    num_stages: object = None,
) -> Launcher:
    device = device_of(caller)
    options = {"num_warps": num_warps, "num_stages": num_stages}
    specialization = specialize(kernel, [device], options, targets_for(device))
    operator = Operator(check_name(kernel_name or kernel.name), (), (Point((), specialization),))
    with output_folder(output_dir) as folder:
        return build_and_load(operator, device, folder)


def build_function(
    function: OperatorFunction,
    caller: str,
    name: str | None,
    output_dir: str | os.PathLike[str] | None,
    options: Mapping[str, Any],
) -> Launcher:
    device = device_of(caller)
    from ninetoothed._functions.paths import specialize_function

    name = check_name(name or getattr(function.function, "__name__", "function"))
    architectures = [target.architecture for target in targets_for(device)]
    specialization = specialize_function(function, [device], architectures, options)
    function.require_effect(specialization)
    with output_folder(output_dir) as folder:
        return build_and_load(Operator(name, (), (Point((), specialization),)), device, folder)


def build_and_load(operator: Operator, device: Device, folder: Path) -> Launcher:
    """Write `<op>.h`, `<op>.cpp` and `<op>.so`. Files that are already right are left alone."""
    library = folder / f"{operator.name}.so"
    # Scripts for the original sweep sizes that no GPU can run, and count on getting past them.
    source = write_source(operator, device, folder, ".cpp", may_be_too_large=True)
    write_if_changed(library, link_library(source))
    return Launcher(getattr(load(library), operator.name))


@contextlib.contextmanager
def output_folder(path: str | os.PathLike[str] | None) -> Iterator[Path]:
    """With no path, a temporary folder: a loaded library does not need its file."""
    if path is not None:
        yield Path(path)
    else:
        with tempfile.TemporaryDirectory(prefix="ninetoothed-") as folder:
            yield Path(folder)
