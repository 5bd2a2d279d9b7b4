"""The kernels that look up, store and choose tokens, against torch."""

import itertools
import math

import gguf
import numpy as np
import pytest
import torch

import ninetoothed
from ninetoothed import kernels
from ninetoothed.kernels._sampling import in_parts
from support.language import poisoned, random, reset_draws
from support.library_cases import DTYPES, make

INDEX_DTYPES = {"i32": torch.int32, "i64": torch.int64}
# Cut to 32 bits, or multiplied by a stride, some of these would land inside an array.
FAR = {"i32": [2**31 - 1, -(2**31), 2**30], "i64": [2**32, 2**32 + 1, 1 - 2**32, 2**62, -(2**63)]}


@pytest.fixture(autouse=True)
def _seed():
    reset_draws()
    torch.manual_seed(0)


@pytest.mark.parametrize("index_dtype", INDEX_DTYPES)
def test_embedding(device, index_dtype):
    kernel = make("embedding", dtype="bf16", output_dtype="fp32", index_dtype=index_dtype)
    inside, outside = [3, 0, 10, 3], [-1, 11, *FAR[index_dtype]]
    indices = torch.tensor(inside + outside, dtype=INDEX_DTYPES[index_dtype], device=device)
    for width in 576, 2051:
        table = random(13, width, dtype=torch.bfloat16, device=device)[1:-1]
        output = poisoned(len(indices), width, device=device)
        kernel(indices, table, output)
        assert torch.equal(output[:4], table[inside].float())
        assert (output[4:] == 0).all()


@pytest.mark.parametrize("format", ["q8_0", "q4_0"])
def test_a_quantised_embedding(device, format):
    kind = gguf.GGMLQuantizationType[format.upper()]
    table = gguf.quantize(random(7, 1120).numpy(), kind)
    indices = np.int32([6, 0, 2, 7, -1, 2**30])
    expected = np.concatenate([gguf.dequantize(table, kind)[indices[:3]], np.zeros((3, 1120))])
    output = poisoned(6, 1120, device=device)
    arrays = (torch.from_numpy(each).to(device) for each in (indices, table))
    make("embedding", dtype="fp32", format=format)(*arrays, output)
    assert np.array_equal(output.cpu(), expected)
    assert np.array_equal(kernels.embedding.reference(indices, table, format=format), expected)


@pytest.mark.parametrize(("index_dtype", "page_size"), [("i32", 16), ("i64", 5)])
def test_append_cache(device, index_dtype, page_size):
    inside = [7, 0, 3 * page_size - 1]
    slots = [*inside, -1, -page_size, 3 * page_size, *FAR[index_dtype]]
    key, value = random(len(slots), 18, 136, device=device).chunk(2, 1)
    # The caches are stored head by head, between pages that must not change.
    caches = random(2, 5, 9, page_size, 136, dtype=torch.bfloat16, device=device).transpose(2, 3)
    expected = caches.clone()
    for token, slot in enumerate(inside):
        page, place = divmod(slot, page_size)
        expected[:, 1 + page, place] = torch.stack([key[token], value[token]]).bfloat16()
    kernel = make("append_cache", dtype="fp32", cache_dtype="bf16", index_dtype=index_dtype)
    slots = torch.tensor(slots, dtype=INDEX_DTYPES[index_dtype], device=device)
    kernel(key, value, slots, *caches[:, 1:-1])
    assert torch.equal(caches, expected)


@pytest.mark.parametrize(("dtype", "index_dtype"), [("bf16", "i32"), ("fp32", "i64")])
def test_argmax(device, dtype, index_dtype):
    kernel = make("argmax", dtype=dtype, index_dtype=index_dtype)
    for length in 1, 77, 3000, 50_257:
        input = (random(8, length) * 2).round().to(DTYPES[dtype])
        input[1], input[2], input[3] = -math.inf, -0.0, math.nan
        input[2, length // 2 :] = 0
        input[4, [length // 3, -1]], input[4, 0] = math.nan, math.inf
        input[5, -1], input[6, [length // 2, -1]] = 99, math.inf
        output = torch.full((8,), -1, dtype=INDEX_DTYPES[index_dtype], device=device)
        kernel(input.to(device), output)
        assert output.tolist() == input.argmax(1).tolist()


SETTINGS = (
    (1, 0, 1),
    (0.7, 40, 1),
    (1.3, 0, 0.9),
    (0.5, 300, 0.6),
    (1, 1, 1),
    (2, 0, 0),
    (9, 99999, 2),
)


def shares_by_sorting(logits, temperature, top_k, top_p):
    values, order = (logits.double() / temperature).sort(descending=True, stable=True)
    values[top_k or len(values) :] = -math.inf
    shares = values.softmax(0)
    if top_p < 1:
        shares[1:][shares.cumsum(0)[:-1] >= top_p] = 0
    return torch.zeros_like(shares).scatter(0, order, shares / shares.sum())


def sample_in_parts(dtype):
    """The GPU's way for long rows, which the CPU can run too."""
    return ninetoothed.make(in_parts, kernels.sample.premake(dtype)[2])


@pytest.mark.parametrize(
    ("dtype", "is_in_parts"), [("bf16", False), ("fp32", False), ("fp32", True)]
)
def test_sample(device, dtype, is_in_parts):
    kernel = sample_in_parts(dtype) if is_in_parts else make("sample", dtype=dtype)
    uniform = torch.cat([torch.tensor([0, 1 - 2**-24]), torch.rand(14)])
    tied, banned = (random(5000) * 2).round(), random(4100).where(random(4100) > 2.5, -math.inf)
    # The largest words share two lanes of every block, so the first guess at a cutoff is poor.
    crowded = random(20_011) + 9 * (torch.arange(20_011) % 2048 < 2)
    rows = random(1), random(33), random(20_011) * 3, random(3000) - 50, tied, banned, crowded
    for row, (temperature, top_k, top_p) in itertools.product(rows, SETTINGS):
        row = row.to(DTYPES[dtype])
        logits, output = row.expand(16, -1), torch.full((16,), -1, dtype=torch.int32, device=device)
        settings = float(temperature), top_k, float(top_p)
        kernel(logits.to(device), uniform.to(device), *settings, output)

        shares = shares_by_sorting(row, *settings)
        running = shares.cumsum(0)
        reference = kernels.sample.reference(logits.float().numpy(), uniform.numpy(), *settings)
        for words in output.cpu(), torch.from_numpy(reference):
            assert (shares[words] > 0).all()
            assert (running[words] > uniform - 1e-6).all()
            assert (running[words] - shares[words] <= uniform + 1e-6).all()


def test_sample_is_argmax_where_there_are_no_shares(device):
    kernel = make("sample", dtype="fp32")
    logits = random(4, 20_011, device=device)
    logits[0, [9, 99]], logits[1, [77, 7000]], logits[2] = math.nan, math.inf, -math.inf
    logits[3, 20_010] = 200
    for temperature in 0.0, 1.0:
        output = torch.full((4,), -1, dtype=torch.int32, device=device)
        kernel(logits, torch.rand(4, device=device), temperature, 5, 0.5, output)
        assert output.tolist() == [9, 77, 0, 20_010]


@pytest.mark.parametrize("output_dtype", ["fp32", "bf16"])
def test_copy(device, output_dtype):
    kernel = make("copy", ndim=3, dtype="fp32", output_dtype=output_dtype)
    array = random(5, 67, 130, device=device)
    for input in array, array.transpose(1, 2), array[:, :1].expand(-1, 3, -1), array[:0]:
        output = poisoned(*input.shape, device=device, dtype=DTYPES[output_dtype])
        kernel(input, output)
        assert torch.equal(output, input.to(output.dtype))
