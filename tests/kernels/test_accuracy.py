"""Each kernel is as accurate as torch's, at huge, tiny, constant and non-finite inputs."""

import math

import pytest
import torch

from support.language import poisoned, random
from support.library_cases import ACTIVATIONS, CASES, DTYPES, RUNS_ALL, make

# Sums of these kernels' terms overflow float32 or not, depending on their order.
SUMMING = ("matmul", "bmm", "addmm", "linear", "conv2d", "attention", "rms_norm", "layer_norm")
SAMPLED_IN_16_BITS = {
    "attention in whole tiles": "fp16",
    "attention with a negative scale": "fp16",
    "causal attention": "bf16",
    "long layer_norm": "fp16",
}


def cases_and_dtypes(names):
    pairs = [
        (name, dtype)
        for name in names
        for dtype in DTYPES
        if RUNS_ALL or dtype in ("fp32", SAMPLED_IN_16_BITS.get(name))
    ]
    return pytest.mark.parametrize(("name", "dtype"), pairs)


def with_element(array, position, value):
    changed = array.clone()
    changed.view(-1)[position] = value
    return changed


def hard_arrays(normal, kernel):
    """Arrays like `normal`, by name."""
    limits, wide = torch.finfo(normal.dtype), normal.double()
    arrays = {
        "normal": wide,
        "wide": wide * 30,
        "huge": wide * min(limits.max / 8, 1e15),
        "with subnormal squares": wide * math.sqrt(limits.tiny) / 8,
        "subnormal": wide * limits.tiny,
        "far from 0": wide + 1000,
        "with an outlier first": with_element(wide, 0, 1e4),
        "with an outlier second": with_element(wide, 1, -1e4),
        **{f"with {x}": with_element(wide, 0, x) for x in (math.nan, math.inf, -math.inf)},
        **{f"all {x}": torch.full_like(wide, x) for x in (0, 0.1, 1000.6, -7400)},
    }
    if kernel not in SUMMING:
        arrays["near the limit"] = wide * (limits.max / 8)
        arrays["all at the limit"] = torch.full_like(wide, limits.max)
    return {name: array.to(normal.dtype) for name, array in arrays.items()}


@cases_and_dtypes(CASES)
def test_hard_inputs(device, name, dtype):
    """Each array is hard in turn, and then all are one constant."""
    case = CASES[name]
    normal = case.draw(dtype)
    positions = [i for i, each in enumerate(case.inputs) if isinstance(each, tuple)]
    hard = {i: hard_arrays(normal[i], case.kernel) for i in positions}
    groups = [[i] for i in positions]
    for kind in hard[0]:
        for changed in [*groups, positions] if kind.startswith("all") else groups:
            inputs = [hard[i][kind] if i in changed else x for i, x in enumerate(normal)]
            case.check(inputs, device, dtype, f"inputs {changed} {kind}")


@cases_and_dtypes(name for name, case in CASES.items() if case.kernel in ACTIVATIONS)
def test_activations_over_their_whole_range(device, name, dtype):
    """Every 16-bit number, and as many of float32. Each row holds neighbours."""
    bits = torch.arange(-(2**15), 2**15, dtype=torch.int32)
    bits = (bits << 16) + 12345 if dtype == "fp32" else bits.to(torch.int16)
    input = bits.view(DTYPES[dtype]).reshape(-1, 32)
    others = [torch.ones_like(input)] * (len(CASES[name].inputs) - 1)
    CASES[name].check([input, *others], device, dtype)


@pytest.mark.parametrize("dtype", DTYPES if RUNS_ALL else ["fp16", "fp32"])
@pytest.mark.parametrize("length", [1, 3, 1536, 40001])
def test_layer_norm_of_a_row_of_one_value_is_its_bias(device, dtype, length):
    options = {"device": device, "dtype": DTYPES[dtype]}
    values = torch.cat([torch.tensor([1000.1, 0.1, -65504]), random(200) * 1000])
    input = values[:, None].repeat(1, length).to(**options)
    weight, bias = random(length, **options), random(length, **options)
    output = poisoned(*input.shape, **options)
    make("layer_norm", ndim=2, dtype=dtype)(input, weight, bias, 1e-5, output)
    assert torch.equal(output, bias.expand_as(output))


def test_layer_norm_keeps_the_small_outputs_of_a_row_with_an_outlier(device):
    case = CASES["layer_norm"]
    input = random(4, 1536) + 1e4 * torch.eye(4, 1536)
    inputs = [input, torch.ones(1536), torch.zeros(1536), 1e-5]
    output = case.ours(inputs, device, "fp32", input.shape)
    torch.testing.assert_close(output.double(), case.exact(inputs), rtol=5e-6, atol=0)


@pytest.mark.parametrize("scale", [0.125, -0.125])
@pytest.mark.parametrize(("queries", "keys"), [(1, 64), (64, 192), (70, 203)])
def test_attention_to_equal_keys_is_their_value_at_any_score(device, queries, keys, scale):
    case, ones = CASES["attention"], torch.ones(1, 1, keys, 64, dtype=torch.float16)
    for size in 7400, 65504, *(1.3**power for power in range(40)):
        for sign in 1, -1:
            query = torch.full((1, 1, queries, 64), size, dtype=torch.float16)
            output = case.ours(
                [query, ones * size * sign, ones, scale], device, "fp16", query.shape
            )
            assert (output == 1).all(), size * sign


@pytest.mark.parametrize("size", [-7400, -7000, 7400])
@pytest.mark.parametrize("block", [0, 1, 2])
def test_attention_with_huge_scores_in_one_block_of_one_query(device, block, size):
    case = CASES["attention in whole tiles"]
    query, key, value, scale = case.draw("fp16")
    query[..., 0], key[..., 0] = 0, 0
    query[0, 1, 37, 0], key[0, 0, 64 * block : 64 * (block + 1), 0] = 60000, size
    query[0, 1, 37, 1:] = 0
    case.check([query, key, value, scale], device, "fp16")
