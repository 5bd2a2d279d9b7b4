"""Which of a launch's numbers are likely to be 1, and which to be multiples of 16.

Triton's JIT looks at each argument of each call. We must choose a few combinations in advance, and
a call that breaks one guard loses all the hints. So we hope only for what follows from row-major
arrays with round rows, and not, say, for a round number of rows.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from ninetoothed._functions.conditions import variables_of
from ninetoothed._functions.plain.entry import ALIGNMENT, Assumptions
from ninetoothed._functions.plain.operands import Operand
from ninetoothed._functions.plain.variants import Usage
from ninetoothed._functions.trace import current
from ninetoothed._launch.launch import Stride
from ninetoothed._launch.steps import View
from ninetoothed._symbolic.expression import Expression, substitute

# A round value stays a multiple of 16 when it is divided among heads or groups. An odd one does
# not become one.
_ROUND, _ODD = 2**10 * 105, 105 * 11
_MOST_TRANSPOSED = 2


def usual_ones(operands: Sequence[Operand], transposed: int | None = None) -> frozenset[int]:
    """The positions of the strides that are 1 if the function's arrays are row-major."""
    return frozenset(
        position
        for position, each in enumerate(operands)
        if isinstance(each, Expression) and _strides_in(each) and _usual(each, (), transposed) == 1
    )


def hopes_for(operands: Sequence[Operand], usage: Usage) -> tuple[Assumptions, ...]:
    """Fastest first."""
    unit_stride = Assumptions("unit stride", usual_ones(operands))
    if current().setting.device == "cpu":
        return (unit_stride,)
    arrays = {
        position: each
        for position, each in enumerate(operands)
        if isinstance(each, View) and position in usage.in_blocks
    }
    # Arrays of a lower rank often have one value for each row, and there may be any number of rows.
    rank = max((len(each.shape) for each in arrays.values()), default=0)
    matrices, highest = (
        [each for each in arrays.values() if len(each.shape) >= least]
        for least in (min(rank, 2), rank)
    )

    def aligned(name: str, rows: Sequence[View], transposed: int | None = None) -> Assumptions:
        ones = usual_ones(operands, transposed)
        numbers = frozenset(_round_numbers(operands, rows, transposed)) & usage.in_blocks
        return Assumptions(name, ones, numbers - ones | set(arrays), is_rare=transposed is not None)

    hopes = [aligned("aligned", matrices)]
    if (fewer := aligned("aligned rows", highest)).aligned != hopes[0].aligned:
        hopes.append(fewer)
    inputs = {
        key.parameter: None
        for position, each in arrays.items()
        if position not in usage.written and len(each.shape) > 1
        for key in sorted(_strides_in(each.strides[-1]), key=repr)
    }
    if usage.product_bytes and len(inputs) <= _MOST_TRANSPOSED:
        for parameter in inputs:
            hope = aligned(f"aligned, array {parameter} transposed", matrices, parameter)
            hopes += [hope] * bool(hope.ones - unit_stride.ones)
    return *hopes, unit_stride


def _round_numbers(
    operands: Sequence[Operand], arrays: Sequence[View], transposed: int | None
) -> Iterator[int]:
    """The positions of the multiples of 16, if these arrays have round rows."""
    are_round: set[object] = set()
    for array in arrays:
        for size, stride in zip(array.shape, array.strides, strict=True):
            are_round |= _strides_in(stride)
            if _usual(stride, (), transposed) == 1:
                are_round |= variables_of(size)
    for position, each in enumerate(operands):
        if isinstance(each, Expression) and not are_round.isdisjoint(variables_of(each)):
            is_possible = current().facts.bounds(each)[1] >= ALIGNMENT
            if is_possible and _usual(each, are_round, transposed) % ALIGNMENT == 0:
                yield position


def _strides_in(expression: Expression) -> set[Stride]:
    return {key for key in variables_of(expression) if isinstance(key, Stride)}


def _usual(expression: Expression, are_round: Collection[object], transposed: int | None) -> int:
    """Its value in a made-up call. The last two dimensions of one parameter may be swapped."""
    trace = current()

    def value_of(key: object) -> int:
        unit = _ROUND if key in are_round else _ODD
        if not isinstance(key, Stride):
            return unit
        later = 0
        while Stride(key.parameter, key.dimension + later + 1) in trace.setting.names:
            later += 1
        if key.parameter == transposed and later < 2:
            later = 1 - later
        return unit * (2 * later - 1) if later else 1

    resolved = trace.resolved(expression)
    return int(substitute(resolved, {key: value_of(key) for key in resolved.variables}).value)
