"""Random shapes, strides and overlaps. Every byte outside the output must stay as it was."""

import numpy as np
import pytest

from support import binary_reference as reference
from support.binary_reference import DTYPES, OPERATORS, storage
from support.binary_runtime import Operand

# Around the lengths of vectors, blocks and tiles.
SIZES = [1, 1, 2, 3, 5, 15, 16, 17, 33, 64, 65, 127, 130, 256, 300, 513, 1025, 4100]


def random_shape(generator):
    ndim = generator.choice([0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5, 8, 16])
    room, shape = generator.choice([50, 1000, 1000, 5000, 5000, 20000, 100000]), []
    for _ in range(ndim):
        shape.append(int(min(generator.choice(SIZES if ndim < 5 else SIZES[:4]), room)))
        room //= shape[-1]
    if shape and generator.random() < 0.03:
        shape[0] = 0
    return tuple(generator.permutation(shape).tolist())


def random_strides(generator, shape):
    axes = list(reversed(range(len(shape))))
    if generator.random() < 0.35:
        generator.shuffle(axes)
    plain = generator.random() < 0.5
    strides, stride = [0] * len(shape), 1
    for axis in axes:
        loose = not plain and stride < 1000
        step = int(generator.choice([1, 1, 1, -1, 2, -3])) if loose else 1
        strides[axis] = stride * step
        stride *= max(1, shape[axis]) * abs(step) + (loose and generator.random() < 0.4)
    return strides


def random_input_layout(generator, shape):
    if generator.random() < 0.5:
        kept = shape[generator.integers(len(shape) + 1) if generator.random() < 0.4 else 0 :]
        shape = tuple(1 if generator.random() < 0.3 else size for size in kept)
    # Strides of 0 and 1 repeat elements, as an expanded array or a sliding window does.
    strides = [
        int(generator.integers(2)) if generator.random() < 0.08 else stride
        for stride in random_strides(generator, shape)
    ]
    return shape, strides


def place(dtype, shape, strides, begin):
    """Put an operand at or just after a byte. Return it, and the bytes that it spans."""
    size = storage(dtype).itemsize
    begin += -begin % size
    reaches = [max(length - 1, 0) * stride for length, stride in zip(shape, strides, strict=True)]
    start = begin - size * sum(reach for reach in reaches if reach < 0)
    end = start + size * (1 + sum(reach for reach in reaches if reach > 0))
    return Operand(dtype, shape, tuple(strides), start), slice(begin, end)


def random_dtypes(generator, op):
    while True:
        a, b, c = generator.choice(DTYPES, 3).tolist()
        b = a if generator.random() < 0.6 else b
        c = reference.result_type(op, a, b) if generator.random() < 0.7 else c
        if c and reference.is_allowed(op, c, a, b):
            return c, a, b


def check(runtime, generator, op, placed):
    """`placed` is what `place` gave for the output and for both inputs."""
    memory = np.full(max(span.stop for _, span in placed) + 64, 0x5A, "uint8")
    for operand, span in placed[1:]:
        values = memory[span].view(storage(operand.dtype))
        values[:] = np.resize(reference.random_values(generator, operand.dtype, 4999), values.size)
    c, a, b = (operand for operand, _ in placed)

    after = runtime.run(op, memory, c, a, b)
    # A bool that shares bytes with another type may be any of them.
    a_values, b_values = (
        x.view(memory).view("uint8") != 0 if x.dtype == "bool" else x.view(memory) for x in (a, b)
    )
    a_values, b_values = np.array(a_values), np.array(b_values)
    context = f"{c}, {a}, {b}"
    reference.assert_result(
        op, c.view(after), c.dtype, a_values, a.dtype, b_values, b.dtype, context, runtime.ulps
    )
    c.view(after)[...] = c.view(memory)
    assert np.array_equal(after, memory), context


@pytest.mark.parametrize("op", OPERATORS)
def test_operands_apart(runtime, op):
    generator = np.random.default_rng([OPERATORS.index(op), *runtime.level.encode()])
    for _ in range(50):
        shape = random_shape(generator)
        layouts = [(shape, random_strides(generator, shape))]
        layouts += [random_input_layout(generator, shape) for _ in range(2)]
        placed, end = [], 64
        for dtype, layout in zip(random_dtypes(generator, op), layouts, strict=True):
            placed.append(place(dtype, *layout, end + int(generator.integers(64))))
            end = placed[-1][1].stop
        check(runtime, generator, op, placed)


@pytest.mark.parametrize("op", ["sub", "mul", "mod", "gt", "xor"])
def test_operands_that_overlap(runtime, op):
    generator = np.random.default_rng([100 + OPERATORS.index(op), *runtime.level.encode()])
    for _ in range(120):
        shape = random_shape(generator)
        c_dtype, *dtypes = random_dtypes(generator, op)
        c_layout = shape, random_strides(generator, shape)
        placed = [place(c_dtype, *c_layout, 128)]
        for dtype in dtypes:
            alike = generator.random() < 0.5
            layout = c_layout if alike else random_input_layout(generator, shape)
            shift = generator.choice([0, 0, 0, 1, -1, 3, -8]) * storage(dtype).itemsize
            placed.append(place(dtype, *layout, 128 + int(shift)))
        check(runtime, generator, op, placed)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
def test_transposes(runtime, dtype):
    generator = np.random.default_rng(5)
    for rows, columns in [(2, 1100), (3, 700), (700, 3), (16, 16), (17, 531), (401, 259)]:
        shape, size = (2, rows, columns), rows * columns
        plain, transposed = (size, columns, 1), (size, 1, rows)
        for b_dtype, b_strides in [(dtype, plain), (dtype, transposed), ("int16", transposed)]:
            c = place(reference.promote(dtype, b_dtype), shape, plain, 24)
            a = place(dtype, shape, transposed, c[1].stop)
            check(runtime, generator, "sub", [c, a, place(b_dtype, shape, b_strides, a[1].stop)])


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float32", "int64"])
def test_short_rows_apart_and_in_place(runtime, dtype):
    generator = np.random.default_rng(7)
    for columns in (49, 64, 100, 333):
        shape, pitched = (70, columns), (columns + 5, 1)
        c = place(dtype, shape, pitched, 24)
        a = place(dtype, shape, pitched, c[1].stop)
        for b_strides in (pitched, (1, 0), (0, 1), (0, 0)):
            b = place(dtype, shape, b_strides, a[1].stop)
            check(runtime, generator, "sub", [c, a, b])
            check(runtime, generator, "sub", [c, c, b])


@pytest.mark.parametrize("op", ["pow", "atan2"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_an_inexact_value_does_not_depend_on_its_place(runtime, op, dtype):
    generator = np.random.default_rng(6)
    a, b = (reference.random_values(generator, dtype, 20000) for _ in range(2))
    whole = runtime.apply(op, dtype, a, dtype, b, dtype)
    for count in (1, 7, 45, 1000, 19999):
        chosen = generator.permutation(a.size)[:count]
        part = runtime.apply(op, dtype, a[chosen], dtype, b[chosen], dtype)
        reference.assert_same(part, whole[chosen], dtype)
