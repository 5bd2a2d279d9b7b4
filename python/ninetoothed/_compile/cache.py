"""Compiled code, kept on disk under a hash of all that went into it.

Builds and machines may share a cache without locks: an entry appears in one step, and never
changes. One that is cut short or damaged fails its checksum and counts as missing.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ninetoothed._files import cache_directory, write_atomically

VERSION = 1

# An entry's file holds its parts, then a JSON index, then this: the index's size and a checksum.
# As the first part starts the file, a shared library can be loaded from where it lies.
_TRAILER = struct.Struct("<Q32s")


@dataclass(frozen=True)
class Entry:
    metadata: Any
    """Plain data, as JSON holds it."""
    parts: tuple[bytes, ...] = ()


def make_key(*inputs: object) -> str:
    """Hash plain data into the name of an entry."""
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()


class Cache:
    """Reads from any of its folders, and writes to the first that takes the file."""

    def __init__(self, *folders: Path) -> None:
        self.folders = folders

    @classmethod
    def default(cls, fallback: Path | None = None) -> Cache:
        """The user's cache, and `fallback` for when there is none or it cannot be written."""
        named = os.environ.get("NINETOOTHED_CACHE_DIR") or os.environ.get("HOME")
        folders = (cache_directory().absolute() if named else None, fallback)
        return cls(*filter(None, folders))

    def is_writable(self) -> bool:
        for folder in self.folders:
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
        return any(folder.is_dir() and os.access(folder, os.W_OK) for folder in self.folders)

    def get(self, key: str) -> Entry | None:
        return next((entry for _, entry in self._find(key)), None)

    def path_of(self, key: str) -> Path | None:
        """The file of a sound entry. It starts with the entry's first part."""
        return next((path for path, _ in self._find(key)), None)

    def put(self, key: str, entry: Entry) -> bool:
        """Whether any folder took the entry. A full or read-only disk only costs a later miss."""
        content = _encode(key, entry)
        for path in self._paths(key):
            with contextlib.suppress(OSError):
                write_atomically(path, content)
                return True
        return False

    def files(self) -> list[tuple[Path, os.stat_result]]:
        """Every file, of any version, with its time of last use as its time of change."""
        found = []
        for folder in self.folders:
            for path in folder.glob("kernels/v*/??/*"):
                with contextlib.suppress(FileNotFoundError):
                    found.append((path, path.stat()))
        return found

    def prune(self, max_size: float, used_since: float = 0) -> list[int]:
        """Keep the most recently used files that fit, and return the sizes of the others."""
        total, removed = 0, []
        for path, status in sorted(self.files(), key=lambda file: -file[1].st_mtime):
            total += status.st_size
            if total > max_size or status.st_mtime < used_since:
                path.unlink(missing_ok=True)
                removed.append(status.st_size)
        return removed

    def _paths(self, key: str) -> list[Path]:
        return [folder / "kernels" / f"v{VERSION}" / key[:2] / key for folder in self.folders]

    def _find(self, key: str) -> Iterator[tuple[Path, Entry]]:
        for path in self._paths(key):
            try:
                entry = _decode(key, path.read_bytes())
            except OSError:
                continue
            if entry is not None:
                with contextlib.suppress(OSError):
                    os.utime(path)
                yield path, entry


def _checksum(key: str, body: bytes) -> bytes:
    # The key is in it, so that a sound file under the wrong name is caught too.
    return hashlib.sha256(key.encode() + body).digest()


def _encode(key: str, entry: Entry) -> bytes:
    sizes = [len(part) for part in entry.parts]
    index = json.dumps({"metadata": entry.metadata, "sizes": sizes}).encode()
    body = b"".join(entry.parts) + index
    return body + _TRAILER.pack(len(index), _checksum(f"{key} {len(index)}", body))


def _decode(key: str, content: bytes) -> Entry | None:
    if len(content) < _TRAILER.size:
        return None
    body = content[: -_TRAILER.size]
    index_size, checksum = _TRAILER.unpack(content[-_TRAILER.size :])
    if checksum != _checksum(f"{key} {index_size}", body):
        return None
    index = json.loads(body[-index_size:])
    parts, start = [], 0
    for size in index["sizes"]:
        parts.append(body[start : start + size])
        start += size
    return Entry(index["metadata"], tuple(parts))
