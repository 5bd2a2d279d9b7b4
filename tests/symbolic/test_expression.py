"""The simplifier against plain evaluation."""

import math
import operator
import random

import pytest

from ninetoothed._symbolic import expression
from ninetoothed._symbolic.expression import constant, substitute, variable

BOUNDS = {"lane": (0, 7), "size": (0, math.inf), "stride": (-math.inf, math.inf), "k": (-3, 4)}
OPERATIONS = [
    (operator.add, operator.add),
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (operator.mul, operator.mul),
    (operator.floordiv, lambda a, b: a // b if b else 0),
    (operator.mod, lambda a, b: a % b if b else 0),
    (expression.minimum, min),
    (expression.maximum, max),
    (expression.less, operator.lt),
    (expression.equal, operator.eq),
]


def random_expression(generator, depth, values):
    """An expression, and its value as Python computes it."""
    if depth == 0 or generator.random() < 0.15:
        if generator.random() < 0.5:
            return constant(number := generator.choice([-4, -1, 0, 1, 2, 3, 4, 8, 16])), number
        name = generator.choice(list(BOUNDS))
        return variable(name, *BOUNDS[name]), values[name]
    ours, plain = generator.choice(OPERATIONS)
    a, x = random_expression(generator, depth - 1, values)
    b, y = random_expression(generator, generator.randrange(depth), values)
    return ours(a, b), int(plain(x, y))


@pytest.mark.parametrize("seed", range(4))
def test_simplifying_keeps_values_and_bounds(seed):
    generator = random.Random(seed)
    for _ in range(2000):
        values = {x: generator.randint(max(a, -20), min(b, 20)) for x, (a, b) in BOUNDS.items()}
        simplified, expected = random_expression(generator, 4, values)
        assert substitute(simplified, values) == expected, (simplified, values)
        assert simplified.lower <= expected <= simplified.upper, (simplified, values)


def test_bounds_remove_divisions():
    tile, lane = variable("tile", 0), variable("lane", 0, 7)
    assert (tile * 8 + lane) // 8 == tile
    assert (tile * 16 + lane) % 8 == lane


def test_no_dividend_is_made_negative():
    # A device truncates, so `tile * 2 + -lane // 4` would be wrong there.
    tile, lane = variable("tile", 0), variable("lane", 0, 7)
    assert ((tile * 8 - lane) // 4).operands[0] == tile * 8 - lane


def test_a_variable_is_never_taken_for_a_constant():
    assert (variable(4, 0, 11) % 4).operation == "modulo"
