"""The table's rules for types, against what Triton itself gives."""

import itertools
import random

import pytest

from ninetoothed._dtypes import DATA_TYPES
from ninetoothed._errors import KernelError
from ninetoothed._ir import table
from ninetoothed._ir.builder import Builder
from ninetoothed._ir.probe import ask_triton
from ninetoothed._ir.types import BFLOAT16, FLOAT16, FLOAT32, INT32, Pointer, Type

NUMBERS = (True, 3, -3, 300, 2**31, 2**40, 0.5, 1e-50)
SHAPES = ((), (4,), (2, 1), (2, 4))
CASES_FOR_EACH = 14
BINARY = [x.name for x in table.TABLE.values() if x.rule and str(x.spelling).count("{}") == 2]


def value(dtype, *shape):
    return Builder().value(Type(dtype, shape))


def draw(generator, numbers=True):
    if numbers and generator.random() < 0.3:
        return generator.choice(NUMBERS)
    return value(generator.choice(DATA_TYPES), *generator.choice(SHAPES))


def compare(name, *operands, **options):
    """A rule may leave a case to Triton, but must not differ from it. True if both gave a type."""
    definition, outcomes = table.TABLE[name], []
    for ask in definition.rule, lambda *a, **k: ask_triton(definition, a, k)[0]:
        try:
            outcomes.append(ask(*operands, **options))
        except KernelError:
            outcomes.append("refused")
    ours, theirs = outcomes
    # What only Triton refuses, such as arithmetic on float8, it does at the user's line later.
    assert ours in (None, theirs) or theirs == "refused", (name, operands, options)
    return isinstance(ours, Type) and ours == theirs


@pytest.mark.parametrize("name", [*BINARY, "maximum", "minimum"])
def test_two_operands(name):
    generator, typed = random.Random(name), 0
    while typed < CASES_FOR_EACH:
        operands = [draw(generator, numbers=False), draw(generator)]
        generator.shuffle(operands)
        typed += compare(name, *operands)


def test_every_maximum_since_releases_differ_on_them():
    for dtype in DATA_TYPES:
        for other in (*NUMBERS, *(value(each, 4) for each in DATA_TYPES)):
            compare("maximum", value(dtype, 4), other)
    assert compare("minimum", 0.0, value(BFLOAT16, 4))


@pytest.mark.parametrize("name", ["negate", "invert", "abs", "exp", "sigmoid", "sum", "max"])
def test_one_operand(name):
    assert sum(compare(name, value(dtype, 4)) for dtype in DATA_TYPES) >= 2


def test_choices_and_conversions():
    generator = random.Random(0)
    condition = value(DATA_TYPES[12], 4)
    assert sum(compare("where", condition, draw(generator), draw(generator)) for _ in range(30)) > 9
    casts = ((draw(generator), generator.choice(DATA_TYPES)) for _ in range(30))
    assert sum(compare("cast", *each) for each in casts) > 9


def test_shapes():
    block = value(FLOAT32, 2, 4)
    for axis, keep_dims in itertools.product((None, 0, -1), (False, True)):
        assert compare("min", block, axis=axis, keep_dims=keep_dims)
    for axis in 0, -1, (0, 3), (-1, 1):
        assert compare("expand_dims", block, axis)
    assert compare("trans", block)
    assert compare("reshape", block, (8,))
    assert compare("broadcast_to", value(INT32, 1, 4), (2, 4))
    assert compare("item", value(INT32, 1, 1))
    assert compare("arange", 4, 12)
    assert compare("dot", value(FLOAT16, 16, 32), value(FLOAT16, 32, 64))
    assert compare("add", value(Pointer(FLOAT16)), value(INT32, 4))
