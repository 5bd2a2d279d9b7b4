"""Copies an operand of `dot` that is a tile of windows: see support/windows.hpp."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

from ninetoothed._targets.cpu.ir import ELEMENTWISE, SIZES, TRUE, Operation, Type, Value, constant
from ninetoothed._targets.cpu.lowering.elements import Buffer, Elements
from ninetoothed._targets.cpu.passes.layouts import is_windowed

_WIDEST_VECTOR = 64
_DEEPEST_EXPRESSION = 100
_NO_LIMITS = {"first": -(2**63), "last": 2**63 - 1}


@dataclass
class Windows:
    """A load whose address is a row's part plus a column's, and whose mask has these terms."""

    load: Operation
    is_transposed: bool
    """Whether the operand is the transpose of the load."""
    terms: tuple[list[Value], list[Value]] = field(default_factory=lambda: ([], []))
    """For each axis, those that vary along no other."""
    limits: dict[Value, dict[str, tuple[Value, int]]] = field(default_factory=dict)
    """For each coordinate, its "first" and its "last": a scalar, and what to add to that."""

    def take_term(self, mask: Value, depth: int = 0) -> bool:
        """False if it is of no kind that is known here."""
        source, axes = mask.source, _axes_of(mask)
        if len(axes) < 2:
            self.terms[min(axes, default=0)].append(mask)
            return True
        if source is None or depth > _DEEPEST_EXPRESSION:
            return False
        if source.name == "and":
            return all(self.take_term(each, depth + 1) for each in source.operands)
        if source.name not in ("lt", "le"):
            return False
        left, right = source.operands
        coordinate, limit, side = (right, left, "first") if left.repeated else (left, right, "last")
        if not limit.repeated or side in self.limits.setdefault(coordinate, {}):
            return False
        inwards = (source.name == "lt") * (1 if side == "first" else -1)
        self.limits[coordinate][side] = limit.repeated, inwards
        return _is_separable(coordinate)


def find_windows(code: Elements, operand: Value) -> Windows | None:
    loaded = (operand.operands_if("view") or [operand])[0]
    load = loaded.source
    if not load or load.name != "load" or not len(operand.shape) == len(loaded.shape) == 2:
        return None
    address, mask, other = load.operands
    if load in code.plan.buffered or load.attributes.get("volatile") or not is_windowed(address):
        return None
    windows = Windows(load, loaded is not operand)
    is_zero = repr(other.number) in ("0", "0.0")
    return windows if is_zero and _is_separable(address) and windows.take_term(mask) else None


def copy_windows(
    code: Elements,
    windows: Windows,
    operand: Value,
    extents: Sequence[Value],
    fastest: int,
    has_windows_across: bool,
) -> Buffer:
    """`extents` and `fastest` go by the operand's axes. Past the extents, nothing is copied."""
    builder, loaded = code.builder, windows.load.result
    columns = fastest ^ windows.is_transposed
    slack = _WIDEST_VECTOR // SIZES[loaded.element]
    address = code.allocate(Type(loaded.element, (loaded.type.count + slack,))).address
    piece = _WIDEST_VECTOR * (len(windows.limits) + 4)
    room = code.allocate(Type("i8", (loaded.shape[columns] * piece,))).address

    limits, is_possible = [], TRUE
    for sides in windows.limits.values():
        for side, furthest in _NO_LIMITS.items():
            scalar, inwards = sides.get(side, (constant(furthest), 0))
            limits.append(builder.apply("add", code[scalar], inwards))
            if inwards:
                is_short = builder.apply("ne", code[scalar], -furthest - 1)
                is_possible = builder.apply("and", is_possible, is_short)
    edges: list[Value] = []
    for axis in 1 - columns, columns:
        count = extents[axis ^ windows.is_transposed]
        # Where columns are windows, rows are their few taps, which make runs too short for vectors.
        serial = axis != columns and has_windows_across
        edges += _tabulate(code, windows, axis, count, is_possible, serial), count
    builder.lines = windows.load.lines
    function = (
        f"copy_windows<{loaded.element}, {loaded.shape[1 - columns]}, {loaded.shape[columns]}>"
    )
    builder.call(function, "windows", [address, room, *edges, *limits])
    length = operand.shape[fastest]
    return Buffer(address, operand.type, (length, 1) if fastest else (1, length))


def _tabulate(
    code: Elements, windows: Windows, axis: int, count: Value, exists: Value, serial: bool
) -> Value:
    """Fill the tables of an `Edge`, and return their address."""
    values = windows.load.operands[0], *windows.limits
    tables = code.allocate(Type("i64", (1 + len(values), windows.load.result.shape[axis])))
    with code.nest([count], serial=serial) as (position,):
        index = (constant(0), position) if axis else (position, constant(0))
        terms = (code.element(each, index) for each in windows.terms[axis])
        exists = functools.reduce(functools.partial(code.builder.apply, "and"), terms, exists)
        flag = code.builder.apply("select", exists, constant(1), 0)
        for table, entry in enumerate((flag, *(code.element(each, index) for each in values))):
            code.write(tables, (constant(table), position), entry)
    return tables.address


def _axes_of(value: Value) -> frozenset[int]:
    """Those that a block may vary along."""
    found: set[int] = set()
    pending = [(value, tuple(range(len(value.shape))))]
    seen = set(pending)
    while pending:
        each, axes = pending.pop()
        source = each.source
        if not source or (source.name != "view" and source.name not in ELEMENTWISE):
            found.update(axes)
            continue
        if source.name == "view":
            axes = tuple(axes[axis] for axis in source.attributes["axes"])
        fresh = {(operand, axes) for operand in source.operands if operand.shape} - seen
        seen |= fresh
        pending += fresh
    return frozenset(found)


def _is_separable(value: Value, depth: int = 0) -> bool:
    """Whether a block of 64-bit integers is the sum of a column and a row."""
    source = value.source
    if value.element != "i64" or depth > _DEEPEST_EXPRESSION:
        return False
    if len(_axes_of(value)) < 2:
        return True
    if source is None:
        return False
    operands = source.operands
    is_scaled = source.name in ("mul", "shl") and bool(
        operands[1].repeated or (source.name == "mul" and operands[0].repeated)
    )
    is_linear = is_scaled or source.name in ("add", "sub", "view")
    return is_linear and all(_is_separable(each, depth + 1) for each in operands)
