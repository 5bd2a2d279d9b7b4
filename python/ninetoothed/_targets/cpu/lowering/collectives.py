"""The operations in which the elements of a block meet: reductions, scans, sorts and products."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence

from ninetoothed._targets.cpu.ir import Operation, Type, Value, constant
from ninetoothed._targets.cpu.lowering.elements import Buffer, Elements, Index
from ninetoothed._targets.cpu.lowering.folds import lower_fold
from ninetoothed._targets.cpu.lowering.products import lower_dot
from ninetoothed._targets.cpu.passes.fusion import combiner_of, identity_of
from ninetoothed._targets.cpu.passes.limits import spare_value


def _replaced(index: Sequence[Value], axis: int, part: Value) -> Index:
    return (*index[:axis], part, *index[axis + 1 :])


@contextlib.contextmanager
def _repeat(code: Elements, start: int, stop: int) -> Iterator[Value]:
    with code.builder.region([Type("i64")]) as body:
        yield body.arguments[0]
    code.builder.emit("for", [constant(start), constant(stop), constant(1)], [], [body])


def _combine(
    code: Elements,
    operation: Operation,
    buffers: list[Buffer],
    left: Index,
    right: Index,
    to: Index,
) -> None:
    arguments = [code.read(buffer, index) for index in (left, right) for buffer in buffers]
    for buffer, value in zip(buffers, code.inline(operation.regions[0], arguments), strict=True):
        code.write(buffer, to, value)


def _reduce(code: Elements, operation: Operation) -> None:
    combiner = combiner_of(operation)
    if combiner and operation in code.plan.accumulated:
        _accumulate(code, operation, combiner)
        return

    # Fold the upper half onto the lower until one element is left. That needs no identity, and
    # each step is an ordinary nest.
    axis, shape = operation.attributes["axis"], operation.operands[0].shape
    buffers = [code.copy_of(operand) for operand in operation.operands]
    with _repeat(code, 1, shape[axis].bit_length()) as step:
        half = code.builder.apply("lshr", shape[axis], step)
        with code.nest([*shape[:axis], half, *shape[axis + 1 :]]) as index:
            upper = _replaced(index, axis, code.builder.apply("add", index[axis], half))
            _combine(code, operation, buffers, index, upper, index)
    for result, buffer in zip(operation.results, buffers, strict=True):
        strides = buffer.strides[:axis] + buffer.strides[axis + 1 :]
        code.define(result, Buffer(buffer.address, result.type, strides))
        if result.shape:
            code.define(result, code.copy_of(result))


def _accumulate(code: Elements, operation: Operation, combiner: str) -> None:
    (operand,), axis = operation.operands, operation.attributes["axis"]
    total = code.allocate(operation.result.type)
    with code.nest(operation.result.shape) as index:
        # The loop ends at the limits, so a total starts with what it would have found past them.
        start = identity_of(combiner, operand.element)
        last = (*index[:axis], constant(operand.shape[axis] - 1), *index[axis:])
        for limit in code.limits.get(operation, ()):
            spare = spare_value(operation)
            assert spare is not None
            holds = code.element(limit.comparison, (last[limit.axis],))
            start = code.builder.apply("select", holds, start, code[spare])
        code.write(total, index, start)
    guests = [guest for guest, host in code.plan.hosts.items() if host is operation]
    kept = {result: code.allocate(result.type) for guest in guests for result in guest.results}
    with code.nest_for(operation, operand.shape) as index:
        for value, buffer in kept.items():
            code.write(buffer, index, code.element(value, index))
        operands = [code.locate(total, index[:axis] + index[axis + 1 :])]
        operands.append(code.as_stored(code.element(operand, index)))
        code.builder.emit("accumulate", operands, combiner=combiner, scratch=True)
    code.buffers.update(kept)
    code.define(operation.result, total)


def _scan(code: Elements, operation: Operation) -> None:
    axis, shape = operation.attributes["axis"], operation.operands[0].shape
    buffers = [code.copy_of(operand) for operand in operation.operands]
    others = shape[:axis] + shape[axis + 1 :]

    def at(index: Index, step: Value | int) -> Index:
        position = code.builder.apply("add", step, constant(0))
        if operation.attributes["reverse"]:
            position = code.builder.apply("sub", shape[axis] - 1, position)
        return (*index[:axis], position, *index[axis:])

    if axis < len(others):
        # Neighbouring scans share a vector.
        with _repeat(code, 1, shape[axis]) as step, code.nest(others) as index:
            previous, current = at(index, code.builder.apply("sub", step, 1)), at(index, step)
            _combine(code, operation, buffers, previous, current, current)
    else:
        with code.nest(others, serial=True) as index:
            firsts = [code.read(buffer, at(index, 0)) for buffer in buffers]
            types = [first.type for first in firsts]
            with code.builder.region([Type("i64"), *types]) as body:
                step, *totals = body.arguments
                items = [code.read(buffer, at(index, step)) for buffer in buffers]
                totals = code.inline(operation.regions[0], [*totals, *items])
                for buffer, total in zip(buffers, totals, strict=True):
                    code.write(buffer, at(index, step), total)
                code.builder.finish(totals)
            bounds = [constant(1), constant(shape[axis]), constant(1)]
            code.builder.emit("for", [*bounds, *firsts], types, [body])
    for result, buffer in zip(operation.results, buffers, strict=True):
        code.define(result, buffer)


def _sort(code: Elements, operation: Operation) -> None:
    buffer, type = code.copy_of(operation.operands[0]), operation.result.type
    function = f"sort_rows<{type.element}, {type.count}, {type.shape[-1]}>"
    code.builder.call(function, "sort", [buffer.address])
    code.define(operation.result, buffer)


def _histogram(code: Elements, operation: Operation) -> None:
    builder, type = code.builder, operation.result.type
    counts = code.fill(code.allocate(type), constant(0, type.element))
    with code.nest(operation.operands[0].shape, serial=True) as index:
        bin, mask = (code.element(operand, index) for operand in operation.operands)
        counted = builder.apply("and", mask, builder.apply("ult", bin, type.count))
        place = [builder.apply("select", counted, bin, 0)][: len(type.shape)]
        one = builder.apply("select", counted, constant(1, type.element), 0)
        code.write(counts, place, builder.apply("add", code.read(counts, place), one))
    code.define(operation.result, counts)


COLLECTIVES: dict[str, Callable[[Elements, Operation], None]] = {
    "reduce": _reduce,
    "fold": lower_fold,
    "scan": _scan,
    "sort": _sort,
    "histogram": _histogram,
    "dot": lower_dot,
}
