"""Where we keep files, and how we write them."""

from __future__ import annotations

import os
import uuid
from contextvars import ContextVar
from pathlib import Path

is_using_cache = ContextVar("is_using_cache", default=False)
"""What is read meanwhile is no input of a sweep, since a cache never changes a result."""


def cache_directory() -> Path:
    """The cache folder, which may not exist yet."""
    return Path(os.environ.get("NINETOOTHED_CACHE_DIR") or "~/.ninetoothed").expanduser()


def write_atomically(path: Path, content: bytes | str) -> None:
    """Replace `path` in one step, so that no reader and no crash ever sees half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)


def write_if_changed(path: Path, content: bytes | str) -> None:
    """Leave a file that is already right untouched, so that nothing is rebuilt from it."""
    data = content.encode() if isinstance(content, str) else content
    if not path.is_file() or path.read_bytes() != data:
        write_atomically(path, data)
