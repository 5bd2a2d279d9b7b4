"""What the passes of one variant share: its assumptions, and the arguments that it needs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ninetoothed._dtypes import DataType
from ninetoothed._errors import KernelError
from ninetoothed._ir.builder import Builder
from ninetoothed._ir.nodes import Access, Value
from ninetoothed._ir.types import INT32, INT64, Element, Pointer, Type, is_integer
from ninetoothed._launch.launch import Address, Device, FirstProgram, ScalarValue, stride_of
from ninetoothed._passes.addressing import Addressing, with_lanes_for_indices
from ninetoothed._passes.alignment import VECTOR_BYTES, divisors_for
from ninetoothed._passes.assumptions import Assumptions
from ninetoothed._passes.indices import Indices
from ninetoothed._passes.retile import RetiledAddressing
from ninetoothed._passes.variables import JaggedLength, JaggedStart, Subscript, at_longest
from ninetoothed._passes.windows.indices import WindowIndices
from ninetoothed._symbolic.expression import Expression, constant, equal, less, variable

if TYPE_CHECKING:
    from ninetoothed._passes.program import Program


@dataclass(frozen=True)
class Argument:
    """A parameter of the Triton kernel."""

    value: Value
    passed: tuple[Expression, ...]
    """What the launcher passes: one value, or several for a tensor descriptor."""
    divisibility: int = 1


class Lowering:
    def __init__(self, program: Program, assumptions: Assumptions, device: Device) -> None:
        self.program = program
        self.assumptions = assumptions
        self.device = device
        self.addressing = (RetiledAddressing if assumptions.tiles else Addressing)(
            program, assumptions
        )
        self.builder = Builder()
        self._divisors: dict[Expression, int] = {}
        self.indices = Indices(
            self.builder, INT64 if assumptions.bits == 64 else INT32, self._define
        )
        # An aligned pooling divides once a vector, and Triton would move longer code's results
        # through shared memory.
        if assumptions.bits == 32 and program.images and (program.dots or not assumptions.aligned):
            self.indices = WindowIndices(self.builder, self._define, self._divisors)
        self.indices.hoists_lanes = bool(program.loops) and assumptions.pieces is None
        self.tile = self.builder.value(Type(self.indices.dtype), "tile_id")
        """In a persistent variant, what stands in for the program's id."""
        self.descriptors: dict[Any, Argument] = {}
        self._direct: dict[Expression, Value] = {}
        """The arguments that are passed as they are: pointers and scalars."""

    def outside_values(self) -> Iterator[Value]:
        """Those that the body uses before the last step defines them."""
        yield from (*self.parameters(), self.tile)
        yield from (x for each in self.indices.prologue.operations for x in each.results)

    def parameters(self) -> list[Value]:
        descriptors = (each.value for each in self.descriptors.values())
        return [*descriptors, *self._direct.values(), *self.indices.arguments.values()]

    def arguments(self) -> list[Argument]:
        """Each hint for the compiler comes with its guard."""
        arguments = list(self.descriptors.values())
        for passed, value in (self._direct | self.indices.arguments).items():
            divisor = self._divisors.get(passed, 1)
            arguments.append(Argument(value, (passed,), divisor))
            if divisor > 1:
                description = f"{self._describe(passed)} is a multiple of {divisor}"
                self.addressing.require(equal(passed % divisor, 0), description)
            is_index = passed in self.indices.arguments and passed not in self.indices.reciprocals
            if is_index and value.dtype == INT32:
                self.addressing.require_small(passed)
        return arguments

    def pointer(self, parameter: int) -> Value:
        name, dtype = (
            self.program.kernel.parameters[parameter],
            self.program.element_type(parameter),
        )
        return self.pass_directly(Address(parameter), f"{name}_pointer", Pointer(dtype))

    def scratch(self, number: int, dtype: DataType) -> Value:
        """The pointer of an array that a step takes after the kernel's own parameters."""
        return self.pass_directly(
            Address(len(self.program.layouts) + number), "parts", Pointer(dtype)
        )

    def scalar(self, parameter: int) -> Value:
        name, dtype = (
            self.program.kernel.parameters[parameter],
            self.program.element_type(parameter),
        )
        return self.pass_directly(ScalarValue(parameter), name, dtype)

    def fill(self, parameter: int) -> Value:
        """What a masked position reads as."""
        other = self.program.layouts[parameter].other or 0
        return self.builder.constant(other, self.program.element_type(parameter))

    def load(self, parameter: int, address: Value, mask: Value | None, **options: Any) -> Value:
        builder, dtype = self.builder, self.program.element_type(parameter)
        if mask is None:
            return builder.load(address, **options)
        if is_integer(dtype) and dtype.size < 4 and self.program.layouts[parameter].other:
            # Triton packs these into words with their signs extended, which spoils the neighbours.
            loaded = builder.load(address, mask=mask, other=builder.constant(0, dtype), **options)
            return loaded | builder.call(
                "where", mask, builder.constant(0, dtype), self.fill(parameter)
            )
        return builder.load(address, mask=mask, other=self.fill(parameter), **options)

    def align_address(self, parameter: int) -> None:
        self._divisors[variable(Address(parameter))] = VECTOR_BYTES

    def align(self, access: Access, conditions: Iterable[Expression]) -> None:
        """Ask for what lets this access use 16-byte instructions, if anything would."""
        offset = with_lanes_for_indices(self.addressing.place(access).offset, access)
        conditions = [with_lanes_for_indices(each, access) for each in conditions]
        self.align_offset(access.parameter, offset, conditions)

    def align_offset(
        self, parameter: int, offset: Expression, conditions: Iterable[Expression]
    ) -> bool:
        """Whether anything would."""
        needed = divisors_for(offset, conditions, self.program.element_type(parameter).size)
        if needed is not None:
            self.align_address(parameter)
            for value, divisor in needed.items():
                self._divisors[value] = max(divisor, self._divisors.get(value, 1))
        return needed is not None

    def pass_directly(
        self, key: Address | ScalarValue | FirstProgram, name: str, dtype: Element
    ) -> Value:
        if (passed := variable(key)) not in self._direct:
            self._direct[passed] = self.builder.value(Type(dtype), name)
        return self._direct[passed]

    def _describe(self, value: Expression) -> str:
        names = self.program.kernel.parameters
        key: Any = min(value.variables, key=repr, default=None)
        parameter = getattr(getattr(key, "group", key), "parameter", len(names))
        kind = type(key).__name__.removeprefix("Group").lower()
        owner = names[parameter] if parameter < len(names) else "a jagged tensor"
        return f"{'the' if kind == 'address' else 'a'} {kind} of {owner}"

    def _define(self, key: Any) -> Value:
        if isinstance(key, JaggedStart | JaggedLength):
            return self._jagged_bound(key)
        if self.assumptions.persistent:
            return self.tile
        if self.assumptions.any_count and not self.program.sees_grid:
            return (
                self.pass_directly(FirstProgram(), "first_program", INT64)
                + self.builder.program_id()
            )
        return self.builder.program_id()

    def _jagged_bound(self, key: JaggedStart | JaggedLength) -> Value:
        program, parameter = self.program, key.parameter
        layout, name = program.layouts[parameter], program.kernel.parameters[parameter]
        position, _ = self.addressing.outer_position(parameter)
        inner = {axis: variable(Subscript(0)) for axis in layout.inner_axes}
        inner |= {axis: constant(0) for axis in layout.inner_axes if axis.size == 1}
        trace = layout.trace(position | inner, lambda x: at_longest(program.sizes(parameter, x)))
        batch = trace.indices[layout.source[0]]
        if Subscript(0) in batch.variables:
            raise KernelError(
                f"the batch of the jagged tensor `{name}` must be tiled by 1, "
                "and stay in the outermost level"
            )
        bounds = program.jagged[parameter]
        pointer = self.pass_directly(Address(bounds), f"{name}_bounds", Pointer(INT64))
        exists = self.indices.conjunction(
            [less(batch, program.sizes(parameter, layout.source[0].size))]
        )
        row = pointer + self.indices.value(batch * stride_of(bounds, 0))
        start = self.builder.load(row, mask=exists, other=0)
        if isinstance(key, JaggedStart):
            return start
        return self.builder.load(row + 1, mask=exists, other=0) - start
