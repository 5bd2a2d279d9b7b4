"""What a back end compiles."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

from ninetoothed._errors import Origin


@dataclass(frozen=True)
class KernelArgument:
    name: str
    type: str
    """As in a Triton signature: `*fp16`, `i32`, `fp32`."""
    divisibility: int = 1
    """What the value, or a pointer's address, is a multiple of."""


@dataclass(frozen=True)
class KernelSource:
    """A Python module that imports only Triton, and the `@triton.jit` function in it to compile.

    The function has no constexpr parameters: all constants are in the text.
    """

    name: str
    text: str
    arguments: tuple[KernelArgument, ...]
    num_warps: int = 4
    num_stages: int = 3
    exact_arithmetic: bool = False
    """Keep subnormals, and never fuse a multiplication with an addition."""
    origins: tuple[Origin | None, ...] = field(default=(), compare=False, repr=False)
    """For each line of the text, the user's line that it came from."""

    @cached_property
    def digest(self) -> str:
        """Identifies the content. Origins are left out, so that it is the same in any folder."""
        return hashlib.sha256(repr(self).encode()).hexdigest()

    def origin_of(self, line: int) -> Origin | None:
        return self.origins[line - 1] if 0 < line <= len(self.origins) else None
