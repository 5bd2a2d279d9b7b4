"""Finds the rectangle of memory that a load of a matrix reads, so that it need not be copied.

What can be told from the code is told here. The rest becomes conditions for the running program.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from ninetoothed._targets.cpu.ir import SIZES, TRUE, Cloner, Operation, Type, Value, constant

_DEEPEST_EXPRESSION = 100
_KEEP_ZERO = ("widen_", "narrow_", "round_", "convert")

Axes = tuple[int, ...]
"""For each axis of a value, which of the matrix's two it runs along."""


@dataclass(frozen=True)
class _Linear:
    """`first + steps[0] * i + steps[1] * j`, in wrapping arithmetic, if the conditions hold."""

    first: Value
    steps: tuple[Value, ...]
    conditions: tuple[Value, ...] = ()

    @property
    def axes(self) -> set[int]:
        return {axis for axis, step in enumerate(self.steps) if step.literal != 0}


@dataclass(frozen=True)
class Rectangle:
    load: Operation
    address: Value
    steps: tuple[Value, ...]
    """In bytes, along each axis."""
    holds: Value
    """Whether the load gives just what lies there within the extents, and zeros around that."""
    is_likely: bool
    """Whether only an integer that overflows can keep it from holding."""


@dataclass(frozen=True)
class Survey:
    extents: tuple[Value, ...]
    """Beyond these, the matrix is known to be zero."""
    rectangle: Rectangle | None = None


def survey(code: Cloner, value: Value, axes: Axes, sizes: Sequence[Value]) -> Survey:
    """Emits scalar code through `code`, which also has the copies of the scalars.

    Only the corner of these sizes counts, and each is at least 1.
    """
    is_converted = False
    while (source := value.source) and value.shape:
        if source.name == "load":
            found = _Surveyor(code, sizes).load(source, axes)
            return Survey(found.extents) if is_converted else found
        if source.name == "view" and len(source.attributes["axes"]) == len(axes):
            axes = tuple(axes[axis] for axis in source.attributes["axes"])
        elif source.name.startswith(_KEEP_ZERO):
            is_converted = True
        else:
            break
        value = source.operands[0]
    return Survey(tuple(sizes))


def extents_of(code: Cloner, mask: Value, shape: tuple[int, ...]) -> tuple[Value, ...]:
    """Beyond these, the mask of a matrix is false."""
    surveyor = _Surveyor(code, [constant(size) for size in shape])
    surveyor.restrict(mask, (0, 1), 0)
    return tuple(surveyor.extents)


class _Surveyor:
    def __init__(self, code: Cloner, sizes: Sequence[Value]) -> None:
        self.code, self.apply, self.sizes = code, code.builder.apply, sizes
        self.extents = list(sizes)
        self.conditions: list[Value] = []
        self.is_likely = True
        self.forms: dict[tuple[Value, Axes], _Linear | None] = {}

    def load(self, load: Operation, axes: Axes) -> Survey:
        address, mask, other = load.operands
        whole = tuple(self.extents)
        is_understood = self.restrict(mask, axes, 0)
        extents = tuple(self.extents)
        if other.number != 0 and extents != whole:
            pairs = zip(extents, whole, strict=True)
            self.conditions += (self.apply("eq", *pair) for pair in pairs)
            extents, self.is_likely = whole, False
        form = self.linear(address, axes, 0)
        if not form or not is_understood:
            return Survey(extents)
        holds = self.all_of(*self.conditions, *form.conditions)
        return Survey(extents, Rectangle(load, form.first, form.steps, holds, self.is_likely))

    def all_of(self, *conditions: Value) -> Value:
        return functools.reduce(
            functools.partial(self.apply, "and"), dict.fromkeys(conditions), TRUE
        )

    def call(self, function: str, operands: list[Value], element: str) -> Value:
        return self.code.builder.call(function, "runs", operands, Type(element), pure=True)

    def restrict(self, mask: Value, axes: Axes, depth: int) -> bool:
        """Cut the extents down by each term of a mask. Returns whether all were understood."""
        source = mask.source
        if not mask.shape:
            self.extents = [self.apply("select", self.code[mask], x, 0) for x in self.extents]
            return True
        if source is None or depth > _DEEPEST_EXPRESSION:
            return False
        if source.name == "view":
            inner = tuple(axes[axis] for axis in source.attributes["axes"])
            return self.restrict(source.operands[0], inner, depth + 1)
        if source.name == "and":
            understood = [self.restrict(term, axes, depth + 1) for term in source.operands]
            return all(understood)
        if source.name not in ("lt", "le"):
            return False
        if not self.restrict_by_choice(source, axes, depth):
            return False
        left, right = (self.linear(side, axes, depth + 1) for side in source.operands)
        if not left or not right or len(left.axes | right.axes) != 1:
            return False
        (axis,) = left.axes | right.axes
        size, steps = self.sizes[axis], (left.steps[axis], right.steps[axis])
        function = f"count_less<{str(source.name == 'le').lower()}>"
        count = self.call(function, [left.first, steps[0], right.first, steps[1], size], "i64")
        holds = self.all_of(self.apply("le", 0, count), *left.conditions, *right.conditions)
        limit = self.apply("select", holds, count, size)
        self.extents[axis] = self.apply("smin", self.extents[axis], limit)
        self.conditions.append(holds)
        self.is_likely &= (steps[0].literal or 0) > 0 and steps[1].literal == 0
        return True

    def restrict_by_choice(self, test: Operation, axes: Axes, depth: int) -> bool:
        """`0 <= where(c, i, -1)` needs `c`. Within the extents that are left, the index is `i`."""
        low, index = test.operands
        while low.source and low.source.name == "view":
            low = low.source.operands[0]
        if test.name != "le" or low.literal != 0:
            return True
        while (source := index.source) and index.shape:
            if source.name == "view":
                axes = tuple(axes[axis] for axis in source.attributes["axes"])
            elif (
                source.name != "convert" or SIZES[index.element] < SIZES[source.operands[0].element]
            ):
                break
            index = source.operands[0]
        if not source or source.name != "select" or not index.shape:
            return True
        condition, chosen, other = source.operands
        while other.source and other.source.name == "view":
            other = other.source.operands[0]
        if other.literal is None or other.literal >= 0:
            return True
        if is_understood := self.restrict(condition, axes, depth + 1):
            self.forms[index, axes] = self.linear(chosen, axes, depth + 1)
        return is_understood

    def linear(self, value: Value, axes: Axes, depth: int) -> _Linear | None:
        if not value.type.is_integer or depth > _DEEPEST_EXPRESSION:
            return None
        if not value.shape:
            return _Linear(self.code[value], (constant(0, value.element),) * 2)
        if (value, axes) not in self.forms:
            source = value.source
            self.forms[value, axes] = self.derive(source, axes, depth + 1) if source else None
        return self.forms[value, axes]

    def derive(self, operation: Operation, axes: Axes, depth: int) -> _Linear | None:
        name, apply, element = operation.name, self.apply, operation.results[0].element
        if name == "iota":
            steps = tuple(constant(axis == axes[0], element) for axis in (0, 1))
            return _Linear(constant(0, element), steps)
        if name == "view":
            inner = tuple(axes[axis] for axis in operation.attributes["axes"])
            return self.linear(operation.operands[0], inner, depth)
        if name not in ("add", "sub", "mul", "shl", "srem", "convert"):
            return None
        left, right = (self.linear(operation.operands[i], axes, depth) for i in (0, -1))
        if not left or not right:
            return None
        conditions = tuple(dict.fromkeys(left.conditions + right.conditions))
        if name == "convert":
            if SIZES[element] > SIZES[left.first.element]:
                top = 1 << (8 * SIZES[left.first.element] - 1)
                conditions += (self.lies_between(left, constant(-top), constant(top)),)
            steps = tuple(apply(name, step, to=element) for step in left.steps)
            return _Linear(apply(name, left.first, to=element), steps, conditions)
        if name in ("add", "sub"):
            steps = tuple(apply(name, *pair) for pair in zip(left.steps, right.steps, strict=True))
            return _Linear(apply(name, left.first, right.first), steps, conditions)
        if name == "mul" and right.axes:
            left, right = right, left
        if right.axes:
            return None
        if name == "srem":
            # Some kernels wrap the last tile around in place of masking it.
            self.is_likely = False
            inside = self.lies_between(left, constant(0), apply("convert", right.first, to="i64"))
            return _Linear(left.first, left.steps, (*conditions, inside))
        steps = tuple(
            step if step.literal == 0 else apply(name, step, right.first) for step in left.steps
        )
        return _Linear(apply(name, left.first, right.first), steps, conditions)

    def lies_between(self, form: _Linear, low: Value, high: Value) -> Value:
        operands = [form.first, *form.steps, *self.sizes, low, high]
        return self.call("lies_between", operands, "bool")
