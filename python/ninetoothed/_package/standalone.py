"""An operator without CMake: a header, and one source file that holds everything else."""

from __future__ import annotations

import os
import sys
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

from ninetoothed._compile.cache import Entry, make_key
from ninetoothed._compile.compile import default_cache
from ninetoothed._compile.progress import ProgressLine
from ninetoothed._errors import KernelWarning, Origin
from ninetoothed._files import write_if_changed
from ninetoothed._launch.launch import Device
from ninetoothed._package.compiled import CompiledOperator, TooLarge, compile_operator
from ninetoothed._package.header import header_text
from ninetoothed._package.inline_object import inline_object
from ninetoothed._package.manifest import Manifest
from ninetoothed._package.operator import Operator
from ninetoothed._package.runtime_files import compile_flags, copy_runtime, link_flags
from ninetoothed._package.sweep import DEVICES
from ninetoothed._targets import cpu, cuda
from ninetoothed._targets.cuda.architectures import installed_gpus
from ninetoothed._version import __version__


def device_of(caller: object) -> Device:
    for device in DEVICES:
        if caller == device:
            return device
    raise ValueError(f"Ahead of time, `caller` is 'cuda' or 'cpu', not {caller!r}.")


def write_source(
    operator: Operator, device: Device, folder: Path, suffix: str, *, may_be_too_large: bool = False
) -> str:
    """Write `<op>.h` and `<op><suffix>`, and return the latter's text, which is C and C++.

    With `may_be_too_large`, code that a GPU has no room for is left out with a warning.
    """
    compiled = _compile(operator, device, may_be_too_large)
    _warn_of_too_large(operator.name, compiled.too_large)
    text = _text_of(compiled)
    # CPU code is better served by the shared runtime, which has threads.
    if device == "cuda":
        copy_runtime(folder)
        _write_notes(folder / f"{operator.name}.notes.txt", compiled.notes)
    write_if_changed(folder / f"{operator.name}{suffix}", text)
    write_if_changed(folder / f"{operator.name}.h", header_text(operator))
    return text


def _compile(operator: Operator, device: Device, may_be_too_large: bool) -> CompiledOperator:
    targets = targets_for(device)
    manifest = Manifest.of(operator, targets, cpu.Toolchain.default().command)
    progress = ProgressLine(operator.name) if sys.stdout and sys.stdout.isatty() else None
    try:
        return compile_operator(manifest, progress=progress, may_be_too_large=may_be_too_large)
    finally:
        if progress is not None:
            progress.clear()


def _text_of(compiled: CompiledOperator) -> str:
    statements = (
        inline_object(content, symbol)
        for code in compiled.cpu_code.values()
        for symbol, content in zip(code.symbols.values(), code.objects, strict=True)
    )
    return "".join([compiled.source_text(), *statements])


def link_library(source: str) -> bytes:
    """The shared library of an operator's source, through the cache."""
    toolchain, cache = cpu.Toolchain.default(), default_cache()
    flags = ["-x", "c", "-", "-O1", "-fPIC", "-shared", "-Wl,--as-needed"]
    flags += [*compile_flags(), *link_flags()]
    key = make_key("operator library", __version__, source, flags, toolchain.fingerprint)
    if (entry := cache.get(key)) is None:
        with tempfile.TemporaryDirectory(prefix="ninetoothed-") as folder:
            library = Path(folder, "library.so")
            toolchain.run(*flags, "-o", str(library), text=source)
            entry = Entry(None, (library.read_bytes(),))
        cache.put(key, entry)
    return entry.parts[0]


def _write_notes(path: Path, notes: Sequence[str]) -> None:
    if notes:
        write_if_changed(path, "".join(f"{note}\n\n" for note in notes))
    else:
        path.unlink(missing_ok=True)


def _warn_of_too_large(name: str, left_out: Sequence[TooLarge]) -> None:
    """One warning for each point of the grid, at the user's line."""
    for point in dict.fromkeys(each.kernel.point for each in left_out):
        parts = [each for each in left_out if each.kernel.point == point]
        lines = [
            f"{name}{f' ({point})' if point else ''} is too large for the GPU. A call that no "
            "remaining variant suits returns NINETOOTHED_DEVICE_ARCHITECTURE_NOT_SUPPORTED."
        ]
        for reason in dict.fromkeys(each.reason for each in parts):
            variants = ", ".join(
                repr(each.kernel.variant) for each in parts if each.reason == reason
            )
            lines.append(f"  Left out: {variants}. {reason}")
        origin = next(filter(None, parts[0].kernel.source.origins), Origin(name, 1))
        warnings.warn_explicit("\n".join(lines), KernelWarning, origin.file, origin.line)


def targets_for(device: Device) -> tuple[cuda.Target, ...]:
    """Those of `CUDAARCHS`, as in CMake; else this machine's GPUs; else the usual ones."""
    if device != "cuda":
        return ()
    if listed := os.environ.get("CUDAARCHS"):
        return cuda.parse_architectures([listed])
    return cuda.parse_architectures(installed_gpus())
