"""`linear` with each of its parameters, against torch in float64."""

import pytest
import torch

from ninetoothed.kernels import linear
from support.language import assert_close
from support.library_cases import make
from support.linear_layers import arguments_for, in_torch, tolerance_for

POINTS = [
    {"dtype": "bf16", "output_dtype": "fp32", "bias": True, "activation": "gelu"},
    {"dtype": "fp32", "weight_dtype": "bf16", "residual": True, "activation": "relu"},
    {"dtype": "fp32", "bias": True, "activation": "silu", "residual": True},
    {"dtype": "fp16", "activation": "approximate_gelu"},
]


@pytest.mark.parametrize("point", POINTS, ids=lambda point: " ".join(map(str, point.values())))
def test_a_layer_and_its_reference(device, point):
    for shape in (70, 133, 75), (1, 72, 200):
        arguments = arguments_for(point, *shape, device)
        expected = in_torch(point, arguments)
        make("linear", **point)(*arguments.values())
        assert_close(arguments.pop("output"), expected, tolerance_for(point))

        arrays = {x: y.double().cpu().numpy() for x, y in arguments.items()}
        reference = linear.reference(**arrays, activation=point["activation"])
        assert_close(torch.from_numpy(reference), expected, 1e-6)


def test_the_residual_may_be_the_output(device):
    point = POINTS[1]
    arguments = arguments_for(point, 70, 133, 75, device)
    expected = in_torch(point, arguments)
    arguments["output"] = arguments["residual"]
    make("linear", **point)(*arguments.values())
    assert_close(arguments["output"], expected, tolerance_for(point))


def test_an_unknown_activation_is_refused():
    with pytest.raises(ValueError, match="choose from relu, gelu"):
        linear.premake(activation="swish")
