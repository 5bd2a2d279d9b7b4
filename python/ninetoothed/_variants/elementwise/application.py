"""An element-wise application as a function from blocks to blocks, which any tiling can call."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

from ninetoothed._dtypes import DataType
from ninetoothed._errors import KernelError, Origin
from ninetoothed._ir import verifier
from ninetoothed._ir.builder import Builder
from ninetoothed._ir.dump import dump
from ninetoothed._ir.nodes import Block, Function, walk
from ninetoothed._ir.types import Shape, Type
from ninetoothed._launch.launch import Parameter
from ninetoothed._passes import effects, elementwise
from ninetoothed._passes.program import Program
from ninetoothed._symbolic.expression import Expression, constant
from ninetoothed._variants.elementwise.arrangement import faults_of_arrangement

MAX_ARRAYS = 32
"""Their strides must fit the arguments of one launch."""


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


@dataclass(frozen=True, eq=False)
class Application:
    name: str
    body: Block
    parameters: tuple[Parameter, ...]
    operands: tuple[Operand, ...]
    """The arrays that it reads or writes."""
    exact_arithmetic: bool = False
    _functions: dict[Shape, Function] = field(default_factory=dict)

    @staticmethod
    def of(program: Program) -> Application:
        """The kernel must not care how its elements are grouped into blocks."""
        kernel = program.kernel
        body = program.body_for_any_block
        loaded = elementwise.needed_inputs(body)
        stored = effects.parameters_in(walk(body.operations), "write")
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

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Application) and self._content == other._content

    def __hash__(self) -> int:
        return hash(self._content)

    @functools.cached_property
    def _content(self) -> tuple[object, ...]:
        """All that its tilings depend on, which leaves out the ranks of its arrays."""
        body = dump(self.body, [parameter.name for parameter in self.parameters])
        origins = tuple(operation.origin for operation in walk(self.body.operations))
        parameters = tuple((each.name, each.kind, each.dtype) for each in self.parameters)
        return self.name, body, origins, parameters, self.operands, self.exact_arithmetic

    @property
    def inputs(self) -> list[Operand]:
        return [operand for operand in self.operands if operand.is_loaded]

    @property
    def outputs(self) -> list[Operand]:
        return [operand for operand in self.operands if operand.is_stored]

    @property
    def scalars(self) -> dict[int, DataType]:
        """Those that the body uses."""
        used = [each.operands[0] for each in self.body.operations if each.name == "scalar"]
        return {i: x.dtype for i, x in enumerate(self.parameters) if i in used and x.dtype}

    def function(self, shape: Shape) -> Function:
        """From the inputs, in blocks of this shape, and the scalars, to the outputs."""
        if shape not in self._functions:
            builder = Builder()
            types = {operand.parameter: Type(operand.dtype, shape) for operand in self.inputs}
            types |= {index: Type(dtype) for index, dtype in self.scalars.items()}
            held = {i: builder.value(type, self.parameters[i].name) for i, type in types.items()}
            with builder.inside(Block(list(held.values()))) as block:
                held = elementwise.hold_blocks(self.body, builder, shape, held)
                block.yields = [held[operand.parameter] for operand in self.outputs]
            verifier.verify_if_asked(block)
            self._functions[shape] = Function("application", block)
        return self._functions[shape]


def require_elementwise(program: Program) -> None:
    for reason, origin in faults_of(program):
        raise KernelError(
            f"BROADCAST needs an element-wise kernel, but {reason}. Change that, or build the "
            "operator without BROADCAST",
            origin or program.kernel.application.origin,
        )


def faults_of(program: Program) -> Iterator[tuple[str, Origin | None]]:
    """Why the kernel is not element-wise, if it is not."""
    names = program.kernel.parameters
    yield from elementwise.faults_of(program.body, names)
    try:
        yield from elementwise.faults_of(program.body_for_any_block, names)
    except KernelError as error:
        yield "this needs the size of a block", error.origin
    yield from ((reason, None) for reason in faults_of_arrangement(program))
