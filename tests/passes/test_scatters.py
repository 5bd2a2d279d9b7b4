"""A scatter leaves out the lanes that are masked in its indices or its value."""

import pytest
import torch

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Tensor
from support.language import poisoned, random, row


def by_offsets(x, slot, cache):
    cache.source[slot, x.offsets(1)] = x


def by_a_range(x, slot, cache):
    cache.source[slot, ntl.arange(0, 128)] = ntl.where(x > 9, 0, x).to(ntl.float64) * 1


def through_a_loop_and_a_branch(x, slot, cache):
    total = ntl.zeros(x.shape, ntl.float32)
    for _ in range(2):
        total += x
    if slot >= 0:
        total = total / 2
    cache.source[slot, ntl.arange(0, 128)] = total


def reshaped(x, slot, cache):
    cache.source[slot, ntl.arange(0, 128).reshape(8, 16).T] = ntl.reshape(x + 0, (8, 16)).T


@pytest.mark.parametrize("block", [96, 128])
@pytest.mark.parametrize(
    "application", [by_offsets, by_a_range, through_a_loop_and_a_branch, reshaped]
)
def test_a_row_that_is_narrower_than_its_block(device, application, block):
    tensors = Tensor(2), Tensor(1), Tensor(2)
    kernel = ninetoothed.make(lambda x, *rest: (row(x, block), *rest), application, tensors)
    x, slots = random(3, 96, device=device), torch.tensor([4, 0, 2], device=device)
    cache = random(5, 160, device=device)
    expected = cache.clone()
    expected[slots, :96] = x
    kernel(x, slots, cache)
    assert torch.equal(cache, expected)


def in_blocks(x, index, out):
    return x.tile((8,)), index.tile((8,)), out


def all_at_once(x, index, out):
    out.source[index] = x


def one_at_a_time(x, index, out):
    for i in range(8):
        out.source[index[i] * 1] = x[i]


@pytest.mark.parametrize("application", [all_at_once, one_at_a_time])
def test_a_partial_tile_of_indices_leaves_element_0_alone(device, application):
    x, out = random(11, device=device), random(20, device=device)
    index = torch.randperm(19, generator=torch.Generator().manual_seed(0))[:11].to(device) + 1
    expected = out.index_copy(0, index, x)
    ninetoothed.make(in_blocks, application, [Tensor(1) for _ in range(3)])(x, index, out)
    assert torch.equal(out, expected)


def with_a_neighbour(x, right, out):
    out.source[x.offsets(0)] = x + right


def filled_by_hand(x, right, out):
    out.source[ntl.arange(0, 8)] = ntl.where(x.offsets(0) < 5, x, 7)


def filled_by_lane(x, right, out):
    lanes = ntl.arange(0, 8)
    out.source[lanes] = ntl.where(lanes < 7, x, 9)


def filled_in_a_branch(x, right, out):
    lanes, value = ntl.arange(0, 8), x
    if x.source.shape[0] > 1:
        value = ntl.where(lanes >= 5, 9, value)
    out.source[lanes] = value


def from_outside_the_source(x, right, out):
    out.source[ntl.arange(0, 8)] = x.source[ntl.arange(0, 8) - 1]


@pytest.mark.parametrize(
    ("application", "expected"),
    [
        (with_a_neighbour, [3, 5, 7, 9, 5, 111, 111, 111]),
        (filled_by_hand, [1, 2, 3, 4, 5, 7, 7, 7]),
        (filled_by_lane, [1, 2, 3, 4, 5, 111, 111, 9]),
        (filled_in_a_branch, [1, 2, 3, 4, 5, 9, 9, 9]),
        (from_outside_the_source, [0, 1, 2, 3, 4, 5, 0, 0]),
    ],
)
def test_lanes_that_the_body_means_to_fill_are_stored(device, application, expected):
    x, out = torch.arange(1, 6, device=device), poisoned(8, dtype=torch.int64, device=device)
    ninetoothed.make(in_blocks, application, [Tensor(1) for _ in range(3)])(x, x[1:], out)
    assert out.tolist() == expected
