"""Loading a built library."""

from __future__ import annotations

import ctypes
import os
from collections import defaultdict
from pathlib import Path

from ninetoothed._calling.operators import BuiltOperator
from ninetoothed._calling.shared_library import open_library
from ninetoothed._package.names import descriptor_name
from ninetoothed._package.record import find_records

# For each path, the files that have been loaded from it, by device and inode.
_loaded_files: defaultdict[Path, dict[tuple[int, int], int]] = defaultdict(dict)


class Library:
    """A built library, with one callable attribute for each of its operators."""

    def __init__(self, path: Path, operators: dict[str, BuiltOperator]) -> None:
        self.__description = f"{path}, which has {', '.join(operators)}"
        vars(self).update(operators)

    def __getattr__(self, name: str) -> BuiltOperator:
        if name.startswith("_"):
            raise AttributeError(name)
        raise AttributeError(f"there is no operator {name} in {self.__description}")

    def __repr__(self) -> str:
        return f"<library {self.__description}>"


def load(path: str | os.PathLike[str]) -> Library:
    path = Path(path).resolve()
    records = find_records(path.read_bytes())
    if not records:
        raise ValueError(f"{path} holds no NineToothed operator")
    library = open_library(_unused_spelling(path))
    operators = {}
    for record in records:
        if descriptor := getattr(library, descriptor_name(record), None):
            descriptor.restype = ctypes.c_void_p
            operators[record["name"]] = BuiltOperator(record, descriptor())
    if not operators:
        names = ", ".join(descriptor_name(record) for record in records)
        raise ValueError(f"{path} keeps its operators hidden; to be loaded, it must export {names}")
    return Library(path, operators)


def _unused_spelling(path: Path) -> str:
    """The dynamic loader knows a library by its name, and so would not see that it was rebuilt."""
    status = path.stat()
    files = _loaded_files[path]
    generation = files.setdefault((status.st_dev, status.st_ino), len(files))
    # The generation in binary, as steps that lead nowhere.
    steps = "".join("./" if digit == "1" else "/" for digit in f"{generation + 1:b}")
    return f"{path.parent}/{steps}{path.name}"
