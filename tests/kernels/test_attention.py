"""`attention` against torch, at sizes that reach each of its shortcuts."""

import pytest
import torch

from ninetoothed.kernels import attention
from support.language import assert_close, poisoned, random
from support.library_cases import DTYPES, RUNS_ALL, make

TOLERANCES = {"fp16": 2e-3, "bf16": 2e-2, "fp32": 5e-5}

# The batch, the heads, the key heads, the queries and the keys.
FEW_QUERIES = [(1, 9, 3, 1, 2100), (3, 4, 4, 1, 70), (2, 21, 1, 3, 777), (1, 2, 1, 8, 5)]
MANY_QUERIES = [(2, 6, 2, 200, 200), (1, 2, 2, 131, 700), (1, 3, 1, 300, 70), (1, 1, 1, 17, 1)]
# More tiles than a GPU has multiprocessors, and more keys than its cache holds.
LARGE = [(3, 16, 4, 700, 700), (2, 18, 6, 2100, 2200), (5, 14, 14, 130, 4100)]
LARGE += [(80, 8, 2, 1, 900), (3, 7, 1, 1, 40001), (32, 8, 8, 1, 500), (1, 150, 150, 1, 700)]


def attend(query, key, value, scale, mask=None, causal=False):
    group_size = query.shape[1] // key.shape[1]
    key, value = (each.double().repeat_interleave(group_size, 1) for each in (key, value))
    scores = scale * query.double() @ key.mT
    if mask is not None:
        scores = scores.where(mask, -torch.inf) if mask.dtype == torch.bool else scores + mask
    if causal:
        queries, keys = scores.shape[2:]
        is_seen = torch.ones(queries, keys, dtype=torch.bool, device=query.device)
        scores = scores.where(is_seen.tril(keys - queries), -torch.inf)
    return scores.softmax(-1).nan_to_num() @ value


def within_poison(batch, heads, length, size, heads_last=False, **options):
    """A view, and the larger array of NaN that it lies in."""
    if heads_last:
        around = poisoned(batch, length + 2, heads + 1, size + 8, **options).transpose(1, 2)
    else:
        around = poisoned(batch, heads + 1, length + 2, size + 8, **options)
    return around[:, :heads, 1:-1, :size], around


def check(sizes, point, device, scale=0.1, heads_last=False, masks=()):
    batch, heads, key_heads, queries, keys = sizes
    options = {"device": device, "dtype": DTYPES[point["dtype"]]}
    shapes = (heads, queries), (key_heads, keys), (key_heads, keys), (heads, queries)
    *inputs, (output, around) = (
        within_poison(batch, *shape, point["head_size"], heads_last, **options) for shape in shapes
    )
    inputs = [view.copy_(random(*view.shape, **options)) for view, _ in inputs]
    make("attention", **point)(*inputs, scale, *masks, output)
    expected = attend(*inputs, scale, *masks, causal=point["causal"]).cpu()
    assert_close(output, expected, TOLERANCES[point["dtype"]])
    assert (~around.isnan()).sum() == output.numel()
    return inputs, expected


def sampled(device, is_in_sample):
    """Compiling for the CPU is slow, so only a sample runs there."""
    if device == "cpu" and not (is_in_sample or RUNS_ALL):
        pytest.skip("set NINETOOTHED_TEST_NUMERICS=1")


@pytest.mark.parametrize(
    ("dtype", "head_size", "causal"),
    [
        ("bf16", 64, False),
        ("fp16", 128, True),
        ("bf16", 80, True),
        ("fp16", 256, True),
        ("fp32", 96, False),
    ],
)
def test_ragged_sizes_and_strides(device, dtype, head_size, causal):
    sampled(device, head_size in (64, 128))
    point = {"dtype": dtype, "head_size": head_size, "causal": causal}
    for sizes in FEW_QUERIES + MANY_QUERIES:
        check(sizes, point, device)
        check(sizes, point, device, scale=-0.1, heads_last=True)
    check(MANY_QUERIES[0], point, device, scale=0.0)


@pytest.mark.gpu
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("head_size", [64, 128])
def test_more_work_than_the_gpu_runs_at_once(head_size, causal):
    for sizes in LARGE:
        check(sizes, {"dtype": "bf16", "head_size": head_size, "causal": causal}, "cuda")


@pytest.mark.parametrize(("mask_dtype", "causal"), [("bool", True), ("fp16", False)])
def test_masks(device, mask_dtype, causal):
    sampled(device, mask_dtype == "bool")
    point = {"dtype": "fp16", "head_size": 32, "causal": causal, "mask_dtype": mask_dtype}
    for sizes in (2, 6, 2, 2, 601), (2, 2, 1, 70, 203), (1, 2, 2, 64, 128):
        batch, heads, _, queries, keys = sizes
        for shape in (batch, heads, queries, keys), (batch, 1, 1, keys):
            mask = random(*shape, device=device, dtype=torch.float16) * 2
            # Whole blocks are hidden, and in the last batch whole rows.
            mask[..., : keys // 2], mask[1:, :, -1] = -torch.inf, -torch.inf
            mask = (mask > 0 if mask_dtype == "bool" else mask).expand(-1, heads, queries, -1)
            inputs, expected = check(sizes, point, device, masks=[mask])
            arrays = [each.cpu().numpy() for each in (*inputs, mask)]
            reference = attention.reference(*arrays[:3], 0.1, arrays[3], causal=causal)
            assert_close(torch.from_numpy(reference), expected, 1e-6)


def test_the_output_may_be_the_query():
    query, (key, value) = random(2, 6, 150, 40), random(2, 2, 2, 170, 40)
    expected = attend(query, key, value, 0.1)
    make("attention", dtype="fp32", head_size=40, causal=False)(query, key, value, 0.1, query)
    assert_close(query, expected, TOLERANCES["fp32"])


@pytest.mark.parametrize("queries", [1, 100])
def test_the_number_of_threads_changes_no_bit(queries):
    query, (key, value) = random(1, 6, queries, 40), random(2, 1, 2, 3000, 40)
    kernel, before, outputs = (
        make("attention", dtype="fp32", head_size=40, causal=False),
        torch.get_num_threads(),
        [],
    )
    try:
        for threads in 1, 2, 5:
            torch.set_num_threads(threads)
            outputs.append(poisoned(*query.shape))
            kernel(query, key, value, 0.1, outputs[-1])
    finally:
        torch.set_num_threads(before)
    assert all(torch.equal(outputs[0], each) for each in outputs)
