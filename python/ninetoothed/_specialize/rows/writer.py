"""Writes each statement of a row kernel once for each piece of the row."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from ninetoothed._frontend.body import Access, Line, Load, Offsets, Store
from ninetoothed._specialize.alignment import VECTOR_BYTES
from ninetoothed._specialize.assumptions import Assumptions, InapplicableError
from ninetoothed._specialize.barriers import statements_after_barriers
from ninetoothed._specialize.launch import Address, Device
from ninetoothed._specialize.program import Program
from ninetoothed._specialize.rows.analysis import REDUCTIONS, Step, literal_shape
from ninetoothed._specialize.rows.geometry import row_of
from ninetoothed._specialize.source import Lines
from ninetoothed._specialize.variables import is_uniform
from ninetoothed._specialize.writer import Writer
from ninetoothed._symbolic.expression import (
    Expression,
    at_most,
    constant,
    equal,
    less,
    multiply,
    variable,
)

_COMBINATIONS = {"sum": "{} + {}", "max": "tl.maximum({}, {})", "min": "tl.minimum({}, {})"}


@dataclass(frozen=True)
class _Piece:
    kind: Literal["middle", "ends", "padding"]
    width: int
    lanes: str
    """The variable with its positions. Those of a middle piece count from the middle's start."""
    live: str
    """The variable that says which of its lanes stand for something."""


class RowWriter(Writer):
    def __init__(self, program: Program, assumptions: Assumptions, device: Device) -> None:
        super().__init__(program, assumptions, device)
        row, pieces = row_of(program), assumptions.pieces
        assert row is not None and pieces is not None
        self._row, self._widths, self._is_peeled = row, pieces.widths, pieces.peeled
        self._printer = self.printer()
        self._pieces: list[_Piece] = []
        self._renamed: dict[tuple[str, _Piece], str] = {}
        # The CPU's wide accesses need no alignment.
        self._vector = row.vector if device == "cuda" else 1
        self._head, self._padding = "0", ""
        self._in_step = self._require_layout(pieces.inputs_in_step)
        # If the body has at least our lanes, those that we mask are some of its own padding. The
        # lane for the rest of it then goes unmasked too, so there must always be a rest, or never.
        width = sum(pieces.widths)
        self._masks_reductions = pieces.peeled or (row.lanes != width and row.lanes.lower <= width)

    def function_body(self, masked: bool) -> Lines:
        steps = self._row.analysis.steps
        barriers = statements_after_barriers(
            [step.statement for step in steps], self.program.dtypes
        )
        self.barriers = set()
        lines: Lines = [(text, None) for text in self._define_pieces()]
        for step in steps:
            origin = step.statement.origin
            if id(step.statement) in barriers:
                lines.append(("tl.debug_barrier()", origin))
            if step.is_row or isinstance(step.statement, Line):
                lines += ((text, origin) for text in self._step(step))
            else:
                lines += self.lines([step.statement], self._printer)
        return [*((text, None) for text in self._printer.prologue), *lines]

    def divisors(self, is_masked: bool) -> dict[Expression, int]:
        addresses = (variable(Address(access.parameter)) for access in self._in_step)
        return dict.fromkeys(addresses, VECTOR_BYTES) if self._vector > 1 else {}

    def _require_layout(self, inputs_in_step: bool) -> list[Access]:
        """The accesses whose middles are aligned. The first decides where the middle starts."""
        row, require, written = self._row, self.addressing.require, self.program.written
        vector, width = self._vector, sum(self._widths)
        longest = width + vector - 1 if self._is_peeled else width
        require(at_most(row.length, longest), f"rows have at most {longest} elements")
        in_step = sorted(row.spans, key=lambda access: access.parameter not in written)
        if self._is_peeled:
            require(less(vector, row.length), f"rows have more than {vector} elements")
            wanted = _coefficients(row.spans[in_step[0]].start)
            first_input = next(iter(row.spans)).parameter
            in_step = [
                access
                for access in in_step
                if (access.parameter in {first_input, *written} or inputs_in_step)
                and is_uniform(row.spans[access].start) == is_uniform(row.spans[in_step[0]].start)
            ]
        else:
            require(equal(row.length % vector, 0), f"the rows' length is a multiple of {vector}")
            wanted = {}
        for access in in_step:
            own, name = _coefficients(row.spans[access].start), self.names[access.parameter]
            for factor in {**wanted, **own}:
                gap = own.get(factor, constant(0)) - wanted.get(factor, 0)
                how = "as far off alignment as the others" if wanted else "aligned"
                require(equal(gap % vector, 0), f"the rows of {name} are {how}")
        for guard in row.guards:
            require(guard.condition, guard.description)
        return in_step

    def _define_pieces(self) -> Iterator[str]:
        row, fresh, vector = self._row, self.builder.names.fresh, self._vector
        length, middle = fresh("length"), fresh("middle")
        yield f"{length} = {self._narrow(row.length)}"
        if self._is_peeled:
            self._head = fresh("head")
            offset = self._narrow(row.spans[self._in_step[0]].start)
            yield f"{self._head} = -{offset} & {vector - 1}"
        head = self._head
        # Written so, Triton sees that a mask is the same over a whole vector.
        yield f"{middle} = ({length} - {head}) // {vector} * {vector}"

        start = 0
        for width in self._widths:
            piece = self._add_piece("middle", width)
            yield f"{piece.lanes} = tl.arange({start}, {start + width})"
            yield f"{piece.live} = {piece.lanes} < {middle}"
            start += width
        if self._is_peeled:
            piece, lane = self._add_piece("ends", 2 * vector), f"tl.arange(0, {2 * vector})"
            yield f"{piece.lanes} = tl.where({lane} < {head}, {lane}, {lane} + {middle})"
            yield f"{piece.live} = {piece.lanes} < {length}"
        padding = row.lanes - (row.length if self._masks_reductions else start)
        if padding != 0:
            piece, self._padding = self._add_piece("padding", 1), fresh("padding")
            yield f"{self._padding} = {self._narrow(padding)}"
            yield f"{piece.lanes} = tl.full((1,), 0, tl.int32) + {length}"
            yield f"{piece.live} = tl.full((1,), 0, tl.int32) < {self._padding}"

    def _add_piece(self, kind: Literal["middle", "ends", "padding"], width: int) -> _Piece:
        fresh = self.builder.names.fresh
        self._pieces.append(_Piece(kind, width, fresh(f"{kind}_lanes"), fresh(f"{kind}_live")))
        return self._pieces[-1]

    def _narrow(self, value: Expression) -> str:
        return f"tl.cast({self._printer.value(value)}, tl.int32)"

    def _name(self, name: str, piece: _Piece) -> str:
        if (name, piece) not in self._renamed:
            self._renamed[name, piece] = self.builder.names.fresh(f"{name}_{piece.kind}")
        return self._renamed[name, piece]

    def _step(self, step: Step) -> Iterator[str]:
        if isinstance(step.statement, Line):
            yield from self._line(step)
            return
        for piece in self._pieces:
            match step.statement:
                case Load(target=target, access=access):
                    if piece.kind == "padding":
                        value = f"tl.broadcast_to({self.fill(access)}, {(1,) * len(access.shape)})"
                    else:
                        value = self.masked_load(access, *self._place(access, piece))
                    yield f"{self._name(target, piece)} = {value}"
                case Store(value=value, access=access) if piece.kind != "padding":
                    value = self._name(value, piece) if value in step.rows else value
                    address, mask = self._place(access, piece)
                    yield f"tl.store(tl.broadcast({address}, {value})[0], {value}, mask={mask})"
                case Offsets(target=target):
                    shift = f" + {self._head}" if piece.kind == "middle" else ""
                    yield f"{self._name(target, piece)} = {piece.lanes}{shift}"

    def _place(self, access: Access, piece: _Piece) -> tuple[str, str]:
        span, printer, vector = self._row.spans[access], self._printer, self._vector
        start = printer.value(span.start)
        if piece.kind == "middle":
            start = f"({start} + {self._head})"
            start += f" // {vector} * {vector}" if access in self._in_step else ""
        axes = f"[{'None, ' * (len(access.shape) - 1)}:]" if len(access.shape) > 1 else ""
        mask = piece.live + axes
        mask += f" & ({printer.conjunction(span.conditions)})" if span.conditions else ""
        return f"{self.pointer(access.parameter)} + {start} + {piece.lanes}{axes}", mask

    def _line(self, step: Step) -> Iterator[str]:
        node = step.node
        assert node is not None
        results: dict[ast.AST, str] = {}
        for call in step.reductions:
            results[call] = self.builder.names.fresh("reduced")
            yield from self._reduce(call, step, results)
        for piece in self._pieces if step.is_row else self._pieces[:1]:
            text = self._text_for(piece, node.value, step, results)
            match node:
                case ast.Assign([ast.Name(name)]):
                    yield f"{self._name(name, piece) if step.is_row else name} = {text}"
                case ast.AnnAssign(ast.Name(name)) if not step.is_row:
                    yield f"{name}: tl.constexpr = {text}"
                case ast.Expr():
                    yield text
                case _:
                    raise InapplicableError

    def _reduce(self, call: ast.Call, step: Step, results: dict[ast.AST, str]) -> Iterator[str]:
        function = ast.unparse(call.func)
        reduction, result = REDUCTIONS[function], results[call]
        options = {x.arg: ast.unparse(x.value) for x in call.keywords}
        if len(call.args) > 1:
            options["axis"] = ast.unparse(call.args[1])
        for piece in self._pieces:
            part = self._name(result, piece)
            yield f"{part} = {self._text_for(piece, call.args[0], step, results)}"
            if self._masks_reductions:
                yield f"{part} = {self._neutralizer(reduction)}({part}, {piece.live})"
            if piece is self._pieces[0] and (axis := options.get("axis", "None")) != "None":
                # Only Triton knows the rank, and so whether this axis is the row's.
                yield f"tl.static_assert({part}.shape[{axis}] == {piece.width})"
            text = f"{function}({', '.join((part, *(f'{k}={v}' for k, v in options.items())))})"
            if piece.kind == "padding" and reduction == "sum":
                text = f"{self._repeater()}({text}, {self._padding})"
            if piece is not self._pieces[0]:
                text = _COMBINATIONS[reduction].format(result, text)
            yield f"{result} = {text}"

    def _text_for(self, piece: _Piece, node: Any, step: Step, results: dict[ast.AST, str]) -> str:
        """An expression as it is for one piece."""

        def rebuilt(part: Any) -> Any:
            if isinstance(part, list):
                return list(map(rebuilt, part))
            if not isinstance(part, ast.AST):
                return part
            if part in results:
                return ast.Name(results[part])
            if isinstance(part, ast.Name):
                return ast.Name(self._name(part.id, piece)) if part.id in step.rows else part
            copy = type(part)(**{field: rebuilt(x) for field, x in ast.iter_fields(part)})
            if isinstance(copy, ast.Call) and part in step.fills:
                shape = (*literal_shape(copy.args[0])[:-1], piece.width)
                copy.args[0] = ast.Name(str(shape))
            return copy

        return ast.unparse(rebuilt(node))

    def _neutralizer(self, reduction: str) -> str:
        """A function that keeps a piece's spare lanes out of a reduction."""
        lines: tuple[str, ...] = ("neutral = tl.full((), 0, tl.int32)",)
        if reduction != "sum":
            # Both pass over a NaN, unless there is nothing else.
            limit = f"value.dtype.get_int_{'min' if reduction == 'max' else 'max'}_value()"
            lines = (
                "if value.dtype.is_floating():",
                "    neutral = tl.full((), float('nan'), tl.float32)",
                "else:",
                f"    neutral = tl.full((), {limit}, value.dtype)",
            )
        last = "return tl.where(live, value, neutral.to(value.dtype))"
        return self.builder.helper(f"keep_for_{reduction}", "value, live", *lines, last)

    def _repeater(self) -> str:
        return self.builder.helper(
            "repeat",
            "value, count",
            "factor = count.to(tl.float32) if value.dtype.is_floating() else count",
            "return (value * factor).to(value.dtype)",
        )


def _coefficients(start: Expression) -> dict[Expression, Expression]:
    """An offset as a sum: for each part that varies with the program, its uniform factor."""
    coefficients: dict[Expression, Expression] = {}
    for term in start.operands if start.operation == "add" else (start,):
        factors = term.operands if term.operation == "multiply" else (term,)
        varying = multiply(*(x for x in factors if not is_uniform(x)))
        uniform = multiply(*filter(is_uniform, factors))
        coefficients[varying] = uniform + coefficients.get(varying, 0)
    return coefficients
