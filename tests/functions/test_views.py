"""Views of stand-ins have torch's shapes and strides, and are refused where torch refuses them."""

import itertools
import random

import pytest
import torch

from support.traced import Call, array, trace

VIEWS = {
    "rows": lambda x: x.view(-1, x.shape[-1]),
    "flat": lambda x: x.view(-1),
    "groups": lambda x: x.view(x.shape[0], 2, -1),
    "swapped sizes": lambda x: x.view(x.shape[1], x.shape[0], x.shape[2]),
    "there and back": lambda x: x.view(-1, x.shape[2]).view_as(x),
    "ones": lambda x: x.view(1, x.shape[0] * x.shape[1], 1, x.shape[2], 1),
    "unflatten": lambda x: x.unflatten(2, (2, -1)),
    "permuted": lambda x: x.permute(2, 0, 1).transpose(-1, 1).unsqueeze(2).movedim(0, -1),
    "expand": lambda x: x.expand(2, -1, 4, -1),
    "slices": lambda x: x[1:, -2:, ::2],
    "slices by sizes": lambda x: x[: x.shape[1], x.shape[0] - 3 :, 1:-1],
    "indices": lambda x: x[..., None, -2][x.shape[1] - 1],
    "narrow": lambda x: x.narrow(1, 1, 2),
    "chunk": lambda x: x.chunk(3, -1)[1],
    "last chunk": lambda x: x.chunk(3, 0)[-1],
    "split": lambda x: torch.split(x, [1, x.shape[1] - 1], dim=1)[1],
    "as bytes": lambda x: x.view(torch.int16),
    "as doubles": lambda x: x.view(torch.float64),
}


def random_arrays():
    rng = random.Random(0)
    for _ in range(150):
        shape = [rng.choice((0, 1, 1, 2, 2, 3, 4, 4, 6)) for _ in range(3)]
        order = rng.choice([(0, 1, 2)] * 6 + list(itertools.permutations(range(3))))
        strides, step = [0] * 3, rng.choice((1, 1, 1, 2))
        for axis in reversed(order):
            strides[axis] = step * (rng.random() > 0.05)
            step *= max(shape[axis], 1) + (rng.random() < 0.2)
        yield torch.empty(10**4).as_strided(shape, strides)


def layout_of(shape, strides, offset):
    return shape, 0 not in shape and (
        [b for a, b in zip(shape, strides, strict=True) if a > 1],
        offset,
    )


def views_taken(function):
    """For each array, its Call, its path, and where the function's result is."""
    traced = trace(lambda x: function(x).__iadd__(1) is None or None, array("a", "b", "c"))
    for x in random_arrays():
        path = (call := Call(x)).path(traced)
        view = path and path.steps[-1].arguments[0]
        yield x, call, path, view and layout_of(*call((view.shape, view.strides, view.offset)))


def torch_layout(x):
    return layout_of(tuple(x.shape), x.stride(), x.storage_offset() * x.element_size())


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_is_as_in_torch(name):
    taken = 0
    for x, _, _, ours in views_taken(VIEWS[name]):
        try:
            theirs = torch_layout(VIEWS[name](x))
        except (RuntimeError, IndexError):
            theirs = None
        assert ours == theirs, (x.shape, x.stride())
        taken += theirs is not None
    assert taken > 10


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.contiguous(),
        lambda x: x.flatten(0, 1),
        lambda x: x.transpose(0, 1).reshape(x.shape[1], x.shape[0] * x.shape[2]),
    ],
)
def test_a_copy_is_made_only_where_torch_makes_one(function):
    paths = set()
    for x, call, path, ours in views_taken(function):
        theirs = function(x)
        assert ours == torch_layout(theirs)
        assert call(path.steps[0].condition) == (x.numel() and theirs.data_ptr() != x.data_ptr())
        paths.add(id(path))
    assert len(paths) == 1


def test_a_new_array_is_laid_out_like_its_model():
    for x, _, _, ours in views_taken(torch.empty_like):
        if 0 not in x.stride():
            assert ours == torch_layout(torch.empty_like(x)), (x.shape, x.stride())
