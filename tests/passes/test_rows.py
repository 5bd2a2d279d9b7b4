"""The variants for rows, against the general one, at the edges of their guards."""

import functools

import pytest
import torch

import ninetoothed.language as ntl
from ninetoothed import Tensor, kernels
from support.language import random, reset_draws, row, row_blocks
from support.variants import Variants


@pytest.fixture(autouse=True)
def _seed():
    reset_draws()


@functools.cache
def library(name, dtype="fp16"):
    return Variants(*getattr(kernels, name).premake(2, dtype))


def rows_kernel(application, arrange, block, dtypes=("fp32", "fp32"), other=None):
    tensors = [Tensor(2, dtype=dtype, other=other) for dtype in dtypes]
    return Variants(lambda *x: [arrange(each, block) for each in x], application, tensors)


def matrix(length, device, dtype=torch.float16, padding=0, offset=0):
    """Nine rows, so that odd ones start at every distance from alignment."""
    values = random(9 * (length + padding) + offset, device=device, dtype=dtype)
    return values[offset:].view(9, -1)[:, :length]


@pytest.mark.parametrize(
    ("length", "expected"),
    [
        (8, "rows of 8"),
        (256, "rows of 256"),
        (264, "rows of 512"),
        (2056, "row of 3072"),
        (3072, "row of 3072"),
        (32776, "long row in parts"),
        (1, "unaligned rows of 8"),
        (511, "unaligned rows of 512"),
        (513, "peeled row of 512"),
        (4099, "peeled row of 4096"),
        (4103, "peeled row of 4096"),
        (4105, "peeled row of 6144"),
    ],
)
def test_each_length_takes_the_smallest_variant_that_holds_it(device, length, expected):
    input = matrix(length, device) * 3
    assert library("softmax").compare(input, output=input, tolerance=1e-6) == expected


@pytest.mark.parametrize(
    ("input_layout", "output_layout", "expected"),
    [
        ({"padding": 8}, {}, "row of 1024"),
        ({"padding": 3}, {"padding": 11}, "peeled row of 1024"),
        ({"padding": 3}, {"padding": 4}, "contiguous"),
        ({"offset": 1}, {}, "contiguous"),
        ({}, {"offset": 4}, "contiguous"),
    ],
)
def test_rows_must_be_equally_far_off_alignment(device, input_layout, output_layout, expected):
    input, output = matrix(600, device, **input_layout), matrix(600, device, **output_layout)
    assert library("softmax").compare(input, output=output, tolerance=1e-6) == expected


@pytest.mark.parametrize(
    ("length", "expected"),
    [(248, "rows of 256"), (21, "unaligned rows of 32"), (519, "peeled row of 512")],
)
def test_shared_vectors_and_masks_of_the_application(device, length, expected):
    input = matrix(length, device) + 3
    weight, bias = (random(length, device=device, dtype=torch.float16) for _ in range(2))
    assert library("layer_norm").compare(input, weight, bias, 1e-5, output=input) == expected


def test_more_short_rows_than_run_at_once(device):
    for length, expected in (128, "rows of 128"), (515, "peeled row of 512"):
        input = random(20011, length, device=device, dtype=torch.float16)
        assert library("softmax").compare(input, output=input, tolerance=1e-6) == expected


@pytest.mark.parametrize(
    ("length", "expected"), [(1, "rows of 128"), (128, "rows of 128"), (16385, "row of 262144")]
)
def test_the_cpu_has_its_own_variants_for_any_alignment(length, expected):
    variants = Variants(*kernels.layer_norm.premake(2, "fp16"), written_for="cpu")
    input = matrix(length, "cpu", padding=3, offset=1) + 3
    assert variants.compare(input, input[0], input[1], 1e-5, output=input) == expected


def test_a_lone_row_is_aligned_whatever_its_stride(device):
    input = matrix(576, device, padding=3)[:1]
    assert library("softmax").compare(input, output=input, tolerance=1e-6) == "row of 1024"


def test_short_rows_of_a_slice_share_a_program(device):
    heads = random(5, 7, 128, device=device, dtype=torch.float16)[:, 2:5]
    variants = Variants(*kernels.softmax.premake(3, "fp16"))
    assert variants.compare(heads, output=heads, tolerance=1e-6) == "rows with gaps of 128"


def test_in_place(device):
    input, weight = matrix(515, device), random(515, device=device, dtype=torch.float16)
    expected = torch.nn.functional.rms_norm(input.float(), (515,), weight.float(), 1e-5)
    assert library("rms_norm").run(device, input, weight, 1e-5, input) == "peeled row of 512"
    torch.testing.assert_close(input, expected.half())


def test_inputs_out_of_step(device):
    def application(x, weight, y):
        y = x * weight / ntl.max(x)

    variants = rows_kernel(application, row, 1024, ("fp16", "fp32", "fp32"))
    x, y = matrix(651, device), matrix(651, device, torch.float32)
    assert variants.compare(x, y + 1, output=y) == "peeled row of 1024"
    taken = variants.compare(x, y[0].expand(9, -1), output=y)
    assert taken == "peeled row, inputs out of step of 1024"


def counts_its_padding(x, y):
    value = x
    y = value + ntl.sum(value * value + 1) + ntl.min(value) - ntl.max(-value - 50, 0)


@pytest.mark.parametrize(("dtype", "other"), [("fp32", 0), ("i8", -77)])
def test_padding_takes_part_in_reductions(device, dtype, other):
    variants = rows_kernel(counts_its_padding, row, 500, (dtype, "fp32"), other)
    element_type = torch.int8 if dtype == "i8" else torch.float32
    for length, padding, name in (
        (160, 0, "rows of 256"),
        (496, 0, "rows of 512"),
        (13, 0, "unaligned rows of 16"),
        (500, 1, "peeled row of 512"),
    ):
        x, y = (matrix(length, device, each, padding) for each in (element_type, torch.float32))
        assert variants.compare(x, output=y, names=[name], tolerance=1e-5) == name


def test_narrow_integers_read_a_negative_other_in_every_masked_lane(device):
    def application(x, y):
        y = ntl.sum(x)

    x = matrix(160, device, torch.int8)
    y = torch.empty_like(x, dtype=torch.int32)
    variants = rows_kernel(application, row, 2048, ("i8", "i32"), other=-77)
    assert variants.run(device, x, y, names=["aligned"]) == "aligned"
    assert torch.equal(y[:, 0], x.sum(1, dtype=torch.int32) - 77 * (2048 - 160))


def test_a_full_row_has_no_padding_and_a_longer_one_has_two_programs(device):
    variants = rows_kernel(counts_its_padding, row, 16, other=float("inf"))
    x = matrix(16, device, torch.float32, padding=1)
    assert variants.compare(x, output=x, tolerance=1e-5) == "unaligned rows of 16"
    x = matrix(32, device, torch.float32)
    assert variants.compare(x, output=x, tolerance=1e-5) == "aligned"


def test_a_loop_that_always_turns_may_still_have_no_padding(device):
    def application(x, y):
        largest = ntl.full(x.dtype.shape, -99, ntl.float32)
        for i in range(max(len(x), 1)):
            largest = ntl.maximum(largest, x[i])
        result = ntl.max(largest)
        for i in range(max(len(x), 1)):
            y[i] = result

    x = -1 - matrix(256, device, torch.float32).abs()
    y = torch.empty_like(x)
    assert rows_kernel(application, row_blocks, 256).run(device, x, y) == "rows of 256"
    assert torch.equal(y, x.amax(1, keepdim=True).expand_as(x))


def test_the_largest_of_nothing_but_nan_is_nan(device):
    def application(x, y):
        y = ntl.max(x)

    x = matrix(256, device, torch.float32, padding=1).fill_(float("nan"))
    assert rows_kernel(application, row, 256).compare(x, output=x) == "unaligned rows of 256"


def online(x, y):
    total = 0.0
    for i in range(x.shape[0]):
        total = total * 2 + ntl.sum(x[i])
        y[i] = total


def largest_of_lane_sums(x, y):
    total = ntl.zeros(x.dtype.shape, ntl.float32)
    for i in range(x.shape[0]):
        total += x[i]
    for i in range(x.shape[0]):
        y[i] = ntl.max(total)


def running_sums(x, y):
    total = ntl.zeros(x.dtype.shape, ntl.float32)
    for i in range(x.shape[0]):
        total += x[i]
        y[i] = total
    for i in range(x.shape[0]):
        y[i] += ntl.sum(total)


def last_block(x, y):
    block = ntl.zeros(x.dtype.shape, ntl.float32)
    for i in range(x.shape[0]):
        block = x[i]
    largest = ntl.max(block)
    for i in range(x.shape[0]):
        y[i] = largest


def starts_at_one(x, y):
    total = ntl.full(x.dtype.shape, 1, ntl.float32)
    for i in range(x.shape[0]):
        total += x[i]
    result = ntl.sum(total)
    for i in range(x.shape[0]):
        y[i] = result


def counts_turns(x, y):
    total, turns = ntl.zeros(x.dtype.shape, ntl.float32), 0
    for i in range(x.shape[0]):
        total += x[i]
        turns += 1
    result = ntl.sum(total) + turns
    for i in range(x.shape[0]):
        y[i] = result


def reduces_within_a_term(x, y):
    total = ntl.zeros(x.dtype.shape, ntl.float32)
    for i in range(x.shape[0]):
        total += x[i] - ntl.max(x[i])
    result = ntl.sum(total)
    for i in range(x.shape[0]):
        y[i] = result


def feeds_on_its_total(x, y):
    total = ntl.zeros(x.dtype.shape, ntl.float32)
    for i in range(x.shape[0]):
        total += x[i] + total
    result = ntl.sum(total)
    for i in range(x.shape[0]):
        y[i] = result


def may_wrap_in_each_lane(x, y):
    first = x[0][0]
    total = ntl.zeros(x.dtype.shape, ntl.int8 if first.dtype.is_fp32() else ntl.int32)
    for i in range(x.shape[0]):
        total += (x[i] * 0 + 100).to(ntl.int8)
    result = ntl.sum(total)
    for i in range(x.shape[0]):
        y[i] = result


@pytest.mark.parametrize(
    "application",
    [
        *(online, largest_of_lane_sums, running_sums, last_block, starts_at_one, counts_turns),
        *(reduces_within_a_term, feeds_on_its_total, may_wrap_in_each_lane),
    ],
)
def test_loops_that_can_tell_their_turns_apart_may_have_only_one(device, application):
    variants = rows_kernel(application, row_blocks, 16)
    for length, expected in (7, "unaligned rows of 8"), (20, "aligned"):
        x = matrix(length, device, torch.float32)
        assert variants.compare(x, output=x, tolerance=1e-5) == expected


def numbers_lanes(x, y):
    y = ntl.sum(x * ntl.arange(0, 256))


def uses_positions(x, y):
    y = ntl.sum(x * x.offsets(1))


def finds_a_position(x, y):
    y = ntl.argmax(x, 0) + ntl.sum(x)


def scans(x, y):
    y = ntl.cumsum(x, 0) / ntl.sum(x)


def asks_for_the_lanes(x, y):
    value = x
    y = ntl.sum(value) / value.shape[0]


def turns_the_row(x, y):
    value = x
    y = ntl.sum(value[:, None] * value)


def turns_the_row_with_a_surplus_colon(x, y):
    value = x
    y = ntl.sum(value[:, None, :] * value)


@pytest.mark.parametrize(
    "application",
    [
        *(numbers_lanes, uses_positions, finds_a_position, scans),
        *(turns_the_row, turns_the_row_with_a_surplus_colon),
    ],
)
def test_bodies_that_can_tell_lanes_apart_get_no_row_variant(application):
    assert not [name for name in rows_kernel(application, row, 256).by_name if "row" in name]


def test_the_size_of_a_block_stays_what_the_body_was_given(device):
    x = matrix(160, device, torch.float32)
    variants = rows_kernel(asks_for_the_lanes, row, 512)
    assert variants.compare(x, output=x, tolerance=1e-5) == "rows of 256"


def test_a_branch_may_choose_between_rows(device):
    def application(x, y):
        value = x
        if ntl.sum(value) > 0:
            value = value * 2 + 1
        y = value - ntl.max(value)

    x = matrix(251, device, torch.float32)
    variants = rows_kernel(application, row, 512)
    assert variants.compare(x, output=x, tolerance=1e-5) == "peeled row of 512"


def test_reducing_the_other_axis_is_left_to_a_plainer_variant(device):
    def application(x, y):
        y = ntl.sum(x, 0)

    variants = rows_kernel(application, lambda x, block: x.tile((1, block)), 256)
    x = matrix(251, device, torch.float32)
    assert variants.compare(x, output=x) == "contiguous"


def test_one_result_for_each_row(device):
    def application(x, y):
        y = ntl.sum(ntl.where(x > 0, 1, 0), axis=-1)

    tensors = Tensor(2, dtype="bf16"), Tensor(2, dtype="i32")
    variants = Variants(lambda x, y: (x.tile((1, 300)), y.tile((1, 1))), application, tensors)
    counts = torch.empty(9, 1, dtype=torch.int32, device=device)
    x = matrix(261, device, torch.bfloat16)
    assert variants.compare(x, output=counts) == "unaligned rows of 512"


@pytest.mark.parametrize("shape", [(2**31, 16), (2**40, 8)])
def test_a_fixed_size_too_large_for_a_variant_leaves_it_out(shape):
    def application(x, y):
        y = x / ntl.sum(x)

    tensors = [Tensor(shape, dtype="fp16") for _ in range(2)]
    variants = Variants(lambda *x: [each.tile((1, -1)) for each in x], application, tensors)
    assert "general" in variants.by_name
    assert "columns" not in variants.by_name
