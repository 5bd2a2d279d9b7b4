"""`dot`. Its operands are read where they are if they can be, and copied to scratch if not.

support/dot_operands.hpp explains the words "line" and "along".
"""

from __future__ import annotations

import contextlib
import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ninetoothed._targets.cpu.instruction_sets import BFLOAT16_DOT, INT8_DOT
from ninetoothed._targets.cpu.ir import (
    FALSE,
    SIZES,
    TRUE,
    Block,
    Cloner,
    Operation,
    Type,
    Value,
    constant,
)
from ninetoothed._targets.cpu.lowering.elements import Buffer, Elements
from ninetoothed._targets.cpu.lowering.rectangles import Axes, Rectangle, extents_of, survey
from ninetoothed._targets.cpu.lowering.windows import copy_windows, find_windows
from ninetoothed._targets.cpu.passes.corners import find_corners, operations_behind
from ninetoothed._targets.cpu.passes.layouts import loaded_axis

_LINES, _DEPTH = 0, 1
_INDEX = Type("i64")
_FORMATS = {"bf16": "Bfloat16", "f16": "Float16"}
_INSTRUCTIONS = {"bf16": BFLOAT16_DOT, "i8": INT8_DOT}

_WORKSPACE_WORDS = 64 * 768 + 48 * 784
"""A panel and a strip of support/dot_tiles.hpp."""
_SMALL_BLOCK = 16
"""A block of at most so many rows gets the code for few rows, wherever its operands come from."""


@dataclass(frozen=True)
class _Factor:
    """What is known of an operand before the kernel runs."""

    value: Value
    format: str
    sizes: tuple[int, int]
    """Its lines and its depth."""
    axes: Axes
    fastest: int
    """`_LINES` or `_DEPTH`: the one that is contiguous."""
    is_in_memory: bool
    """Whether it is a load that may be read in place."""
    is_contiguous: bool
    """Whether that load is known to be contiguous along `fastest`."""

    @property
    def type(self) -> str:
        format = _FORMATS.get(self.format, f"Plain<{self.format}>")
        return f"Operand<{format}, {str(self.fastest == _DEPTH).lower()}>"


def _beneath(value: Value) -> Value:
    """The matrix that a value is the transpose of, or else the value itself."""
    beneath = (value.operands_if("view") or [value])[0]
    return beneath if len(beneath.shape) == len(value.shape) == 2 else value


def _buffer_of(code: Elements, value: Value) -> Buffer | None:
    if value in code.buffers or _beneath(value) not in code.buffers:
        return code.buffers.get(value)
    buffer = code.buffers[_beneath(value)]
    return Buffer(buffer.address, value.type, buffer.strides[::-1])


def _factor(code: Elements, dot: Operation, position: int) -> _Factor:
    (batch, m, n, k), value = dot.attributes["sizes"], dot.operands[position]
    format, sizes = dot.attributes["formats"][position], ((m, n)[position], k)
    order = (_LINES, _DEPTH) if position == 0 else (_DEPTH, _LINES)
    axes = tuple(axis for axis in order if sizes[axis] > 1)
    fastest = axes[-1] if axes else _DEPTH
    if batch > 1 or not axes:
        return _Factor(value, format, sizes, axes, fastest, False, False)
    if buffer := _buffer_of(code, value):
        return _Factor(value, format, sizes, axes, axes[buffer.strides.index(1)], False, False)
    rectangle = survey(Cloner(), value, axes, [constant(size) for size in sizes]).rectangle
    if rectangle and not {rectangle.load, value.source} & code.plan.buffered:
        steps = {axis: rectangle.steps[axis].literal for axis in reversed(axes)}
        # Where no step is known, the last is most often 1.
        for wanted in (SIZES[value.element], None):
            for axis in (axis for axis, step in steps.items() if step == wanted):
                return _Factor(value, format, sizes, axes, axis, True, wanted is not None)
    loaded = loaded_axis(value)
    return _Factor(
        value, format, sizes, axes, fastest if loaded is None else axes[loaded], False, False
    )


def _factors(code: Elements, dot: Operation) -> tuple[_Factor, _Factor]:
    """One column lies as one row does, and is faster as that: then the two change places."""
    a, b = (_factor(code, dot, position) for position in (0, 1))
    return (b, a) if b.sizes[_LINES] == 1 else (a, b)


def _pitch(factor: _Factor) -> Value:
    return constant(factor.sizes[factor.fastest] * SIZES[factor.value.element])


def _describe(code: Elements, factor: _Factor, *fields: Value) -> Value:
    return code.builder.emit("local", fields, [_INDEX], type=factor.type, header="dot").result


def _operand(code: Elements, factor: _Factor, lines: Value) -> tuple[Value, Value, list[Value]]:
    """Its description, whether that points into memory, and the buffer that it may point into.

    Only so many `lines` are wanted. A kernel may wrap the others around in place of masking them.
    """
    builder, value = code.builder, factor.value
    sizes = builder.apply("smax", lines, 1), constant(factor.sizes[_DEPTH])
    found = survey(code, value, factor.axes, sizes)
    fastest = factor.axes.index(factor.fastest) if factor.axes else None
    buffer = _buffer_of(code, value)
    if not factor.is_in_memory:
        if not buffer and fastest is not None and (windows := find_windows(code, value)):
            extents = [found.extents[axis] for axis in factor.axes]
            buffer = copy_windows(code, windows, value, extents, fastest, factor.fastest == _LINES)
        buffer = buffer or _copy(code, factor, found.extents, code.allocate(value.type, fastest))
        operand = _describe(code, factor, buffer.address, _pitch(factor), *found.extents)
        return operand, FALSE, [buffer.address]
    assert found.rectangle is not None
    buffer = code.allocate(value.type, fastest)
    holds = _copy_unless_it_holds(code, factor, found.rectangle, found.extents, buffer)
    address = builder.apply("select", holds, found.rectangle.address, buffer.address)
    pitch = builder.apply(
        "select", holds, found.rectangle.steps[1 - factor.fastest], _pitch(factor)
    )
    return _describe(code, factor, address, pitch, *found.extents), holds, [buffer.address]


def _copy(
    code: Elements,
    factor: _Factor,
    extents: tuple[Value, ...],
    buffer: Buffer,
    serial: bool = False,
) -> Buffer:
    """It leaves out the stretches that are known to be zeros, which nothing reads."""
    sizes = (
        factor.sizes[axis] if axis == factor.fastest else extents[axis] for axis in factor.axes
    )
    with code.nest(list(sizes), serial=serial) as index:
        code.write(buffer, index, code.element(factor.value, index))
    return buffer


def _copy_unless_it_holds(
    code: Elements,
    factor: _Factor,
    rectangle: Rectangle,
    extents: tuple[Value, ...],
    buffer: Buffer,
) -> Value:
    builder, value = code.builder, factor.value
    is_dense = builder.apply("eq", rectangle.steps[factor.fastest], SIZES[value.element])
    holds = builder.apply("and", rectangle.holds, is_dense)
    # A copy that is hardly ever made is not worth the time to compile vectors.
    is_rare = rectangle.is_likely and factor.is_contiguous
    with builder.region() as copy:
        _copy(code, factor, extents, buffer, serial=is_rare)
    for operation in copy.walk():
        operation.attributes.pop("access", None)  # So that nothing is prefetched for it.
    with builder.region() as nothing:
        pass
    builder.emit("if", [builder.negate(holds)], [], [copy, nothing])
    return holds


def _wanted_lines(code: Elements, dot: Operation) -> Sequence[Value]:
    return code.corners.get(dot.result) or [constant(x.sizes[_LINES]) for x in _factors(code, dot)]


def _result(code: Elements, dot: Operation, address: Value) -> Value:
    fields = [address, *_wanted_lines(code, dot)]
    return code.builder.emit("local", fields, [_INDEX], type="Result", header="dot").result


def _call(
    code: Elements, dot: Operation, function: str, operands: list[Value], kept: list[Value]
) -> None:
    """The buffers in `kept` are only reached through descriptions, and must last until then."""
    element, narrow = dot.result.element, dot.attributes.get("narrow")
    a, b = _factors(code, dot)
    math = f"Widening<{element}>"
    if narrow:
        math = f"Narrow<{element}, {_FORMATS.get(narrow, f'Plain<{narrow}>')}>"
    m, n = a.sizes[_LINES], b.sizes[_LINES]
    # How many windows a tile has may depend on the threads, and the order of a sum must not.
    is_fixed = not find_windows(code, a.value)
    may_be_few = str((b.is_contiguous and is_fixed) or m <= _SMALL_BLOCK).lower()
    workspace = code.allocate(Type(element, (_WORKSPACE_WORDS,))).address
    form = f"{math}, {m}, {n}, {may_be_few}"
    code.builder.call(
        f"{function}<{form}>",
        "dot",
        [*operands, workspace],
        instruction=_INSTRUCTIONS.get(narrow or ""),
        routine=f"Product<{form}, {a.type}, {b.type}>",
    )
    if kept:
        code.builder.call("keep", "dot", kept)


def measure_corners(code: Elements, kernel: Block) -> None:
    """To go first in a kernel."""
    if not any("formats" in each.attributes for each in kernel.walk()):
        return
    corners = find_corners(kernel)
    stores = frozenset().union(*corners.values())
    # In the kernel's order, so that the code is the same each time.
    order = [each for each in kernel.walk() if each in stores]
    for store in order:
        _, value, mask = store.operands
        for operation in operations_behind(mask):
            if not operation.result.shape:
                code.visit(operation)
        code.corners[store] = extents_of(code, mask, value.shape)
    larger = functools.partial(code.builder.apply, "smax")
    for value, own in corners.items():
        extents = zip(*(code.corners[each] for each in order if each in own), strict=True)
        code.corners[value] = tuple(functools.reduce(larger, each) for each in extents)


def lower_dot(code: Elements, dot: Operation) -> None:
    builder, addend = code.builder, dot.operands[2]
    if "formats" not in dot.attributes:
        _lower_plainly(code, dot)
        return
    if dot.attributes["sizes"][0] > 1:
        _lower_batch(code, dot)
        return
    factors = _factors(code, dot)
    (a, a_lasts, a_kept), (b, b_lasts, b_kept) = (
        _operand(code, *each) for each in zip(factors, _wanted_lines(code, dot), strict=True)
    )
    if not factors[0].is_in_memory and factors[0].fastest == _DEPTH:
        builder.call("drop_lines_of_zeros", "dot", [a])
    total = code.allocate_for(dot.result)
    builder.lines = dot.lines
    if chain := code.chains.get(dot):
        operands = [
            chain,
            a,
            b,
            builder.apply("and", a_lasts, b_lasts),
            _result(code, dot, total.address),
        ]
        _call(code, dot, "dot_later", operands, a_kept + b_kept)
    else:
        adds = TRUE if addend.number != 0 else FALSE
        if adds is TRUE:
            code.fill(total, addend)
        if first_turn := code.first_turns.get(dot):
            adds = builder.apply("ne", *(code[each] for each in first_turn))
        _call(code, dot, "dot", [a, b, _result(code, dot, total.address), adds], a_kept + b_kept)
    code.define(dot.result, total)


def _row_major(code: Elements, value: Value) -> Buffer:
    buffer = code.buffers.get(value)
    return buffer if buffer and buffer.is_row_major else code.copy_of(value)


def _lower_plainly(code: Elements, dot: Operation) -> None:
    a, b = (_row_major(code, operand) for operand in dot.operands[:2])
    total = code.fill(code.allocate_for(dot.result), dot.operands[2])
    function = "plain_dot<{}, {}, {}, {}, {}>".format(dot.result.element, *dot.attributes["sizes"])
    code.builder.call(function, "plain_dot", [a.address, b.address, total.address])
    code.define(dot.result, total)


def _lower_batch(code: Elements, dot: Operation) -> None:
    builder, batch, factors = code.builder, dot.attributes["sizes"][0], _factors(code, dot)
    buffers = [_row_major(code, factor.value) for factor in factors]
    total = code.fill(code.allocate_for(dot.result), dot.operands[2])
    with builder.region([_INDEX]) as body:
        *addresses, target = (
            code.locate(Buffer(each.address, each.type, each.strides[:1]), body.arguments)
            for each in (*buffers, total)
        )
        a, b = (
            _describe(code, factor, address, _pitch(factor), *map(constant, factor.sizes))
            for factor, address in zip(factors, addresses, strict=True)
        )
        _call(code, dot, "dot", [a, b, _result(code, dot, target), TRUE], [])
    builder.emit("for", [constant(0), constant(batch), constant(1)], [], [body])
    code.define(dot.result, total)


def _summed_dots(code: Elements, loop: Operation) -> dict[int, Operation]:
    """The products whose total nothing else in a loop sees, by their place in what it carries."""
    if loop.name != "for":
        return {}
    body = loop.regions[0]
    uses = Counter(value for operation in body.walk() for value in operation.operands)
    return {
        position: dot
        for position, (old, new) in enumerate(zip(body.arguments[1:], body.yielded, strict=True))
        if (dot := new.source) and "formats" in dot.attributes and dot.operands[2] is old
        if code.plan.homes.get(new) is old and uses[old] == uses[new] == 1
    }


def _starts_afresh(loop: Operation, dot: Operation) -> bool:
    """Whether the first turn can store its product, so that the total need not be cleared."""
    is_plain = dot.attributes["sizes"][0] == 1 and dot in loop.regions[0].operations
    return is_plain and (loop.operands[2].literal or 0) > 0


@contextlib.contextmanager
def chaining(code: Elements, loop: Operation, totals: dict[Value, Buffer]) -> Iterator[set[Value]]:
    """To go around the lowering of a loop, whose results have these buffers.

    It yields the results that start as zeros and need not be filled with them.
    """
    dots, fresh, unfilled = {}, [], set()
    for position, dot in _summed_dots(code, loop).items():
        # A product can wait for the end if nothing may change what its operands point to.
        if not loop.writes and all(factor.is_in_memory for factor in _factors(code, dot)):
            dots[position] = dot
        elif loop.operands[3 + position].number == 0 and _starts_afresh(loop, dot):
            code.first_turns[dot] = loop.regions[0].arguments[0], loop.operands[0]
            fresh.append(loop.results[position])
    unfilled.update(fresh)
    for position, dot in dots.items():
        is_zero = loop.operands[3 + position].number == 0
        type = "Chain<{}, {}>".format(*(factor.type for factor in _factors(code, dot)))
        chain = code.builder.emit(
            "local", [FALSE if is_zero else TRUE], [_INDEX], type=type, header="dot"
        )
        code.chains[dot] = chain.result
        unfilled.update([loop.results[position]] * is_zero)
    yield unfilled
    for result in fresh:
        with code.builder.region() as clear, code.nest(result.shape, serial=True) as index:
            code.write(totals[result], index, constant(0, result.element))
        with code.builder.region() as nothing:
            pass
        has_no_turns = code.builder.apply("le", code[loop.operands[1]], code[loop.operands[0]])
        code.builder.emit("if", [has_no_turns], [], [clear, nothing])
    for position, dot in dots.items():
        code.builder.lines = dot.lines
        _call(
            code,
            dot,
            "dot_chain",
            [code.chains[dot], _result(code, dot, totals[loop.results[position]].address)],
            [],
        )
