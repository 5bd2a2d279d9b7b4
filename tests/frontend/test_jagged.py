import pytest
import torch

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Tensor
from support.language import assert_close, poisoned, random

LENGTHS = (5, 0, 19, 8)


def nested(device, jagged_dim, fill=random):
    offsets = torch.tensor((0, *LENGTHS), device=device).cumsum(0)
    values = fill(sum(LENGTHS), 6, device=device)
    values = values if jagged_dim == 1 else values.T.contiguous()
    return torch.nested.nested_tensor_from_jagged(values, offsets, jagged_dim=jagged_dim)


def copy(source, target):
    target = source


def tiled(*tensors):
    return [tensor.tile((1, 8, 4)) for tensor in tensors]


@pytest.mark.parametrize("jagged_dim", [1, 2])
def test_a_copy_to_padded_and_back(device, jagged_dim):
    x, y = nested(device, jagged_dim), nested(device, jagged_dim, poisoned)
    shape = (4, 19, 6) if jagged_dim == 1 else (4, 6, 19)
    padded = poisoned(*shape, device=device)
    ninetoothed.make(tiled, copy, (Tensor(3, jagged_dim=jagged_dim, other=-1), Tensor(3)))(
        x, padded
    )
    for batch, (part, length) in enumerate(zip(x.unbind(), LENGTHS, strict=True)):
        inside, outside = padded[batch].split((length, 19 - length), jagged_dim - 1)
        assert torch.equal(inside, part)
        assert (outside == -1).all()
    ninetoothed.make(tiled, copy, (Tensor(3), Tensor(3, jagged_dim=jagged_dim)))(padded, y)
    assert torch.equal(y.values(), x.values())


def test_a_tensor_expanded_to_the_ragged_size_is_masked_by_it(device):
    def arrangement(x, bias, total):
        bias = bias.expand((-1, x.shape[1], -1))
        return x.tile((1, 32, 8)), bias.tile((1, 32, 8)), total

    def application(x, bias, total):
        x += bias
        total = ntl.sum(bias)

    x, bias, total = nested(device, 1), random(4, 1, 6, device=device), poisoned(4, device=device)
    lengths = torch.tensor(LENGTHS, device=device)
    expected = x.values() + bias[:, 0].repeat_interleave(lengths, 0)
    tensors = (Tensor(3, jagged_dim=1), Tensor(3), Tensor(1))
    ninetoothed.make(arrangement, application, tensors)(x, bias, total)
    assert_close(x.values(), expected)
    assert_close(total, bias.sum((1, 2)) * lengths)


def test_a_loop_runs_over_this_programs_length_and_skips_holes(device):
    def arrangement(x, y):
        return x.tile((1, 4, 8)).tile((1, -1, 1)), y

    def application(x, y):
        total = 0.0
        for i in range(x.shape[1]):
            total += ntl.sum(x[0, i, 0]) + 100
        y = total

    values, y = random(20, 6, device=device), poisoned(2, device=device)
    offsets, lengths = (torch.tensor(x, device=device) for x in ((0, 10, 20), (9, 2)))
    x = torch.nested.nested_tensor_from_jagged(values, offsets, lengths)
    ninetoothed.make(arrangement, application, (Tensor(3, jagged_dim=1), Tensor(1)))(x, y)
    assert_close(y, torch.stack((values[:9].sum() + 300, values[10:12].sum() + 100)))


def test_mistakes():
    x, dense = nested("cpu", 1), poisoned(4, 19, 6)
    tensors = (Tensor(3, jagged_dim=1), Tensor(3))
    with pytest.raises(TypeError, match="must be a nested tensor"):
        ninetoothed.make(tiled, copy, tensors)(dense, dense)
    with pytest.raises(TypeError, match="declare it with `jagged_dim`"):
        ninetoothed.make(tiled, copy, tensors)(x, x)
    with pytest.raises(ValueError, match="must be tiled by 1"):
        ninetoothed.make(lambda *all: [t.tile((2, 8, 4)) for t in all], copy, tensors)(x, dense)
