"""Kernels that order, count, or choose their elements by the data."""

import functools

import pytest
import torch

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor
from support.language import assert_close, poisoned, random, row
from support.programs import made
from support.programs.arrangements import reduction


def sort(input, values, indices, descending):
    """Sorts keys that have the value in their upper half, and its position in the lower."""
    block = ntl.cast(input[0], ntl.float32)
    lanes = ntl.arange(0, block.shape[0])
    bits = ntl.cast(block, ntl.int32, bitcast=True)
    ordered = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    if descending:
        ordered = ~ordered
    ordered = ntl.where(lanes < input.source.shape[1], ordered, 0x7FFFFFFF)
    sorted = ntl.sort((ordered.to(ntl.int64) << 32) | lanes.to(ntl.int64))
    order = ntl.cast(sorted & 0xFFFFFFFF, ntl.int32)
    values[0] = ntl.gather(block, order, 0)
    indices[0] = order


def sort_premake(length):
    arrangement = functools.partial(reduction, dim=1, block_size=length)
    return arrangement, sort, (Tensor(3), Tensor(3), Tensor(3), Tensor(0, constexpr=True))


@pytest.mark.parametrize("descending", [False, True])
def test_stable_sort(device, descending):
    input = (random(2, 13, 3, device=device) * 3).round() + 0.5
    values = poisoned(2, 13, 3, device=device)
    indices = poisoned(2, 13, 3, device=device, dtype=torch.int64)
    made(sort_premake, 13)(input, values, indices, descending)
    expected = torch.sort(input, dim=1, descending=descending, stable=True)
    assert torch.equal(values, expected.values)
    assert torch.equal(indices, expected.indices)


def argmax(input, output):
    best_value = float("-inf")
    best = -1
    for i in range(input.shape[0]):
        value = ntl.max(input[i])
        position = ntl.argmax(input[i], 0) + i * input.dtype.shape[0]
        if value > best_value:
            best_value = value
            best = position
    output[0] = best


def argmax_premake(ndim, dim):
    tensors = Tensor(ndim, other=float("-inf")), Tensor(ndim)
    return functools.partial(reduction, dim=dim), argmax, tensors


@pytest.mark.parametrize(("shape", "dim"), [((100,), 0), ((3, 75, 2), 1)])
def test_argmax_takes_the_first(device, shape, dim):
    input = random(*shape, device=device).round() - 9
    expected = input.argmax(dim, keepdim=True)
    output = poisoned(*expected.shape, device=device, dtype=torch.int64)
    made(argmax_premake, len(shape), dim)(input, output)
    assert torch.equal(output, expected)


def test_histogram_by_atomics(device):
    def arrangement(input, counts, lowest, highest):
        input = input.tile((ninetoothed.block_size(32, 64),))
        return input, counts.tile((1,)), lowest, highest

    def application(input, counts, lowest, highest):
        bins = counts.source.shape[0]
        inside = (input >= lowest) and (input <= highest)
        inside = inside & (input.offsets(0) < input.source.shape[0])
        bin = ntl.floor((input - lowest) / (highest - lowest) * bins).to(ntl.int32)
        place = counts.source.data_ptr() + min(bin, bins - 1) * counts.source.stride(0)
        ntl.atomic_add(place, 1.0, mask=inside)

    input = (random(1000, device=device) * 16).round() / 16
    counts = torch.zeros(16, device=device)[::2]
    ninetoothed.make(arrangement, application, map(Tensor, (1, 1, 0, 0)))(input, counts, -2.0, 2.0)
    assert torch.equal(counts, torch.histc(input, 8, -2, 2))


def test_sum_into_a_tensor_with_no_dimensions(device):
    def arrangement(input, output):
        return input.tile((-1,)), output.unsqueeze(0).tile((1,))

    def application(input, output):
        output = ntl.sum(input)

    input, output = random(100, device=device), poisoned(device=device)
    tensors = Tensor(1, shape_options={"constexpr": True}), Tensor(0)
    ninetoothed.make(arrangement, application, tensors)(input, output)
    assert_close(output, input.double().sum())


def quantile_arrangement(input, q, count, output):
    """The outermost levels have one dimension, two, and three."""
    output = output.permute((1, 2, 0)).tile((1, 1, 4))
    output.dtype = output.dtype.squeeze((0, 1))

    input = row(input.flatten(end_dim=-1), -1).expand((-1, output.shape[-1])).flatten()

    q = q.tile((4,)).unsqueeze(0).expand((output.shape[0] * output.shape[1], -1))
    return input, q, count, output


def quantile(input, q, count, output):
    position = ntl.cast(q * (count - 1), ntl.float32)
    below = ntl.cast(ntl.floor(position), ntl.int32)
    above = ntl.cast(ntl.ceil(position), ntl.int32)
    sorted = ntl.sort(input)
    low, high = ntl.gather(sorted, below, 0), ntl.gather(sorted, above, 0)
    output = low + (position - below) * (high - low)


def test_quantiles_with_outermost_ranks_that_differ(device):
    input, q = random(2, 3, 11, device=device), torch.linspace(0, 1, 7, device=device)
    output = poisoned(7, 2, 3, device=device)
    source = Tensor(3, other=float("inf"), shape_options={"constexpr": True})
    tensors = source, Tensor(1), Tensor(0), Tensor(3)
    ninetoothed.make(quantile_arrangement, quantile, tensors)(input, q, 11, output)
    assert_close(output, torch.quantile(input, q, dim=-1))


def test_rows_that_are_chosen_by_a_loaded_index(device):
    def arrangement(source, index, output):
        width = Symbol("WIDTH", constexpr=True)
        source = row(source, width).squeeze(1)
        output = row(output, width).squeeze(1).tile((-1,)).expand(source.shape)
        return source, index.tile((1,)), output

    def application(source, index, output):
        row = index
        output[row] = source

    source, index = random(4, 10, device=device), torch.tensor([5, 0, 99, 2], device=device)
    output = torch.zeros(6, 10, device=device)
    kernel = ninetoothed.make(arrangement, application, map(Tensor, (2, 1, 2)))
    kernel(source, index, output, WIDTH=10)
    in_range = index < 6
    assert torch.equal(
        output, torch.zeros_like(output).index_put((index[in_range],), source[in_range])
    )


def test_embedding_through_the_source(device):
    def arrangement(index, table, output):
        output = output.tile((8, 16))
        return index.tile((8,)).unsqueeze(1).expand((-1, output.shape[1])), table, output

    def application(index, table, output):
        output = table.source[index[:, None], output.offsets(1)[None, :]]

    index, table = random(19, device=device, dtype=torch.int64), random(99, 40, device=device)
    output = poisoned(19, 40, device=device)
    ninetoothed.make(arrangement, application, map(Tensor, (1, 2, 2)))(index, table, output)
    assert torch.equal(output, table[index])


def test_largest_values_one_at_a_time(device):
    def application(input, values, k):
        remaining = input
        lanes = ntl.arange(0, remaining.shape[0])
        found = ntl.zeros([k], dtype=input.dtype)
        for i in range(k):
            found = ntl.where(ntl.arange(0, k) == i, ntl.max(remaining, axis=0), found)
            remaining = ntl.where(lanes == ntl.argmax(remaining, axis=0), float("-inf"), remaining)
        values[ntl.arange(0, k)] = found

    input, values = random(5, 27, device=device), poisoned(5, 4, device=device)
    tensors = Tensor(2, other=float("-inf")), Tensor(2), Tensor(0, constexpr=True)
    kernel = ninetoothed.make(lambda x, y, k: (row(x, 27), row(y, 27), k), application, tensors)
    kernel(input, values, 4)
    assert torch.equal(values, input.topk(4).values)
