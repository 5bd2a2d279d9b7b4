"""Along which axis a block lies in memory, so that a copy of it can be laid out the same way."""

from __future__ import annotations

from ninetoothed._targets.cpu.ir import ELEMENTWISE, SIZES, Value

DIVISIONS = ("sdiv", "udiv", "srem", "urem")

_SEARCH_DEPTH = 40
_LONGEST_WINDOW_STEP = 4


def is_windowed(address: Value) -> bool:
    """Whether it is a matrix whose index is divided along both axes, as a convolution's is."""
    divided: set[int] = set()
    pending: list[tuple[Value, tuple[int, ...]]] = [(address, (0, 1))] * (len(address.shape) == 2)
    seen = set(pending)
    while pending:
        value, axes = pending.pop()
        source = value.source
        if source is None or not value.shape:
            continue
        if source.name == "view":
            axes = tuple(axes[axis] for axis in source.attributes["axes"])
        elif source.name not in ELEMENTWISE:
            continue
        if source.name in ("sdiv", "udiv") and len(axes) == 1:
            divided.update(axes)
        fresh = {(operand, axes) for operand in source.operands} - seen
        seen |= fresh
        pending += fresh
    return len(divided) == 2


def contiguous_axis(address: Value, element: str) -> int | None:
    """A guess, on which only speed depends."""
    memo: dict[tuple[Value, int], int | None] = {}

    def step(value: Value, axis: int, depth: int) -> int | None:
        if (value, axis) not in memo:
            memo[value, axis] = find_step(value, axis, depth + 1) if depth < _SEARCH_DEPTH else None
        return memo[value, axis]

    def find_step(value: Value, axis: int, depth: int) -> int | None:
        source = value.source
        if source is None or source.name == "iota":
            return 1 if source else None
        if source.name == "view":
            axes = source.attributes["axes"]
            return step(source.operands[0], axes.index(axis), depth) if axis in axes else 0
        if source.name not in ELEMENTWISE:
            return None
        steps = [step(operand, axis, depth) for operand in source.operands]
        known = [each for each in steps if each is not None]
        if len(known) < len(steps):
            return None
        if source.name in ("sdiv", "udiv") or not any(known):
            return 0
        if source.name in ("convert", "convert_unsigned", "srem", "urem"):
            return known[0]
        if source.name in ("add", "sub"):
            return known[0] + known[1] if source.name == "add" else known[0] - known[1]
        factors = [operand.number for operand in source.operands if operand.number is not None]
        return int(sum(known) * factors[0]) if source.name == "mul" and factors else None

    if is_windowed(address):
        # Neighbours in a window are contiguous too, but there are only a few of them.
        last = step(address, 1, 0) or 0
        is_near = 0 < last <= _LONGEST_WINDOW_STEP * SIZES[element]
        return 1 if is_near or step(address, 0, 0) != SIZES[element] else 0
    axes = reversed(range(len(address.shape)))
    return next((axis for axis in axes if step(address, axis, 0) == SIZES[element]), None)


def loaded_axis(value: Value) -> int | None:
    """The contiguous axis of the load that a value is a view or a conversion of."""
    source = value.source
    if source is None:
        return None
    if source.name == "load":
        return contiguous_axis(source.operands[0], value.element)
    if source.name != "view" and source.name not in ELEMENTWISE:
        return None
    blocks = [operand for operand in source.operands if not operand.repeated]
    axis = loaded_axis(blocks[-1]) if len(blocks) == 1 else None
    return source.attributes["axes"][axis] if axis is not None and source.name == "view" else axis
