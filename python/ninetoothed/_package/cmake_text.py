"""Lists of strings, written for CMake to include."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ninetoothed._errors import UserError

# What no escape gets through CMake's lists and build files. The range is bytes that are not UTF-8.
_UNTRACKABLE = re.compile(r"[;|\\\0\r\n\udc80-\udcff]|\$<")


def assignments(variables: Mapping[str, Sequence[str]]) -> str:
    return "".join(
        f"set({name} {' '.join(map(quote, words))})\n" for name, words in variables.items()
    )


def path_text(path: Path) -> str:
    """With no `..`, since Ninja refuses a dependency that is spelt in two ways."""
    if ".." in path.parts:
        # Not by `normpath`, which is wrong after a symbolic link.
        end = len(path.parts) - path.parts[::-1].index("..")
        path = Path(*path.parts[:end]).resolve().joinpath(*path.parts[end:])
    return str(path)


def can_hold(text: str) -> bool:
    return _obstacle(text) is None


def quote(text: str) -> str:
    if obstacle := _obstacle(text):
        raise UserError(f"CMake cannot keep track of {text!r}, as it has {obstacle}. Rename it.")
    return '"' + text.translate({ord(letter): f"\\{letter}" for letter in '"$'}) + '"'


def _obstacle(text: str) -> str | None:
    if found := _UNTRACKABLE.search(text):
        return repr(found[0])
    return "a lone bracket" if text.count("[") != text.count("]") else None
