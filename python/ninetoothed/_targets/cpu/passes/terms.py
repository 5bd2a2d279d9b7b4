"""Takes a total apart into terms, so that all of it can be added up in one pass.

A *term* of a total has the total's axes, and then the axes that are still to be combined. So
`sum(sum(w * x, 1) * scale)` has one term, `w * x * scale[:, None]`, and needs no sum for each row.
Such a product has the attribute `scales`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ninetoothed._targets.cpu.ir import ELEMENTWISE, Cloner, Operation, Value
from ninetoothed._targets.cpu.passes.fusion import combiner_of
from ninetoothed._targets.cpu.passes.layouts import contiguous_axis

Users = Mapping[Value, Sequence[Operation]]


class Terms:
    """It is asked about the values that `cloner` has copied, and makes terms of their copies."""

    def __init__(self, cloner: Cloner, users: Users, combiner: str, scope: set[Operation]) -> None:
        self.cloner, self.builder = cloner, cloner.builder
        self.users, self.combiner, self.scope = users, combiner, scope

    def is_linear(self, operation: Operation) -> bool:
        """Whether it only combines or rearranges the elements of its first operand."""
        if operation.name == "reduce":
            return len(operation.operands) == 1 and combiner_of(operation) == self.combiner
        if operation.name == "view":
            return operation.result.type.count == operation.operands[0].type.count
        # After a reshape the axes are lost, which only a total of all elements does not mind.
        return bool(operation.attributes.get("reshapes")) and all(
            user.name == "reduce" and self.is_linear(user) and not user.result.shape
            for user in self.users[operation.result]
        )

    def has_reduction(self, value: Value) -> bool:
        source = value.source
        if source is None or source not in self.scope or len(self.users[value]) != 1:
            return False
        if self.is_linear(source):
            return source.name == "reduce" or self.has_reduction(source.operands[0])
        if source.name == self.combiner or (self.combiner, source.name) == ("add", "sub"):
            return any(map(self.has_reduction, source.operands))
        is_scaled = (self.combiner, source.name) == ("add", "mul")
        return is_scaled and sum(map(self.has_reduction, source.operands)) == 1

    def of(self, value: Value) -> list[Value]:
        if value.source and self.has_reduction(value):
            return self.of_result(value.source)
        return [self.cloner[value]]

    def of_result(self, operation: Operation) -> list[Value]:
        builder, operands = self.builder, operation.operands
        if self.is_linear(operation):
            return [self.through(operation, term) for term in self.of(operands[0])]
        if operation.name == self.combiner:
            return self.of(operands[0]) + self.of(operands[1])
        if operation.name == "sub":
            return self.of(operands[0]) + [builder.apply("neg", x) for x in self.of(operands[1])]
        factor, total = sorted(operands, key=self.has_reduction)
        axes = range(len(factor.shape))
        return [
            builder.apply(
                "mul", term, builder.view(self.cloner[factor], term.shape, axes), scales=True
            )
            for term in self.of(total)
        ]

    def through(self, operation: Operation, term: Value) -> Value:
        """From a term of a linear operation's operand to a term of its result."""
        rank = len(operation.operands[0].shape)
        if operation.name == "view":
            axes = list(operation.attributes["axes"])
        elif operation.name == "reduce" and operation.result.shape:
            axis = operation.attributes["axis"]
            axes = [*range(axis), rank - 1, *range(axis, rank - 1)]
        else:
            return term
        return self.moved(term, [*axes, *range(rank, len(term.shape))])

    def moved(self, term: Value, axes: Sequence[int]) -> Value:
        """Axis `i` becomes axis `axes[i]`."""
        shape = tuple(term.shape[axes.index(axis)] for axis in range(len(axes)))
        return self.builder.view(term, shape, axes)


def memory_axis(term: Value) -> int | None:
    """The axis along which the largest load of a term is contiguous, if that is known."""
    for load, axes in sorted(loads_of(term), key=lambda each: -each[0].result.type.count)[:1]:
        # Four bytes that are summed into one lane lie as one word does.
        is_words = load.result.element == "i8" and None in axes
        for element in (load.result.element, "i32")[: 1 + is_words]:
            axis = contiguous_axis(load.operands[0], element)
            if axis is not None and axes[axis] is not None:
                return axes[axis]
    return None


_Axes = tuple[int | None, ...]


def loads_of(term: Value) -> Iterator[tuple[Operation, _Axes]]:
    """Each with the term's axis for each of its own."""
    return _loads(term, tuple(range(len(term.shape))), set())


def _loads(
    value: Value, axes: _Axes, seen: set[tuple[Value, _Axes]]
) -> Iterator[tuple[Operation, _Axes]]:
    source = value.source
    if source is None or not value.shape or (value, axes) in seen:
        return
    seen.add((value, axes))
    if source.name == "load":
        yield source, axes
    elif source.name == "view":
        inner = tuple(axes[axis] for axis in source.attributes["axes"])
        yield from _loads(source.operands[0], inner, seen)
    elif source.attributes.get("reshapes"):
        inner = (*[None] * (len(source.operands[0].shape) - 1), axes[-1])
        yield from _loads(source.operands[0], inner, seen)
    elif source.name == "reduce":
        axis = source.attributes["axis"]
        yield from _loads(source.operands[0], (*axes[:axis], None, *axes[axis:]), seen)
    elif source.name in ELEMENTWISE:
        for operand in source.operands:
            yield from _loads(operand, axes, seen)
