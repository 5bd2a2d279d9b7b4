"""Local rewrites on whole blocks: one load for each mention, and patterns with a better form."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ninetoothed._targets.cpu.ir import Block, Cloner, Operation, Value
from ninetoothed._targets.cpu.passes.dead_code import remove_dead_code


def simplify(kernel: Block) -> Block:
    return remove_dead_code(_Simplifier(kernel).clone(kernel))


class _Simplifier(Cloner):
    def __init__(self, kernel: Block) -> None:
        super().__init__()
        self.uses = Counter(value for operation in kernel.walk() for value in operation.operands)
        self.loads: dict[tuple[object, ...], Sequence[Value]] = {}

    def clone(self, block: Block) -> Block:
        outer, self.loads = self.loads, dict(self.loads)
        copy = super().clone(block)
        self.loads = outer
        return copy

    def rewrite(self, operation: Operation, operands: list[Value]) -> Sequence[Value]:
        name = operation.name
        if operation.writes:
            self.loads = {}
        elif name == "load":
            key = (operation.result.type, *operands)
            if key not in self.loads:
                self.loads[key] = super().rewrite(operation, operands)
            return self.loads[key]
        better = None
        if name.startswith(("widen_", "narrow_")):
            better = self.skip_conversion(operation, operands[0])
        elif name == "add":
            better = self.accumulate_in_dot(operation)
        elif name == "div":
            better = self.find_sigmoid(*operands)
        return [better] if better else super().rewrite(operation, operands)

    def skip_conversion(self, operation: Operation, operand: Value) -> Value | None:
        """Keep a narrow float in 32 bits between two operations."""
        action, format = operation.name.split("_")
        if action == "widen":
            wide = operand.operands_if(f"narrow_{format}")
            return self.builder.apply(f"round_{format}", *wide) if wide else None
        if unrounded := operand.operands_if(f"round_{format}"):
            return self.builder.apply(operation.name, *unrounded, to=operation.result.element)
        # Narrowing to 8 bits turns an infinity into the largest number.
        narrow = operand.operands_if(f"widen_{format}")
        return narrow[0] if narrow and operation.result.element == "i16" else None

    def accumulate_in_dot(self, addition: Operation) -> Value | None:
        """`c + dot(a, b)` as `dot(a, b, c)`, as Triton does for a GPU."""
        for product, addend in (addition.operands, addition.operands[::-1]):
            inputs = product.operands_if("dot")
            if product.source and inputs and inputs[2].number == 0 and self.uses[product] == 1:
                if self[product].source not in self.builder.block.operations:
                    continue  # The addition is in a loop, and the product is not.
                operands = [self[inputs[0]], self[inputs[1]], self[addend]]
                attributes = product.source.attributes
                return self.builder.emit("dot", operands, [product.type], **attributes).result
        return None

    def find_sigmoid(self, numerator: Value, denominator: Value) -> Value | None:
        """Triton spells it `1 / (1 + exp(-x))`, which loses accuracy and overflows."""
        terms = denominator.operands_if("add")
        if numerator.number != 1 or not terms:
            return None
        for one, power in (terms, terms[::-1]):
            if one.number == 1 and (exponent := power.operands_if("exp")):
                difference = exponent[0].operands_if("sub")
                if difference and difference[0].number == 0:
                    return self.builder.apply("sigmoid", difference[1])
                if negated := exponent[0].operands_if("neg"):
                    return self.builder.apply("sigmoid", *negated)
        return None
