"""Triton's functions, branches and regions, and the walk over them."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping, Sequence

from ninetoothed._errors import KernelError
from ninetoothed._launch.source import KernelSource
from ninetoothed._targets.cpu.importer.arithmetic import convert, import_arithmetic, narrow, widen
from ninetoothed._targets.cpu.importer.blocks import HANDLERS, import_map, import_sort
from ninetoothed._targets.cpu.importer.scaled_dot import import_scaled_dot
from ninetoothed._targets.cpu.importer.types import (
    FORMATS,
    UnsupportedError,
    squeezed_axis,
    type_of,
)
from ninetoothed._targets.cpu.ir import Block, Builder, Type, Value, constant
from ninetoothed._targets.triton import portable_ir
from ninetoothed._targets.triton.diagnostics import first_origin
from ninetoothed._targets.triton.mlir import SORT_MARKER, Node, NodeBlock, NodeType

_LOOPS = {"scf.for": "for", "scf.while": "while", "scf.if": "if"}


def import_kernel(source: KernelSource) -> Block:
    functions = portable_ir(source)
    (kernel,) = (each for each in functions.values() if each.text("sym_visibility") == "public")
    builder = Builder()
    blocks = kernel.regions[0]
    try:
        types = [type_of(type) for type in blocks[0].arguments.values()]
        # Only the lowest bit of a boolean argument counts.
        with builder.region(Type("i8") if t.element == "bool" else t for t in types) as block:
            pairs = zip(block.arguments, types, strict=True)
            arguments = [convert(builder, value, type.element) for value, type in pairs]
            _Importer(builder, functions).inline(blocks, arguments)
    except UnsupportedError as error:
        construct, *lines = error.args
        message = f"The CPU back end cannot compile {construct}."
        raise KernelError(message, first_origin(source, lines)) from None
    return block


class _Importer:
    def __init__(self, builder: Builder, functions: Mapping[str, Node]) -> None:
        self.builder = builder
        self.functions = functions
        self.values: dict[str, Value] = {}

    def inline(
        self, blocks: list[NodeBlock], arguments: Sequence[Value], label: str = "^bb0"
    ) -> list[Value]:
        """Import a region from one of its blocks on, and return what it yields or returns.

        Triton branches only around an early `return`, and never back. Each side of such a
        branch gets its own copy of all that follows.
        """
        if not blocks:
            return []
        (block,) = (each for each in blocks if each.label == label)
        self.values.update(zip(block.arguments, arguments, strict=True))
        *body, last = block.nodes
        for node in body:
            self.visit(node)
        operands = [self.values[name] for name in last.operands]
        if last.name == "cf.br":
            return self.inline(blocks, operands, last.successors[0])
        if last.name != "cf.cond_br":
            return operands
        split = 1 + last.integers("operandSegmentSizes")[1]
        branches = []
        for target, passed in zip(
            last.successors, (operands[1:split], operands[split:]), strict=True
        ):
            with self.builder.region() as branch:
                self.builder.finish(self.inline(blocks, passed, target))
            branches.append(branch)
        types = [value.type for value in branches[0].yielded]
        return self.builder.emit("if", operands[:1], types, branches).results

    def region(self, blocks: list[NodeBlock]) -> Block:
        types = blocks[0].arguments.values() if blocks else ()
        with self.builder.region(map(type_of, types)) as block:
            self.builder.finish(self.inline(blocks, block.arguments))
        return block

    def visit(self, node: Node) -> None:
        self.builder.lines = node.lines or self.builder.lines
        try:
            results = self.translate(node, [self.values[name] for name in node.operands])
        except UnsupportedError as error:
            raise UnsupportedError(*error.args, *node.lines) from None
        results = [results] if isinstance(results, Value) else results
        self.values.update(zip(node.results, results, strict=True))

    def translate(self, node: Node, operands: list[Value]) -> Value | Sequence[Value]:
        name, builder = node.name, self.builder
        types = [type_of(type) for type in node.result_types]
        if name in HANDLERS:
            return HANDLERS[name](builder, node, operands)
        if name in _LOOPS:
            regions = [self.region(blocks) for blocks in node.regions]
            return builder.emit(_LOOPS[name], operands, types, regions).results
        if name in ("tt.reduce", "tt.scan"):
            return self.combine(node, operands)
        if name == "tt.call":
            callee = self.functions[node.text("callee")]
            return _Importer(builder, self.functions).inline(callee.regions[0], operands)
        if name == "tt.map_elementwise":
            return import_map(builder, operands, types, self.region(node.regions[0]))
        if name == "tt.dot_scaled":
            return import_scaled_dot(builder, node, operands)
        if name == "ub.poison" or (name == "tt.elementwise_inline_asm" and _is_only_a_hint(node)):
            return builder.repeat(constant(0, types[0].element), types[0].shape)
        if name == "tt.extern_elementwise" and node.text("symbol").split()[0] == SORT_MARKER:
            return import_sort(builder, node, operands[0])
        if result := import_arithmetic(builder, node, operands):
            return result
        if name == "tt.elementwise_inline_asm":
            raise UnsupportedError("inline assembly, which is code for a GPU")
        raise UnsupportedError(f"Triton's operation `{name}`")

    def combine(self, node: Node, operands: list[Value]) -> list[Value]:
        first, axis = node.operand_types[0], node.integer("axis")
        if first.shape[axis] == 1:
            return operands
        if first.element in FORMATS and len(operands) == 1 and len(node.regions[0][0].nodes) == 2:
            # A plain sum or maximum is rounded once. Triton leaves the order open, and this is
            # at least as accurate as any.
            (wide,) = self.combine(_in_f32(node), [widen(self.builder, operands[0], first.element)])
            return [narrow(self.builder, wide, first.element)]
        attributes = {"axis": squeezed_axis(first.shape, axis)}
        if node.name == "tt.scan":
            attributes["reverse"] = node.properties["reverse"] == "true"
        types, regions = map(type_of, node.result_types), [self.region(node.regions[0])]
        return self.builder.emit(node.name[3:], operands, types, regions, **attributes).results


def _in_f32(node: Node) -> Node:
    def widened(type: NodeType) -> NodeType:
        return NodeType("f32", type.shape) if type.element in FORMATS else type

    def widened_block(block: NodeBlock) -> NodeBlock:
        arguments = {name: widened(type) for name, type in block.arguments.items()}
        return NodeBlock(block.label, arguments, [_in_f32(each) for each in block.nodes])

    return dataclasses.replace(
        node,
        operand_types=[widened(type) for type in node.operand_types],
        result_types=[widened(type) for type in node.result_types],
        regions=[[widened_block(block) for block in blocks] for blocks in node.regions],
    )


def _is_only_a_hint(assembly: Node) -> bool:
    """Whether it gives no result, and at most prefetches or orders the GPU's launches."""
    text = re.sub(r"//.*|[{}]|@\w+", "", assembly.text("asm_string"))
    statements = [each.strip() for each in text.split(";") if each.strip()]
    hints = ".reg", "setp.", "prefetch.", "griddepcontrol."
    are_hints = bool(statements) and all(each.startswith(hints) for each in statements)
    return are_hints and "$0" not in text
