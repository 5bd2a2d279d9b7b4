"""The state of a translation, and the step from meanings to IR."""

from __future__ import annotations

import abc
import contextlib
import enum
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from ninetoothed._dtypes import DataType
from ninetoothed._errors import KernelError, Origin, Trap
from ninetoothed._frontend import triton_objects
from ninetoothed._frontend.function import Function
from ninetoothed._frontend.kernel import Kernel
from ninetoothed._frontend.meanings import (
    Extent,
    Held,
    Items,
    Level,
    Meaning,
    Precise,
    Range,
    Static,
    Unknown,
    Variable,
    View,
    are_same,
    from_python,
    held,
    is_static,
    number_in,
    settled,
    to_python,
)
from ninetoothed._frontend.parameters import Binding, Parameters
from ninetoothed._ir import table
from ninetoothed._ir.builder import Builder
from ninetoothed._ir.nodes import Operation, Value, walk
from ninetoothed._ir.rules import describe
from ninetoothed._ir.types import FLOAT32, FLOAT64, Element, Pointer, Type, is_float
from ninetoothed._symbolic.symbol import Symbol

MAX_STEPS = 20_000
"""How many statements, and items of comprehensions, a kernel may unroll and inline into."""


class NeedsConstantError(KernelError):
    """A mistake that may go away if an enclosing loop is unrolled."""


class Exit(enum.IntEnum):
    """How a path leaves the statements that it is in."""

    NONE = 0
    CONTINUE = 1
    BREAK = 2
    RETURN = 3


@dataclass
class Path:
    """What holds at one point of a body."""

    meanings: dict[Variable, Meaning] = field(default_factory=dict)
    exits: frozenset[Exit] = frozenset({Exit.NONE})
    """With several, the scope's `exit` says at run time which was taken."""

    def copy(self) -> Path:
        return Path(dict(self.meanings), self.exits)

    def current(self, meaning: Meaning) -> Meaning:
        """With the items that each list has by now."""
        if not isinstance(meaning, Items):
            return meaning
        latest = self.meanings.get(meaning.place, meaning) if meaning.place else meaning
        if not isinstance(latest, Items):
            return latest
        return Items(tuple(map(self.current, latest.items)), meaning.place)


@dataclass
class Scope:
    """One call of a function."""

    function: Function
    depth: int = 0
    """How many calls lead to it."""
    variables: dict[str, Variable] = field(default_factory=dict)
    borrowed: set[Variable] = field(default_factory=set)
    """Those that belong to a caller."""
    exit: Variable = field(default_factory=lambda: Variable("exit"))
    result: Variable = field(default_factory=lambda: Variable("result", "the result"))
    read: set[Variable] = field(default_factory=set)
    overwritten: dict[Variable, Origin] = field(default_factory=dict)
    """Where a variable that had been read was first assigned, with a plain `=`."""


@dataclass(frozen=True)
class Mark:
    """A point in the translation that it can go back to."""

    path: Path
    position: int
    steps: int


class Context(abc.ABC):
    def __init__(self, kernel: Kernel, binding: Binding) -> None:
        self.kernel = kernel
        self.binding = binding
        self.builder = Builder()
        self.builder.origin = kernel.application.origin
        self.parameters = Parameters(kernel, binding, self.builder)
        self.scope = Scope(kernel.application)
        self.path = Path()
        self.traps: dict[Trap, None] = {}
        self.traps_if_read: dict[Variable, Trap] = {}
        """Those that only matter if the variable is read before it is assigned again."""
        self.assignments: list[Variable] = []
        """Each variable that has been assigned, in order. It shows what a helper changed."""
        self.changes_lists = False
        self.merged_lists: set[Variable | None] = set()
        """Those that a variable holds on one path only, and so would not show a change to."""
        self._steps = 0

    @abc.abstractmethod
    def choose(
        self, condition: Value, then: Callable[[], Meaning], otherwise: Callable[[], Meaning]
    ) -> Meaning:
        """`then() if condition else otherwise()`, at run time."""

    @abc.abstractmethod
    def function(self, python: Any, parameters: Iterable[Type]) -> Any:
        """A user's function as an operand, for a Triton function that will call it."""

    def error(self, message: str) -> KernelError:
        return KernelError(message, self.builder.origin)

    def needs_constant(self, message: str) -> KernelError:
        return NeedsConstantError(message, self.builder.origin)

    def trap(self, message: str) -> Trap:
        return Trap(message, self.builder.origin or self.kernel.application.origin)

    def warn(self, message: str) -> None:
        self.traps[self.trap(message)] = None

    def count_step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise self.too_long()

    def too_long(self) -> KernelError:
        return self.error(
            f"unrolled and inlined, the kernel goes past the limit of {MAX_STEPS:,} statements "
            "here: loop with `range`"
        )

    @property
    def operations(self) -> list[Operation]:
        """Of the block that is being written."""
        return self.builder.open_blocks[-1].operations

    @property
    def is_conditional(self) -> bool:
        """Whether this point is inside a run-time branch or loop."""
        return len(self.builder.open_blocks) > 1

    def mark(self) -> Mark:
        return Mark(self.path.copy(), len(self.operations), self._steps)

    def rewind(self, mark: Mark) -> None:
        del self.operations[mark.position :]
        self.path, self._steps = mark.path.copy(), mark.steps

    def has_effect(self, effect: table.Effect, start: int, end: int | None = None) -> bool:
        """Of the operations between two positions in the open block."""
        return any(effect in x.definition.effects for x in walk(self.operations[start:end]))

    def wrap(self, value: Any, path: str | None = None) -> Meaning:
        value = self.kernel.snapshot.contents(value)
        if isinstance(value, Symbol):
            return self.parameters.amount(None, value, of_source=True)
        if type(value) in (tuple, list):
            return Items(tuple(map(self.wrap, value)))
        return from_python(value, path)

    def compute(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Meaning:
        """Run Python on compile-time values. Whatever it raises is the user's mistake."""
        try:
            result = function(*arguments, **keywords)
            if is_lazy := isinstance(result, zip | enumerate | reversed | range):
                result = tuple(itertools.islice(result, MAX_STEPS + 1))
        except Exception as error:
            raise self.error(f"{type(error).__name__}: {error}") from None
        if is_lazy and len(result) > MAX_STEPS:
            raise self.too_long()
        return self.wrap(result)

    def constant(self, meaning: Meaning, what: str) -> Any:
        if not is_static(meaning := settled(meaning)):
            raise self.needs_constant(
                f"{what} must be known at compile time here: use a constant, and do not change it "
                "in a run-time branch or loop"
            )
        return to_python(meaning)

    def integer(self, meaning: Meaning, what: str) -> int:
        number = self.constant(meaning, what)
        if not isinstance(number, int):
            raise self.error(f"{what} must be an integer, not {describe(number)}")
        return number

    def loaded(self, meaning: Meaning) -> Meaning:
        """With each block of a parameter read now, whatever is stored afterwards."""
        if isinstance(meaning, Items):
            loaded = Items(tuple(map(self.loaded, meaning.items)), meaning.place)
            if meaning.place and not are_same(loaded, meaning):
                self.path.meanings[meaning.place] = loaded
            return loaded
        is_block = isinstance(meaning, View) and self.parameters.is_block(meaning)
        return self.parameters.read(meaning) if is_block and isinstance(meaning, View) else meaning

    def value(self, meaning: Meaning) -> Value:
        operand = self.operand(held(meaning))
        if not isinstance(operand, Value):
            what = (
                "a tuple"
                if isinstance(operand, tuple)
                else f"`{getattr(operand, 'name', operand)}`"
            )
            raise self.error(f"this needs a number or a block, not {what}")
        return operand

    def converted(self, meaning: Meaning, dtype: Element) -> Value:
        """A Python float loses nothing on the way to float64."""
        if (number := number_in(meaning)) is not None:
            return self.builder.constant(number, dtype)
        is_kept = isinstance(meaning, Precise) and dtype == FLOAT64
        return (
            meaning.value
            if is_kept and isinstance(meaning, Precise)
            else self.value(meaning).to(dtype)
        )

    def operand(self, meaning: Meaning, in_float64: bool = False) -> Any:
        """As an operation takes it. `in_float64` applies to what came from Python's floats."""
        if in_float64 and is_python_float(meaning):
            return self.converted(meaning, FLOAT64)
        match meaning:
            case Value():
                return meaning
            case Precise(value):
                return value.to(FLOAT32)
            case Held(number, dtype):
                return self.builder.constant(number, dtype)
            case View():
                return self.parameters.read(meaning)
            case Extent():
                return self.parameters.size(meaning)
            case Items(items):
                return tuple(self.operand(item, in_float64) for item in items)
            case Static():
                return triton_objects.operand_for(meaning)
            case Unknown(reason):
                raise self.needs_constant(reason)
            case Level():
                raise self.error(
                    "this `.dtype` is a deeper level, not an element type: add another `.dtype`"
                )
            case Range():
                raise self.error("a `range` with run-time bounds can only be looped over")
        raise self.error("this method must be called: add `()`")

    def apply(self, name: str, *arguments: Meaning, **keywords: Meaning) -> Meaning:
        """Add an operation of the table, or an opaque call."""
        arguments = tuple(map(self.loaded, arguments))
        keywords = {keyword: self.loaded(each) for keyword, each in keywords.items()}
        given = (*arguments, *keywords.values())
        floats = {dtype for dtype in map(_own_dtype, given) if dtype and is_float(dtype)}
        effects = table.find(name).effects
        if any(map(is_python_float, given)) or name == "divide":
            is_precise = self.binding.has_float64 and not floats and not effects
            if is_precise or (FLOAT64 in floats and table.VISIBLE not in effects):
                position = len(self.operations)
                # Some functions take only float32.
                with contextlib.suppress(KernelError):
                    return self._in_float64(name, arguments, keywords, is_precise)
                del self.operations[position:]
        options = {keyword: self.operand(each) for keyword, each in keywords.items()}
        return _packed(self.builder.emit(name, [*map(self.operand, arguments)], None, options))

    def _in_float64(
        self,
        name: str,
        arguments: tuple[Meaning, ...],
        keywords: dict[str, Meaning],
        is_precise: bool,
    ) -> Meaning:
        operands = [self.operand(each, in_float64=True) for each in arguments]
        if name == "divide":
            operands[0] = self.converted(arguments[0], FLOAT64)
        options = {keyword: self.operand(each, True) for keyword, each in keywords.items()}
        results = self.builder.emit(name, operands, None, options)
        return _packed([Precise(x) if is_precise and x.dtype == FLOAT64 else x for x in results])


def is_python_float(meaning: Meaning) -> bool:
    return isinstance(meaning, Precise) or isinstance(number_in(meaning), float)


def _own_dtype(meaning: Meaning) -> Element | None:
    """The dtype that an operand has, points to or names, unless it only counts as float32."""
    match meaning:
        case Value(Type(Pointer(dtype))) | Value(Type(dtype)) | Static(DataType() as dtype):
            return dtype
        case Held(_, dtype) if dtype != FLOAT32:
            return dtype
    return None


def _packed(results: Iterable[Meaning]) -> Meaning:
    results = tuple(results)
    return results[0] if len(results) == 1 else Items(results) if results else Static(None)
