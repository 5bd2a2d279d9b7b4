"""Compiled GPU code."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Image:
    """One kernel for one architecture, with what it takes to launch it."""

    kind: Literal["cubin", "ptx"]
    architecture: int
    """Such as 80 or 90. From 90 up, an image serves that one chip."""
    entry: str
    threads: int
    shared_memory: int
    """Dynamic, in bytes."""
    data: bytes
    program_scratch: int = 0
    """The bytes of global memory that each program needs, as for `make_tensor_descriptor`."""
