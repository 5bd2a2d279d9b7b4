"""`paged_attention` and its reference, against torch on each sequence's keys in one piece."""

import itertools

import pytest
import torch

from ninetoothed.kernels import paged_attention
from support.language import assert_close, poisoned, random
from support.library_cases import DTYPES, RUNS_ALL, make

TOLERANCES = {"fp16": 2e-3, "bf16": 2e-2, "fp32": 5e-5}

# For each sequence, how many queries and how many keys it has.
BATCHES = {
    "one token": [(1, 700)],
    "a draft": [(7, 600)],
    "decoding": [(1, 1), (1, 1500), (1, 16), (1, 0), (1, 333)],
    "a few tokens": [(0, 40), (3, 600), (0, 0), (1, 9)],
    "a prompt": [(150, 150)],
    "a mix": [(1, 900), (70, 331), (0, 5), (19, 4), (1, 64), (200, 200), (4, 130)],
    "many": [(i % 7 % 3 * (1 + i % 10 // 9 * 20), i * i % 150) for i in range(37)],
}
# Its table is wide enough for sm_90 to decode it with the copy engine.
LONG_DECODING = [(1, 14001), (0, 50), (0, 0), (3, 257), (1, 0), (0, 1), (0, 3), (2, 1), (1, 5000)]
LONG_DECODING += [(1, 1 + i * i % 400) for i in range(30)] + [(0, 5)]
SAMPLES = [
    *(pytest.param(BATCHES[name], id=name) for name in ("one token", "decoding", "a mix")),
    pytest.param(LONG_DECODING, id="long", marks=pytest.mark.gpu),
]


def attend(query, key, value, scale, window, soft_cap):
    """For one sequence, with the heads in the middle."""
    key, value = (
        x.double().repeat_interleave(query.shape[1] // x.shape[1], 1) for x in (key, value)
    )
    scores = scale * torch.einsum("qhd,khd->hqk", query.double(), key)
    if soft_cap:
        scores = soft_cap * torch.tanh(scores / soft_cap)
    is_seen = torch.ones(len(query), len(key), dtype=torch.bool).tril(len(key) - len(query))
    if window:
        is_seen = is_seen.triu(len(key) - len(query) - window + 1)
    weights = scores.masked_fill(~is_seen, -torch.inf).softmax(-1).nan_to_num()
    return torch.einsum("hqk,khd->qhd", weights, value)


def draw(batch, point, heads=6, key_heads=2, page_size=16, scale=0.1):
    """The kernel's inputs, in which all that is unused is poisoned, and the right output."""
    size, dtype = point["head_size"], DTYPES[point["dtype"]]
    cache_dtype = DTYPES[point.get("cache_dtype", point["dtype"])]
    width = max(length for _, length in batch) // page_size + 3
    table = torch.randperm(len(batch) * width).view(-1, width)
    caches = poisoned(2, table.numel(), page_size, key_heads, size, dtype=cache_dtype)
    starts = [0, *itertools.accumulate(count for count, _ in batch)]
    query = random(starts[-1], heads + 2, size, dtype=dtype)[:, :heads]
    window, expected = point.get("window"), []
    for pages, start, (count, length) in zip(table, starts, batch, strict=False):
        pairs = random(2, length, key_heads, size, dtype=cache_dtype)
        used = torch.arange(max(length - count + 1 - window, 0) if window else 0, length)
        caches[:, pages[used // page_size], used % page_size] = pairs[:, used]
        pages[-(-length // page_size) :] = 2**30
        expected.append(attend(query[start:][:count], *pairs, scale, window, point.get("soft_cap")))
    indices = table, torch.tensor(starts), torch.tensor([length for _, length in batch])
    index_dtype = getattr(torch, point.get("index_dtype", "int32"))
    return [query, *caches, *(each.to(index_dtype) for each in indices), scale], torch.cat(expected)


def run(inputs, point, device):
    """The output has one more token than the sequences have, and lies within a larger array."""
    *arrays, scale = inputs
    query, *others = (each.to(device) for each in arrays)
    around = poisoned(len(query) + 2, *query.shape[1:], device=device, dtype=query.dtype)
    make("paged_attention", **point)(query, *others, scale, around[1:-1])
    assert around[0].isnan().all()
    assert around[-1].isnan().all()
    return around[1:-1].cpu()


def check(batch, point, device, **shape):
    inputs, expected = draw(batch, point, **shape)
    assert_close(run(inputs, point, device), expected, TOLERANCES[point["dtype"]])
    settings = {name: point[name] for name in ("window", "soft_cap") if name in point}
    arrays = [(x.double() if x.is_floating_point() else x).numpy() for x in inputs[:-1]]
    reference = paged_attention.reference(*arrays, inputs[-1], **settings)
    assert_close(torch.from_numpy(reference), expected, 1e-6)


PLAIN = {"dtype": "bf16", "head_size": 64}


@pytest.mark.parametrize("batch", BATCHES)
def test_any_mix_of_prompts_and_decoding(device, batch):
    check(BATCHES[batch], PLAIN, device)
    check(BATCHES[batch], PLAIN, device, heads=1, key_heads=1, page_size=5, scale=-0.1)
    check(BATCHES[batch], PLAIN, device, heads=20, key_heads=1, page_size=256)


@pytest.mark.parametrize(
    "point",
    [
        {"dtype": "fp16", "head_size": 80, "window": 100, "soft_cap": 1.5},
        {"dtype": "fp32", "head_size": 32, "cache_dtype": "bf16", "index_dtype": "int64"},
    ],
    ids=["window and cap", "other dtypes"],
)
def test_parameters(device, point):
    # Compiling the kernel for prompts is slow on the CPU.
    is_sampled = device == "cpu" and "cache_dtype" in point and not RUNS_ALL
    for batch in [BATCHES["decoding"]] if is_sampled else BATCHES.values():
        check(batch, point, device)
        check(batch, point, device, page_size=128)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("head_size", "page_size"), [(64, 16), (64, 48), (96, 256), (128, 16), (128, 64)]
)
def test_more_work_than_the_gpu_runs_at_once(head_size, page_size):
    point = {"dtype": "bf16", "head_size": head_size}
    prompts = [(2100, 2100), (2200, 2301)]
    for batch in (
        prompts,
        [(700, 703), (1, 9000), (300, 1500), (19, 2), (129, 129), (2, 77)],
        LONG_DECODING,
    ):
        check(batch, point, "cuda", heads=16, key_heads=4, page_size=page_size)


def test_caches_with_any_strides(device):
    for name in "decoding", "a mix":
        inputs, expected = draw(BATCHES[name], PLAIN)
        inputs[1] = inputs[1].transpose(1, 2).contiguous().transpose(1, 2)
        assert_close(run(inputs, PLAIN, device), expected, 2e-2)
        inputs[2] = inputs[2].transpose(1, 3).contiguous().transpose(1, 3)
        assert_close(run(inputs, PLAIN, device), expected, 2e-2)


@pytest.mark.parametrize("batch", SAMPLES)
def test_tokens_past_the_last_sequence_are_left_alone(device, batch):
    inputs, expected = draw(batch, PLAIN)
    inputs[0] = torch.cat([inputs[0], inputs[0][:1]])
    output = run(inputs, PLAIN, device)
    assert_close(output[:-1], expected, 2e-2)
    assert output[-1].isnan().all()


@pytest.mark.parametrize("batch", SAMPLES)
@pytest.mark.parametrize("wrong", [-1, -(2**31), 2**31 - 1, 2**20])
def test_wrong_indices_stay_inside_the_arrays(device, batch, wrong):
    """A page that is not in the cache holds zeros, and a length is cut to the table."""
    (query, keys, values, table, starts, lengths, scale), _ = draw(batch, PLAIN)
    inputs = [query, keys.nan_to_num(), values.nan_to_num(), table, starts, lengths, scale]

    def with_wrong(position):
        changed = list(inputs)
        changed[position] = torch.full_like(inputs[position], wrong)
        return changed

    assert (run(with_wrong(3), PLAIN, device) == 0).all()
    cut = torch.full_like(lengths, 16 * table.shape[1] if wrong > 0 else 0)
    expected = run([*inputs[:5], cut, scale], PLAIN, device)
    assert torch.equal(run(with_wrong(5), PLAIN, device), expected)
    for position in *range(min(len(starts), 8)), len(starts) - 1:
        inputs[4] = starts.clone().index_fill_(0, torch.tensor(position), wrong)
        run(inputs, PLAIN, device)


@pytest.mark.parametrize("name", ["window", "soft_cap"])
def test_a_negative_parameter_is_refused(name):
    with pytest.raises(ValueError, match=f"{name} is -1, but must be positive"):
        paged_attention.premake(**{name: -1})
