"""`quantized_linear`, against torch in float64 on the weights that the `gguf` package decodes."""

import gguf
import pytest
import torch

from ninetoothed.kernels import quantized_linear
from support.library_cases import make
from support.linear_layers import arguments_for, in_torch

POINTS = [
    {"format": "q8_0", "dtype": "fp32", "bias": True, "activation": "silu", "residual": True},
    {"format": "q4_0", "dtype": "bf16", "output_dtype": "fp32"},
]


def quantized(point, m, n, k, device):
    """The arguments, and the exact result."""
    arguments = arguments_for(point, m, n, k, device)
    kind = gguf.GGMLQuantizationType[point["format"].upper()]
    blocks = gguf.quantize(arguments["weight"].float().cpu().numpy(), kind)
    values = torch.from_numpy(gguf.dequantize(blocks, kind)).to(device)
    expected = in_torch(point, arguments | {"weight": values})
    return arguments | {"weight": torch.from_numpy(blocks).to(device)}, expected


def assert_near(output, expected):
    """Rounded activations err by about 0.5% of a typical result."""
    assert (output.double() - expected).abs().max() < 0.04 * expected.square().mean().sqrt()


@pytest.mark.parametrize("point", POINTS, ids=lambda point: point["format"])
def test_a_layer_and_its_reference(device, point):
    for shape in (70, 133, 96), (1, 72, 224):
        arguments, expected = quantized(point, *shape, device)
        make("quantized_linear", **point)(*arguments.values())
        assert_near(arguments.pop("output"), expected)

        arrays = {x: y.double().cpu().numpy() for x, y in arguments.items()}
        settings = {"format": point["format"], "activation": point.get("activation")}
        reference = quantized_linear.reference(**arrays, **settings)
        torch.testing.assert_close(torch.from_numpy(reference), expected.cpu())


def test_an_unknown_format_is_refused():
    with pytest.raises(ValueError, match="choose from q8_0, q4_0"):
        quantized_linear.premake(format="q4_k")
