"""Writes the kernel around an application: its arguments, its loads and its stores."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence

from ninetoothed._dtypes import DataType
from ninetoothed._frontend.builder import Names
from ninetoothed._frontend.values import literal
from ninetoothed._specialize.alignment import VECTOR_BYTES
from ninetoothed._specialize.elementwise.application import Application, Operand
from ninetoothed._specialize.launch import (
    Address,
    Device,
    Guard,
    ScalarValue,
    Variant,
    WalkAxis,
    WalkCount,
    WalkRank,
    WalkStride,
)
from ninetoothed._specialize.source import IMPORTS, KernelArgument, KernelSource
from ninetoothed._symbolic.expression import Expression, at_most, constant, equal, less, variable

COUNT = variable(WalkCount(), 1)
RANK = variable(WalkRank(), 1)

MAX_RANK = 16


def size(position: int) -> Expression:
    return variable(WalkAxis("size", position), 1)


def stride(operand: Operand, position: int) -> Expression:
    return variable(WalkStride(operand.parameter, position))


def step(operand: Operand, position: int) -> Expression:
    """An offset is the sum of the steps, each times the index divided by all faster sizes.

    So no remainders are needed, and an array that is dense across an axis has a step of 0 there.
    The terms may wrap in 32 bits, though their sum does not.
    """
    if position == 0:
        return stride(operand, 0)
    spanned = size(position - 1) * stride(operand, position - 1)
    return (stride(operand, position) - spanned) * less(position, RANK)


def address(operand: Operand) -> Expression:
    return variable(Address(operand.parameter))


def divides(divisor: Expression | int, value: Expression) -> Expression:
    return equal(value % divisor, 0)


def count_of(total: Expression, part: int) -> Expression:
    return (total + (part - 1)) // part


def vector_length(application: Application) -> int:
    """One length for all operands, so that their blocks are laid out alike over the threads."""
    return VECTOR_BYTES // max(x.size for each in application.operands for x in each.storages)


class Writer:
    """The block of each operand is in the variable `block(operand)`."""

    def __init__(self, application: Application) -> None:
        self._application = application
        self.suffix = ""
        """Ends the names of the blocks."""
        self._names = Names(application.body.names)
        self._function = self._names.fresh("application")
        self._argument_names = Names()
        self._arguments: dict[tuple[Expression, str, int], KernelArgument] = {}
        self._guards: list[Guard] = []
        self._lines: list[str] = []
        self._depth = 1

    def line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    @contextlib.contextmanager
    def suite(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        self._depth += 1
        yield
        self._depth -= 1

    def require(self, condition: Expression, description: str) -> None:
        if condition != 1:
            self._guards.append(Guard(condition, description))

    def require_rank(self, most: int) -> None:
        self.require(at_most(RANK, most), f"the arrays merge to at most {most} axes")

    def require_flat(self) -> None:
        self.require(equal(RANK, 1), "the arrays merge to one axis")
        for operand in self._application.operands:
            self.require(equal(stride(operand, 0), 1), f"{self.name_of(operand)} is contiguous")

    def name_of(self, operand: Operand) -> str:
        """For a guard's description."""
        return self._application.parameters[operand.parameter].name

    def block(self, operand: Operand) -> str:
        return f"block_{operand.parameter}{self.suffix}"

    def argument(self, value: Expression, wish: str, kind: str = "i32", multiple: int = 1) -> str:
        key = (value, kind, multiple)
        if key not in self._arguments:
            name = self._argument_names.fresh(wish)
            self._arguments[key] = KernelArgument(name, kind, multiple)
        return self._arguments[key].name

    def step(self, operand: Operand, position: int) -> str:
        return self.argument(step(operand, position), f"step_{operand.parameter}_{position}", "u32")

    def quotient(self, dividend: str, position: int) -> str:
        """An unsigned index divided by the size of an axis. Past the last axis it is 0."""
        multiplier, shift = (
            self.argument(variable(WalkAxis(name, position), 0), f"{name}_{position}", "u32")
            for name in ("multiplier", "shift")
        )
        return f"tl.umulhi({dividend}, {multiplier}) >> {shift}"

    def offsets(self, operands: Sequence[Operand], index: str, rank: int) -> dict[Operand, str]:
        """Work out an offset for each element, for a walk of at most `rank` axes."""
        quotient = f"{index}_quotient"
        names = {operand: f"{index}_offset_{operand.parameter}" for operand in operands}
        self.line(f"{quotient} = {index}.to(tl.uint32)")
        for operand, name in names.items():
            self.line(f"{name} = {quotient} * {self.step(operand, 0)}")
        # A call pays for about as many axes as it has.
        for first, end in itertools.pairwise((*(x for x in (1, 2, 3, 4, 8) if x < rank), rank)):
            with self.suite(f"if {self.argument(RANK, 'rank')} > {first}"):
                for position in range(first, end):
                    self.line(f"{quotient} = {self.quotient(quotient, position - 1)}")
                    for operand, name in names.items():
                        self.line(f"{name} += {quotient} * {self.step(operand, position)}")
        return {operand: f"{name}.to(tl.int32)" for operand, name in names.items()}

    def load(
        self,
        operand: Operand,
        offset: str,
        mask: str | None = None,
        length: int = 1,
        skipped: Expression | int = 0,
        target: str | None = None,
    ) -> None:
        """The elements lie in aligned runs of `length`, at offsets that start after `skipped`."""
        for storage in self._storages(operand):
            place = f"{self._pointer(operand, storage, length, skipped)} + ({offset})"
            widened = "" if storage == operand.dtype else f".to({literal(operand.dtype)})"
            self.line(f"{target or self.block(operand)} = tl.load({place}{_mask(mask)}){widened}")

    def store(
        self,
        operand: Operand,
        offset: str,
        mask: str | None = None,
        length: int = 1,
        skipped: Expression | int = 0,
    ) -> None:
        for storage in self._storages(operand):
            place = f"{self._pointer(operand, storage, length, skipped)} + ({offset})"
            narrowed = "" if storage == operand.dtype else f".to({literal(storage)})"
            self.line(f"tl.store({place}, {self.block(operand)}{narrowed}{_mask(mask)})")

    def apply(self, shape: tuple[int, ...]) -> None:
        application = self._application
        values = [str(shape), *(self.block(operand) for operand in application.inputs)]
        values += (self._scalar(index) for index in application.scalars)
        results = ", ".join(self.block(operand) for operand in application.outputs)
        self.line(f"{results} = {self._function}({', '.join(values)})")

    def elementwise(self, index: str, lanes: int, rank: int) -> None:
        """Load, apply and store, with a mask for each element. A rank of 0 is for flat arrays."""
        application = self._application
        inside = f"{index} < {self.argument(COUNT, 'count')}"
        offsets = self.offsets(application.operands, index, rank) if rank else {}
        for operand in application.inputs:
            self.load(operand, offsets.get(operand, index), inside)
        self.apply((lanes,))
        for operand in application.outputs:
            self.store(operand, offsets.get(operand, index), inside)

    def variant(self, name: str, device: Device, programs: Expression, warps: int) -> Variant:
        application = self._application
        kernel = self._names.fresh(f"{application.name}_{name}")
        signature = ", ".join(argument.name for argument in self._arguments.values())
        own = ("", "@triton.jit", f"def {kernel}({signature}):", *self._lines)
        lines = IMPORTS + application.definitions(self._names, self._function)
        lines += ((text, None) for text in own)
        source = KernelSource(
            kernel,
            "".join(f"{text}\n" for text, _ in lines),
            tuple(self._arguments.values()),
            num_warps=warps if device == "cuda" else 1,
            num_stages=1,
            exact_arithmetic=application.exact_arithmetic,
            origins=tuple(origin for _, origin in lines),
        )
        values = tuple(value for value, _, _ in self._arguments)
        return Variant(name, device, source, values, tuple(self._guards), programs=programs)

    def _pointer(
        self, operand: Operand, storage: DataType, length: int, skipped: Expression | int
    ) -> str:
        """Rounded down to a vector, so that its hint is true even where it is not used."""
        alignment = length * storage.size if length > 1 else 1
        value = (address(operand) + skipped * storage.size) // alignment * alignment
        wish = f"{'aligned_' * (length > 1)}pointer_{operand.parameter}"
        return self.argument(value, wish, f"*{storage.short_name}", alignment)

    def _scalar(self, index: int) -> str:
        dtype = self._application.parameters[index].dtype
        assert dtype is not None
        return self.argument(variable(ScalarValue(index)), f"scalar_{index}", dtype.short_name)

    def _storages(self, operand: Operand) -> Iterator[DataType]:
        """Opens a branch for each type that the operand may have in memory."""
        if operand.size == constant(operand.storages[0].size):
            yield operand.storages[0]
            return
        bytes_ = self.argument(operand.size, f"bytes_{operand.parameter}")
        for index, storage in enumerate(operand.storages):
            test = f"{'elif' if index else 'if'} {bytes_} == {storage.size}"
            with self.suite("else" if storage == operand.storages[-1] else test):
                yield storage


def _mask(mask: str | None) -> str:
    return f", mask={mask}" if mask else ""
