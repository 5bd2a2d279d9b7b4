"""Proves that a body is indifferent to the order of a row's lanes, or else refuses it."""

from __future__ import annotations

import ast
import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from ninetoothed._frontend.body import (
    Access,
    Index,
    Line,
    Load,
    Offsets,
    SizeQuery,
    SourceQuery,
    Statement,
    Store,
    Suite,
    assigned_names,
)
from ninetoothed._specialize.assumptions import InapplicableError
from ninetoothed._specialize.program import Program
from ninetoothed._symbolic.expression import Expression, constant

REDUCTIONS = {"tl.sum": "sum", "tl.max": "max", "tl.min": "min"}
_FILLS = ("tl.zeros", "tl.full")

_LANE_BY_LANE = frozenset(
    f"tl.{name}"
    for name in """abs add cast cdiv ceil clamp cos div_rn erf exp exp2 fdiv floor fma log log2
    maximum minimum mul num_programs program_id rsqrt sigmoid sin sqrt sqrt_rn sub where""".split()  # noqa: SIM905
) | {"min", "max", "float", "int"}
_ACCUMULATIONS = {"tl.maximum": "max", "tl.minimum": "min", "max": "max", "min": "min"}
# In these a lane's own sum is as exact as the sum over the lanes.
_WIDE_TYPES = ("tl.float32", "tl.float64", "tl.int32", "tl.int64")


class Kind(enum.Enum):
    SCALAR = enum.auto()
    """One value, perhaps in a block of one lane."""
    ROW = enum.auto()
    POSITION = enum.auto()
    """Each lane's index in the row. It differs among padding lanes, so it may only make a mask."""


@dataclass
class Step:
    statement: Statement
    rows: frozenset[str]
    """The variables that hold a row before it runs."""
    is_row: bool = False
    """Whether it loads, stores or assigns a row."""
    node: ast.Assign | ast.AnnAssign | ast.Expr | None = None
    """A line, parsed. The rest are parts of it."""
    reductions: dict[ast.Call, None] = field(default_factory=dict)
    """Of rows, inner ones first."""
    fills: set[ast.Call] = field(default_factory=set)
    """The calls that make a row of one value."""


@dataclass(frozen=True)
class _Variable:
    kind: Kind
    size: Expression | None = None
    """Its value, if it is the size of something."""
    role: str | None = None
    """For a row outside the loops: "zeros" if a sum may start from it, "full" if it is another
    row of one value, or the reduction that it accumulates for."""


class Analysis:
    """Follows the body as if each loop had one turn. Raises `InapplicableError`."""

    def __init__(self, program: Program) -> None:
        self.steps: list[Step] = []
        self.accesses: dict[Access, None] = {}
        self.positions: list[Offsets] = []
        self.limits: list[Expression] = []
        """What positions are compared with."""
        self.turns: list[Expression] = []
        self.merges_turns = True
        """Whether one turn over the whole row does what the loops do, however many they have."""
        self._program = program
        self._variables: dict[str, _Variable] = {}
        self._counter: str | None = None
        self._carried: set[str] = set()
        """What the loop assigns, and this turn has not yet."""
        self._stale: set[str] = set()
        """What an earlier loop left from its last turn."""
        # The translator's own helpers, which have no line of the user's, all work lane by lane.
        self._functions = _LANE_BY_LANE | {
            x.header.removeprefix("def ").partition("(")[0]
            for x in program.body.functions
            if isinstance(x, Suite) and x.origin is None
        }
        self.lanes = max((math.prod(x.access.shape) for x in program.transfers), default=1)
        _require(self.lanes > 1)
        self._run(program.body.statements)
        _require(any(step.reductions for step in self.steps))

    def _run(self, statements: Sequence[Statement]) -> None:
        for statement in statements:
            if isinstance(statement, Suite):
                self._loop(statement)
            else:
                rows = (name for name, x in self._variables.items() if x.kind is not Kind.SCALAR)
                self.steps.append(step := Step(statement, frozenset(rows)))
                step.is_row = self._statement(statement)

    def _loop(self, loop: Suite) -> None:
        _require(self._counter is None and loop.is_loop)
        match loop.parse_loop():
            case ast.For(ast.Name(counter), ast.Call(ast.Name("range"), [stop], [])):
                turns = self._size(stop)
            case _:
                raise InapplicableError
        assigned = set(assigned_names(loop.statements))
        self.turns.append(turns)
        self._counter, self._carried = counter, set(assigned)
        self._run(loop.statements)
        self._counter, self._carried = None, set()
        self._stale |= {x for x in assigned if x in self._variables and not self._variables[x].role}

    def _statement(self, statement: Statement) -> bool:
        match statement:
            case Load(target=target, access=access):
                return self._assign(target, _Variable(self._access(access)))
            case Store(value=stored, access=access):
                kind = self._access(access)
                _require(self._kind(ast.Name(stored)) in (Kind.SCALAR, kind))
                return kind is Kind.ROW
            case Offsets(target=target, access=access):
                _require(self._access(access) is Kind.ROW)
                self.positions.append(statement)
                return self._assign(target, _Variable(Kind.POSITION))
            case SizeQuery(target=target, size=size):
                return self._assign(target, _Variable(Kind.SCALAR, size))
            case SourceQuery(target=target):
                return self._assign(target, _Variable(Kind.SCALAR))
        assert isinstance(statement, Line)
        node = statement.parse()
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.Expr):
            self.steps[-1].node = node
        match node:
            case ast.Assign([ast.Name(name)], value):
                return self._assign(name, self._accumulator(name, value) or self._value(value))
            case ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                return self._assign(name, self._value(value))
            case ast.Expr(ast.Call(ast.Attribute(ast.Name("tl"), "static_assert"), arguments, [])):
                self._scalars(arguments)
                return False
        raise InapplicableError

    def _assign(self, name: str, variable: _Variable) -> bool:
        self._variables[name] = variable
        self._carried.discard(name)
        self._stale.discard(name)
        return variable.kind is not Kind.SCALAR

    def _access(self, access: Access) -> Kind:
        indices = [x for x in access.subscripts if isinstance(x, Index)]
        if math.prod(access.shape) == 1:
            for index in indices:
                _require(self._kind(ast.Name(index.name)) is Kind.SCALAR)
            self.merges_turns &= not (self._counter and access.parameter in self._program.written)
            return Kind.SCALAR
        _require(access.shape[-1] == math.prod(access.shape) == self.lanes)
        _require(all(index.name == self._counter and index.below for index in indices))
        self.merges_turns &= len(indices) == 1
        self.accesses[access] = None
        return Kind.ROW

    def _accumulator(self, name: str, node: ast.expr) -> _Variable | None:
        """Recognises `total = total + x` and `largest = maximum(largest, x)` in a loop."""
        if name not in self._carried or name not in self._variables:
            return None
        starts: tuple[str, ...]
        match node:
            case ast.BinOp(left, ast.Add(), right):
                reduction, starts = "sum", ("zeros",)
            case ast.Call(function, [left, right], []) if ast.unparse(function) in _ACCUMULATIONS:
                reduction, starts = _ACCUMULATIONS[ast.unparse(function)], ("zeros", "full")
            case _:
                return None
        for own, term in (left, right), (right, left):
            if (
                isinstance(own, ast.Name)
                and own.id == name
                and self._variables[name].role in starts
            ):
                # Not in one statement: `&=` would undo what reading the term finds out.
                kind = self._operands([term])
                self.merges_turns &= kind is Kind.ROW
                return _Variable(Kind.ROW, role=reduction)
        return None

    def _value(self, node: ast.expr) -> _Variable:
        kind = self._kind(node)
        if isinstance(node, ast.Name) and node.id in self._variables:
            return _Variable(kind, self._variables[node.id].size)
        if node not in self.steps[-1].fills or self._counter is not None:
            return _Variable(kind)
        return _Variable(kind, role="zeros" if _is_wide_zeros(node) else "full")

    def _kind(self, node: ast.expr) -> Kind:
        match node:
            case ast.Constant() | ast.Name("tl" | "libdevice"):
                return Kind.SCALAR
            case ast.Name(name):
                return self._read(name)
            case ast.Attribute(owner, "dtype"):
                self._kind(owner)
                return Kind.SCALAR
            case ast.Attribute(owner):
                return self._scalars([owner])
            case ast.Tuple(items):
                return self._scalars(items)
            case ast.Subscript(owner, key):
                kind = self._kind(owner)
                parts = list(map(ast.unparse, key.elts if isinstance(key, ast.Tuple) else [key]))
                _require(set(parts) <= {"None", ":"})
                if kind is not Kind.SCALAR:
                    # A row must stay on the last axis. Triton lets a surplus `:` pass, so any `:`
                    # may be the row's, and new axes have to come before them all.
                    _require(":" in parts and "None" not in parts[parts.index(":") :])
                return kind
            case ast.Compare(left, [ast.Lt() | ast.GtE()], [right]) if (
                self._kind(left) is Kind.POSITION
            ):
                self.limits.append(self._size(right))
                return Kind.ROW
            case ast.Compare(left, _, [right]) | ast.BinOp(left, _, right):
                return self._operands([left, right])
            case ast.UnaryOp(_, operand):
                return self._operands([operand])
            case ast.BoolOp(_, operands):
                return self._scalars(operands)
            case ast.IfExp(test, first, second):
                self._scalars([test])
                _require(self._kind(first) is self._kind(second))
                return self._operands([first])
            case ast.Call():
                return self._call(node)
        raise InapplicableError

    def _read(self, name: str) -> Kind:
        _require(name in self._variables)
        variable = self._variables[name]
        if name in self._carried or name in self._stale or variable.role in REDUCTIONS.values():
            self.merges_turns = False
        return variable.kind

    def _call(self, node: ast.Call) -> Kind:
        name = ast.unparse(node.func)
        arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
        if name in REDUCTIONS:
            return self._reduction(REDUCTIONS[name], node)
        if name in _FILLS:
            _require(bool(node.args))
            self._scalars(arguments)
            shape = literal_shape(node.args[0])
            if math.prod(shape) == 1:
                return Kind.SCALAR
            _require(shape[-1] == math.prod(shape) == self.lanes)
            self.steps[-1].fills.add(node)
            return Kind.ROW
        if name in self._functions or name.startswith("libdevice."):
            return self._operands(arguments)
        match node.func:
            case ast.Attribute(owner, "to" | "cast"):
                return self._operands([owner, *arguments])
            case ast.Attribute(ast.Attribute(_, "dtype")):
                return self._scalars([node.func, *arguments])
        raise InapplicableError

    def _reduction(self, reduction: str, node: ast.Call) -> Kind:
        _require(
            1 <= len(node.args) <= 2 and {x.arg for x in node.keywords} <= {"axis", "keep_dims"}
        )
        operand, *axis = node.args
        self._scalars([*axis, *(keyword.value for keyword in node.keywords)])
        variable = self._variables.get(operand.id) if isinstance(operand, ast.Name) else None
        is_accumulated = variable is not None and variable.role == reduction
        if is_accumulated or self._operands([operand]) is Kind.ROW:
            self.steps[-1].reductions[node] = None
            self.merges_turns &= is_accumulated and self._counter is None
        return Kind.SCALAR

    def _operands(self, nodes: Sequence[ast.expr]) -> Kind:
        kinds = {self._kind(node) for node in nodes}
        _require(Kind.POSITION not in kinds)
        return Kind.ROW if Kind.ROW in kinds else Kind.SCALAR

    def _scalars(self, nodes: Sequence[ast.expr]) -> Kind:
        _require(self._operands(nodes) is Kind.SCALAR)
        return Kind.SCALAR

    def _size(self, node: ast.expr) -> Expression:
        self._scalars([node])
        match node:
            case ast.Constant(int(value)):
                return constant(value)
            case ast.Name(name) if (size := self._variables[name].size) is not None:
                return size
        raise InapplicableError


def literal_shape(node: ast.expr) -> tuple[int, ...]:
    match node:
        case ast.Tuple(sizes):
            values = [x.value for x in sizes if isinstance(x, ast.Constant)]
            shape = tuple(value for value in values if isinstance(value, int))
            if len(shape) == len(sizes):
                return shape
    raise InapplicableError


def _is_wide_zeros(fill: ast.expr) -> bool:
    match fill:
        case ast.Call(function, [_, dtype], []) | ast.Call(function, [_], [ast.keyword(_, dtype)]):
            return ast.unparse(function) == "tl.zeros" and _is_wide(dtype)
    return False


def _is_wide(dtype: ast.expr) -> bool:
    if isinstance(dtype, ast.IfExp):
        return _is_wide(dtype.body) and _is_wide(dtype.orelse)
    return ast.unparse(dtype) in _WIDE_TYPES


def _require(condition: bool) -> None:
    if not condition:
        raise InapplicableError
