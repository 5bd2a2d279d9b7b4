"""Triton's operations on shapes and on memory, and those on whole blocks that have no region."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ninetoothed._targets.cpu.importer.arithmetic import convert, narrow, widen
from ninetoothed._targets.cpu.importer.types import (
    FORMATS,
    pointee_size,
    squeeze,
    squeezed_axis,
    type_of,
)
from ninetoothed._targets.cpu.ir import SIZES, TRUE, Block, Builder, Type, Value, constant
from ninetoothed._targets.triton.mlir import Node

Shape = tuple[int, ...]
Handler = Callable[[Builder, Node, list[Value]], Value | Sequence[Value]]

HANDLERS: dict[str, Handler] = {}

_ATOMICS = (
    "",
    "bit_and",
    "bit_or",
    "bit_xor",
    "add",
    "add",
    "smax",
    "smin",
    "umax",
    "umin",
    "exchange",
)


def _handles(*names: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return register


def _rearrange(
    builder: Builder, value: Value, old: Shape, new: Shape, axes: Sequence[int]
) -> Value:
    """A view, in terms of shapes that still have their axes of size 1."""
    kept = [squeezed_axis(new, axis) for axis, size in zip(axes, old, strict=True) if size != 1]
    return builder.view(value, squeeze(new), kept)


def index_along(builder: Builder, shape: Shape, axis: int) -> Value:
    if shape[axis] == 1:
        return constant(0, "i32")
    return builder.iota(squeeze(shape), squeezed_axis(shape, axis))


def indices_of(builder: Builder, shape: Shape) -> list[Value]:
    return [index_along(builder, shape, axis) for axis in range(len(shape))]


def take(
    builder: Builder,
    value: Value,
    old: Shape,
    new: Shape,
    index: Sequence[Value],
    **attributes: bool,
) -> Value:
    """The elements at `index`, of a value that is read as if it had the shape `old`."""
    if scalar := value.repeated:
        return builder.repeat(scalar, squeeze(new))
    position = constant(0, "i32")
    for size, part in zip(old, index, strict=True):
        position = builder.apply("add", builder.apply("mul", position, size), part)
    position = builder.repeat(position, squeeze(new))
    return builder.pure("take", [value, position], Type(value.element, squeeze(new)), **attributes)


def _reshape(builder: Builder, value: Value, shape: Shape) -> Value:
    if value.shape == squeeze(shape):
        return value
    return take(builder, value, shape, shape, indices_of(builder, shape), reshapes=True)


def _stack(builder: Builder, pair: Sequence[Value], old: Shape, axis: int) -> Value:
    new = (*old[:axis], 2, *old[axis:])
    axes = [each for each in range(len(new)) if each != axis]
    first, second = (_rearrange(builder, value, old, new, axes) for value in pair)
    return builder.apply(
        "select", builder.apply("eq", index_along(builder, new, axis), 0), first, second
    )


@_handles("tt.get_program_id", "tt.get_num_programs")
def _program(builder: Builder, node: Node, operands: list[Value]) -> Value:
    name = "program_id" if node.name == "tt.get_program_id" else "program_count"
    return builder.pure(name, [], Type("i32"), axis=node.integer("axis"))


@_handles("tt.make_range")
def _range(builder: Builder, node: Node, operands: list[Value]) -> Value:
    return builder.apply(
        "add", index_along(builder, node.result_types[0].shape, 0), node.integer("start")
    )


@_handles("tt.splat", "tt.broadcast")
def _broadcast(builder: Builder, node: Node, operands: list[Value]) -> Value:
    old, new = node.operand_types[0].shape, node.result_types[0].shape
    return _rearrange(builder, operands[0], old, new, range(len(old)))


@_handles("tt.reshape", "tt.expand_dims", "tt.unsplat")
def _import_reshape(builder: Builder, node: Node, operands: list[Value]) -> Value:
    return _reshape(builder, operands[0], node.result_types[0].shape)


@_handles("tt.trans")
def _transpose(builder: Builder, node: Node, operands: list[Value]) -> Value:
    old, new, order = (
        node.operand_types[0].shape,
        node.result_types[0].shape,
        node.integers("order"),
    )
    return _rearrange(builder, operands[0], old, new, [order.index(a) for a in range(len(old))])


@_handles("tt.join")
def _join(builder: Builder, node: Node, operands: list[Value]) -> Value:
    old = node.operand_types[0].shape
    return _stack(builder, operands, old, len(old))


@_handles("tt.cat")
def _concatenate(builder: Builder, node: Node, operands: list[Value]) -> Value:
    stacked = _stack(builder, operands, node.operand_types[0].shape, 0)
    return _reshape(builder, stacked, node.result_types[0].shape)


@_handles("tt.split")
def _split(builder: Builder, node: Node, operands: list[Value]) -> list[Value]:
    old, new = node.operand_types[0].shape, node.result_types[0].shape
    index = indices_of(builder, new)
    return [take(builder, operands[0], old, new, [*index, constant(i, "i32")]) for i in (0, 1)]


@_handles("tt.gather")
def _gather(builder: Builder, node: Node, operands: list[Value]) -> Value:
    old, new, axis = node.operand_types[0].shape, node.result_types[0].shape, node.integer("axis")
    index = indices_of(builder, new)
    # An index that is out of range has no defined result, but must stay inside the block.
    index[axis] = builder.apply("and", convert(builder, operands[1], "i32"), old[axis] - 1)
    return take(builder, operands[0], old, new, index)


@_handles("tt.addptr")
def _offset(builder: Builder, node: Node, operands: list[Value]) -> Value:
    elements = convert(builder, operands[1], "i64")
    offset = builder.apply("mul", elements, pointee_size(node.operand_types[0]))
    return builder.apply("add", operands[0], offset)


def _mask(builder: Builder, operands: list[Value], position: int) -> Value:
    return builder.repeat(
        operands[position] if len(operands) > position else TRUE, operands[0].shape
    )


@_handles("tt.load", "tt.atomic_load")
def _load(builder: Builder, node: Node, operands: list[Value]) -> Value:
    type, mask = type_of(node.result_types[0]), _mask(builder, operands, 1)
    if node.name == "tt.atomic_load":
        return builder.emit("atomic", [operands[0], mask], [type], function="atomic_load").result
    other = operands[2] if len(operands) > 2 else constant(0, type.element)
    inputs = [operands[0], mask, builder.repeat(other, type.shape)]
    volatile = node.properties.get("isVolatile") == "true"
    return builder.emit("load", inputs, [type], volatile=volatile).result


@_handles("tt.store")
def _store(builder: Builder, node: Node, operands: list[Value]) -> list[Value]:
    return builder.emit("store", [*operands[:2], _mask(builder, operands, 2)]).results


@_handles("tt.atomic_rmw", "tt.atomic_store")
def _atomic(builder: Builder, node: Node, operands: list[Value]) -> list[Value]:
    kind = _ATOMICS[node.integer("atomic_rmw_op")] if node.results else "exchange"
    if kind == "add" and node.operand_types[1].element in FORMATS:
        kind = f"add_{FORMATS[node.operand_types[1].element]}"
    inputs = [operands[0], _mask(builder, operands, 2), operands[1]]
    atomic = builder.emit("atomic", inputs, [operands[1].type], function=f"atomic_{kind}")
    return atomic.results[: len(node.results)]


@_handles("tt.atomic_poll")
def _poll(builder: Builder, node: Node, operands: list[Value]) -> Value:
    address, expected, *timeout = operands
    mask, limit = (builder.repeat(v, address.shape) for v in (TRUE, *(timeout or [constant(-1)])))
    inputs = [address, mask, expected, limit]
    seen = builder.emit("atomic", inputs, [expected.type], function="atomic_poll").result
    return builder.apply("eq", seen, expected)


@_handles("tt.atomic_cas")
def _compare_and_swap(builder: Builder, node: Node, operands: list[Value]) -> Value:
    inputs = [operands[0], _mask(builder, operands, 3), *operands[1:3]]
    return builder.emit("atomic", inputs, [operands[1].type], function="atomic_cas").result


@_handles("tt.dot")
def _dot(builder: Builder, node: Node, operands: list[Value]) -> Value:
    a, b, c = (
        widen(builder, v, t.element) for v, t in zip(operands, node.operand_types, strict=True)
    )
    *batch, m, k = node.operand_types[0].shape
    sizes = (math.prod(batch), m, node.operand_types[1].shape[-1], k)
    inputs = [convert(builder, a, c.element), convert(builder, b, c.element), c]
    given = (*(each.element for each in node.operand_types[:2]), c.element)
    format = given[0] if given in (("bf16", "bf16", "f32"), ("i8", "i8", "i32")) else None
    product = builder.emit("dot", inputs, [c.type], sizes=sizes, narrow=format).result
    return narrow(builder, product, node.result_types[0].element)


@_handles("tt.histogram")
def _histogram(builder: Builder, node: Node, operands: list[Value]) -> Value:
    inputs = [convert(builder, operands[0], "i64"), _mask(builder, operands, 1)]
    return builder.emit("histogram", inputs, [type_of(node.result_types[0])]).result


@_handles("tt.print")
def _print(builder: Builder, node: Node, operands: list[Value]) -> list[Value]:
    signs = node.integers("isSigned")
    for value, type, signed in zip(operands, node.operand_types, signs, strict=True):
        if node.properties["hex"] == "true" or type.element.startswith("!tt.ptr"):
            format, element = "0x%llx", "i64"
            if value.type.is_float:
                value = builder.apply("bitcast", value, to=f"i{8 * SIZES[value.element]}")
        elif type.element.startswith("i"):
            format, element = "%lld" if signed else "%llu", "i64"
        else:
            format, element, value = "%f", "f64", widen(builder, value, type.element)
        cast = "convert" if format in ("%lld", "%f") else "convert_unsigned"
        shown = [*indices_of(builder, type.shape), convert(builder, value, element, cast)]
        places = f" idx ({', '.join(['%d'] * len(type.shape))})"
        inputs = [builder.repeat(each, value.shape) for each in shown]
        builder.emit(
            "print", inputs, format=places + node.text("prefix").replace("%", "%%") + format
        )
    if not operands:
        builder.emit("print", format=node.text("prefix").replace("%", "%%"))
    return []


@_handles("gpu.barrier", "ttg.barrier", "llvm.intr.assume", "tt.assert")
@_handles("tt.grid_dependency_wait", "tt.grid_dependency_launch_dependents")
def _ignore(builder: Builder, node: Node, operands: list[Value]) -> list[Value]:
    return []


def import_map(
    builder: Builder, operands: list[Value], types: list[Type], body: Block
) -> list[Value]:
    """The body takes a pack of neighbouring elements from each operand, and gives packs back."""
    pack, shape = len(body.arguments) // len(operands), operands[0].shape
    if pack == 1:
        return builder.emit("map", operands, types, [body]).results
    packs = (math.prod(shape) // pack,)
    parts = [
        take(
            builder,
            operand,
            (*packs, pack),
            packs,
            [index_along(builder, packs, 0), constant(i, "i32")],
        )
        for operand in operands
        for i in range(pack)
    ]
    part_types = [Type(value.element, squeeze(packs)) for value in body.yielded]
    mapped = iter(builder.emit("map", parts, part_types, [body]).results)
    results = []
    for _ in types:
        first, *others = (
            _rearrange(builder, next(mapped), packs, (*packs, pack), [0]) for _ in range(pack)
        )
        for i, part in enumerate(others, 1):
            is_part = builder.apply("eq", index_along(builder, (*packs, pack), 1), i)
            first = builder.apply("select", is_part, part, first)
        results.append(_reshape(builder, first, shape))
    return results


def import_sort(builder: Builder, node: Node, value: Value) -> Value:
    """Sort the last axis, by way of signed integers that have the order wanted. NaN is largest."""
    _, signedness, direction = node.text("symbol").split()
    element, shape = node.operand_types[0].element, node.operand_types[0].shape
    if shape[-1] == 1:
        return value
    wide = widen(builder, value, element)
    key_element = "i64" if SIZES[wide.element] == 8 else "i32"
    top = 8 * SIZES[key_element] - 1

    def reorder(bits: Value) -> Value:
        """Its own inverse."""
        if wide.type.is_float:
            magnitude = builder.apply("lshr", builder.apply("ashr", bits, top), 1)
            return builder.apply("xor", bits, magnitude)
        return bits if signedness == "signed" else builder.apply("xor", bits, 1 << top)

    if wide.type.is_float:
        is_number = builder.apply("eq", wide, wide)
        bits = builder.apply("select", is_number, wide, math.nan)
        bits = builder.apply("bitcast", bits, to=key_element)
    else:
        cast = "convert" if signedness == "signed" else "convert_unsigned"
        bits = convert(builder, wide, key_element, cast)
    flip = -1 if direction == "descending" else 0
    keys = builder.apply("xor", reorder(bits), flip)
    bits = reorder(builder.apply("xor", builder.emit("sort", [keys], [keys.type]).result, flip))
    if wide.type.is_float:
        return narrow(builder, builder.apply("bitcast", bits, to=wide.element), element)
    return convert(builder, bits, wide.element)
