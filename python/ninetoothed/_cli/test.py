"""Check an operator against its reference, on one device. ctest runs this."""

from __future__ import annotations

import mmap
import multiprocessing
import signal
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ninetoothed._cli import sweep
from ninetoothed._cli.kernel_module import find_grid, find_premake
from ninetoothed._errors import UserError
from ninetoothed._package.build_folder import BuildFolder
from ninetoothed._package.grid import with_point
from ninetoothed._package.manifest import Manifest
from ninetoothed._targets.cuda.driver import installed_architectures

_SKIPPED = 77
_CASE_BYTES = 1 << 16


def add_arguments(parser: ArgumentParser) -> None:
    sweep.add_arguments(parser)
    parser.add_argument("--library", type=Path, required=True)
    parser.add_argument("--reference", required=True)
    parser.add_argument("--device", choices=("cpu", "cuda"), required=True)


def run(arguments: Namespace) -> None:
    # A wild kernel may kill its process, which therefore leaves word here of what it is doing.
    latest = mmap.mmap(-1, _CASE_BYTES)
    child = multiprocessing.get_context("fork").Process(target=_test, args=(arguments, latest))
    child.start()
    child.join()
    status = child.exitcode or 0
    if status < 0:
        raise UserError(f"The test crashed ({signal.strsignal(-status)}).\n{_read(latest)}")
    sys.exit(status)


def _read(latest: mmap.mmap) -> str:
    return latest[:].partition(b"\0")[0].decode(errors="replace")


def _test(arguments: Namespace, latest: mmap.mmap) -> None:
    if arguments.device == "cuda" and not installed_architectures():
        print("Skipped: this machine has no NVIDIA GPU.")
        sys.exit(_SKIPPED)
    try:
        _test_each_point(arguments, latest)
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")


def _test_each_point(arguments: Namespace, latest: mmap.mmap) -> None:
    # Only after the fork, since NumPy starts threads.
    from ninetoothed._testing.devices import Cpu, DeviceError, Gpu
    from ninetoothed._testing.search import Search
    from ninetoothed._testing.subject import Entry, subjects

    module = sweep.import_kernel(arguments)
    reference = getattr(module, arguments.reference, None)
    if not callable(reference):
        raise UserError(
            f"{module.__file__} has no function named {arguments.reference}. Define one that takes "
            "the operator's inputs as NumPy arrays, and returns the expected outputs."
        )
    record = Manifest.read(BuildFolder(arguments.folder).manifest).record
    entry = Entry(arguments.library, record, Gpu() if arguments.device == "cuda" else Cpu())
    premake = find_premake(module, arguments.premake, arguments.kernel)
    grid = find_grid(module, premake, arguments.grid, arguments.dtype_keys)
    for subject in subjects(record, grid):

        def announce(case: str, point: str = subject.description) -> None:
            text = with_point(point, f"The last case was\n{case}").encode()[: _CASE_BYTES - 1]
            latest[: len(text) + 1] = text + b"\0"

        try:
            count = Search(entry, subject, reference, announce).run()
        except DeviceError as error:
            raise UserError(f"{error.message}\n{_read(latest)}") from None
        except UserError as error:
            raise UserError(with_point(subject.description, error.message), error.origin) from None
        print(f"{record['name']}({subject.description}): right for {count} shapes", flush=True)
