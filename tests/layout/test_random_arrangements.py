"""Random chains of meta-operations against the NumPy model."""

import math
import os
import random

import numpy
import pytest
import torch

import ninetoothed
from ninetoothed import Tensor
from support.arrangement_model import apply_step, random_chain
from support.variants import Variants

SEEDS = range(*map(int, os.environ.get("NINETOOTHED_TEST_SEEDS", "0:3").split(":")))


def arrange(tensor, steps):
    for step in steps:
        tensor = apply_step(tensor, *step)
    return tensor


@pytest.mark.parametrize("seed", range(8))
def test_eval_agrees_with_the_model(seed):
    generator = random.Random(seed)
    for _ in range(150):
        shape, steps, model = random_chain(generator, generator.randint(1, 7))
        source = Tensor(len(shape))
        symbolic, subs = arrange(source, steps), {source: {"shape": shape}}
        concrete = arrange(Tensor(shape=shape), steps)
        assert concrete.shape == model.shape(0)
        for result in (concrete.eval(), symbolic.eval(subs), symbolic.subs(subs).eval()):
            numpy.testing.assert_array_equal(result, model.array, f"{shape} {steps}", strict=True)


def copy(x, y):
    for i in range(x.shape[0]):
        y[i] = x[i]


def compilable_chain(seed):
    """A chain that ends in programs, a loop and a block, and still reaches some elements."""
    generator = random.Random(seed)
    while True:
        shape, steps, model = random_chain(generator, generator.randint(1, 5))
        if (model.array >= 0).sum() < 4:
            continue
        if len(model.ranks) != 3:
            rank = model.array.ndim
            sizes = [generator.choice([1, 2, 3, 8]) for _ in range(rank)]
            if math.prod(sizes) > 512:
                continue
            tail = [(0, "ravel", ()), (0, "tile", (sizes, [-1] * rank, [1] * rank, False))]
            tail.append((0, "tile", ([2] * rank, [-1] * rank, [1] * rank, False)))
        else:
            tail = []
        ranks = model.ranks if not tail else [rank] * 3
        for step in (*tail, (1, "flatten", (0, ranks[1]))):
            steps.append(step)
            model.apply(step[0], step[1], *step[2])
        if model.array.size < 200_000:
            return shape, steps, model


def gathering(seed):
    """The arrangement and the tensors that copy a random chain out, and what they should give."""
    shape, steps, model = compilable_chain(seed)
    outer, turns, block = (model.shape(depth) for depth in range(3))

    def arrangement(x, y):
        y = y.tile((1, -1, *block)).flatten()
        y.dtype = y.dtype.squeeze(0).tile((1, *block)).flatten()
        y.dtype.dtype = y.dtype.dtype.squeeze(0)
        return arrange(x, steps), y

    # Run-time sizes wherever the block does not depend on them, so that the launcher works too.
    last = arrange(Tensor(len(shape)), steps).innermost()
    is_fixed = not all(isinstance(size, int) for size in last.shape)
    source = Tensor(shape=shape if is_fixed else [None] * len(shape), dtype="fp32", other=-1)
    expected = model.array.reshape(math.prod(outer), *turns, *block)
    return arrangement, (source, Tensor(shape=expected.shape, dtype="fp32")), shape, expected


@pytest.mark.parametrize("seed", range(24))
def test_a_compiled_copy_agrees_with_the_model(device, seed):
    arrangement, tensors, shape, expected = gathering(seed)
    numbers = torch.arange(math.prod(shape), device=device, dtype=torch.float32).reshape(shape)
    spread = torch.full([2 * size + 1 for size in reversed(shape)], -7.0, device=device)
    strided = spread[(slice(1, None, 2),) * len(shape)].permute(*reversed(range(len(shape))))

    gather = ninetoothed.make(arrangement, copy, tensors)
    for x in (numbers, strided.copy_(numbers)):
        y = torch.full(expected.shape, float("nan"), device=device)
        gather(x, y)
        numpy.testing.assert_array_equal(y.cpu().numpy(), expected)

    # And back: exactly the elements that the arrangement reaches are written.
    strided.fill_(-7)
    ninetoothed.make(lambda x, y: arrangement(x, y)[::-1], copy, tensors)(y, strided)
    reached = torch.isin(numbers, y)
    assert torch.equal(strided, torch.where(reached, numbers, -7))
    assert (spread != -7).sum() == reached.sum()


@pytest.mark.parametrize("seed", SEEDS)
def test_each_gpu_variant_agrees_with_the_model_if_its_guards_hold(device, seed):
    arrangement, tensors, shape, expected = gathering(seed)
    variants = Variants(arrangement, copy, tensors)
    numbers = torch.arange(math.prod(shape), device=device, dtype=torch.float32).reshape(shape)
    padded = torch.full([size + 1 for size in shape], -7.0, device=device)
    layouts = [numbers, padded[(slice(1, None),) * len(shape)].copy_(numbers)]
    layouts += [numbers.mT.contiguous().mT] if len(shape) > 1 else []
    for name in variants.by_name:
        for x in layouts:
            y = torch.full(expected.shape, float("nan"), device=device)
            taken = variants.run(device, x, y, names=[name])
            numpy.testing.assert_array_equal(y.cpu().numpy(), expected, taken)
