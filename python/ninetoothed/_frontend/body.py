"""A translated application: Triton statements, with its uses of parameters left abstract.

Each variant of a kernel fills in the addresses and masks in its own way.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ninetoothed._errors import Origin
from ninetoothed._symbolic.expression import Expression


@dataclass(frozen=True)
class Index:
    """A subscript that is only known at run time: a scalar or a block."""

    name: str
    below: Expression | None = None
    """If it is a loop's counter, what it lies in `[0, below)` of."""


@dataclass(frozen=True)
class Lanes:
    """A subscript that was left out, and so runs along one axis of the block."""

    axis: int


@dataclass(frozen=True)
class Access:
    parameter: int
    subscripts: tuple[int | Index | Lanes, ...]
    """One for each axis under the outermost level, or for each axis of the source."""
    shape: tuple[int, ...] = ()
    """The number of lanes along each axis of the block: powers of two."""
    in_source: bool = False


@dataclass(frozen=True)
class Statement:
    origin: Origin | None = field(repr=False)


@dataclass(frozen=True)
class Line(Statement):
    text: str

    def parse(self) -> ast.stmt:
        return ast.parse(self.text).body[0]


@dataclass(frozen=True)
class Suite(Statement):
    header: str
    statements: Sequence[Statement]
    is_loop: bool = False

    def parse_loop(self) -> ast.stmt:
        """The header of a loop, with an empty body."""
        return ast.parse(f"{self.header}: pass").body[0]


@dataclass(frozen=True)
class Load(Statement):
    target: str
    access: Access


@dataclass(frozen=True)
class Store(Statement):
    value: str
    """The name of a value that already has the element type."""
    access: Access


@dataclass(frozen=True)
class Offsets(Statement):
    target: str
    access: Access
    dimension: int | None


@dataclass(frozen=True)
class SizeQuery(Statement):
    target: str
    size: Expression
    of_source: bool


@dataclass(frozen=True)
class SourceQuery(Statement):
    target: str
    parameter: int
    kind: Literal["pointer", "stride", "scalar"]
    dimension: int = 0


@dataclass(frozen=True)
class Body:
    statements: Sequence[Statement]
    functions: Sequence[Statement]
    """Definitions that go before the kernel."""
    names: frozenset[str]
    """Every name that is taken."""
    triton_calls: frozenset[str]
    """The names of the Triton functions that it calls."""

    def walk(self) -> Iterator[Statement]:
        return walk(self.statements)


def assigned_names(statements: Sequence[Statement]) -> Iterator[str]:
    """A name for each place where a line or a loop assigns one."""
    for statement in walk(statements):
        if isinstance(statement, Line):
            nodes = ast.walk(statement.parse())
        elif isinstance(statement, Suite) and statement.is_loop:
            nodes = ast.walk(statement.parse_loop())
        else:
            continue
        yield from (x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store))


def may_store(statements: Sequence[Statement]) -> bool:
    return any(
        isinstance(x, Store)
        or (isinstance(x, Line) and ("store(" in x.text or "atomic_" in x.text))
        for x in walk(statements)
    )


def walk(statements: Sequence[Statement]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        if isinstance(statement, Suite):
            yield from walk(statement.statements)
