"""Two ways to write a softmax that the analysis could not otherwise follow."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from ninetoothed._ir.builder import Builder
from ninetoothed._ir.nodes import Block, Operation, Value, walk
from ninetoothed._ir.rewriter import Rewriter
from ninetoothed._ir.types import FLOAT32, FLOAT64
from ninetoothed._passes.rows.uses import Uses

_POWERS = ("exp", "exp2", "libdevice.exp", "libdevice.exp2")


def spell_out_softmax(body: Block) -> Block:
    """`ntl.softmax(x)` as the operations that Triton makes of it."""
    has_one = any(each.name == "softmax" for each in walk(body.operations))
    return _SpeltOut(Builder()).run(body) if has_one else body


class _SpeltOut(Rewriter):
    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation.name != "softmax" or operation.result.dtype not in (FLOAT32, FLOAT64):
            return self.copy(operation)
        given = dict(
            zip(("x", "dim", "keep_dims", "ieee_rounding"), operation.operands, strict=False)
        )
        given |= operation.options
        if given.get("ieee_rounding"):
            return self.copy(operation)
        block, call = self.new(given["x"]), self.builder.call
        options = {"axis": given.get("dim") or 0, "keep_dims": len(block.shape) > 1}
        powers = call("exp", block - call("max", block, **options))
        return [call("divide", powers, call("sum", powers, **options))]


@dataclass(frozen=True)
class RescaledSum:
    """The loop of an online softmax, which gives the same in one turn as in many.

    new_top = maximum(top, max(x))
    total = total * exp(top - new_top) + sum(exp(x - new_top))
    """

    carried: tuple[Value, Value]
    """The loop's parameters for the maximum and for the sum."""
    reductions: tuple[Operation, Operation]


def find_rescaled_sum(loop: Operation, uses: Uses) -> RescaledSum | None:
    """Nothing else may use what depends on the maximum so far."""
    block = loop.blocks[0]
    pairs = zip(block.parameters[1:], block.yields, strict=True)
    for (top, new_top), (total, new_total) in itertools.permutations(pairs, 2):
        values = top, new_top, total, new_total
        is_wide = {each.dtype for each in values} in ({FLOAT32}, {FLOAT64})
        raising = uses.producers.get(new_top)
        adding = uses.made_only_for(new_total, loop, "add")
        if not (is_wide and raising and adding and all(each.is_single for each in values)):
            continue
        largest = _other_operand(raising, top, uses, "max") if raising.name == "maximum" else None
        for old, new in adding.operands, adding.operands[::-1]:
            scaling = uses.made_only_for(old, adding, "multiply")
            summing = uses.made_only_for(new, adding, "sum")
            if not (largest and scaling and summing and uses.users[total] == [scaling]):
                continue
            factor = _other_operand(scaling, total, uses, *_POWERS)
            terms = factor and uses.made_only_for(summing.operands[0], summing, factor.name)
            if not factor or not terms or terms.result.dtype != total.dtype:
                continue
            gap, shift = (uses.made_only_for(x.operands[0], x, "subtract") for x in (factor, terms))
            if (
                gap
                and shift
                and (gap.operands, shift.operands[1]) == ((top, new_top), new_top)
                and not terms.result.is_single
                and set(uses.users[top]) == {raising, gap}
                and set(uses.users[new_top]) == {gap, shift, loop}
                and len(uses.users[new_top]) == 3
                and largest in block.operations
            ):
                return RescaledSum((top, total), (largest, summing))
    return None


def _other_operand(operation: Operation, known: Value, uses: Uses, *names: str) -> Operation | None:
    others = [each for each in operation.operands if each is not known]
    if operation.options or len(operation.operands) != 2 or len(others) != 1:
        return None
    return uses.made_only_for(others[0], operation, *names)
