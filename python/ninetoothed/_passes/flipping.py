"""Works out a product's transpose in its place: `(a @ b).T` is `b.T @ a.T`.

The fastest instruction of sm_90 needs 64 rows, but takes as few as 8 columns. So it can multiply a
few rows by a weight only with the weight on the left.
"""

from __future__ import annotations

from ninetoothed._ir.nodes import Block, Value
from ninetoothed._ir.rewriter import Rewriter
from ninetoothed._ir.types import Type


def flipped_turn(block: Block, rewriter: Rewriter) -> Block:
    """The turn of a loop that only adds to the matrices that it carries, for their transposes."""
    builder = rewriter.builder
    counter, *totals = block.parameters
    flipped = {x: builder.value(Type(x.dtype, x.shape[::-1]), x.name) for x in totals}

    def flip(value: Value) -> Value:
        return flipped[value] if value in flipped else builder.call("trans", rewriter.new(value))

    with builder.inside() as turn:
        turn.parameters = [builder.value(counter.type, counter.name), *flipped.values()]
        rewriter.copies[counter] = turn.parameters[0]
        rewriter.copies |= {old: builder.call("trans", new) for old, new in flipped.items()}
        for operation in block.operations:
            operands = operation.operands
            is_sum = operation.name == "add" and any(x in flipped for x in operands)
            if operation.name == "dot":
                options = {
                    x: flip(y) if isinstance(y, Value) else y for x, y in operation.options.items()
                }
                left, right, *rest = (flip(x) if isinstance(x, Value) else x for x in operands)
                result = builder.call("dot", right, left, *rest, **options)
            elif is_sum and all(
                getattr(x, "shape", ()) == operation.result.shape for x in operands
            ):
                result = flip(operands[0]) + flip(operands[1])
            else:
                rewriter.inline(Block([], [operation]))
                continue
            # Dead code takes this away, unless something else needs the result as it was.
            flipped[operation.result] = result
            rewriter.copies[operation.result] = builder.call("trans", result)
        turn.yields = list(map(flip, block.yields))
    return turn
