"""Errors that are the user's to fix, and the places in their source that they point to."""

from __future__ import annotations

import linecache
import warnings
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Origin:
    """A line of the user's source."""

    file: str
    line: int

    def show(self) -> str:
        """Quote the line as a traceback would."""
        text = linecache.getline(self.file, self.line).strip()
        place = f'  File "{self.file}", line {self.line}'
        return f"{place}\n    {text}" if text else place


class UserError(Exception):
    """A mistake in a kernel, a grid or a command. It is shown without our own traceback."""

    def __init__(self, message: str, origin: Origin | None = None) -> None:
        super().__init__(message, origin)
        self.message = message
        self.origin = origin

    def __str__(self) -> str:
        return f"{self.message}\n{self.origin.show()}" if self.origin else self.message


class KernelError(UserError, ValueError):
    """A kernel that cannot be compiled as it is written."""


class TooLargeError(KernelError):
    """A kernel that is sound, but needs more of something than a GPU has."""


class KernelWarning(UserWarning):
    """A kernel that has a meaning, but probably not the one that its author wanted."""

    __module__ = "ninetoothed"


@dataclass(frozen=True)
class Trap:
    """What a `KernelWarning` is to say, and at which line."""

    message: str
    origin: Origin

    def warn(self) -> None:
        file, line = self.origin.file, self.origin.line
        warnings.warn_explicit(self.message, KernelWarning, file, line, registry=_shown)


_shown: dict[Any, Any] = {}
"""Python's record of the warnings so far, with which it shows each one once."""
