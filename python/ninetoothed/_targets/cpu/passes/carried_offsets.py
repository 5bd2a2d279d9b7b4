"""Turns `pointers += step` in a loop into one running scalar, so that the pointers stay affine."""

from __future__ import annotations

from collections.abc import Sequence

from ninetoothed._targets.cpu.ir import Block, Cloner, Operation, Value, constant
from ninetoothed._targets.cpu.passes.dead_code import remove_dead_code


def carry_offsets(kernel: Block) -> Block:
    return remove_dead_code(_OffsetCarrier().clone(kernel))


def steps_between(value: Value, argument: Value) -> list[tuple[str, Value]] | None:
    """The scalars that are added to and taken from `argument` to give `value`, if that is all."""
    if value is argument:
        return []
    terms = value.operands_if("add")
    for name, pair in (("add", terms), ("add", terms[::-1]), ("sub", value.operands_if("sub"))):
        if pair and (scalar := pair[1].repeated):
            earlier = steps_between(pair[0], argument)
            return None if earlier is None else [*earlier, (name, scalar)]
    return None


class _OffsetCarrier(Cloner):
    def rewrite(self, operation: Operation, operands: list[Value]) -> Sequence[Value]:
        if operation.name != "for":
            return super().rewrite(operation, operands)
        builder, body, initial = self.builder, operation.regions[0], operands[3:]
        steps = {
            position: found
            for position, argument in enumerate(body.arguments[1:])
            if argument.shape and argument.type.is_integer
            if (found := steps_between(body.yielded[position], argument)) is not None
        }

        def whole(carried: Sequence[Value]) -> list[Value]:
            return [
                builder.apply("add", initial[position], value) if position in steps else value
                for position, value in enumerate(carried)
            ]

        starts = [constant(0, v.element) if p in steps else v for p, v in enumerate(initial)]
        with builder.region(value.type for value in (operands[0], *starts)) as copy:
            counter, *carried = copy.arguments
            yielded = self.inline(body, [counter, *whole(carried)])
            for position, terms in steps.items():
                yielded[position] = carried[position]
                for name, scalar in terms:
                    yielded[position] = builder.apply(name, yielded[position], self[scalar])
            builder.finish(yielded)
        types = [value.type for value in starts]
        return whole(builder.emit("for", [*operands[:3], *starts], types, [copy]).results)
