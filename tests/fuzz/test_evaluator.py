"""The evaluator is the reference, so it is held to values that can be worked out by hand."""

import textwrap

import numpy as np
import pytest

from fuzz.blocks import UndefinedError
from fuzz.evaluator import evaluate
from fuzz.program import Parameter, Program
from fuzz.tilings import Tiling

HELPER = "def double(a):\n    a = a * 2\n    return a\n"
COUNT = "(count.source.data_ptr() + count.offsets())"


def run(body, dtype="int64"):
    """Two programs, with blocks of 3 in four lanes: x is [1, 2, 3] and [4], and reads 10 beyond."""
    blocks, elements = Tiling("vector", (3,)), Tiling("elements")
    parameters = (
        Parameter("out", dtype, blocks, (None,)),
        Parameter("x", dtype, blocks, (None,), other=10),
        Parameter("count", "int32", elements, (None,)),
        Parameter("n", "int32"),
    )
    text = f"{HELPER}def application(out, x, count, n):\n{textwrap.indent(body, '    ')}"
    arguments = {"out": np.zeros(4, dtype), "x": np.arange(1, 5, dtype=dtype), "n": -1}
    arguments["count"] = np.int32([4, 5])
    return evaluate(Program(0, "vectors", text, parameters, ()), arguments)["out"]


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("b = x\na = b\nfor i in range(5):\n    a, b = b, a + b\nout = b", [13, 26, 39, 52]),
        ("for i in range(3, 0, n):\n    out = out * 10 + i", [321] * 4),
        (
            "for i in range(9):\n    if i == 1:\n        continue\n"
            "    out += i\n    if i > 2:\n        break",
            [5] * 4,
        ),
        ("for i in reversed(range(n + 4)):\n    out = out * 10 + i", [210] * 4),
        (
            "t = []\nfor a, b in zip((x, n), (2, 3)):\n    t.append(a * b)\nout = sum(t)",
            [-1, 1, 3, 5],
        ),
        ("out = round(x * 0.5) + (10 if n else 0.5)", [10, 11, 12, 12]),
        ("out = math.log(x * 1.0, 2) + 0.5 + math.isfinite(x * 1.0)", [1, 2, 3, 3]),
        ("out = ntl.sum(x[..., None] * x[None], 1)", [16, 32, 48, 136]),
        ("k = 100000\nout = k * k", [10**10] * 4),
        ("out = -x // 2 * 10 + -7 // 2", [-4, -14, -14, -24]),
        ("out = ntl.sum(x)", [16, 16, 16, 34]),
        ("out = x[1] + x[-1]", [12, 12, 12, 20]),
        ("v = x\nout = v + double(v)", [4, 8, 12, 16]),
        ("double(x)\nout = x", [2, 4, 6, 8]),
        (f"out = (0 <= {COUNT}.atomic_add(1) < 5) + count * 10", [51, 51, 51, 60]),
        (f"out = {COUNT}.atomic_add(1) + count", [9, 9, 9, 11]),
        ("out.source[3 - x.offsets(0)] = x", [4, 3, 2, 1]),
        ("out = ntl.sum((x.offsets(0) < x.source.shape[0]).to(ntl.int32))", [3, 3, 3, 1]),
    ],
)
def test_values(body, wanted):
    assert run(body).values.tolist() == wanted


def test_the_tolerance_of_float64_tells_a_float32_constant_from_the_right_one():
    out = run("c = 0.1\nout = x * c", "float64")
    assert out.values[0] == 0.1
    assert 0 < out.errors[0] < 1e-15


@pytest.mark.parametrize(
    "body",
    [
        "out.source[0] = n",
        "out = 1\nout = out.source[0]",
        "out[ntl.arange(0, 4) // 2] = x",
        "out = ntl.sum(x.offsets(0))",
        "out = count * 2000000000",
        "out = count // (n + 1)",
        "out = x * 0.1 * 10 == x",
        "k = -7\nout = k // 2",
        "while n:\n    pass",
    ],
)
def test_what_has_no_one_right_result_is_rejected(body):
    with pytest.raises(UndefinedError):
        run(body, "float32")
