"""Reading, writing and querying the parameters of an application."""

import functools

import pytest
import torch

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Tensor
from support.language import assert_close, elementwise, poisoned, random, row, row_blocks


def test_a_store_converts_and_a_later_read_sees_memory(device):
    def application(x, y, z):
        x  # noqa: B018
        y = x * 10
        z = y + 0.5

    x = random(100, device=device)
    y, z = poisoned(100, device=device, dtype=torch.int32), poisoned(100, device=device)
    elementwise(application, 1, 1, 1)(x, y, z)
    assert torch.equal(y, (x * 10).int())
    assert_close(z, y + 0.5)


def test_a_variable_is_a_snapshot(device):
    def application(x, y):
        old = x
        x = 0
        y = old - x

    x, y = random(70, device=device), poisoned(70, device=device)
    expected = x.clone()
    elementwise(application, 1, 1)(x, y)
    assert torch.equal(y, expected)
    assert not x.any()


def test_every_form_of_assignment_stores(device):
    def application(x, a, b, c, d):
        a += x
        b, local = a, b
        c: ntl.float32 = local
        d = other = x * 2
        d -= other / 4

    x, a, b = (random(9, device=device) for _ in range(3))
    c, d, old_a, old_b = (
        poisoned(9, device=device),
        poisoned(9, device=device),
        a.clone(),
        b.clone(),
    )
    elementwise(application, 1, 1, 1, 1, 1)(x, a, b, c, d)
    assert_close(torch.stack((a, b, c, d)), torch.stack((old_a + x, old_a + x, old_b, x * 1.5)))


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (torch.bool, torch.float16),
        (torch.float32, torch.bool),
        (torch.int32, torch.int64),
        (torch.bfloat16, torch.float64),
        (torch.float8_e5m2, torch.float32),
    ],
)
def test_one_kernel_serves_all_dtypes(device, source, target):
    def application(x, y):
        y = x

    x, y = random(100, device=device, dtype=source), poisoned(100, device=device, dtype=target)
    elementwise(application, 1, 1)(x, y)
    assert torch.equal(y, x.to(target))


def test_constants_keep_their_precision_in_the_stored_type(device):
    def application(real, whole, cast):
        real = 0.1
        whole = 2**40 + 1
        cast = ntl.cast(0.1, ntl.float64)

    real, cast = (poisoned(3, device=device, dtype=torch.float64) for _ in range(2))
    whole = poisoned(3, device=device, dtype=torch.int64)
    elementwise(application, 1, 1, 1)(real, whole, cast)
    assert real.tolist() == cast.tolist() == [0.1] * 3
    assert whole.tolist() == [2**40 + 1] * 3


@pytest.mark.parametrize(
    ("other", "dtype", "expected"),
    [
        (None, torch.float32, 0),
        (2.5, torch.float16, 2.5),
        (float("-inf"), torch.float32, float("-inf")),
        (float("-inf"), torch.int32, -(2**31)),
    ],
)
def test_masked_lanes_hold_other(device, other, dtype, expected):
    def application(x, y):
        y = x

    x, y = random(5, device=device, dtype=dtype), poisoned(8, device=device, dtype=dtype)
    elementwise(application, Tensor(1, other=other), 1, block=8)(x, y)
    assert y.tolist() == [*x.tolist(), expected, expected, expected]


def test_a_block_is_rounded_up_but_its_shape_is_not(device):
    def application(x, y):
        value = x
        total = ntl.zeros(x.shape, dtype=ntl.float32) + ntl.sum(value)
        y = total + x.shape[0] * 100 + value.shape[0] * 1000 + x.ndim * 10000

    x, y = random(6, device=device), poisoned(6, device=device)
    elementwise(application, Tensor(1, other=1), 1, block=3)(x, y)
    assert_close(y, (x.view(2, 3).sum(1) + 1 + 14300).repeat_interleave(3), 1e-6)


def test_subscripts_fill_the_levels_in_order(device):
    def application(x, y):
        for i in range(x.shape[0]):
            y[i] = x[i] + x[0, 1] + x[i][0]
            y[i] += x[i].shape[0] + x.dtype.shape[-1]

    x, y = random(3, 9, device=device), poisoned(3, 9, device=device)
    ninetoothed.make(
        lambda x, y: (row_blocks(x, 3), row_blocks(y, 3)), application, (Tensor(2), Tensor(2))
    )(x, y)
    assert_close(y, x + x[:, 1:2] + x[:, ::3].repeat_interleave(3, dim=1) + 4 + 3)


def test_blocks_gather_and_scatter_and_are_masked_out_of_range(device):
    def application(x, index, gathered, scattered):
        gathered = x[index]
        scattered[7 - ntl.arange(0, 8)] = x
        scattered[-1] = 50
        scattered[8] = 50

    index = torch.tensor([[3, -1, 8, 0, 7, 2**32, 1, 1]] * 2, device=device)
    x = random(2, 8, device=device)
    gathered, scattered = poisoned(2, 8, device=device), poisoned(2, 8, device=device)
    tensors = [Tensor(2, other=9) for _ in range(4)]
    kernel = ninetoothed.make(lambda *all: [row(x, 8) for x in all], application, tensors)
    kernel(x, index, gathered, scattered)
    valid = (index >= 0) & (index < 8)
    assert_close(gathered, torch.where(valid, x.gather(1, index.clamp(0, 7)), 9))
    assert_close(scattered, x.flip(1))


def test_a_loaded_block_picks_the_row_to_write(device):
    def arrangement(x, slot, cache):
        cache = cache.tile((1, 8)).tile((-1, -1)).expand((x.shape[0], -1))
        cache.dtype = cache.dtype.squeeze(1)
        cache.dtype.dtype = cache.dtype.dtype.squeeze(0)
        return row(x, 8), slot.tile((1,)), cache

    def application(x, slot, cache):
        cache[slot] = x

    x, cache = random(3, 6, device=device), torch.zeros(5, 6, device=device)
    slot = torch.tensor([4, 0, 2], device=device)
    ninetoothed.make(arrangement, application, (Tensor(2), Tensor(1), Tensor(2)))(x, slot, cache)
    assert_close(cache, torch.zeros_like(cache).index_copy(0, slot, x))


def test_the_source_is_indexed_in_its_own_coordinates(device):
    def application(y, x):
        rows, columns = y.offsets(0), y.offsets(-1)
        y = x.source[columns[None, :] + 1, rows[:, None]] + x.source.shape[-1]
        x.source[0, 0] = 5

    x, y = random(7, 5, device=device), poisoned(5, 7, device=device)
    expected = torch.cat((x[1:], torch.zeros_like(x[:1]))).T + 5
    ninetoothed.make(lambda y, x: (y.tile((4, 4)), x), application, (Tensor(2), Tensor(2)))(y, x)
    assert_close(y, expected)
    assert x[0, 0] == 5


def test_offsets_use_real_strides_and_are_not_clamped(device):
    def application(y, padding):
        y = y.offsets() + y.source.stride(-1) * 1000
        padding = ntl.sum((y.offsets(1) >= y.source.shape[1]).to(ntl.int32))

    y = poisoned(12, 10, device=device, dtype=torch.int64)[::3, ::2]
    padding = poisoned(2, 1, device=device)
    ninetoothed.make(
        lambda y, padding: (y.tile((2, 8)), padding.tile((1, 1))),
        application,
        (Tensor(2), Tensor(2)),
    )(y, padding)
    assert y.tolist() == [[2000 + 30 * i + 2 * j for j in range(5)] for i in range(4)]
    assert_close(padding, 3)


def test_the_first_flattened_dimension_overflows(device):
    def application(x, y):
        y = x.offsets(0) * 10 + x.offsets(1)

    y = poisoned(8, device=device)
    elementwise(application, 2, 1, block=8)(random(2, 3, device=device), y)
    assert y.tolist() == [0, 1, 2, 10, 11, 12, 20, 21]


def test_pointers_load_store_and_add_atomically(device):
    def application(x, counts):
        inside = x.offsets(0) < x.source.shape[0]
        again = ntl.load(x.source.data_ptr() + x.offsets(), mask=inside)
        ntl.atomic_add(counts.source.data_ptr() + again * counts.source.stride(0), 1, mask=inside)

    x = random(50_000, device=device, dtype=torch.int32)
    counts = torch.zeros(198, device=device, dtype=torch.int32)[::2]
    ninetoothed.make(lambda x, y: (x.tile((256,)), y), application, (Tensor(1), Tensor(1)))(
        x, counts
    )
    assert torch.equal(counts.long(), x.bincount(minlength=99))


def test_a_parameter_has_the_methods_and_subscripts_of_its_value(device):
    def arrangement(x, y):
        return x.tile((4,)), y.tile((4, 4))

    def application(x, y):
        y = x[:, None] * x.to(ntl.float64)[None, :]

    x, y = random(4, device=device), poisoned(4, 4, device=device)
    ninetoothed.make(arrangement, application, (Tensor(1), Tensor(2)))(x, y)
    assert_close(y, x.outer(x))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_dtypes_are_those_of_the_argument(device, dtype):
    def application(x, y):
        kept = x.dtype.dtype
        code = 0
        if kept == ntl.float16:
            code += 1
        if x[99].dtype is ntl.float32:
            code += 2
        if x.source.dtype != ninetoothed.float16:
            code += 4
        value = x[0]
        if value.dtype is ntl.float16:
            code += 8
        y[0] = ntl.cast(code, kept)

    x, y = random(1, 4, device=device, dtype=dtype), poisoned(1, 4, device=device)
    tensors = (Tensor(2, dtype=int), Tensor(2, dtype=256))
    ninetoothed.make(lambda *all: [row_blocks(x, 4) for x in all], application, tensors)(x, y)
    assert_close(y, 9 if dtype == torch.float16 else 6)


def test_scalars_are_typed_by_value_and_may_be_assigned(device):
    def application(scalar, x, y):
        y = x + scalar.dtype.primitive_bitwidth
        scalar = scalar + scalar
        x = scalar

    kernel = elementwise(application, Tensor(0, dtype=ninetoothed.float64), 1, 1)
    for value, bits in ((0.5, 32), (3, 32), (2**40, 64), (torch.tensor(1.5), 32), (False, 1)):
        x, y = torch.zeros(3, device=device, dtype=torch.float64), poisoned(3, device=device)
        kernel(value, x, y)
        assert_close(y, bits)
        assert_close(x, value * 2)


def test_an_unsqueezed_scalar_is_memory(device):
    def application(x, total):
        total += ntl.sum(x)

    x, total = random(10, device=device), torch.tensor(1.0, device=device)
    ninetoothed.make(
        lambda x, total: (x.tile((16,)), total.unsqueeze(0).tile((1,))),
        application,
        (Tensor(1), Tensor(0)),
    )(x, total)
    assert_close(total, x.sum() + 1)


def test_a_program_sees_its_own_writes_in_any_layout(device):
    def application(x, y):
        first = x[0]
        x = x + first
        y = x[1023 - ntl.arange(0, 1024)] + x[1000]

    x, y = random(64, 1024, device=device), poisoned(64, 1024, device=device)
    new = x + x[:, :1]
    tensors = (Tensor(2), Tensor(2))
    ninetoothed.make(lambda x, y: (row(x, 1024), row(y, 1024)), application, tensors)(x, y)
    assert_close(y, new.flip(1) + new[:, 1000:1001])


def test_partial_makes_a_parameter_a_constant(device):
    def application(x, addend, y, factor):
        y = x * factor if addend is None else x * factor + addend

    x, y = random(100, device=device), poisoned(100, device=device)
    elementwise(functools.partial(application, addend=None, factor=3), 1, 1)(x, y)
    assert_close(y, 3 * x)
    elementwise(functools.partial(application, factor=-2), 1, 1, 1)(x, x, y)
    assert_close(y, -x)
    with pytest.raises(ValueError, match="`scale`, which is not a parameter of `application`"):
        elementwise(functools.partial(application, scale=3), 1, 1, 1, 0)
