"""Python on sizes and scalars gives, in the launcher, what it gives on numbers."""

import functools
import itertools
import math
import operator
import os
import random
import re
from math import sqrt

import numpy as np
import pytest
import triton

import ninetoothed
from ninetoothed import Symbol
from support.traced import array, running_paths, trace

WARPS = {16: 1, 64: 4}


def smeared(n):
    n -= 1
    for shift in (1, 2, 4, 8, 16):
        n |= n >> shift
    return n + 1


def doubled(n):
    block = 16
    while block < n:
        block *= 2
    return block


@functools.cache
def remembered(is_wide):
    return 8 if is_wide else 4


FORMULAS = {
    "rounding": lambda m, n, k, x: (
        triton.cdiv(n, m),
        triton.next_power_of_2(n),
        smeared(m * n),
        1 << (n - 1).bit_length(),
        2 ** math.ceil(math.log2(m)),
        math.floor(math.log2(n)),
        math.ceil(n / m),
        int(n / 3),
        round(n / 2),
        (n + 15) & ~15,
    ),
    "floats": lambda m, n, k, x: (
        1 / sqrt(n),
        n**-0.5,
        int(n * 0.29),
        triton.next_power_of_2(math.ceil(math.sqrt(m * n))),
        math.log(n, 2) + math.exp(-x),
        float(n) % 2.5,
        x // 0.5,
    ),
    "scalars": lambda m, n, k, x: (k * n - 3, k // 3, k % m, abs(k) << 2, x * k, int(x * 3)),
    "choices": lambda m, n, k, x: (
        min(m, n, 20),
        max(x, 0.25) if x != 0.1 else -1,
        m if k < 0 and not 3 <= n < 50 else n,
        isinstance(n, int) + isinstance(x, float) + isinstance(x, int),
    ),
    "tables": lambda m, n, k, x: (
        WARPS[min(n, 64) + 0] + 1 if n in WARPS else -n,
        WARPS.get(n * m, 0),
        m in {1, 3},
        n & (n - 1) == 0,
        remembered(m > 9),
    ),
    "loops": lambda m, n, k, x: (doubled(n), sum(start + m for start in range(0, n, 100))),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_the_launcher_agrees_with_python(name):
    def function(a, k, x):
        values = FORMULAS[name](len(a), a.shape[1], k, x)
        out = ninetoothed.empty(len(values), "float64")
        for position, value in enumerate(values):
            out[position] = value
        return out

    n = Symbol("n", lower_bound=1, upper_bound=300)
    tensors = array("m", n), array(dtype="int32"), array(dtype="float64")
    compiled, rng = ninetoothed.make(function, tensors), random.Random(0)
    for _ in range(300):
        m, n = rng.randint(1, 40), rng.choice((1, 16, 64, 100, 256, *rng.sample(range(1, 301), 9)))
        for k, x in ((rng.randint(-9, 9), rng.uniform(-2, 2)), (4, 0.1)):
            expected = FORMULAS[name](m, n, k, x)
            out = np.full(len(expected), np.nan)
            compiled(np.empty((m, n), np.float32), k, x, out)
            np.testing.assert_allclose(out, np.array(expected, float), 1e-14, err_msg=f"{m} {n}")


def test_a_branch_that_cannot_happen_is_not_followed():
    def function(x):
        m, n = x.shape
        if n > 100:
            assert n > 50
            assert n * max(m, 1) != 0
            assert triton.cdiv(n, 64) >= 2
            assert triton.next_power_of_2(n) >= 128
        elif m <= n:
            assert m < 101
        assert n < 5000

    assert len(trace(function, array("m", Symbol("n", upper_bound=4096))).paths) == 4


def random_formula(rng, depth):
    if depth == 0:
        return rng.choice(("m", "n", "m", "n", str(rng.randint(0, 9))))
    a, b = (random_formula(rng, rng.randrange(depth)) for _ in range(2))
    forms = ("{} + {}", "{} - {}", "{} * {}", "{} // (abs({}) + 1)", "{} % 4", "{} // 3", "{} * -2")
    forms += (
        "min({}, {})",
        "max({}, {})",
        "smeared(abs({}) + 1)",
        "({} < {}) * 3",
        "int({} * 0.7)",
    )
    return f"({rng.choice(forms).format(a, b)})"


@pytest.mark.parametrize("seed", range(int(os.environ.get("NINETOOTHED_TEST_SIZE_PROGRAMS", 12))))
def test_every_call_takes_the_path_that_python_would(seed):
    rng, signs = random.Random(seed), ("<", "<=", "==", "!=", ">")
    tests = (
        f"{random_formula(rng, 2)} {rng.choice(signs)} {random_formula(rng, 1)}" for _ in range(4)
    )
    formula = eval(f"lambda m, n: [bool(x) for x in ({', '.join(tests)})]")

    def function(x, out):
        if out.shape[0]:
            raise ValueError(formula(*x.shape))
        out.zero_()

    compiled = ninetoothed.make(function, [array("m", Symbol("n", upper_bound=12)), array("k")])
    for m, n in itertools.product(range(14), range(13)):
        with pytest.raises(ValueError, match=re.escape(str(formula(m, n)))):
            compiled(np.empty((m, n), np.float32), np.empty(1, np.float32))


def test_a_size_gets_a_path_for_each_value_that_the_facts_allow():
    def function(x):
        assert x.shape[0] % 64 == 0
        seen.add((operator.index(x.shape[0]), operator.index(triton.next_power_of_2(x.shape[1]))))

    seen = set()
    sizes = Symbol("m", lower_bound=1, upper_bound=256), Symbol("n", lower_bound=9, upper_bound=64)
    assert len(running_paths(trace(function, array(*sizes)))) == 4 * 3
    assert seen == {(m, n) for m in (64, 128, 192, 256) for n in (16, 32, 64)}


def test_a_path_that_raises_refuses_its_calls():
    def function(x, out):
        m, n = x.shape
        if n > 8:
            raise NotImplementedError(f"rows of {n} are longer than {{}} {m * 2}")
        assert m != 3
        assert x.stride(1) == 1, "rows must be dense"
        out.fill_(n // m)

    compiled, out = ninetoothed.make(function, [array("m", "n"), array(1)]), np.zeros(1, np.float32)
    for x, message in [
        (np.zeros((2, 9)), r"rows of 9 are longer than \{ \} 4"),
        (np.zeros((3, 4)), "needs m != 3"),
        (np.zeros((4, 2), order="F"), "rows must be dense"),
        (np.zeros((0, 2)), "division by zero|rows must be dense"),
    ]:
        with pytest.raises(ValueError, match=message):
            compiled(x.astype(np.float32), out)
        assert out == 0
    compiled(np.zeros((2, 7), np.float32), out)
    assert out == 3
