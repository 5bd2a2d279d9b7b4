"""Values, operations and blocks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ninetoothed._errors import Origin
from ninetoothed._ir.types import Element, Shape, Type, broadcast_shapes
from ninetoothed._symbolic.expression import Expression

if TYPE_CHECKING:
    from ninetoothed._ir.builder import Builder
    from ninetoothed._ir.table import Definition


def _operator(name: str, reflected: bool = False) -> Callable[[Value, Value | float], Value]:
    def apply(self: Value, other: Value | float) -> Value:
        return self.builder.call(name, *((other, self) if reflected else (self, other)))

    return apply


@dataclass(eq=False, slots=True, repr=False)
class Value:
    """A scalar or a block. Python's operators on it add operations to its builder."""

    type: Type
    builder: Builder
    name: str = ""
    """What to call it in printed code."""

    @property
    def dtype(self) -> Element:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def is_single(self) -> bool:
        """Whether it has one element."""
        return math.prod(self.type.shape) == 1

    def named(self, name: str) -> Value:
        self.name = self.name or name
        return self

    def to(self, dtype: Element) -> Value:
        return self if dtype == self.dtype else self.builder.call("cast", self, dtype)

    def __repr__(self) -> str:
        return f"<{self.name or 'value'}: {self.type}>"

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __floordiv__, __mod__ = _operator("floor_divide"), _operator("modulo")
    __lshift__, __rshift__ = _operator("shift_left"), _operator("shift_right")
    __and__, __or__ = _operator("and"), _operator("or")
    __lt__, __gt__, __ge__ = _operator("less"), _operator("greater"), _operator("greater_equal")
    # `==` stays Python's own, so that values can be keys.
    equals, differs_from = _operator("equal"), _operator("not_equal")


@dataclass(frozen=True)
class TritonName:
    """An operand that is one of Triton's own objects, such as `tl.PropagateNan.ALL`."""

    path: str


@dataclass(frozen=True)
class Index:
    """A subscript that is only known at run time: a scalar or a block."""

    number: int
    """Which of the operation's indices it is."""
    shape: Shape = ()
    below: Expression | None = None
    """If it is a loop's counter, it lies in `[0, below)`."""
    is_consecutive: bool = False
    """Whether it rises by one from each lane to the next, along its last axis."""


@dataclass(frozen=True)
class Lanes:
    """A subscript that was left out, and so runs along one axis of the block."""

    axis: int


@dataclass(frozen=True)
class Access:
    """Which elements of a parameter an operation means, with no addresses yet."""

    parameter: int
    subscripts: tuple[int | Index | Lanes, ...]
    """One for each axis under the outermost level, or for each axis of the source."""
    shape: Shape = ()
    """The size along each of the `Lanes`."""
    in_source: bool = False

    @property
    def indices(self) -> list[Index]:
        return [subscript for subscript in self.subscripts if isinstance(subscript, Index)]

    @property
    def block_shape(self) -> Shape:
        """Of what is read or written: the lanes, broadcast with the indices."""
        return broadcast_shapes(self.shape, *(index.shape for index in self.indices))


@dataclass(eq=False, slots=True)
class Operation:
    definition: Definition
    operands: tuple[Any, ...]
    """Each is a `Value`, something known at compile time, or a tuple of those."""
    options: Mapping[str, Any]
    """Operands that go by keyword."""
    results: tuple[Value, ...]
    blocks: tuple[Block, ...] = ()
    origin: Origin | None = None
    """The user's line that it came from."""

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def access(self) -> Access:
        access: Access = self.options["access"]
        return access

    @property
    def indices(self) -> tuple[Value, ...]:
        """The values of the access's run-time subscripts."""
        indices: tuple[Value, ...] = self.options["indices"]
        return indices

    def inputs(self) -> list[Value]:
        """The values that it uses itself, leaving out those of its blocks."""
        return values_in((*self.operands, *self.options.values()))

    def deciding(self) -> list[Value]:
        """The values that say which way a branch or a loop goes."""
        if self.name == "while":
            return [self.results[0]]
        return values_in(self.operands[: {"if": 1, "for": 3}.get(self.name, 0)])

    def ties(self) -> list[Tie]:
        """One for each result of a branch or a loop."""
        ties = []
        for place, result in enumerate(self.results, -len(self.results)):
            yields = tuple(block.yields[place] for block in self.blocks)
            if self.name == "if":
                ties.append(Tie(result, yields, None))
            else:
                parameter = self.blocks[0].parameters[place]
                ties.append(Tie(result, (self.operands[place], *yields), parameter))
        return ties


@dataclass(frozen=True)
class Tie:
    """How one variable passes through a branch or a loop."""

    result: Value
    sources: tuple[Value, ...]
    """What each side of a branch yields. For a loop, its first value, and what a turn yields."""
    parameter: Value | None
    """What it is called inside a loop."""


@dataclass(eq=False, slots=True)
class Block:
    """Operations in order. They may use any value that an enclosing block has defined so far."""

    parameters: list[Value] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    yields: list[Value] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Function:
    """A block that uses nothing from outside. It is an operand, as of `reduce` or `call`."""

    name: str
    block: Block


def values_in(operands: Iterable[Any]) -> list[Value]:
    values = []
    for operand in operands:
        if isinstance(operand, Value):
            values.append(operand)
        elif isinstance(operand, tuple):
            values += values_in(operand)
    return values


def walk(operations: Iterable[Operation]) -> Iterator[Operation]:
    """Each operation, and then those inside it."""
    for operation in operations:
        yield operation
        for block in operation.blocks:
            yield from walk(block.operations)


def producers_in(block: Block) -> dict[Value, Operation]:
    return {result: each for each in walk(block.operations) for result in each.results}
