"""Writes a program's statements as Triton code, and collects the arguments that they need."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ninetoothed._errors import KernelError
from ninetoothed._frontend import body
from ninetoothed._frontend.body import Access, Index
from ninetoothed._frontend.builder import Builder, Names
from ninetoothed._frontend.values import typed_literal
from ninetoothed._specialize.addressing import Addressing
from ninetoothed._specialize.alignment import VECTOR_BYTES, divisors_for
from ninetoothed._specialize.assumptions import Assumptions
from ninetoothed._specialize.barriers import statements_after_barriers
from ninetoothed._specialize.comparisons import without_settled_comparisons
from ninetoothed._specialize.launch import Address, Device, FirstProgram, ScalarValue
from ninetoothed._specialize.printer import Printer
from ninetoothed._specialize.program import Program
from ninetoothed._specialize.source import KernelArgument, Lines
from ninetoothed._specialize.stretching import Stretch, stretch_of
from ninetoothed._specialize.variables import (
    JaggedLength,
    JaggedStart,
    Subscript,
    at_longest,
    lanes_of,
    stride_of,
)
from ninetoothed._symbolic.expression import Expression, constant, equal, less, substitute, variable

Arguments = dict[KernelArgument, tuple[Expression, ...]]
"""What the launcher passes for each argument: one value, or several for a tensor descriptor."""


class Writer:
    """Loads and stores go through masked blocks of pointers. Subclasses have other ways."""

    def __init__(self, program: Program, assumptions: Assumptions, device: Device) -> None:
        self.program = program
        self.assumptions = assumptions
        self.addressing = Addressing(program, assumptions)
        self.builder = Builder(program.kernel.application.origin)
        self.builder.names = Names(program.body.names)
        self.names = program.kernel.parameters
        self.direct: dict[Expression, KernelArgument] = {}
        """The arguments that are passed as they are: pointers and scalars."""
        self.computed: dict[Expression, str] = {}
        self.addressed: dict[Access, None] = {}
        self.tile_id = self.builder.names.fresh("tile_id") if assumptions.persistent else None
        """The variable that stands in for the program's id."""
        self.statements = program.body.statements
        if assumptions.whole_tiles:
            self.statements = without_settled_comparisons(program, self.addressing)
        self.barriers: set[int] = set()
        if device == "cuda":
            self.barriers = statements_after_barriers(self.statements, program.dtypes)

    def printer(self) -> Printer:
        return Printer(self.builder, self.assumptions.bits, self.computed, self._definition)

    def function_body(self, masked: bool) -> Lines:
        printer = self.printer()
        lines = self.lines(self.statements, printer, masked)
        return [*((text, None) for text in printer.prologue), *lines]

    def divisors(self, is_masked: bool) -> dict[Expression, int]:
        """What each argument must be a multiple of, for the code written so far."""
        divisors: dict[Expression, int] = {}
        for access in self.addressed if self.assumptions.aligned else ():
            parameter, place = access.parameter, self.addressing.place(access)
            conditions = place.conditions if is_masked else ()
            needed = divisors_for(
                place.offset, conditions, self.program.element_type(parameter).size
            )
            if needed is not None:
                for value, divisor in {
                    **needed,
                    variable(Address(parameter)): VECTOR_BYTES,
                }.items():
                    divisors[value] = max(divisor, divisors.get(value, 1))
        return divisors

    def arguments(self, divisors: dict[Expression, int]) -> Arguments:
        """Each hint for the compiler, and its guard, from one record."""
        index_type = f"i{self.assumptions.bits}"
        computed = {
            value: KernelArgument(name, index_type) for value, name in self.computed.items()
        }
        arguments: Arguments = {}
        for value, argument in (self.direct | computed).items():
            divisor = divisors.get(value, 1)
            arguments[replace(argument, divisibility=divisor)] = (value,)
            if divisor > 1:
                description = f"{self._describe(value)} is a multiple of {divisor}"
                self.addressing.require(equal(value % divisor, 0), description)
            if value in computed and index_type == "i32":
                self.addressing.require_small(value)
        return arguments

    def _describe(self, value: Expression) -> str:
        key: Any = min(value.variables, key=repr, default=None)
        parameter = getattr(getattr(key, "group", key), "parameter", len(self.names))
        kind = type(key).__name__.removeprefix("Group").lower()
        owner = self.names[parameter] if parameter < len(self.names) else "a jagged tensor"
        return f"{'the' if kind == 'address' else 'a'} {kind} of {owner}"

    def pass_directly(self, key: Address | ScalarValue | FirstProgram, wish: str, kind: str) -> str:
        if (value := variable(key)) not in self.direct:
            self.direct[value] = KernelArgument(self.builder.names.fresh(wish), kind)
        return self.direct[value].name

    def pointer(self, parameter: int) -> str:
        kind = f"*{self.program.element_type(parameter).short_name}"
        return self.pass_directly(Address(parameter), f"{self.names[parameter]}_pointer", kind)

    def _definition(self, key: Any, printer: Printer) -> str:
        if isinstance(key, JaggedStart | JaggedLength):
            return f"({self._jagged_bound(key, printer)}).to({printer.index_type})"
        if self.tile_id is not None:
            return self.tile_id
        if self.assumptions.any_count and not self.program.sees_grid:
            return (
                f"{self.pass_directly(FirstProgram(), 'first_program', 'i64')} + tl.program_id(0)"
            )
        return "tl.program_id(0)" + (".to(tl.int64)" if self.assumptions.bits == 64 else "")

    def _jagged_bound(self, key: JaggedStart | JaggedLength, printer: Printer) -> str:
        program, parameter = self.program, key.parameter
        layout = program.layouts[parameter]
        position, _ = self.addressing.outer_position(parameter)
        inner = {axis: variable(Subscript("", False)) for axis in layout.inner_axes}
        inner |= {axis: constant(0) for axis in layout.inner_axes if axis.size == 1}
        trace = layout.trace(position | inner, lambda x: at_longest(program.sizes(parameter, x)))
        batch = trace.indices[layout.source[0]]
        if Subscript("", False) in batch.variables:
            raise KernelError(
                f"the batch of the jagged tensor `{self.names[parameter]}` must be tiled by 1, "
                "and stay in the outermost level"
            )
        bounds = program.jagged[parameter]
        pointer = self.pass_directly(Address(bounds), f"{self.names[parameter]}_bounds", "*i64")
        exists = printer.condition(less(batch, program.sizes(parameter, layout.source[0].size)))
        row = f"{pointer} + {printer.value(batch * stride_of(bounds, 0))}"
        start, end = (f"tl.load({row} + {i}, mask={exists}, other=0)" for i in range(2))
        return start if isinstance(key, JaggedStart) else f"{end} - {start}"

    def lines(
        self, statements: Sequence[body.Statement], printer: Printer, masked: bool = True
    ) -> Lines:
        lines: Lines = []
        for statement in statements:
            if id(statement) in self.barriers:
                lines.append(("tl.debug_barrier()", statement.origin))
            if isinstance(statement, body.Suite):
                inner = self.lines(statement.statements, printer, masked)
                lines += [(f"{statement.header}:", statement.origin), *indented(inner)]
                continue
            try:
                lines += ((x, statement.origin) for x in self._text(statement, printer, masked))
            except KernelError as error:
                raise KernelError(error.message, error.origin or statement.origin) from None
        return lines

    def _text(self, statement: body.Statement, printer: Printer, masked: bool) -> Iterator[str]:
        match statement:
            case body.Line(text=text):
                yield text
            case body.Load(target=target, access=access):
                yield f"{target} = {self.load(access, printer, masked)}"
            case body.Store(value=value, access=access):
                yield from self.store(access, value, printer, masked)
            case body.Offsets(target=target, access=access, dimension=dimension):
                yield f"{target} = {self.offsets(access, dimension, printer)}"
            case body.SizeQuery(target=target, size=size):
                yield f"{target} = {self._visible(size, printer)}"
            case body.SourceQuery(target=target, parameter=parameter, kind="pointer"):
                yield f"{target} = {self.pointer(parameter)}"
            case body.SourceQuery(target=target, parameter=parameter, kind="scalar"):
                kind = self.program.element_type(parameter).short_name
                wish = f"{self.names[parameter]}_argument"
                yield f"{target} = {self.pass_directly(ScalarValue(parameter), wish, kind)}"
            case body.SourceQuery(target=target, parameter=parameter, dimension=int(dimension)):
                yield f"{target} = {self._visible(stride_of(parameter, dimension), printer)}"

    def load(self, access: Access, printer: Printer, masked: bool) -> str:
        may_stretch = self.assumptions.loads_once and not any(
            isinstance(subscript, Index) and subscript.below is None
            for subscript in access.subscripts
        )
        if may_stretch and (stretch := stretch_of(self.addressing.place(access), access.shape)):
            return self._load_once(access, stretch if masked else Stretch((), ()), printer)
        mask = self._mask(access, printer, masked)
        address = self._address(access, printer)
        return self.masked_load(access, address, mask) if mask else f"tl.load({address})"

    def _load_once(self, access: Access, stretch: Stretch, printer: Printer) -> str:
        """A thread needs only a few of its elements, so the array need not be aligned."""
        offset = printer.value(self.addressing.place(access).offset)
        address = f"{self.pointer(access.parameter)} + {offset}"
        value = f"tl.load({address})"
        if stretch.first:
            value = self.masked_load(access, address, printer.conjunction(stretch.first))
        if stretch.later:
            value = f"tl.where({printer.conjunction(stretch.later)}, {value}, {self.fill(access)})"
        return f"tl.broadcast({value}, tl.zeros({access.shape}, tl.int1))[0]"

    def masked_load(self, access: Access, address: str, mask: str) -> str:
        data_type, fill = self.program.element_type(access.parameter), self.fill(access)
        is_packed = not data_type.is_float and data_type.size < 4
        if is_packed and self.program.layouts[access.parameter].other:
            # Triton packs these into words with their signs extended, which spoils the neighbours.
            zero = typed_literal(0, data_type)
            loaded = f"tl.load({address}, mask={mask}, other={zero})"
            return f"({loaded} | tl.where({mask}, {zero}, {fill}))"
        return f"tl.load({address}, mask={mask}, other={fill})"

    def store(self, access: Access, value: str, printer: Printer, masked: bool) -> Iterator[str]:
        address, mask = self.builder.names.fresh("address"), self._mask(access, printer, masked)
        yield f"{address} = {self._address(access, printer)}"
        fits = f"tl.broadcast({value}, {address})[0].numel == {address}.numel"
        complaint = (
            f"this value is larger than the block of `{self.names[access.parameter]}`: "
            "reduce it, or change the arrangement"
        )
        yield f"tl.static_assert({fits}, {complaint!a})"
        options = f", mask={mask}" if mask else ""
        yield f"tl.store(tl.broadcast({address}, {value})[0], {value}{options})"

    def fill(self, access: Access) -> str:
        """What a masked position reads as."""
        other = self.program.layouts[access.parameter].other or 0
        return typed_literal(other, self.program.element_type(access.parameter))

    def _visible(self, value: Expression, printer: Printer) -> str:
        if self.assumptions.visible_bits == 32:
            self.addressing.require_small(at_longest(value))
        return f"tl.cast({printer.value(value)}, tl.int{self.assumptions.visible_bits})"

    def _mask(self, access: Access, printer: Printer, masked: bool) -> str | None:
        conditions = self.addressing.place(access).conditions
        return printer.conjunction(conditions) if masked and conditions else None

    def _address(self, access: Access, printer: Printer) -> str:
        self.addressed[access] = None
        offset = self.addressing.place(access).offset
        terms = [self.pointer(access.parameter), printer.value(offset)]
        # The address must have the whole shape, even along axes that it does not vary with.
        spanned = math.prod(lane.count for lane in lanes_of(offset))
        if access.shape and (spanned == 1 or spanned < math.prod(access.shape)):
            terms.append(f"tl.zeros({access.shape}, tl.int32)")
        for subscript in access.subscripts:
            if isinstance(subscript, Index) and subscript.below is None:  # noqa: SIM102
                if Subscript(subscript.name, is_counter=False) not in offset.variables:
                    terms.append(f"0 * {subscript.name}")
        return " + ".join(terms)

    def offsets(self, access: Access, dimension: int | None, printer: Printer) -> str:
        if dimension is None:
            offset = self.addressing.place(access).offset
        else:
            axis = self.program.layouts[access.parameter].source[dimension]
            offset = self.addressing.trace(access, keep_single_lanes=True).indices[axis]
            if len(lanes := lanes_of(offset)) == 1:
                vector = replace(lanes[0], axis=0, rank=1)
                offset = substitute(
                    offset, {lanes[0]: variable(vector, 0, max(vector.count - 1, 1))}
                )
        return f"tl.cast({printer.value(offset)}, tl.int{self.assumptions.visible_bits})"


def indented(lines: Lines) -> Lines:
    return [(f"    {text}", origin) for text, origin in lines or [("pass", None)]]
