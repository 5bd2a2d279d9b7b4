"""Writes one variant of a program as Triton source, with the guards that it needs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ninetoothed._errors import KernelError, Origin
from ninetoothed._frontend import body
from ninetoothed._frontend.body import Access, Index
from ninetoothed._frontend.builder import Builder, Names
from ninetoothed._frontend.values import typed_literal
from ninetoothed._specialize.addressing import Addressing
from ninetoothed._specialize.alignment import VECTOR_BYTES, divisors_for
from ninetoothed._specialize.assumptions import Assumptions
from ninetoothed._specialize.barriers import statements_after_barriers
from ninetoothed._specialize.interior import interior_test
from ninetoothed._specialize.launch import (
    MAX_PROGRAMS,
    Address,
    Device,
    FirstProgram,
    ScalarValue,
    Variant,
)
from ninetoothed._specialize.printer import Printer
from ninetoothed._specialize.program import Program
from ninetoothed._specialize.source import KernelArgument, KernelSource
from ninetoothed._specialize.variables import (
    JaggedLength,
    JaggedStart,
    Subscript,
    at_longest,
    lanes_of,
    stride_of,
)
from ninetoothed._symbolic.expression import (
    Expression,
    at_most,
    constant,
    equal,
    less,
    substitute,
    variable,
)

_Lines = list[tuple[str, Origin | None]]

_IMPORTS = (
    "import triton",
    "import triton.language as tl",
    "from triton.language.extra import libdevice",
)


def render(
    program: Program, assumptions: Assumptions, device: Device, num_warps: int, num_stages: int
) -> Variant | None:
    """None if no call could ever meet the assumptions."""
    return _Renderer(program, assumptions, device).variant(num_warps, num_stages)


class _Renderer:
    def __init__(self, program: Program, assumptions: Assumptions, device: Device) -> None:
        self.program = program
        self.assumptions = assumptions
        self.device = device
        self.addressing = Addressing(program, assumptions)
        self.builder = Builder(program.kernel.application.origin)
        self.builder.names = Names(program.body.names)
        self.names = program.kernel.parameters
        self.direct: dict[Expression, KernelArgument] = {}
        """The arguments that are passed as they are: pointers and scalars."""
        self.computed: dict[Expression, str] = {}
        statements = program.body.statements
        self.barriers = statements_after_barriers(statements) if device == "cuda" else set()

    def variant(self, num_warps: int, num_stages: int) -> Variant | None:
        program, assumptions = self.program, self.assumptions
        name = self.builder.names.fresh(f"{program.kernel.name}_kernel")
        interior = self._interior()
        copies = [self._function_body(masked) for masked in (False, True)[interior is None :]]
        if interior is not None:
            printer = self._printer()
            test = printer.conjunction(interior)
        arguments = self._arguments(self._divisors(is_masked=interior is None))
        signature = ", ".join(argument.name for argument in arguments.values())

        functions = []
        if interior is None:
            main = copies[0]
        else:
            # Two functions and not two branches, whose variables would have to agree.
            inner, edge = (self.builder.names.fresh(wish) for wish in ("interior", "edge"))
            for function, lines in zip((inner, edge), copies, strict=True):
                functions += _function(function, signature, lines)
            calls = (
                f"if {test}:",
                f"    {inner}({signature})",
                "else:",
                f"    {edge}({signature})",
            )
            main = [(line, None) for line in (*printer.prologue, *calls)]
        helpers = self._lines([*self.builder.functions, *program.body.functions], self._printer())
        lines = [*((x, None) for x in _IMPORTS), *helpers, *functions]
        lines += _function(name, signature, main)

        if assumptions.bits == 32 or (program.sees_source and assumptions.visible_bits == 32):
            for parameter in program.arrays if program.sees_source else program.touched:
                self.addressing.require_32_bits(parameter)
        if variable(FirstProgram()) not in arguments:
            fits = at_most(program.count, MAX_PROGRAMS)
            self.addressing.require(fits, "there are fewer than 2^31 programs")
        guards = self.addressing.guards()
        if any(guard.condition == 0 for guard in guards):
            return None
        source = KernelSource(
            name,
            "".join(f"{text}\n" for text, _ in lines),
            tuple(arguments.values()),
            num_warps,
            num_stages,
            origins=tuple(origin for _, origin in lines),
        )
        optional = assumptions.visible_bits == 64
        return Variant(assumptions.name, self.device, source, tuple(arguments), guards, optional)

    def _printer(self) -> Printer:
        return Printer(self.builder, self.assumptions.bits, self.computed, self._definition)

    def _function_body(self, masked: bool) -> _Lines:
        printer = self._printer()
        lines = self._lines(self.program.body.statements, printer, masked)
        return [*((text, None) for text in printer.prologue), *lines]

    def _interior(self) -> list[Expression] | None:
        program = self.program
        if not self.assumptions.unmasked_interior:
            return None
        places = (self.addressing.place(transfer.access) for transfer in program.transfers)
        return interior_test(dict.fromkeys(x for place in places for x in place.conditions))

    def _divisors(self, is_masked: bool) -> dict[Expression, int]:
        divisors: dict[Expression, int] = {}
        for transfer in self.program.transfers if self.assumptions.aligned else ():
            parameter, place = transfer.access.parameter, self.addressing.place(transfer.access)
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

    def _arguments(self, divisors: dict[Expression, int]) -> dict[Expression, KernelArgument]:
        """Each hint for the compiler, and its guard, from one record."""
        index_type = f"i{self.assumptions.bits}"
        computed = {
            value: KernelArgument(name, index_type) for value, name in self.computed.items()
        }
        arguments = {}
        for value, argument in (self.direct | computed).items():
            divisor = divisors.get(value, 1)
            arguments[value] = replace(argument, divisibility=divisor)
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

    def _pass(self, key: Address | ScalarValue | FirstProgram, wish: str, kind: str) -> str:
        if (value := variable(key)) not in self.direct:
            self.direct[value] = KernelArgument(self.builder.names.fresh(wish), kind)
        return self.direct[value].name

    def _pointer(self, parameter: int) -> str:
        kind = f"*{self.program.element_type(parameter).short_name}"
        return self._pass(Address(parameter), f"{self.names[parameter]}_pointer", kind)

    def _definition(self, key: Any, printer: Printer) -> str:
        if isinstance(key, JaggedStart | JaggedLength):
            return f"({self._jagged_bound(key, printer)}).to({printer.index_type})"
        if self.assumptions.any_count and not self.program.sees_grid:
            return f"{self._pass(FirstProgram(), 'first_program', 'i64')} + tl.program_id(0)"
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
        pointer = self._pass(Address(bounds), f"{self.names[parameter]}_bounds", "*i64")
        exists = printer.condition(less(batch, program.sizes(parameter, layout.source[0].size)))
        row = f"{pointer} + {printer.value(batch * stride_of(bounds, 0))}"
        start, end = (f"tl.load({row} + {i}, mask={exists}, other=0)" for i in range(2))
        return start if isinstance(key, JaggedStart) else f"{end} - {start}"

    def _lines(
        self, statements: Sequence[body.Statement], printer: Printer, masked: bool = True
    ) -> _Lines:
        lines: _Lines = []
        for statement in statements:
            if id(statement) in self.barriers:
                lines.append(("tl.debug_barrier()", statement.origin))
            if isinstance(statement, body.Suite):
                inner = self._lines(statement.statements, printer, masked)
                lines += [(f"{statement.header}:", statement.origin), *_indented(inner)]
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
                mask = self._mask(access, printer, masked)
                other = self.program.layouts[access.parameter].other or 0
                fill = typed_literal(other, self.program.element_type(access.parameter))
                options = f", mask={mask}, other={fill}" if mask else ""
                yield f"{target} = tl.load({self._address(access, printer)}{options})"
            case body.Store(value=value, access=access):
                address, mask = (
                    self.builder.names.fresh("address"),
                    self._mask(access, printer, masked),
                )
                yield f"{address} = {self._address(access, printer)}"
                fits = f"tl.broadcast({value}, {address})[0].numel == {address}.numel"
                complaint = (
                    f"this value is larger than the block of `{self.names[access.parameter]}`: "
                    "reduce it, or change the arrangement"
                )
                yield f"tl.static_assert({fits}, {complaint!a})"
                options = f", mask={mask}" if mask else ""
                yield f"tl.store(tl.broadcast({address}, {value})[0], {value}{options})"
            case body.Offsets(target=target, access=access, dimension=dimension):
                yield f"{target} = {self._offsets(access, dimension, printer)}"
            case body.SizeQuery(target=target, size=size):
                yield f"{target} = {self._visible(size, printer)}"
            case body.SourceQuery(target=target, parameter=parameter, kind="pointer"):
                yield f"{target} = {self._pointer(parameter)}"
            case body.SourceQuery(target=target, parameter=parameter, kind="scalar"):
                kind = self.program.element_type(parameter).short_name
                wish = f"{self.names[parameter]}_argument"
                yield f"{target} = {self._pass(ScalarValue(parameter), wish, kind)}"
            case body.SourceQuery(target=target, parameter=parameter, dimension=int(dimension)):
                yield f"{target} = {self._visible(stride_of(parameter, dimension), printer)}"

    def _visible(self, value: Expression, printer: Printer) -> str:
        if self.assumptions.visible_bits == 32:
            self.addressing.require_small(at_longest(value))
        return f"tl.cast({printer.value(value)}, tl.int{self.assumptions.visible_bits})"

    def _mask(self, access: Access, printer: Printer, masked: bool) -> str | None:
        conditions = self.addressing.place(access).conditions
        return printer.conjunction(conditions) if masked and conditions else None

    def _address(self, access: Access, printer: Printer) -> str:
        offset = self.addressing.place(access).offset
        terms = [self._pointer(access.parameter), printer.value(offset)]
        # The address must have the whole shape, even along axes that it does not vary with.
        spanned = math.prod(lane.count for lane in lanes_of(offset))
        if access.shape and (spanned == 1 or spanned < math.prod(access.shape)):
            terms.append(f"tl.zeros({access.shape}, tl.int32)")
        for subscript in access.subscripts:
            if isinstance(subscript, Index) and subscript.below is None:  # noqa: SIM102
                if Subscript(subscript.name, is_counter=False) not in offset.variables:
                    terms.append(f"0 * {subscript.name}")
        return " + ".join(terms)

    def _offsets(self, access: Access, dimension: int | None, printer: Printer) -> str:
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


def _indented(lines: _Lines) -> _Lines:
    return [(f"    {text}", origin) for text, origin in lines or [("pass", None)]]


def _function(name: str, signature: str, lines: _Lines) -> _Lines:
    head = ("", "@triton.jit", f"def {name}({signature}):")
    return [*((text, None) for text in head), *_indented(lines)]
