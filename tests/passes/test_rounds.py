"""Rows that are taken a piece at a time: long ones, columns, and those that programs share."""

import functools
import math

import pytest
import torch

import ninetoothed.language as ntl
from ninetoothed import Tensor, kernels
from support.language import poisoned, random, reset_draws, row, row_blocks
from support.variants import Variants

LONG = 40003


@pytest.fixture(autouse=True)
def _seed():
    reset_draws()


@pytest.fixture(params=["cuda", "cpu"])
def written_for(request, device):
    if (request.param, device) == ("cpu", "cuda"):
        pytest.skip("a GPU does not run the CPU's variants")
    return request.param


@functools.cache
def library(name, written_for, ndim=2):
    return Variants(*getattr(kernels, name).premake(ndim, "fp32"), written_for=written_for)


def test_a_softmax_adds_up_its_powers_before_it_knows_the_maximum(device, written_for):
    variants = library("softmax", written_for)
    assert len(variants.shortcuts["long row in parts"].steps) == 2
    x, y = random(9, LONG, device=device), poisoned(9, LONG, device=device)
    x[0] += torch.linspace(-300, 300, LONG, device=device)
    x[1] -= 1e6
    x[2, :-1] = x[3, 1:] = x[4] = -math.inf
    x[5, 20000], x[6, 20000], x[7] = math.inf, math.nan, math.nan
    for name in "long row in parts", *["long row"] * (device == "cuda"):
        for rows in slice(0, 3), slice(3, 6), slice(6, 9):
            own, result = x[rows].clone(), y[rows].clone()
            assert variants.run(device, own, result, names=[name]) == name
            expected = own.double().softmax(1).float()
            torch.testing.assert_close(result, expected, rtol=2e-5, atol=1e-30, equal_nan=True)


def test_a_layer_norm_in_place_keeps_the_elements_that_it_reads_alone(device, written_for):
    x, weight, bias = random(3, LONG, device=device) + 100, *random(2, LONG + 1, device=device)
    weight, bias = weight[:LONG], bias[:LONG]
    expected = torch.layer_norm(x.double(), (LONG,), weight.double(), bias.double()).float()
    taken = library("layer_norm", written_for).run(device, x, weight, bias, 1e-5, x)
    assert taken == "long row in parts"
    torch.testing.assert_close(x, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("written_for", "count", "length", "expected"),
    [
        ("cuda", 300, 21, "columns of 32"),
        ("cuda", 170, 61, "columns"),
        ("cuda", 35, 1001, "columns in parts"),
        ("cpu", 70, 333, "columns of 16384"),
        ("cpu", 5, 16385, "columns"),
    ],
    indirect=["written_for"],
)
def test_columns(device, written_for, count, length, expected):
    x = random(length, count + 3, device=device)[:, 1 : count + 1].T
    layouts = {expected: poisoned(length, count, device=device).T}
    if "parts" in expected or length > 16384:
        layouts[expected.replace("columns", "columns to rows")] = poisoned(*x.shape, device=device)
    for name, y in layouts.items():
        assert library("softmax", written_for).run(device, x, y) == name
        torch.testing.assert_close(y, x.double().softmax(1).float(), rtol=1e-5, atol=0)


def test_the_channels_of_a_batch_of_images(device, written_for):
    x, y = (each(3, 19, 50, device=device).transpose(1, 2) for each in (random, poisoned))
    weight = random(19, device=device)
    assert library("rms_norm", written_for, 3).run(device, x, weight, 1e-5, y).startswith("columns")
    torch.testing.assert_close(y, torch.rms_norm(x, (19,), weight, 1e-5))


def test_one_result_for_each_row_and_a_sum_of_16_bit_floats(device, written_for):
    def application(x, y):
        y = ntl.sum(x)

    tensors = [Tensor(2, dtype="bf16") for _ in range(2)]
    variants = Variants(
        lambda x, y: (row(x, 2**16), y.tile((1, 1))), application, tensors, written_for
    )
    x = torch.ones(2, LONG, dtype=torch.bfloat16, device=device)
    y = poisoned(2, 1, device=device, dtype=torch.bfloat16)
    assert variants.run(device, x, y) == "long row in parts"
    assert torch.equal(y, torch.full_like(y, LONG))


def test_a_body_that_reads_after_it_stores_has_rounds_only_where_overlap_is_checked():
    def application(x, y, old, z):
        y = x - ntl.max(x)
        z = old

    tensors = [Tensor(2, dtype="fp32") for _ in range(4)]
    variants = Variants(lambda *x: [row(each, 2**15) for each in x], application, tensors)
    assert "long row" not in variants.by_name
    assert "long row in parts" in variants.shortcuts


def overwrites_an_element(x, y):
    y = x / ntl.sum(x)
    x[0] = 1.0


def reduces_what_may_have_changed(x, y):
    y = ntl.max(x)
    y = y + ntl.sum(x)


def looks_up_its_result(x, y):
    y = x + x[ntl.sum(x).to(ntl.int32)]


@pytest.mark.parametrize(
    "application", [overwrites_an_element, reduces_what_may_have_changed, looks_up_its_result]
)
def test_bodies_that_could_tell_get_no_rounds(application):
    tensors = [Tensor(2, dtype="fp32") for _ in range(2)]
    variants = Variants(lambda *x: [row(each, 2**15) for each in x], application, tensors)
    assert not variants.shortcuts
    assert "long row" not in variants.by_name


def test_a_loop_that_sums_each_block(device):
    def application(x, y):
        total = 0.0
        for i in range(x.shape[0]):
            total += ntl.sum(x[i] + 1)
        for i in range(x.shape[0]):
            y[i] = x[i] - total

    tensors = [Tensor(2, dtype="fp32", other=2) for _ in range(2)]
    variants = Variants(lambda *x: [row_blocks(each, 128) for each in x], application, tensors)
    # Whole numbers, so that the sum is exact in any order.
    x = random(1, LONG, device=device, dtype=torch.int32).float()
    y = torch.empty_like(x)
    assert variants.run(device, x, y) == "long row in parts"
    padding = -LONG % 128
    assert torch.equal(y, x - (x.sum() + LONG + 3 * padding))


def online_softmax(x, y):
    top, total = float("-inf"), 0.0
    for i in range(x.shape[0]):
        higher = ntl.maximum(top, ntl.max(x[i]))
        total = total * ntl.exp(top - higher) + ntl.sum(ntl.exp(x[i] - higher))
        top = higher
    for i in range(x.shape[0]):
        y[i] = ntl.exp(x[i] - top) / total


def stores_before_it_rescales(x, y):
    top, total = float("-inf"), 0.0
    for i in range(x.shape[0]):
        higher = ntl.maximum(top, ntl.max(x[i]))
        powers = ntl.exp(x[i] - higher)
        total = total * ntl.exp(top - higher) + ntl.sum(powers)
        top = higher
        y[i] = powers
    y[0] = total


def rescales_by_another_base(x, y):
    top, total = float("-inf"), 0.0
    for i in range(x.shape[0]):
        higher = ntl.maximum(top, ntl.max(x[i]))
        total = total * ntl.exp2(top - higher) + ntl.sum(ntl.exp(x[i] - higher))
        top = higher
    for i in range(x.shape[0]):
        y[i] = total


def tritons_softmax(x, y):
    y = ntl.softmax(x.to(ntl.float32))


def softmax_kernel(application):
    arrange, block = (row, 2**16) if application is tritons_softmax else (row_blocks, 256)
    tensors = Tensor(2, dtype="fp16", other=-math.inf), Tensor(2, dtype="fp32")
    return Variants(lambda *x: [arrange(each, block) for each in x], application, tensors)


@pytest.mark.parametrize("application", [online_softmax, tritons_softmax])
def test_other_ways_to_write_a_softmax(device, application):
    variants = softmax_kernel(application)
    x, y = random(1, LONG, device=device, dtype=torch.float16), poisoned(1, LONG, device=device)
    assert len(variants.shortcuts["long row in parts"].steps) == 2
    assert variants.run(device, x, y) == "long row in parts"
    torch.testing.assert_close(y, x.float().softmax(1), rtol=1e-5, atol=0)


@pytest.mark.parametrize("application", [stores_before_it_rescales, rescales_by_another_base])
def test_loops_that_only_look_like_an_online_softmax_keep_their_turns(application):
    assert "long row in parts" not in softmax_kernel(application).shortcuts


def test_a_long_sum_on_the_cpu_does_not_gather_rounding_errors():
    x, y = torch.full((16, 250001), 0.7), poisoned(16, 250001)
    assert library("rms_norm", "cpu").run("cpu", x, torch.ones(250001), 0.0, y) == "row of 262144"
    # One running sum in each lane would err by over 2e-5.
    torch.testing.assert_close(y, torch.ones_like(y), rtol=1e-5, atol=0)


def test_the_bits_do_not_depend_on_the_number_of_threads():
    x, threads, results = random(1, 5 * LONG), torch.get_num_threads(), []
    try:
        for count in 1, 3:
            torch.set_num_threads(count)
            results.append(poisoned(1, 5 * LONG))
            assert library("softmax", "cpu").run("cpu", x, results[-1]) == "long row in parts"
    finally:
        torch.set_num_threads(threads)
    assert torch.equal(*results)
