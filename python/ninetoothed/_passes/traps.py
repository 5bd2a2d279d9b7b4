"""Finds what has a meaning in the language, but probably not the one that its author wanted."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ninetoothed._errors import Trap
from ninetoothed._ir import table
from ninetoothed._ir.nodes import Block, Operation, Value, walk
from ninetoothed._ir.types import BOOL, is_unsigned
from ninetoothed._passes.addressing import Addressing
from ninetoothed._passes.arguments import Arguments
from ninetoothed._passes.variables import lanes_of

# What padding must hold, to leave each operation's result alone. No number does for a `sort`.
_NEUTRAL = {
    "sum": 0.0,
    "sort": math.nan,
    **dict.fromkeys(("max", "argmax", "topk", "softmax"), -math.inf),
    **dict.fromkeys(("min", "argmin"), math.inf),
}


def find_traps(body: Block, arguments: Arguments, addressing: Addressing) -> Iterator[Trap]:
    operations = list(walk(body.operations))
    found = [*_narrow_arithmetic(operations), *_crossed_offsets(operations, arguments, addressing)]
    if any(each.name in _NEUTRAL for each in operations):
        found += _Padding(arguments, addressing).follow(body)
    yield from (Trap(message, x.origin) for x, message in found if x.origin is not None)


def _narrow_arithmetic(operations: Sequence[Operation]) -> Iterator[tuple[Operation, str]]:
    counts: set[Value] = set()
    # Twice, since a loop comes before what it yields.
    for operation in (*operations, *operations):
        for tie in operation.ties() if operation.blocks else ():
            if not counts.isdisjoint(tie.sources) and is_unsigned(tie.result.dtype):
                counts.add(tie.result)
        name, inputs = operation.name, operation.inputs()
        are_values = len(inputs) == len(operation.operands)
        if name in ("add", "subtract", "negate") and are_values:
            if all(value.dtype == BOOL for value in inputs):
                yield (
                    operation,
                    (
                        "Arithmetic on conditions has one bit, so 0 - 1 is 1, and 1 + 1 is 0. "
                        "Convert them first, with `.to(ntl.int32)`."
                    ),
                )
            elif name != "add" and counts.issuperset(inputs):
                yield (
                    operation,
                    (
                        "A sum of conditions is unsigned, so this wraps below 0. "
                        "Convert it first, with `.to(ntl.int32)`."
                    ),
                )
        is_count = name == "sum" and all(value.dtype == BOOL for value in inputs)
        if is_count or (name != "cast" and not counts.isdisjoint(inputs)):
            counts.update(x for x in operation.results if is_unsigned(x.dtype) and x.dtype != BOOL)


def _crossed_offsets(
    operations: Sequence[Operation], arguments: Arguments, addressing: Addressing
) -> Iterator[tuple[Operation, str]]:
    """`offsets` gives a vector, which broadcasting lays along the last axis, whichever it is of."""
    # For a value that comes from a parameter's block, or from its offsets: the parameter, and the
    # axis of that block that the value's last axis stands for.
    last_axes: dict[Value, tuple[int, int]] = {}
    for operation in operations:
        is_gather = operation.name in ("read", "write") and bool(operation.indices)
        if operation.name == "read" and len(operation.access.shape) > 1:
            last_axes[operation.result] = (
                operation.access.parameter,
                len(operation.access.shape) - 1,
            )
        elif operation.name == "offsets" and len(operation.result.shape) == 1:
            access, (dimension,) = operation.access, operation.operands
            source, indices = (
                arguments.layouts[access.parameter].source,
                addressing.trace(access).indices,
            )
            if dimension is not None and len(lanes := lanes_of(indices[source[dimension]])) == 1:
                last_axes[operation.result] = access.parameter, lanes[0].axis
        elif is_gather or (operation.definition.lanes is table.EACH and not operation.blocks):
            inputs = operation.indices if is_gather else operation.inputs()
            known = list(dict.fromkeys(last_axes[x] for x in inputs if x in last_axes))
            if len({parameter for parameter, _ in known}) < len(known):
                yield (
                    operation,
                    (
                        "`offsets` gives a vector even in a 2-D block, so this lays rows along "
                        "columns. Give it its axis, as in `x.offsets(0)[:, None]`."
                    ),
                )
            elif known and not is_gather:
                last_axes |= dict.fromkeys(operation.results, known[0])


@dataclass(frozen=True)
class _Padded:
    """What the masked lanes of a value hold."""

    number: float | None
    """None if it is only known at run time."""
    axes: frozenset[int] = frozenset()
    """Those along which some lanes may be masked and others not. The last is -1."""
    blamed: str | None = None
    """The parameter that they come from, if it has no `other`."""
    is_never_negative: bool = False
    """Of any lane, masked or not."""


class _Padding:
    def __init__(self, arguments: Arguments, addressing: Addressing) -> None:
        self._arguments, self._addressing = arguments, addressing
        self._padded: dict[Value, _Padded | None] = {}
        self._reads: dict[Any, _Padded | None] = {}

    def follow(self, block: Block) -> Iterator[tuple[Operation, str]]:
        for operation in block.operations:
            for inner in operation.blocks:
                # One turn of a loop shows what it does with padding.
                carried = {x.parameter: x.sources[0] for x in operation.ties() if x.parameter}
                self._padded |= {x: self._padded.get(first) for x, first in carried.items()}
                yield from self.follow(inner)
            if operation.blocks:
                yields = map(self._padded.get, operation.blocks[0].yields)
                self._padded.update(zip(operation.results, yields, strict=True))
            elif message := self._complaint(operation):
                yield operation, message
            elif len(operation.results) == 1:
                self._padded[operation.result] = self._result(operation)

    def _complaint(self, operation: Operation) -> str | None:
        name, inputs = operation.name, operation.inputs()
        padded = self._padded.get(inputs[0]) if inputs and name in _NEUTRAL else None
        if padded is None or padded.blamed is None:
            return None
        rank = len(inputs[0].shape)
        axis = operation.options.get("axis", (*operation.operands, None)[1])
        if name == "softmax":
            axis = operation.options.get("dim", axis) or 0
        axis = -1 if name in ("sort", "topk") else axis
        is_along_padding = padded.axes if axis is None else axis % rank - rank in padded.axes
        is_least = name in ("max", "argmax") and padded.number == 0 and padded.is_never_negative
        if not is_along_padding or is_least or padded.number == _NEUTRAL[name]:
            return None
        cure = "Leave them out"
        if name != "sum":
            other = "-inf" if _NEUTRAL[name] < 0 else "inf"
            cure = f'Declare it with `other=float("{other}")`, or leave them out'
        return (
            f"The block of `{padded.blamed}` may have masked lanes, which read as 0 and take part "
            f"in this `{name}`. {cure} with `ntl.where({padded.blamed}.offsets(d) < size, ...)`. "
            "If no block is ever partial, or 0 is meant, say so with `other=0`."
        )

    def _result(self, operation: Operation) -> _Padded | None:
        if operation.name == "read":
            key = operation.access, operation.indices
            return self._reads.setdefault(key, self._read(operation))
        if operation.name == "full":
            return _Padded(operation.operands[1], is_never_negative=operation.operands[1] >= 0)
        first = self._padded.get(operation.operands[0]) if operation.operands else None
        if operation.name == "expand_dims" and first:
            rank, new = len(operation.result.shape), operation.operands[1]
            new = [each % rank for each in (new if isinstance(new, tuple) else [new])]
            old = [axis - rank for axis in range(rank) if axis not in new]
            return replace(first, axes=frozenset(old[axis] for axis in first.axes))
        if operation.name == "broadcast_to":
            return first
        if first and operation.name == "trans" and len(operation.operands) == 1:
            return replace(first, axes=frozenset({-1: -2, -2: -1}.get(x, x) for x in first.axes))
        if first and operation.name in ("ravel", "reshape") and len(operation.result.shape) == 1:
            return replace(first, axes=frozenset([-1] if first.axes else []))
        return self._of_each_lane(operation) if operation.definition.lanes is table.EACH else None

    def _read(self, operation: Operation) -> _Padded | None:
        access = operation.access
        if operation.result.shape != access.shape:
            return None
        conditions = self._addressing.trace(access).conditions
        axes = frozenset(lane.axis - lane.rank for each in conditions for lane in lanes_of(each))
        other = self._arguments.layouts[access.parameter].other
        name = self._arguments.kernel.parameters[access.parameter] if other is None else None
        return (
            _Padded(other or 0, axes, name, is_unsigned(operation.result.dtype)) if axes else None
        )

    def _of_each_lane(self, operation: Operation) -> _Padded | None:
        name, operands = operation.name, operation.operands
        known = [self._padded.get(x) if isinstance(x, Value) else _Padded(x) for x in operands]
        sources = [each for each in known if each and each.axes]
        axes = frozenset[int]().union(*(each.axes for each in sources))
        for operand, padded in zip(operands, known, strict=True):
            # It may be a mask of the body's own, along the axes that it varies with.
            own = set(_axes_of(operand)) if padded is None else set()
            if own and not (axes := axes - own):
                return None
        numbers: list[Any] = [each and each.number for each in known]
        if name == "where" and numbers[0] is not None:
            number = numbers[1 if numbers[0] else 2]
        elif (name == "multiply" and 0 in numbers) or (name == "divide" and numbers[0] == 0):
            number = 0
        elif name == "where" or operation.definition.on_numbers is None:
            return None
        else:
            number = None
            with contextlib.suppress(ArithmeticError, TypeError, ValueError):
                number = operation.definition.on_numbers(*numbers)
        signs = [
            bool(each and (each.is_never_negative or _is_positive_constant(each))) for each in known
        ]
        is_never_negative = (
            name in ("abs", "sqrt")
            or is_unsigned(operation.result.dtype)
            # Two mentions of one parameter are two reads.
            or (name == "multiply" and known[0] is known[1] and known[0] is not None)
            or (name == "where" and known[2] in (_Padded(0), _Padded(0, is_never_negative=True)))
            or (name == "maximum" and any(signs))
            or (name == "cast" and signs[0])
            or (name == "add" and all(signs))
            # A scale that is only known at run time is most likely positive.
            or (
                name in ("multiply", "divide")
                and all(s for s, x in zip(signs, known, strict=True) if x)
            )
        )
        blamed = next((each.blamed for each in sources if each.blamed), None)
        return _Padded(number, axes, blamed, is_never_negative)


def _axes_of(value: Value) -> Iterator[int]:
    return (axis for axis in range(-len(value.shape), 0) if value.shape[axis] > 1)


def _is_positive_constant(padded: _Padded) -> bool:
    return not padded.axes and isinstance(padded.number, int | float) and padded.number >= 0
