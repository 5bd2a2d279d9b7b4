"""An operator without CMake: a header, and one source file that holds everything else."""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path

from ninetoothed._compile.cache import Entry, make_key
from ninetoothed._compile.compile import default_cache
from ninetoothed._compile.progress import ProgressLine
from ninetoothed._files import write_if_changed
from ninetoothed._package.compiled import compile_operator
from ninetoothed._package.header import header_text
from ninetoothed._package.inline_object import inline_object
from ninetoothed._package.manifest import Manifest
from ninetoothed._package.operator import Operator
from ninetoothed._package.runtime_files import compile_flags, link_flags
from ninetoothed._package.sweep import DEVICES
from ninetoothed._specialize.launch import Device
from ninetoothed._targets import cpu, cuda
from ninetoothed._targets.cuda.architectures import installed_gpus
from ninetoothed._version import __version__


def device_of(caller: object) -> Device:
    for device in DEVICES:
        if caller == device:
            return device
    raise ValueError(f"Ahead of time, `caller` is 'cuda' or 'cpu', not {caller!r}.")


def write_source(operator: Operator, device: Device, folder: Path, suffix: str) -> str:
    """Write `<op>.h` and `<op><suffix>`, and return the latter's text, which is C and C++."""
    text = source_of(operator, device)
    write_if_changed(folder / f"{operator.name}{suffix}", text)
    write_if_changed(folder / f"{operator.name}.h", header_text(operator))
    return text


def source_of(operator: Operator, device: Device) -> str:
    targets = _targets() if device == "cuda" else ()
    manifest = Manifest.of(operator, targets, cpu.Toolchain.default().command)
    progress = ProgressLine(operator.name) if sys.stdout and sys.stdout.isatty() else None
    try:
        compiled = compile_operator(manifest, progress=progress)
    finally:
        if progress is not None:
            progress.clear()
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


def _targets() -> tuple[cuda.Target, ...]:
    """Those of `CUDAARCHS`, as in CMake; else this machine's GPUs; else the usual ones."""
    if listed := os.environ.get("CUDAARCHS"):
        return cuda.parse_architectures([listed])
    return cuda.parse_architectures(installed_gpus())
