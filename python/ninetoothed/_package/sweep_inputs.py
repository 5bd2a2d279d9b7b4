"""What a step of configuring depended on, so that it runs again when that changes, and only then.

CMake does the comparing itself, in cmake/NineToothedInputs.cmake, so as to start no Python.
"""

from __future__ import annotations

import hashlib
import importlib.util
import os
import shutil
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ninetoothed._files import write_atomically
from ninetoothed._package import cmake_text, user_code
from ninetoothed._targets.triton.environment import TOOL_VARIABLES

ABSENT = "absent"
PRESENT = "present"

_LARGEST_HASHED = 16 << 20
_PYTHON_VARIABLES = ("PYTHONHOME", "PYTHONNOUSERSITE", "PYTHONOPTIMIZE", "PYTHONPATH")


@dataclass
class SweepInputs:
    states: dict[Path, str] = field(default_factory=dict)
    """The SHA-256 of each file as it was read; for a path that was only sought, whether it was
    `PRESENT` or `ABSENT`."""
    dated: set[Path] = field(default_factory=set)
    """Installed or large files, and folders of packages, for which the time and size will do."""
    listed: set[Path] = field(default_factory=set)
    """The folders whose names were read."""
    variables: set[str] = field(default_factory=set)
    """The environment variables that were read."""
    is_complete: bool = True
    """Not after another program has run, since there is no telling what that read."""

    def add_file(self, file: Path) -> None:
        """The content of `file` matters."""
        if not os.path.isfile(file) or not os.access(file, os.R_OK):  # noqa: PTH113
            self.add_sought(file)
        elif not user_code.is_own(file) or file.stat().st_size > _LARGEST_HASHED:
            self.dated.add(file)
        elif self.states.get(file, PRESENT) == PRESENT:
            self.states[file] = digest_of(file) or ABSENT

    def add_sought(self, path: Path) -> None:
        """It matters whether `path` exists."""
        self.states.setdefault(path, PRESENT if os.path.exists(path) else ABSENT)  # noqa: PTH110

    def set_digests(self, digests: Mapping[Path, str | None]) -> None:
        self.states |= {file: digest or ABSENT for file, digest in digests.items()}

    def add_generator(self, programs: Iterable[str] = ()) -> None:
        """Python, this package, Triton and `programs`, with what only the build will load."""
        package = Path(__file__).parent.parent
        self.dated |= {path for path in package.rglob("*.*") if path.suffix in (".py", ".hpp")}
        self.dated |= {Path(entry) for entry in sys.path if user_code.is_installed(Path(entry))}
        triton = importlib.util.find_spec("triton")
        tools = [sys.executable, triton and triton.origin, *map(shutil.which, programs)]
        tools += map(os.environ.get, TOOL_VARIABLES)
        self.dated |= {Path(tool).absolute() for tool in tools if tool}
        self.variables |= {*_PYTHON_VARIABLES, *TOOL_VARIABLES}

    def write(self, folder: Path) -> None:
        # Of two spellings of one path, that with a digest comes last, and so is kept.
        ordered = sorted(self.states.items(), key=lambda item: (item[1] != PRESENT, item[0]))
        states = {cmake_text.path_text(path): state for path, state in ordered}
        lists = {
            "inputs_paths": list(states),
            "inputs_dated": sorted(map(cmake_text.path_text, self.dated)),
            "inputs_listed": sorted(map(cmake_text.path_text, self.listed)),
            "inputs_variables": sorted(self.variables),
        }
        kept = {name: list(filter(cmake_text.can_hold, words)) for name, words in lists.items()}
        kept_all = kept == lists
        kept["inputs_states"] = [states[path] for path in kept["inputs_paths"]]
        kept["inputs_complete"] = ["ON" if self.is_complete and kept_all else "OFF"]
        write_atomically(folder / "inputs.cmake", cmake_text.assignments(kept))


def digest_of(file: Path) -> str | None:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None
