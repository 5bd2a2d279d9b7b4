"""The shortcuts of the library's matrix products, against torch in float64."""

import functools

import pytest
import torch

import ninetoothed
from ninetoothed import Symbol, Tensor
from ninetoothed._package.sweep import sweep
from ninetoothed._targets.cuda import Target
from ninetoothed._targets.cuda.compiler import compile_images
from ninetoothed.kernels import linear
from ninetoothed.kernels._products import Product, gpu_kernels, hopper
from support.language import assert_close, poisoned, random
from support.library_cases import make
from support.linear_layers import arguments_for, in_torch, tolerance_for

POINTS = [
    {"dtype": "bf16", "output_dtype": "fp32", "bias": True, "residual": True, "activation": "gelu"},
    {"dtype": "fp16", "bias": True, "activation": "silu"},
    {"dtype": "fp32", "weight_dtype": "bf16", "residual": True, "activation": "relu"},
    {"dtype": "fp32", "activation": "approximate_gelu"},
]
# One row; small tiles, whole and split; and on sm_90 large ones, split, and with unaligned rows.
SHAPES = [
    (1, 301, 1000),
    (1, 70, 2056),
    (1, 5000, 72),
    (3, 136, 4104),
    (20, 1032, 264),
    (5, 8712, 2312),
    (130, 72, 1032),
    (1100, 1288, 1032),
    (200, 520, 12296),
    (333, 777, 515),
    (333, 777, 520),
]


@pytest.mark.gpu
@pytest.mark.parametrize("point", POINTS, ids=lambda point: " ".join(map(str, point.values())))
def test_layers(point):
    layer = make("linear", **point)
    for shape in SHAPES:
        arguments = arguments_for(point, *shape, "cuda")
        expected = in_torch(point, arguments)
        layer(*arguments.values())
        assert_close(first := arguments["output"], expected, tolerance_for(point))
        arguments["output"] = arguments.get("residual", torch.empty_like(first))
        layer(*arguments.values())
        assert torch.equal(arguments["output"], first), shape


def in_a_frame(*shape, fill=random):
    """A view with other memory on every side, and all of that memory."""
    memory = fill(*(size + 16 for size in shape), device="cuda", dtype=torch.float16)
    return memory[tuple(slice(8, 8 + size) for size in shape)], memory


@pytest.mark.gpu
@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("batch", [(), (3,)])
def test_views_are_read_and_written_only_inside(batch, is_transposed):
    product = make("bmm" if batch else "matmul", dtype="fp16")
    for m, n, k in SHAPES:
        a = in_a_frame(*batch, m, k)[0].mul_(k**-0.5)
        b = in_a_frame(*batch, n, k)[0].mT if is_transposed else in_a_frame(*batch, k, n)[0]
        output, memory = in_a_frame(*batch, m, n, fill=poisoned)
        product(a, b, output)
        assert_close(output, a.double() @ b.double(), 2e-3)
        assert memory.isnan().sum() == memory.numel() - output.numel()


@pytest.mark.gpu
def test_addmm_ignores_its_input_if_beta_is_zero():
    addmm = make("addmm", dtype="fp16")
    for m, n, k in SHAPES:
        a, b, input = (in_a_frame(*shape)[0] for shape in ((m, k), (k, n), (m, n)))
        output, product = torch.empty_like(input), k**-0.5 * (a.double() @ b.double())
        addmm(input, a, b, 2.0, k**-0.5, output)
        assert_close(output, product + 2 * input, 2e-3)
        addmm(input.fill_(torch.nan), a, b, 0.0, k**-0.5, output)
        assert_close(output, product, 2e-3)


def with_tile(tile, by_rows, parts):
    def product(a, b, output):
        hopper.launch(Product(a, b if by_rows else b.T, output), by_rows, tile, parts, True)

    m, n, k = map(Symbol, "mnk")
    return product, [Tensor(shape, dtype="fp16") for shape in ((m, k), (k, n), (m, n))]


@pytest.mark.gpu
@pytest.mark.parametrize(
    "tile",
    dict.fromkeys(hopper.TILES + hopper.FEWER_TILES),
    ids=lambda x: f"{x.groups}-{sum(x.widths)}-{x.depth}",
)
def test_each_tile_of_the_gluon_kernel(tile):
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs sm_90")
    for by_rows, parts in (True, 1), (False, 3):
        product = ninetoothed.make(*with_tile(tile, by_rows, parts))
        for m, n, k in (2313, 2056, 456), (70, 40, 72), (9, 264, 8):
            a = in_a_frame(m, k)[0].mul_(k**-0.5)
            b = in_a_frame(k, n)[0] if by_rows else in_a_frame(n, k)[0].T
            output, memory = in_a_frame(m, n, fill=poisoned)
            product(a, b, output)
            assert_close(output, a.double() @ b.double(), 2e-3)
            assert memory.isnan().sum() == memory.numel() - output.numel()


def test_the_gluon_kernel_compiles_with_no_gpu():
    premake = functools.partial(with_tile, hopper.TILES[1], True, 1)
    operator = sweep("product", premake, [], ["cuda"], targets=[Target(90)])
    source = next(operator.points[0].specialization.all_variants()).kernel
    (image,) = compile_images(source, Target(90))
    assert image.threads == 4 * 128


def test_the_rule_among_all_tiles_is_not_too_long_a_formula():
    premake = functools.partial(linear.premake, "fp16")
    operator = sweep("linear", premake, [], ["cuda"], targets=[Target(90)])
    sources = {x.kernel.digest: x.kernel for x in operator.points[0].specialization.all_variants()}
    assert sum(x.gluon_architecture == 90 for x in sources.values()) >= len(hopper.TILES)


@pytest.mark.gpu
def test_a_weight_may_span_more_than_32_bits():
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs sm_90")
    product = ninetoothed.make(*with_tile(hopper.TILES[-1], False, 1))
    a = random(70, 64, device="cuda", dtype=torch.float16)
    weight = a.new_empty(128, 2**24)[:, :64].normal_()
    output = poisoned(70, 128, device="cuda", dtype=torch.float16)
    product(a, weight.T, output)
    assert_close(output, a.double() @ weight.double().T, 2e-3)


@pytest.mark.parametrize(("kind", "tile"), [("rows", (2, 64)), ("tiles", (16, 16, 32))])
def test_float32_by_bfloat16_loses_no_digits(device, kind, tile):
    def product(a, weight, bias, output):
        b = weight if kind == "rows" else weight.T
        gpu_kernels.launch(Product(a, b, output, bias), kind, tile, None, None, ("general",))

    a, bias = random(3, 70, device=device), random(21, device=device)
    a[2, 5] = torch.inf
    weight = random(21, 70, device=device).bfloat16()
    output = poisoned(3, 21, device=device)
    ninetoothed.make(product, [Tensor(2), Tensor(2), Tensor(1), Tensor(2)])(a, weight, bias, output)
    expected = a.double() @ weight.double().T + bias
    torch.testing.assert_close(output.double(), expected, rtol=1e-5, atol=1e-5)
