"""What a sweep depended on, so that configuring again can skip an operator that has not changed."""

from __future__ import annotations

import hashlib
import json
import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ninetoothed._files import write_atomically

VERSION = 1


@dataclass
class SweepInputs:
    request: str
    """A hash of the arguments and the tools."""
    sources: dict[str, str | None] = field(default_factory=dict)
    """The digest of each of the user's modules and `DEPENDS` files, as the sweep read it."""
    files: dict[str, list[int] | None] = field(default_factory=dict)
    """The size and time of each other file that was imported or opened, and each folder listed."""
    variables: dict[str, str | None] = field(default_factory=dict)
    """The environment variables that were read."""
    ran_programs: bool = False
    """If so, there is no telling what they read."""
    outputs: dict[str, str | None] = field(default_factory=dict)
    """The digest of each file that the sweep wrote for the build."""

    @classmethod
    def read(cls, path: Path) -> SweepInputs | None:
        try:
            fields = json.loads(path.read_bytes())
            return cls(**fields) if fields.pop("version") == VERSION else None
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return None

    def write(self, path: Path) -> None:
        write_atomically(path, json.dumps({"version": VERSION, **vars(self)}, sort_keys=True))

    def watch(self) -> None:
        """From now until the process ends, note what it reads."""
        inputs = self

        class WatchedEnvironment(os._Environ):  # type: ignore[type-arg]
            def __getitem__(self, name: str) -> Any:
                inputs.variables.setdefault(name, at_start.get(name))
                return super().__getitem__(name)

        def note(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "open" and not isinstance(arguments[0], int):
                path = Path(os.fsdecode(arguments[0])).absolute()
                # Python rewrites bytecode when it likes, and a module's source is noted anyway.
                if "__pycache__" not in path.parts and ".pyc" not in path.suffixes:
                    self.add_files([path])
            elif event in ("os.listdir", "os.scandir") and not isinstance(arguments[0], int):
                # Importing lists folders too, so a new module that hides another is noticed.
                self.add_files([Path(os.fsdecode(arguments[0] or ".")).absolute()])
            elif event in ("subprocess.Popen", "os.system", "os.posix_spawn"):
                self.ran_programs = True

        at_start = dict(os.environ)
        os.environ.__class__ = WatchedEnvironment
        sys.addaudithook(note)

    def add_files(self, files: Iterable[Path]) -> None:
        for file in files:
            self.files.setdefault(str(file), _state_of(file))

    def edited_sources(self) -> list[str]:
        return _changed(self.sources)

    def damaged_outputs(self) -> list[str]:
        return _changed(self.outputs)

    def still_hold(self, request: str) -> bool:
        return (
            self.request == request
            and not self.ran_programs
            and not self.edited_sources()
            and not self.damaged_outputs()
            and all(_state_of(Path(file)) == state for file, state in self.files.items())
            and all(os.environ.get(name) == value for name, value in self.variables.items())
        )


def digest_of(file: Path) -> str | None:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None


def _changed(digests: Mapping[str, str | None]) -> list[str]:
    return [file for file, digest in digests.items() if digest_of(Path(file)) != digest]


def _state_of(file: Path) -> list[int] | None:
    try:
        status = file.stat()
    except (OSError, ValueError):
        return None
    return [status.st_size, status.st_mtime_ns]
