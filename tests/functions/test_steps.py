"""Operator functions that copy, fill, sum and call our own kernels, against torch."""

import math

import numpy as np
import pytest
import torch
import triton

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor, binary
from ninetoothed._functions import sums
from ninetoothed.kernels import matmul, rms_norm
from support.traced import agrees, array, layouts, running_paths, trace

norm = ninetoothed.make(*rms_norm.premake(2, block_size=64))
narrow, wide = (ninetoothed.make(*matmul.premake(None, rows, 32, 32)) for rows in (16, 32))


def block(x, gain, weight):
    normed = ninetoothed.empty_like(x)
    norm(x, gain, 1e-5, normed)
    out = ninetoothed.empty((x.shape[0], weight.shape[0]), x.dtype)
    (narrow if x.shape[0] <= 16 else wide)(normed, weight.T, out)
    return out


BLOCK_TENSORS = (array("m", Symbol("k", upper_bound=100)), array("k"), array("n", "k"))


def test_kernels_run_in_order_on_any_layout(device):
    def reference(x, gain, weight):
        return torch.rms_norm(x, gain.shape, gain, 1e-5) @ weight.T

    check = agrees(block, *BLOCK_TENSORS)
    for rows in (0, 3, 17):
        x, gain, weight = (torch.randn(s, device=device) for s in ((rows, 70), (70,), (9, 70)))
        for layout, each in enumerate(layouts(x)):
            check(each, gain, weight, layout=layout, reference=reference, rtol=1e-4, atol=1e-4)

    out = torch.zeros(17, 9, device=device)
    with pytest.raises(ValueError, match="dimension 1 of `out` has size 8, but must have size 9"):
        check.compiled(x, gain, weight, out[:, :8])
    with pytest.raises(
        ValueError, match="dimension 0 of `gain` has size 69, but must have size 70"
    ):
        check.compiled(x, gain[1:], weight, out)
    with pytest.raises(
        ValueError, match="size 140, but the operator was built for k of at most 100"
    ):
        check.compiled(x.repeat(1, 2), gain.repeat(2), weight.repeat(1, 2), out)
    with pytest.raises(TypeError, match=r"takes \(x, gain, weight, out\)"):
        check.compiled(x, gain, weight)
    assert not out.any()

    # In torch the result has memory of its own, so it may be written over an input.
    square = torch.randn(70, 70, device=device)
    expected = reference(x.repeat(5, 1)[:70], gain, square)
    check.compiled(x.repeat(5, 1)[:70], gain, weight=square, out=square)
    torch.testing.assert_close(square, expected, rtol=1e-4, atol=1e-4)


def test_a_kernel_from_jit_takes_constexprs_and_scalars_from_sizes():
    width = Symbol("width", constexpr=True)

    @ninetoothed.jit
    def scale(x: Tensor(2).tile((1, width)), factor: Tensor(0), count: Tensor(0)):
        x = ntl.maximum(x * factor + count, float("-inf"))

    def function(x, factor):
        scale(x, float(factor) * 2, len(x), width=triton.next_power_of_2(x.shape[1]))

    def reference(x, factor):
        x.mul_(factor * 2).add_(len(x))

    check = agrees(function, array("m", Symbol("n", lower_bound=5, upper_bound=16)), array())
    for columns in (5, 9):
        check(torch.randn(3, columns), 1.5, reference=reference)


def test_copies_and_results_add_no_paths():
    def function(*arrays):
        return [
            each.reshape(-1, each.shape[2]).contiguous().clone().T.contiguous() for each in arrays
        ]

    assert len(trace(function, *(Tensor(3, dtype="float32") for _ in range(12))).paths) == 1
    assert len(running_paths(trace(block, *BLOCK_TENSORS))) == 2


def test_inputs_are_changed_and_returned_as_in_torch(device):
    def function(x, y, value):
        x.contiguous()[0].fill_(value / math.sqrt(x.shape[1]))
        y[:, 1::2].zero_()
        y.reshape(-1)[-1:] = x.numel()
        wider = x.new_full((2, *x.shape), float(value))
        wider[1].copy_(y[0])
        return x.T, None, wider, wider[1].to(torch.float16)

    def reference(*arguments):
        return [each for each in function(*arguments) if each is not None]

    check = agrees(function, array("m", "n"), array("m", "n"), array())
    x, y = torch.randn(2, 5, 7, device=device)
    for layout, (a, b) in enumerate(zip(layouts(x), layouts(y), strict=True)):
        check(a, b, 2.5, layout=layout, reference=reference)


def test_a_copy_of_a_copy_shares_memory_as_in_torch(device):
    def function(x):
        rows = x.reshape(-1, x.shape[2])
        rows.contiguous()[0].zero_()
        like = torch.empty_like(x).copy_(x)
        like.flatten(1)[:, -1] = 5
        return rows, like.flatten()

    check = agrees(function, Tensor(3))
    for layout, x in enumerate(layouts(torch.randn(2, 3, 4, device=device))):
        check(x.clone(memory_format=torch.preserve_format), layout=(layout + 1) % 3)
        check(x, layout=layout)


def test_an_input_that_may_be_copied_is_not_written():
    x, out = np.broadcast_to(np.arange(3, dtype=np.float32), (2, 3)), np.zeros((2, 3), np.float32)
    ninetoothed.make(lambda x: x.contiguous(), [Tensor(2)])(x, out)
    np.testing.assert_array_equal(out, x)


def test_arithmetic_has_torchs_dtypes_and_values(device):
    def function(x, counts, step):
        return (x - x[0]) / x.shape[0], counts // (step - 5), counts > 1

    check = agrees(
        function, array("m", "n", dtype="bfloat16"), array("n", dtype="int16"), array(dtype="int32")
    )
    counts = torch.randint(-50, 50, (33,), dtype=torch.int16, device=device)
    check(torch.randn(3, 33, device=device).bfloat16(), counts, 2)
    with pytest.raises(TypeError, match="counts"):
        check.compiled(counts[None].bfloat16(), counts.int(), 2, counts[None], counts, counts)


def test_binary_and_other_operator_functions_are_steps():
    inner = ninetoothed.make(lambda a, b: binary.max(a, b), [Tensor(2), Tensor(1)])

    def outer(a, b):
        out = ninetoothed.zeros((2, *a.shape), a.dtype)
        inner(a, b, out[1])
        return out

    rng = np.random.default_rng(0)
    a, b, out = (rng.normal(size=shape) for shape in ((4, 5), (5,), (2, 4, 5)))
    ninetoothed.make(outer, [Tensor(2), Tensor(1)])(a[::-1], b, out)
    np.testing.assert_array_equal(out, [np.zeros((4, 5)), np.maximum(a[::-1], b)])
    np.testing.assert_array_equal(binary.max(a, b), np.maximum(a, b))


@pytest.mark.parametrize(
    ("dtype", "dimensions", "shapes"),
    [
        (torch.float32, None, [(0, 2, 3), (1, 1, 1), (3, 50, 1001)]),
        (torch.float32, (1,), [(2, 3, 200), (1, 2000, 3), (2, 0, 2)]),
        (torch.bfloat16, (-1,), [(2, 3, 200), (2, 1, 40000), (5, 7, 300)]),
        (torch.int8, (0, 1), [(4, 3, 200), (7, 301, 3)]),
        (torch.int8, (0, 2), [(4, 3, 200)]),
    ],
)
def test_sums(dtype, dimensions, shapes, device, monkeypatch):
    if dtype != torch.float32:
        # The CPU takes the GPU's tiles, so that those are tested everywhere.
        for table in (sums._COLUMN_TILES, sums._ROW_TILES, sums._LONGEST_SHORT_ROW):
            monkeypatch.setitem(table, "cpu", table["cuda"])

    def reference(x):
        exact = x.double().sum(dimensions, keepdim=True)
        return exact.to(dtype if dtype.is_floating_point else torch.int64)

    check = agrees(lambda x: torch.sum(x, dim=dimensions, keepdim=True), Tensor(3))
    tolerance = {"rtol": 1e-2 if dtype == torch.bfloat16 else 1e-5, "atol": 0}
    for shape in shapes:
        x = (torch.rand(shape, device=device) * 100).to(dtype)
        for each in list(layouts(x))[:2]:
            check(each, reference=reference, **tolerance)


def step_names(function, *tensors):
    (path, *_) = running_paths(trace(function, *tensors))
    return [step.name for step in path.steps if step.name != "copy"]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_sum_divides_for_itself_unless_it_is_used_again(dtype, device):
    def means(x, scale):
        return x.sum() / len(x), x.sum(0) / 3, x.sum(1) / scale

    def both(x, scale):
        total = x.sum(1)
        return total / scale, total

    def later(x, scale):
        total = x.sum(1)
        x.zero_()
        return total / scale

    tensors = array("m", "n", dtype=dtype), array()
    assert set(step_names(means, *tensors)) == {"sum"}
    assert "div_arrays" in step_names(both, *tensors)
    for function in (means, both, later):
        check = agrees(function, *tensors)
        for layout, shape in enumerate(((1, 7), (5, 300), (3, 40_000))):
            # These sums are exact, so only their rounding and the division can differ.
            x = torch.randint(0, 3, shape, device=device).to(dtype)
            check(x, 0.75, layout=layout)


def test_only_a_fill_that_nothing_reads_is_left_out():
    def function(x):
        unread, summed, returned, viewed = (x.new_ones(x.shape) for _ in range(4))
        unread.zero_()
        x[0] = 5
        return summed.sum(0), returned, viewed.reshape(-1) + 1

    assert step_names(function, array(3, "n")).count("fill") == 4
    agrees(function, array(3, "n"))(torch.randn(3, 9))


def test_new_arrays_need_a_trace():
    with pytest.raises(RuntimeError, match=r"call what `ninetoothed.make\(function, tensors\)`"):
        ninetoothed.empty((2,), ninetoothed.float32)


def test_a_step_has_only_the_variants_that_its_arguments_can_take():
    def product(a, b, out):
        if b.stride() == (1, 70):
            assert (a.stride(), out.stride()) == ((70, 1), (9, 1))
        wide(a, b, out)

    tensors = array(Symbol("m", upper_bound=99), 70), array(70, 9), array("m", 9)
    paths = running_paths(trace(product, *tensors))
    known, *_, unknown = ([x.name for x in y.steps[0].specialization.variants] for y in paths)
    assert known == ["contiguous, b transposed"]
    assert {"contiguous", "general"} <= set(unknown)


def test_a_step_may_call_math(device):
    def scale(x, out):
        out = x * math.log2(8) + math.sqrt(4)

    kernel = ninetoothed.make(
        lambda x, out: (x.tile((8,)), out.tile((8,))), scale, (Tensor(1), Tensor(1))
    )
    x, out = torch.randn(2, 9, device=device)
    ninetoothed.make(lambda x, out: kernel(x, out), (array("n"), array("n")))(x, out)
    torch.testing.assert_close(out, x * 3 + 2)
