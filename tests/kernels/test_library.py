"""Each kernel, and its NumPy reference, against torch in float64."""

import functools

import pytest
import torch
from torch.nn import functional

from ninetoothed import kernels
from support.language import assert_close, poisoned, random, reset_draws
from support.library_cases import DTYPES, attend, make, rotate

TOLERANCES = {"fp16": 2e-3, "bf16": 2e-2, "fp32": 5e-5}


def default_dtypes(name):
    return pytest.mark.parametrize("dtype", getattr(kernels, name).constexpr_param_grid["dtype"])


@pytest.fixture(autouse=True)
def _seed():
    reset_draws()


def check(name, point, inputs, expect, device, settings=None):
    """An input is a shape, a tensor or a scalar. `settings` also go to the reference."""
    dtype, settings = point["dtype"], settings or {}
    inputs = [random(*x, dtype=DTYPES[dtype]) if isinstance(x, tuple) else x for x in inputs]

    def each_tensor(function, values):
        return [function(x) if isinstance(x, torch.Tensor) else x for x in values]

    wide = each_tensor(lambda x: x.double() if x.is_floating_point() else x, inputs)
    expected = expect(*wide)
    reference = getattr(kernels, name).reference(*each_tensor(torch.Tensor.numpy, wide), **settings)
    assert reference.shape == expected.shape
    assert_close(torch.from_numpy(reference), expected, 1e-6)

    output = poisoned(*expected.shape, device=device, dtype=DTYPES[dtype])
    make(name, **point, **settings)(*each_tensor(lambda x: x.to(device), inputs), output)
    assert_close(output, expected, TOLERANCES[dtype])


@default_dtypes("relu")
@pytest.mark.parametrize(
    ("name", "count", "expect"),
    [
        ("relu", 1, functional.relu),
        ("gelu", 1, functional.gelu),
        ("silu", 1, functional.silu),
        ("swiglu", 2, lambda gate, up: functional.silu(gate) * up),
    ],
)
def test_activations(device, dtype, name, count, expect):
    for shape in (8, 1024), (3, 1367), (0, 5):
        check(name, {"ndim": 2, "dtype": dtype}, [shape] * count, expect, device)


def test_approximate_gelu(device):
    expect = functools.partial(functional.gelu, approximate="tanh")
    check("gelu", {"ndim": 1, "dtype": "fp32"}, [(999,)], expect, device, {"approximate": True})


def test_nan_survives_the_maxima(device):
    input = torch.tensor([[[[float("nan"), 1], [2, -3]]]], device=device)
    output = torch.zeros_like(input)
    make("relu", ndim=4)(input, output)
    torch.testing.assert_close(output, input.relu(), equal_nan=True)
    pooled = torch.zeros(1, 1, 1, 1, device=device)
    make("max_pool2d", dtype="fp32", kernel_size=2)(input, pooled)
    assert pooled.isnan().all()


def check_rows(name, shape, dtype, device):
    row = shape[-1:]
    inputs, expect = {
        "softmax": ([shape], lambda x: x.softmax(-1)),
        "rms_norm": ([shape, row, 1e-5], lambda x, *rest: functional.rms_norm(x, row, *rest)),
        "layer_norm": (
            [random(*shape, dtype=DTYPES[dtype]) + 3, row, row, 1e-5],
            lambda x, *rest: functional.layer_norm(x, row, *rest),
        ),
    }[name]
    check(name, {"ndim": len(shape), "dtype": dtype}, inputs, expect, device)


@default_dtypes("softmax")
@pytest.mark.parametrize("name", ["softmax", "rms_norm", "layer_norm"])
def test_rows(device, dtype, name):
    for shape in (4, 4096), (9, 4099), (9, 5), (2, 40001):
        check_rows(name, shape, dtype, device)


@pytest.mark.parametrize("shape", [(77,), (2, 3, 4, 77)])
def test_rows_of_other_ranks(device, shape):
    check_rows("rms_norm", shape, "fp32", device)


@pytest.mark.parametrize("name", ["rms_norm", "layer_norm"])
def test_norms_take_weights_of_another_dtype(device, name):
    vectors = [random(300, dtype=torch.bfloat16) for _ in range(1 if name == "rms_norm" else 2)]
    point = {"ndim": 2, "dtype": "fp32", "weight_dtype": "bf16"}

    def expect(input, *rest):
        return getattr(functional, name)(input, (300,), *rest)

    check(name, point, [(3, 300), *vectors, 1e-5], expect, device)


@pytest.mark.parametrize(("dtype", "length"), [("bf16", 576), ("fp32", 20001)])
def test_add_rms_norm_with_the_total_in_place_or_not(device, dtype, length):
    kernel = make("add_rms_norm", ndim=2, dtype=dtype, weight_dtype="bf16")
    input, residual = (random(5, length, device=device, dtype=DTYPES[dtype]) for _ in range(2))
    weight = random(length, device=device, dtype=torch.bfloat16)
    expected_total = input + residual
    expected = functional.rms_norm(expected_total.double(), (length,), weight.double(), 1e-5)
    arrays = (each.double().cpu().numpy() for each in (input, residual, weight))
    reference = kernels.add_rms_norm.reference(*arrays, 1e-5)[1]
    assert_close(torch.from_numpy(reference), expected.cpu(), TOLERANCES[dtype])
    for total in poisoned(5, length, device=device, dtype=input.dtype), residual:
        output = poisoned(5, length, device=device, dtype=input.dtype)
        kernel(input, residual, weight, 1e-5, total, output)
        assert torch.equal(total, expected_total)
        assert_close(output, expected, TOLERANCES[dtype])


def test_long_softmax_sums_to_one(device):
    input = random(3, 40001, device=device) * 30
    output = poisoned(3, 40001, device=device)
    make("softmax", ndim=2, dtype="fp32")(input, output)
    torch.testing.assert_close(output, input.softmax(-1), rtol=1e-4, atol=1e-30)


@default_dtypes("matmul")
def test_matrix_products(device, dtype):
    point = {"dtype": dtype}
    for m, n, k in (256, 256, 128), (130, 67, 75), (1, 8, 0):
        check("matmul", point, [(m, k), (k, n)], torch.matmul, device)
        check("bmm", point, [(2, m, k), (2, k, n)], torch.bmm, device)
        expect = functools.partial(torch.addmm, beta=0.5, alpha=-2)
        inputs = [(m, n), (m, k), (k, n), 0.5, -2.0]
        check("addmm", point, inputs, lambda *x, expect=expect: expect(*x[:3]), device)


def test_addmm_ignores_its_input_when_beta_is_zero(device):
    inputs = [poisoned(5, 7), (5, 3), (3, 7), 0.0, 1.0]
    check("addmm", {"dtype": "fp32"}, inputs, lambda _, a, b, *__: a @ b, device)


@pytest.mark.parametrize(
    ("dtype", "settings"),
    [
        ("fp16", {"stride": 1, "padding": 1}),
        ("fp32", {"stride": 2, "padding": 0}),
        ("fp32", {"stride": (2, 1), "padding": (1, 2), "dilation": 2}),
    ],
)
def test_conv2d(device, dtype, settings):
    expect = functools.partial(functional.conv2d, **settings)
    for image, weight in ((2, 32, 8, 8), (64, 32, 3, 3)), ((3, 5, 13, 10), (67, 5, 3, 2)):
        check("conv2d", {"dtype": dtype}, [image, weight, weight[:1]], expect, device, settings)


@pytest.mark.parametrize(
    ("dtype", "settings"),
    [
        ("fp16", {"kernel_size": 3, "stride": 2, "padding": 1}),
        ("bf16", {"kernel_size": 2}),
        ("fp32", {"kernel_size": (3, 2), "stride": 1, "padding": 1, "dilation": 2}),
    ],
)
def test_max_pool2d(device, dtype, settings):
    expect = functools.partial(functional.max_pool2d, **settings)
    for shape in (2, 4, 32, 32), (3, 5, 13, 11):
        check("max_pool2d", {"dtype": dtype}, [shape], expect, device, settings)


@default_dtypes("rotary_embedding")
@pytest.mark.parametrize("interleaved", [False, True])
def test_rotary_embedding(device, dtype, interleaved):
    expect = functools.partial(rotate, interleaved=interleaved)
    for shape in (2, 4, 16, 128), (3, 5, 19, 138):
        angles = random(99, shape[-1] // 2)
        inputs = [shape, random(*shape[:2], dtype=torch.int32), angles.cos(), angles.sin()]
        point, settings = {"ndim": 4, "dtype": dtype}, {"interleaved": interleaved}
        check("rotary_embedding", point, inputs, expect, device, settings)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("dtype", "head_size"), [("fp16", 128), ("bf16", 64), ("fp32", 40)])
def test_attention(device, dtype, head_size, causal):
    expect = functools.partial(attend, causal=causal)
    for heads, key_heads, queries, keys, scale in (
        (2, 2, 256, 256, 0.1),
        (6, 2, 131, 203, -0.1),
        (4, 1, 1, 77, 0.1),
        (1, 1, 150, 9, 0.0),
    ):
        inputs = [(2, heads, queries, head_size), *[(2, key_heads, keys, head_size)] * 2, scale]
        point = {"dtype": dtype, "head_size": head_size}
        check("attention", point, inputs, expect, device, {"causal": causal})
