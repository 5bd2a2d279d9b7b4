"""Opening a shared library, even one on a file system that is mounted `noexec`."""

from __future__ import annotations

import ctypes
import os
import shutil
import tempfile

from ninetoothed._errors import UserError


def open_library(path: str) -> ctypes.CDLL:
    """It is never closed, so its addresses stay good."""
    if _allows_code(path):
        return ctypes.CDLL(path)
    if not _allows_code(tempfile.gettempdir()):
        raise UserError(
            f"{path} cannot be loaded: its file system is mounted noexec, and so is that of "
            f"{tempfile.gettempdir()}. Set TMPDIR, or for a cached kernel NINETOOTHED_CACHE_DIR, "
            "to a folder that programs may run from."
        )
    # A folder with a new name each time, since the loader knows a library by its path.
    with tempfile.TemporaryDirectory(prefix="ninetoothed-") as folder:
        return ctypes.CDLL(shutil.copy(path, folder))


def _allows_code(path: str) -> bool:
    return not os.statvfs(path).f_flag & os.ST_NOEXEC
