"""Works out the transpose of a convolution's tile, if its image has the channels first.

`dot` reads the rows of its left operand where they are, and wants the columns of the right one side
by side. Windows of such an image lie side by side, and each filter is contiguous. So with the two
swapped, neither they nor the result need be transposed.
"""

from __future__ import annotations

from collections.abc import Sequence

from ninetoothed._targets.cpu.ir import ELEMENTWISE, Block, Cloner, Operation, Value
from ninetoothed._targets.cpu.passes.dead_code import remove_dead_code
from ninetoothed._targets.cpu.passes.layouts import contiguous_axis, is_windowed, loaded_axis


def turn_products(kernel: Block) -> Block:
    if not any(map(_gains, kernel.walk())):
        return kernel
    return remove_dead_code(_Turner().clone(kernel))


def _gains(dot: Operation | None) -> bool:
    if not dot or dot.name != "dot" or "formats" not in dot.attributes:
        return False
    (batch, *sides), (a, b, _) = dot.attributes["sizes"], dot.operands
    load = (a.operands_if("view") or [a])[0].operands_if("load")
    is_plain = batch == 1 and min(sides) > 1 and bool(load) and is_windowed(load[0])
    return is_plain and loaded_axis(a) == loaded_axis(b) == 0


class _Turner(Cloner):
    def turned(self, matrix: Value) -> Value:
        return self.builder.view(matrix, matrix.shape[::-1], (1, 0))

    def turned_throughout(self, matrices: list[Value]) -> list[Value]:
        """With the element-wise work on them turned too, so that it meets the product as it is."""
        done: dict[Value, Value] = {}
        pending = list(matrices)
        while pending:
            source = (matrix := pending[-1]).source
            if not source or source.name not in ELEMENTWISE:
                done[pending.pop()] = self.turned(matrix)
            elif missing := [each for each in source.operands if each not in done]:
                pending += missing
            else:
                operands = (done[each] for each in source.operands)
                done[pending.pop()] = self.builder.apply(
                    source.name, *operands, to=matrix.element, **source.attributes
                )
        return [done[each] for each in matrices]

    def rewrite(self, operation: Operation, operands: list[Value]) -> Sequence[Value]:
        if _gains(operation):
            (batch, m, n, k), (a, b, c) = operation.attributes["sizes"], map(self.turned, operands)
            formats = operation.attributes["formats"][::-1]
            attributes = {**operation.attributes, "sizes": (batch, n, m, k), "formats": formats}
            return [self.turned(self.builder.emit("dot", [b, a, c], [c.type], **attributes).result)]
        if operation.name == "store" and len(operands[1].shape) == 2:
            goes_down = contiguous_axis(operands[0], operands[1].element) == 0
            operands = self.turned_throughout(operands) if goes_down else operands
        if operation.name != "for":
            return super().rewrite(operation, operands)
        (body,) = operation.regions
        is_turned = [_gains(each.source) for each in body.yielded]

        def turn(values: Sequence[Value]) -> list[Value]:
            return [self.turned(x) if y else x for x, y in zip(values, is_turned, strict=True)]

        initial = turn(operands[3:])
        types = [each.type for each in initial]
        with self.builder.region([body.arguments[0].type, *types]) as copy:
            counter, *carried = copy.arguments
            self.builder.finish(turn(self.inline(body, [counter, *turn(carried)])))
        inputs = [*operands[:3], *initial]
        return turn(self.builder.emit("for", inputs, types, [copy], **operation.attributes).results)
