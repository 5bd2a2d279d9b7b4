"""Turns a loop of index arithmetic on blocks into the same loop for each element.

Such a loop, like the one that takes a flat index apart over a number of dimensions known only at
run time, would keep its blocks in buffers. As a `map` it is fused with the access that it serves,
and the affine analysis follows it once for each run.
"""

from __future__ import annotations

from collections.abc import Sequence

from ninetoothed._targets.cpu.ir import Block, Cloner, Operation, Type, Value, constant
from ninetoothed._targets.cpu.passes.dead_code import remove_dead_code
from ninetoothed._targets.cpu.passes.fusion import INDEX_ARITHMETIC


def sink_index_loops(kernel: Block) -> Block:
    return remove_dead_code(_Sinker().clone(kernel))


def _is_index_arithmetic(operation: Operation) -> bool:
    if operation.name == "view":
        return operation.result.repeated is not None
    values = operation.operands + operation.results
    return operation.name in INDEX_ARITHMETIC and not any(value.type.is_float for value in values)


class _Sinker(Cloner):
    def rewrite(self, operation: Operation, operands: list[Value]) -> Sequence[Value]:
        if operation.name != "for" or not self.can_sink(operation):
            return super().rewrite(operation, operands)
        body = operation.regions[0]
        own = {*body.arguments, *(value for each in body.operations for value in each.results)}
        mentioned = (value for each in operation.walk() for value in each.operands)
        inputs = list(dict.fromkeys(v for v in mentioned if v.shape and v not in own))
        blocks = [result for result in operation.results if result.shape]

        scalarizer = _Scalarizer(self.builder)
        with self.builder.region(Type(value.element) for value in inputs) as element:
            scalarizer.values = self.values | dict(zip(inputs, element.arguments, strict=True))
            scalarizer.visit(operation)
            self.builder.finish([scalarizer[block] for block in blocks])
        types = [block.type for block in blocks]
        mapped = self.builder.emit(
            "map", [self[v] for v in inputs], types, [element], indexing=True
        )
        # The scalars that the loop carries do not depend on its blocks, and get their own loop.
        scalarizer.values = self.values | {value: constant(0, value.element) for value in inputs}
        scalarizer.visit(operation)
        scalarizer.values.update(zip(blocks, mapped.results, strict=True))
        return [scalarizer[result] for result in operation.results]

    def can_sink(self, loop: Operation) -> bool:
        shapes = {value.shape for each in loop.walk() for value in each.results + each.operands}
        return (
            len(shapes - {()}) == 1
            and all(map(_is_index_arithmetic, loop.regions[0].operations[:-1]))
            and not any(map(_comes_from_data, loop.operands))
        )


def _comes_from_data(value: Value, depth: int = 8) -> bool:
    """Whether a block surely is not affine, in which case its loop is faster on vectors."""
    source = value.source
    if not value.shape or (source and source.name == "iota"):
        return False
    if source is None or source.name not in (*INDEX_ARITHMETIC, "view", "map"):
        return True
    return depth > 0 and any(_comes_from_data(operand, depth - 1) for operand in source.operands)


class _Scalarizer(Cloner):
    def rewrite(self, operation: Operation, operands: list[Value]) -> Sequence[Value]:
        if operation.name == "view":
            return operands
        if operation.name != "for":
            return super().rewrite(operation, operands)
        body = operation.regions[0]
        with self.builder.region(Type(value.element) for value in body.arguments) as copy:
            self.builder.finish(self.inline(body, copy.arguments))
        types = [Type(result.element) for result in operation.results]
        return self.builder.emit("for", operands, types, [copy]).results
