"""Showing users what became of a kernel that was compiled just in time."""

from __future__ import annotations

import os
from pathlib import Path

from ninetoothed._errors import UserError
from ninetoothed._files import write_atomically
from ninetoothed._launch.source import KernelSource
from ninetoothed._targets.cpu.translation import translate

VARIABLE = "NINETOOTHED_EXPLAIN_DIR"


def explain_if_asked(source: KernelSource, variant: str) -> None:
    """Write the kernel's Triton source, its C++ and its report, even if its code is cached."""
    folder = os.environ.get(VARIABLE)
    if not folder:
        return
    translation = translate(source)
    report = f'{source.name}, variant "{variant}":\n{translation.report()}\n'
    for suffix, text in (("py", source.text), ("cpp", translation.text), ("txt", report)):
        path = Path(folder, f"{source.name}-{source.digest[:12]}.{suffix}")
        try:
            write_atomically(path, text)
        except OSError as error:
            raise UserError(
                f"Cannot write to {folder}, which {VARIABLE} names: {error.strerror}."
            ) from None
