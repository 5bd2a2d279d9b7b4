"""`quantized_linear`, against torch in float64 on the weights that the `gguf` package decodes."""

import gguf
import pytest
import torch

from ninetoothed.kernels import pack_weight, quantized_linear
from support.language import poisoned
from support.library_cases import RUNS_ALL, make
from support.linear_layers import ACTIVATIONS, arguments_for, in_torch, tolerance_for

POINTS = [
    {"format": "q8_0", "dtype": "fp32", "bias": True, "activation": "silu", "residual": True},
    {"format": "q4_0", "dtype": "bf16", "output_dtype": "fp32", "packed": True},
]
# A GPU takes its own ways only with 16-bit inputs and a weight that is not packed.
GPU_POINTS = [
    {"format": "q4_0", "dtype": "bf16", "bias": True, "activation": "gelu", "residual": True},
    {"format": "q8_0", "dtype": "fp16", "output_dtype": "fp32"},
]
if RUNS_ALL:
    POINTS += (
        {"format": format, "dtype": dtype, "packed": packed, "bias": True, "activation": activation}
        for format in ("q8_0", "q4_0")
        for (dtype, packed), activation in zip(
            [("fp16", False), ("bf16", False), ("fp32", False), ("fp16", True), ("fp32", True)],
            ACTIVATIONS,
            strict=True,
        )
    )

# Few rows and many, more than one group of them, and a last block that is cut short.
SHAPES = (1, 72, 224), (3, 33, 1190), (7, 70, 576), (133, 133, 96), (1030, 40, 50), (2, 5, 0)


def name_of(point):
    return "-".join(map(str, point.values()))


def quantized(point, m, n, k, device, *, is_exact=True):
    """The arguments, and the right result. An exact input loses nothing in 8 bits."""
    arguments = arguments_for(point, m, n, k, device)
    if is_exact:
        whole = torch.randint(-127, 128, (m, k), device=device)
        whole[:, ::32] = 127
        arguments["input"].copy_(whole / 2 ** (6 + torch.arange(k, device=device) // 32 % 3))
    kind = gguf.GGMLQuantizationType[point["format"].upper()]
    padded = torch.nn.functional.pad(arguments["weight"].float().cpu(), (0, -k % 32)).numpy()
    blocks = gguf.quantize(padded, kind) if k else padded.astype("u1")
    values = torch.from_numpy(gguf.dequantize(blocks, kind)[:, :k] if k else padded).to(device)
    expected = in_torch(point, arguments | {"weight": values})
    weight = torch.from_numpy(blocks).to(device)
    if point.get("packed"):
        packed = torch.full(
            (-(-n // 32), 32 * weight.shape[1]), 77, dtype=torch.uint8, device=device
        )
        make("pack_weight", format=point["format"])(weight, packed)
        assert (packed.cpu().numpy() == pack_weight.reference(blocks, format=point["format"])).all()
        weight = packed
    return arguments | {"weight": weight}, expected


def run(point, arguments):
    make("quantized_linear", **point)(*arguments.values())
    return arguments["output"].double()


def assert_near(point, output, expected):
    """A 16-bit product may round each weight to its dtype."""
    tolerance = max(tolerance_for(point), tolerance_for({"dtype": point["dtype"]}))
    torch.testing.assert_close(output, expected, rtol=tolerance, atol=4 * tolerance)


@pytest.mark.parametrize("point", POINTS, ids=name_of)
def test_a_layer_and_its_reference(device, point):
    for m, n, k in SHAPES:
        arguments, expected = quantized(point, m, n, k, device)
        assert_near(point, run(point, arguments), expected)

    arguments, expected = quantized(point, 5, 64, 96, device)
    arrays = {x: y.double().cpu().numpy() for x, y in arguments.items() if x != "output"}
    settings = {x: point[x] for x in ("format", "activation", "packed") if x in point}
    reference = quantized_linear.reference(**arrays, **settings)
    torch.testing.assert_close(torch.from_numpy(reference), expected.cpu())


@pytest.mark.gpu
@pytest.mark.parametrize("point", GPU_POINTS, ids=name_of)
def test_each_way_of_the_gpu(point):
    for m in 1, 3, 6, 7, 33, 64, 65:
        for n, k in (1, 32), (131, 4112), (136, 4144), (5001, 192), (20001, 128):
            arguments, expected = quantized(point, m, n, k, "cuda")
            assert_near(point, run(point, arguments), expected)


@pytest.mark.parametrize("point", POINTS, ids=name_of)
def test_rows_that_lie_apart_at_odd_addresses_or_with_gaps(device, point):
    def moved(array, step):
        *rows, length = array.shape
        return array.new_zeros(*rows, step * length + 4)[..., 1::step][..., :length].copy_(array)

    for m, step in (1, 1), (20, 1), (20, 2):
        arguments, expected = quantized(point, m, 45, 160, device)
        arguments = {name: moved(array, step) for name, array in arguments.items()}
        assert_near(point, run(point, arguments), expected)

    arguments, expected = quantized(point, 1, 45, 160, device)
    weight = arguments["weight"]
    memory = weight.new_empty(weight.numel() + 1)
    for start in 0, 0, 1:
        arguments["weight"] = memory[start:][: weight.numel()].view_as(weight).copy_(weight)
        assert_near(point, run(point, arguments), expected)


def test_any_number_of_threads_shares_the_panels_out_and_changes_no_bit():
    point, before = POINTS[0] | {"packed": True}, torch.get_num_threads()
    try:
        for m, n in (1, 5 * 32), (3, 18 * 32 - 7), (1, 107 * 32 + 1):
            arguments, expected = quantized(point, m, n, 96, "cpu")
            outputs = []
            for threads in 1, 2, 7:
                torch.set_num_threads(threads)
                outputs.append(run(point, arguments | {"output": poisoned(m, n)}))
            assert_near(point, outputs[0], expected)
            assert all(torch.equal(outputs[0], each) for each in outputs)
    finally:
        torch.set_num_threads(before)


def test_the_residual_may_be_the_output(device):
    for m in 1, 20:
        arguments, expected = quantized(POINTS[0], m, 45, 160, device)
        arguments["output"] = arguments["residual"]
        assert_near(POINTS[0], run(POINTS[0], arguments), expected)


@pytest.mark.parametrize("point", POINTS[:2], ids=name_of)
def test_rounding_the_input_errs_as_the_docs_say_and_keeps_nan(device, point):
    for m in 3, 64:
        arguments, expected = quantized(point, m, 256, 1024, device, is_exact=False)
        arguments["input"][1, 77] = torch.nan
        output, others = run(point, arguments), torch.arange(m) != 1
        assert output[1].isnan().all()
        assert (output - expected)[others].std() < 0.006 * expected.std()


def test_a_weight_with_gaps_is_packed_alike(device):
    weight = torch.randint(0, 256, (37, 2 * 68), dtype=torch.uint8, device=device)[:, ::2]
    packed = poisoned(2, 32 * 17, device=device).view(torch.uint8)
    make("pack_weight")(weight, packed)
    assert (packed.cpu().numpy() == pack_weight.reference(weight.cpu().numpy())).all()


def test_an_unknown_format_is_refused():
    with pytest.raises(ValueError, match="choose from q8_0, q4_0"):
        quantized_linear.premake(format="q4_k")
