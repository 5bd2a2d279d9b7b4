"""Branches, loops and sequences give what Python gives for the same function on NumPy's arrays."""

import math
import runpy
import textwrap

import numpy as np
import pytest
import torch
import triton

import ninetoothed.language as ntl
from support.language import assert_close, elementwise, poisoned, random

COEFFICIENTS = (1.5, -2.0, 0.25)


def fibonacci(x, n):
    current = x
    previous = current
    for _ in range(5):
        previous, current = current, previous + current
    return current


def rotation_under_a_branch(x, n):
    a = b = c = x + 0
    turn = 0
    while turn < n + 3:
        if turn != 1:
            a, b = b, c
        c = c + 1
        turn += 1
    return a * 100 + b


def steps_of_either_sign(x, n):
    digits = 0
    for i in range(n, 0, 1 - n if n != 1 else -1):
        digits = digits * 10 + i
    for i in range(1, 2, n - 4):
        digits += 1000 * i
    return x + digits


def backwards(x, n):
    digits = 0
    for i in reversed(range(n)):
        digits = digits * 10 + i + 1
    for i in reversed(range(1, 2 * n + 1, 2)):
        digits = digits * 10 + i
    return x + digits


def break_and_continue(x, n):
    total = 0.0
    for i in range(10**9):
        if i == 1:
            continue
        for j in range(4):
            if j > i:
                break
            total += x * j
        if i > n:
            break
        total += 1
    return total


def endless_while(x, n):
    count = 0
    while True:
        count += 1
        if count % 2:
            continue
        if count > n:
            break
    return x * count


def jumps_in_an_unrolled_loop(x, n):
    total = x * 0
    for k in (1, 2, 3, 4):
        if k == n:
            continue
        if k == n + 2:
            break
        term = x * k
        total = total + term
    return total


def return_in_a_loop(x, n):
    for i in range(3):
        for j in range(3):
            if i * j == n + 1:
                return x * i + j
    return -x


def nested_returns(x, n):
    if n > 0:
        if n > 2:
            return x
        x = x + 1
    scale = 0.5 if n else 1
    return x * scale


def default_by_a_constant(x, n):
    k = 2
    if n or k:
        return x + 1
    return x


def table_of_coefficients(x, n):
    total = 0.0
    for i in range(len(COEFFICIENTS)):
        total = total * x + COEFFICIENTS[-1 - i]
    return total


def lists(x, n):
    powers = [x]
    alias = powers
    for _ in range(2):
        alias.append(powers[-1] * x)
    if n > 1:
        powers[0] = -x
    first, *rest = powers
    return first + sum(c * p for c, p in zip(COEFFICIENTS, rest, strict=False)) + len(powers)


def none_until_the_first_turn(x, n):
    total = None
    for i in range(3):
        total = x if total is None else total + i
    return total


def variable_that_an_inner_loop_replaces(x, n):
    k, total = 1, x * 0
    for _ in range(n):
        total = total + k
        for k in 2, 3:
            total = total * k
    return total


def mathematics(x, n):
    whole = round(x * 4)
    return (
        whole
        + round(x, 1)
        + math.log(abs(x) + 1, 2)
        + math.log(abs(x) + 1, n + 3)
        + math.isfinite(x)
    )


def large_integers(x, n):
    size = 100000
    return x * 0 + (size * size - 9999999999) + (-size * size // 10**9)


@pytest.mark.parametrize(
    "function",
    [
        *(fibonacci, rotation_under_a_branch, steps_of_either_sign, backwards, break_and_continue),
        *(endless_while, jumps_in_an_unrolled_loop, return_in_a_loop, nested_returns),
        *(default_by_a_constant, table_of_coefficients, lists, none_until_the_first_turn),
        *(variable_that_an_inner_loop_replaces, mathematics, large_integers),
    ],
)
def test_as_in_python(device, function):
    def application(x, n, y):
        y = function(x + 0, n + 0)

    kernel, x = elementwise(application, 1, 0, 1), random(20, device=device)
    for n in range(4):
        y = poisoned(20, device=device)
        kernel(x, n, y)
        assert_close(y, np.array([function(each, n) for each in x.tolist()], np.float64))


def test_a_triton_function_carries_its_aliases_too(device):
    jitted = triton.jit(fibonacci)

    def application(x, y):
        y = jitted(x, 0)

    x, y = torch.ones(5, device=device), poisoned(5, device=device)
    elementwise(application, 1, 1)(x, y)
    assert_close(y, 13)


def test_a_flag_is_compared_at_run_time(device):
    def application(x, flag, y):
        y = x if flag is True else -x

    kernel, x, y = (
        elementwise(application, 1, 0, 1),
        random(5, device=device),
        poisoned(5, device=device),
    )
    for flag in True, False:
        kernel(x, flag, y)
        assert_close(y, x if flag else -x)


def test_an_operand_with_effects_is_skipped_as_in_python(device):
    def fill(y):
        y = 5
        return True

    def application(n, y):
        y = 1
        n > 0 and fill(y)

    kernel, y = elementwise(application, 0, 1), poisoned(5, device=device)
    for n, expected in (0, 1), (1, 5):
        kernel(n, y)
        assert_close(y, expected)


def test_a_number_takes_the_type_that_a_loop_gives_it(device):
    def application(x, y):
        best = -1
        for i in range(x.source.shape[0]):
            if i == 2:
                best = ntl.sum(x > 0)
        y = best

    kernel = elementwise(application, 1, 1)
    for length, expected in (2, -1), (7, 7):
        y = poisoned(length, device=device)
        kernel(torch.ones(length, device=device), y)
        assert_close(y, expected)


def from_source(folder, body):
    (file := folder / "long.py").write_text(
        f"def application(x, y):\n{textwrap.indent(body, '    ')}"
    )
    return runpy.run_path(str(file))["application"]


@pytest.mark.parametrize(
    ("body", "factor"),
    [
        (f"y = {' + '.join(['x'] * 300)}", 300),
        ("y = 0\n" + "".join(f"y += x * {i}\n" for i in range(100)), 4950),
    ],
    ids=["sum", "statements"],
)
def test_a_long_body(tmp_path, body, factor):
    x, y = random(5, dtype=torch.int32), poisoned(5, dtype=torch.int32)
    elementwise(from_source(tmp_path, body), 1, 1)(x, y)
    assert torch.equal(y, x * factor)
