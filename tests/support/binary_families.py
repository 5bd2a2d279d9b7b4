"""Calls that reach each family of the binary operators' GPU kernels."""

import numpy as np

from support import binary_reference as reference
from support.binary_runtime import Operand
from support.broadcast_layouts import extent

# An operator, and the dtypes of c, a and b.
FAMILIES = {
    "alike8": [("sub", *["int8"] * 3), ("add", *["bool"] * 3)],
    "alike16": [("sub", *["float16"] * 3), ("div", *["bfloat16"] * 3), ("shr", *["int16"] * 3)],
    "alike32": [("div", *["float32"] * 3), ("max", *["uint32"] * 3)],
    "alike64": [("sub", *["float64"] * 3), ("shl", *["int64"] * 3)],
    "comparing8": [("gt", "bool", "int8", "int8")],
    "comparing16": [("le", "bool", "bfloat16", "bfloat16")],
    "comparing32": [("ge", "bool", "float32", "float32")],
    "comparing64": [("lt", "bool", "uint64", "uint64")],
    "dividing8": [("floor_div", *["int8"] * 3)],
    "dividing16": [("floor_div", *["bfloat16"] * 3), ("mod", *["uint16"] * 3)],
    "dividing32": [("mod", *["float32"] * 3)],
    "dividing64": [("floor_div", *["float64"] * 3), ("mod", *["int64"] * 3)],
    "powers8": [("pow", *["uint8"] * 3)],
    "powers16": [("pow", *["float16"] * 3)],
    "powers32": [("atan2", *["float32"] * 3), ("pow", *["int32"] * 3)],
    "powers64": [("pow", *["int64"] * 3)],
    "mixed32": [("sub", "float32", "float32", "float16"), ("gt", "int16", "uint8", "int32")],
    "mixed64": [("sub", "float64", "bool", "float64"), ("min", "int32", "int64", "uint16")],
    "costly32": [("mod", "float16", "float16", "int8"), ("pow", "int32", "int32", "uint8")],
    "universal64": [
        ("floor_div", "int64", "int64", "int16"),
        ("sub", "bfloat16", "int64", "int32"),
    ],
}


def check_layouts(runtime, call, layouts, gap=256):
    """Each operand's buffer starts at a multiple of `gap`. No other byte may change."""
    op, *dtypes = call
    generator = np.random.default_rng(0)
    operands, parts = [], []
    for dtype, (shape, strides, offset) in zip(dtypes, layouts, strict=True):
        values = reference.random_values(generator, dtype, extent((shape, strides, offset)))
        start = sum(map(len, parts)) + offset * values.itemsize
        operands.append(Operand(dtype, shape, strides, start))
        parts.append(values.tobytes() + bytes(-values.nbytes % gap))
    memory = np.frombuffer(bytearray().join(parts), "uint8")

    after = runtime.run(op, memory, *operands)
    c, a, b = operands
    inputs = np.array(a.view(memory)), a.dtype, np.array(b.view(memory)), b.dtype
    reference.assert_result(op, c.view(after), c.dtype, *inputs, layouts)
    c.view(after)[...] = c.view(memory)
    assert np.array_equal(after, memory), layouts
