"""Rotary embedding, and attention with every option that torch's has, and a cache."""

import enum
import functools

import pytest
import torch
import torch.nn.functional as functional

import ninetoothed.language as ntl
from ninetoothed import Tensor
from support.language import assert_close, poisoned, random
from support.programs import made, small_block


def rotary_arrangement(input, sin, cos, output, interleaved):
    half = input.shape[-1] // 2
    tile_shape = (1, 1, 1, half)
    window = {"strides": (-1, -1, -1, 1), "dilation": (1, 1, 1, 2)} if interleaved else {}

    def halves(x):
        x = x.tile(tile_shape, **window).tile((1, 1, 1, -1))
        x.dtype = x.dtype.squeeze((0, 1, 2))
        x.dtype.dtype = x.dtype.dtype.squeeze((0, 1, 2))
        return x

    def table(x):
        x = x.tile(tile_shape)
        x.dtype = x.dtype.squeeze((0, 1, 2))
        return x

    return halves(input), table(sin), table(cos), halves(output)


def rotary_application(input, sin, cos, output):
    first, second = input[0], input[1]
    output[0] = first * cos - second * sin
    output[1] = first * sin + second * cos


def rotary_premake(interleaved, size=None):
    options = (None, None, None, {"constexpr": True, "upper_bound": 128})
    tensors = [Tensor(4, shape_options=iter(options)) for _ in range(4)]
    if size is not None:
        for tensor, last in zip(tensors, (size, size // 2, size // 2, size), strict=True):
            tensor.shape = (*tensor.shape[:-1], last)
    arrangement = functools.partial(rotary_arrangement, interleaved=interleaved)
    return arrangement, rotary_application, tensors


@pytest.mark.parametrize(
    ("interleaved", "size", "is_fixed"), [(True, 24, False), (False, 512, False), (True, 64, True)]
)
def test_rotary_embedding_in_place(device, interleaved, size, is_fixed):
    x = random(2, 5, 3, size, device=device)
    angles = random(5, size // 2, device=device)[None, :, None].expand(2, 5, 3, -1)
    sin, cos = angles.sin(), angles.cos()
    pairs = x.unflatten(-1, (-1, 2) if interleaved else (2, -1))
    axis = -1 if interleaved else -2
    first, second = pairs.unbind(axis)
    expected = torch.stack((first * cos - second * sin, first * sin + second * cos), axis)
    made(rotary_premake, interleaved, size if is_fixed else None)(x, sin, cos, x)
    assert_close(x, expected.flatten(-2))


class Corner(enum.IntEnum):
    """Which corner of the scores the causal triangle starts from."""

    UPPER_LEFT = enum.auto()
    LOWER_RIGHT = enum.auto()


def attention_arrangement(query, key, value, new_key, new_value, key_slot, value_slot, mask, *rest):
    *scalars, output, with_cache = rest
    rows, columns = small_block(), 32
    group = query.shape[-3] // key.shape[-3]

    def by_rows(x):
        x = x.tile((1, 1, rows, -1)).tile((1, group, 1, 1))
        x.dtype = x.dtype.squeeze((0, 2, 3))
        x.dtype.dtype = x.dtype.dtype.squeeze((0, 1))
        return x

    def whole(x):
        x = x.tile((1, 1, columns, -1)).tile((1, 1, -1, -1))
        x = x.expand((-1, -1, by_rows(query).shape[-2], -1))
        x.dtype = x.dtype.squeeze((0, 1, 3))
        x.dtype.dtype = x.dtype.dtype.squeeze((0, 1))
        return x

    def appended(x):
        x = x.tile((1, 1, columns, columns))
        x.dtype = x.dtype.squeeze((0, 1))
        return x

    mask = mask.tile((1, 1, rows, columns)).tile((1, group, 1, -1))
    mask.dtype = mask.dtype.squeeze((0, 2))
    mask.dtype.dtype = mask.dtype.dtype.squeeze((0, 1))

    cache = map(appended, (new_key, new_value, key_slot, value_slot)) if with_cache else ()
    return by_rows(query), whole(key), whole(value), *cache, mask, *scalars, by_rows(output)


def attend(query, key, value, mask, has_mask, is_causal, corner, scale, output):
    for i in range(query.shape[0]):
        scaled = (1.4426950408889634 * scale * query[i]).to(query[i].dtype)
        accumulator = ntl.zeros((scaled.shape[-2], scaled.shape[-1]), dtype=ntl.float32)
        total = ntl.full((scaled.shape[-2],), 1, dtype=ntl.float32)
        max = ntl.full((scaled.shape[-2],), float("-inf"), dtype=ntl.float32)

        for j in range(key.shape[0]):
            scores = ntl.dot(scaled, ntl.trans(key[j]))
            positions = key[j].offsets(-2)
            scores = ntl.where(positions < key.source.shape[-2], scores, float("-inf"))

            if has_mask:
                scores += 1.4426950408889634 * mask[i, j]

            if is_causal:
                if corner == 2:
                    shift = key.source.shape[-2] - query.source.shape[-2]
                    visible = query[i].offsets(-2)[:, None] + shift >= positions[None, :]
                else:
                    visible = query[i].offsets(-2)[:, None] >= positions[None, :]
                scores = ntl.where(visible, scores, float("-inf"))

            next_max = ntl.maximum(max, ntl.max(scores, 1))
            weights = ntl.exp2(scores - next_max[:, None])
            correction = ntl.exp2(max - next_max)
            weighted = ntl.dot(weights.to(value[i].dtype), value[j])
            accumulator = accumulator * correction[:, None] + weighted
            max = next_max
            total = total * correction + ntl.sum(weights, 1)

        accumulator /= total[:, None]
        output[i] = accumulator


def append_and_attend(
    query, key, value, new_key, new_value, key_slot, value_slot, mask, a, b, c, scale, output
):
    key_slot = new_key
    value_slot = new_value
    attend(query, key, value, mask, a, b, c, scale, output)


def attention_premake(with_cache=False):
    head = (None, None, None, {"constexpr": True, "upper_bound": 128})
    tensors = (
        *(Tensor(4, shape_options=head) for _ in range(7)),
        Tensor(4),
        *(Tensor(0, constexpr=True) for _ in range(3)),
        Tensor(0),
        Tensor(4, shape_options=head),
        with_cache,
    )
    return attention_arrangement, append_and_attend if with_cache else attend, tensors


def heads(count, length, device, size=32):
    return random(2, count, length, size, device=device, dtype=torch.float16)


def expected_attention(query, key, value, mask):
    arrays = (x.double() for x in (query, key, value))
    return functional.scaled_dot_product_attention(*arrays, mask, scale=0.2, enable_gqa=True)


def unused_mask():
    return torch.empty((0, 0, 0, 0), device="meta")


@pytest.mark.parametrize("corner", Corner)
def test_causal_attention_with_grouped_queries(device, corner):
    query, key, value = heads(4, 37, device), heads(2, 70, device), heads(2, 70, device)
    output = poisoned(*query.shape, device=device, dtype=torch.float16)
    made(attention_premake)(query, key, value, unused_mask(), False, True, corner, 0.2, output)
    diagonal = 70 - 37 if corner == Corner.LOWER_RIGHT else 0
    visible = torch.ones(37, 70, dtype=torch.bool, device=device).tril(diagonal)
    assert_close(output, expected_attention(query, key, value, visible), 1e-2)


def test_attention_with_a_mask_and_a_head_size_that_is_rounded(device):
    query, key, value = (heads(2, length, device, size=24) for length in (20, 45, 45))
    mask = random(20, 45, device=device).expand(2, 2, 20, 45)
    output = poisoned(*query.shape, device=device, dtype=torch.float16)
    made(attention_premake)(query, key, value, mask, True, False, Corner.UPPER_LEFT, 0.2, output)
    assert_close(output, expected_attention(query, key, value, mask.double()), 1e-2)


def test_attention_that_appends_to_its_cache(device):
    query, key, value = heads(4, 1, device), heads(2, 40, device), heads(2, 40, device)
    new = key[:, :, -1:].clone(), value[:, :, -1:].clone()
    expected = expected_attention(query, key, value, None)
    slots = key[:, :, -1:].fill_(float("nan")), value[:, :, -1:].fill_(float("nan"))
    output = poisoned(*query.shape, device=device, dtype=torch.float16)
    options = unused_mask(), False, False, Corner.UPPER_LEFT, 0.2
    made(attention_premake, with_cache=True)(query, key, value, *new, *slots, *options, output)
    assert_close(output, expected, 1e-2)
    assert all(map(torch.equal, slots, new))
