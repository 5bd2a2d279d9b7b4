"""An element-wise application as a function from blocks to blocks, which any tiling can call."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ninetoothed._dtypes import DataType
from ninetoothed._errors import KernelError, Origin
from ninetoothed._frontend.body import (
    Body,
    Line,
    Load,
    SourceQuery,
    Statement,
    Store,
    Suite,
    may_store,
    walk,
)
from ninetoothed._frontend.builder import Names
from ninetoothed._frontend.parameters import Binding
from ninetoothed._frontend.translator import translate
from ninetoothed._frontend.values import literal
from ninetoothed._specialize.launch import Parameter
from ninetoothed._specialize.program import Program
from ninetoothed._specialize.source import Lines
from ninetoothed._symbolic.expression import Expression, constant, variable
from ninetoothed._symbolic.symbol import Amount

MAX_ARRAYS = 32
"""Their strides must fit the arguments of one launch."""

SHAPE_POSITIONS = {"tl.zeros": 0, "tl.full": 0, "tl.broadcast_to": 1}
"""The functions that fill a block with one value, and which argument is the block's shape."""


@dataclass(frozen=True)
class Operand:
    parameter: int
    dtype: DataType
    is_loaded: bool
    is_stored: bool
    storages: tuple[DataType, ...]
    """What its elements may be in memory. With several, `size` chooses at run time."""
    size: Expression
    """The bytes of one element in memory."""


@dataclass(frozen=True)
class Application:
    name: str
    body: Body
    parameters: tuple[Parameter, ...]
    operands: tuple[Operand, ...]
    """The arrays that it reads or writes."""
    exact_arithmetic: bool = False

    @staticmethod
    def of(program: Program) -> Application:
        def convert(parameter: int | None, amount: Amount) -> Expression:
            # The tiling decides a block's shape, so here it is unknown, and any use of it shows.
            return program.sizes(None, amount) if parameter is None else variable("lanes", 0, 1)

        kernel = program.kernel
        body = translate(kernel, Binding(program.dtypes, program.constants, convert))
        loaded, stored = _transfers(body)
        if not stored:
            raise KernelError(
                f"with BROADCAST, `{kernel.application.name}` must assign to at least one of its "
                "arrays, whose shape the others are stretched to",
                kernel.application.origin,
            )
        parameters, operands = [], []
        for index, (name, layout) in enumerate(zip(kernel.parameters, kernel.layouts, strict=True)):
            dtype = program.dtypes[index]
            if dtype is None or layout.is_scalar:
                parameters.append(Parameter(name, "scalar" if dtype else "constant", dtype))
                continue
            uses = (index in loaded, index in stored)
            parameters.append(Parameter(name, "array", dtype, (None,) * len(layout.source), *uses))
            if any(uses):
                operands.append(Operand(index, dtype, *uses, (dtype,), constant(dtype.size)))
        if len(operands) > MAX_ARRAYS:
            raise KernelError(
                f"with BROADCAST, a kernel may use at most {MAX_ARRAYS} arrays, and this one uses "
                f"{len(operands)}: split it in two",
                kernel.application.origin,
            )
        return Application(kernel.name, body, tuple(parameters), tuple(operands))

    @property
    def inputs(self) -> list[Operand]:
        return [operand for operand in self.operands if operand.is_loaded]

    @property
    def outputs(self) -> list[Operand]:
        return [operand for operand in self.operands if operand.is_stored]

    @property
    def scalars(self) -> list[int]:
        return [index for index, each in enumerate(self.parameters) if each.kind == "scalar"]

    def definitions(self, names: Names, function: str) -> Lines:
        """Its helpers, and a function from a shape, the inputs and the scalars to the outputs."""
        shape = names.fresh("shape")
        held = {index: names.fresh(each.name) for index, each in enumerate(self.parameters)}
        taken = [*(operand.parameter for operand in self.inputs), *self.scalars]
        signature = ", ".join([f"{shape}: tl.constexpr", *(held[index] for index in taken)])
        results = ", ".join(held[operand.parameter] for operand in self.outputs)
        statements = [*self.body.statements, Line(None, f"return {results}")]
        definition = Suite(None, f"def {function}({signature})", statements)
        own = (Line(None, ""), Line(None, "@triton.jit"), definition)
        return [*self._lines(self.body.functions, held, None), *self._lines(own, held, shape)]

    def _lines(
        self, statements: Sequence[Statement], held: dict[int, str], shape: str | None
    ) -> Iterator[tuple[str, Origin | None]]:
        for statement in statements:
            match statement:
                case Suite(origin, header, inner):
                    yield f"{header}:", origin
                    lines = self._lines(inner or [Line(origin, "pass")], held, shape)
                    yield from ((f"    {text}", origin) for text, origin in lines)
                case Line(origin, text):
                    yield _with_block_shape(text, shape) if shape else text, origin
                case Load(origin, target, access):
                    yield f"{target} = {held[access.parameter]}", origin
                case SourceQuery(origin, target, parameter):
                    yield f"{target} = {held[parameter]}", origin
                case Store(origin, value, access):
                    zeros = f"tl.zeros({shape}, {literal(self.parameters[access.parameter].dtype)})"
                    yield f"{held[access.parameter]} = tl.broadcast({value}, {zeros})[0]", origin


def _transfers(body: Body) -> tuple[set[int], set[int]]:
    """The arrays whose old values are needed, and those that are assigned."""
    loaded: set[int] = set()
    stored: set[int] = set()
    for outer in body.statements:
        for statement in walk([outer]):
            if not isinstance(statement, Load | Store):
                continue
            parameter = statement.access.parameter
            # A store under a condition may leave the old value, which is then written back.
            needs_old_value = isinstance(statement, Load) or statement is not outer
            if needs_old_value and parameter not in stored:
                loaded.add(parameter)
            if isinstance(statement, Store):
                stored.add(parameter)
    return loaded, stored


def reads_after_storing(body: Body) -> bool:
    """Whether a load may follow a store, or a store be skipped so that the old value stands."""
    transfers = [x for x in walk(body.statements) if isinstance(x, Load | Store)]
    is_nested = any(isinstance(x, Suite) and may_store(x.statements) for x in body.statements)
    pairs = itertools.pairwise(transfers)
    return is_nested or any(isinstance(a, Store) and isinstance(b, Load) for a, b in pairs)


def _with_block_shape(text: str, shape: str) -> str:
    """Make `ntl.zeros(x.shape, ...)` and the like fit the tiling's blocks."""
    if not any(f"{function}(" in text for function in SHAPE_POSITIONS):
        return text
    tree = ast.parse(text)
    for node in ast.walk(tree):
        given = shape_argument(node)
        if isinstance(node, ast.Call) and isinstance(given, ast.Tuple) and given.elts:
            node.args = [ast.Name(shape) if x is given else x for x in node.args]
            for keyword in node.keywords:
                keyword.value = ast.Name(shape) if keyword.value is given else keyword.value
    return ast.unparse(tree)


def shape_argument(node: ast.AST) -> ast.expr | None:
    """The shape, if the node fills a block with one value."""
    if not isinstance(node, ast.Call) or (name := ast.unparse(node.func)) not in SHAPE_POSITIONS:
        return None
    named = [keyword.value for keyword in node.keywords if keyword.arg == "shape"]
    return next(iter(named or node.args[SHAPE_POSITIONS[name] :]), None)
