"""What a BROADCAST operator does with its arguments."""

import numpy as np
import pytest
import torch

import ninetoothed.language as ntl
from support.broadcast_kernels import operator


def select(keep, x, alpha, y, z, out):
    out = ntl.where(keep, x * alpha + y, z)


def sum_and_difference(total, difference, a, b):
    total = a + b
    difference = a - b


def accumulate(out, x, turns, negate):
    total = ntl.zeros(x.shape, dtype=ntl.int32)
    for _ in range(turns):
        total += x
    if negate:
        out = -total
    out += 1


@pytest.fixture(scope="module")
def butterfly():
    return operator(sum_and_difference, *["int32"] * 4)


def integers(*shape, device="cpu"):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randint(-999, 999, shape, dtype=torch.int32, generator=generator).to(device)


def test_many_inputs_and_a_scalar(device):
    run = operator(select, "bool", "float32", ["float32"], "float16", "int32", "float32")
    keep, x = integers(5, 1, 70, device=device) > 0, integers(5, 33, 70, device=device).float()
    y, z = integers(33, 1, device=device).half(), integers(device=device)
    out = torch.full_like(x, torch.nan)
    run(keep, x, 0.5, y, z, out)
    assert torch.equal(out, torch.where(keep, x * 0.5 + y, z))


@pytest.mark.parametrize("negate", [False, True])
def test_loops_branches_and_an_output_that_is_read(negate, device):
    out, x = integers(3, 2000, device=device), integers(3, 2000, device=device).flip(0)
    wanted = (-3 * x if negate else out) + 1
    operator(accumulate, "int32", "int32", ["int32"], ["bool"])(out, x, 3, negate)
    assert torch.equal(out, wanted)


@pytest.mark.parametrize(
    "choose",
    [
        lambda m: (m[0], m[1], m[0], m[1]),
        lambda m: (m[0], m[1], m[1], m[0]),
        lambda m: (m[0], m[1], m[0].T, m[1].T),
        lambda m: (m[0], m[1], m[1, 3], m[0, :, 5:6]),
        lambda m: (m[0, 1:], m[1, :-1], m[0, :-1], m[1, 1:]),
        lambda m: (m[0, :, ::2], m[0, :, 1::2], m[1, :, 1::2], m[0, :, :48]),
    ],
    ids=["in place", "crossed", "transposed", "a row and a column", "shifted", "interleaved"],
)
def test_inputs_are_read_before_outputs_are_written(butterfly, choose, device):
    memory = integers(2, 96, 96, device=device)
    wanted = memory.clone()
    total, difference, a, b = choose(wanted)
    total[...], difference[...] = a + b, a - b
    butterfly(*choose(memory))
    assert torch.equal(memory, wanted)


def test_a_repeated_call_sees_a_new_overlap(butterfly):
    memory = np.arange(4096, dtype="int32")
    other, one = np.zeros(2048, "int32"), np.ones(2048, "int32")
    butterfly(memory[2048:], other, memory[:2048], one)
    wanted = memory[:2048] + 1
    butterfly(memory[1024:3072], other, memory[:2048], one)
    np.testing.assert_array_equal(memory[1024:3072], wanted)


def test_no_elements(butterfly):
    empty, column = np.zeros((2, 0), "int32"), np.ones((2, 1), "int32")
    butterfly(empty, empty, empty, column)
    with pytest.raises(ValueError, match=r"`b` has shape \(2,\)"):
        butterfly(empty, empty, empty, column[:, 0])


@pytest.mark.parametrize(
    ("choose", "message"),
    [
        (lambda m: (m[0], m[1], m[2], m[3, :, :3]), r"`b` has shape \(4, 3\), which does not"),
        (lambda m: (m[0, 0], m[1, 0], m[2], m[3]), r"`a` has shape \(4, 4\), which does not"),
        (lambda m: (m[0], m[1, :1], m[2], m[3]), r"`total` has \(4, 4\) and `difference` has \(1,"),
        (lambda m: (m[0, :1].expand(4, 4), m[1], m[2], m[3]), "may write one element twice"),
        (lambda m: (m[0], m[0].T, m[2], m[3]), "`total` and `difference` overlap"),
    ],
)
def test_a_refused_call_writes_nothing(butterfly, choose, message):
    memory = integers(4, 4, 4)
    with pytest.raises(ValueError, match=message):
        butterfly(*choose(memory))
    assert torch.equal(memory, integers(4, 4, 4))


def test_a_dtype_that_was_not_built(butterfly):
    x = integers(4)
    with pytest.raises(TypeError, match=r"b: int64\), only for \(int32, int32, int32, int32\)"):
        butterfly(x, x.clone(), x, x.long().reshape(1, 1, 4))
