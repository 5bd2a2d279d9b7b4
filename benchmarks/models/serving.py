"""The kernels that only a server of language models needs."""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch.nn import functional

from models import attention, rows
from models.cases import Case, Operator, Problem, Random
from models.products import WEIGHTS
from ninetoothed.kernels import _blocks, sample

DTYPE = "bfloat16"
PAGE_SIZE = 16

LARGE_WEIGHTS = {
    "cuda": ("Llama 8B qkv", "Llama 8B up", "Llama 8B down", "Llama 1B words"),
    "cpu": ("Llama 1B up", "Llama 1B down", "SmolLM2 words"),
}
# The keys of each sequence, and whether all of them are queries too.
UNEQUAL = (30000, 9000, 2500, 700, *range(20, 300, 10))
PAGED = {
    "cuda": (
        ("Llama 8B", (4100,), False),
        ("Llama 8B", (2000,) * 16, False),
        ("Llama 8B", UNEQUAL, False),
        ("Llama 1B", (1024,), False),
        ("Llama 1B", (2048,) * 64, False),
        ("Llama 1B", UNEQUAL, False),
        ("Llama 8B", (2048,) * 4, True),
        ("Llama 1B", (4000, 900, 300, 40), True),
    ),
    "cpu": (
        ("Llama 1B", (2000,), False),
        ("SmolLM2", (4000, 900, 300, 40), False),
        ("SmolLM2", (512,), True),
    ),
}


def quantized(layer: str, m: int, format: str, packed: bool = False) -> Case:
    """torch multiplies by the same weights, in bfloat16."""
    n, k = WEIGHTS[layer]

    def prepare(random: Random) -> Problem:
        input = random(m, k)
        # Rows repeat at an odd interval, since NumPy would take long to make them all.
        some = _blocks.random_table(np.random.default_rng(0), 509, k // _blocks.LENGTH, format)
        places = torch.arange(n, device=input.device) % len(some)
        table = torch.from_numpy(some).to(input.device)[places]
        if packed:
            table = torch.from_numpy(_blocks.pack(table.numpy(), format)).clone()
        exact = torch.from_numpy(_blocks.dequantize(some, format)).to(input.device, torch.float32)
        return Problem(
            (input, table),
            {"torch": functional.linear},
            2 * m * n * k,
            lambda input, _: (input @ exact.T)[:, places],
            peer_inputs=(input, exact.to(input.dtype)[places]),
            # The activations may be rounded to 8 bits.
            tolerance=0.05,
        )

    operator = Operator.of("quantized_linear", dtype=DTYPE, format=format, packed=packed)
    layout = "packed " * packed + format
    return Case(f"{layer} in {layout}, {m} by {n}x{k}", DTYPE, operator, prepare)


def one_row(format: str, device: str) -> Iterator[Case]:
    layouts = (False, True) if device == "cpu" else (False,)
    return (quantized(x, 1, format, packed) for packed in layouts for x in LARGE_WEIGHTS[device])


def paged_attention(model: str, lengths: Sequence[int], is_prefill: bool) -> Case:
    """Our dense attention gets as much work, in sequences of equal length."""
    heads, key_heads, size = attention.HEADS[model]
    counts = lengths if is_prefill else [1] * len(lengths)
    work = statistics.mean(a * b for a, b in zip(counts, lengths, strict=True))
    keys = round(math.sqrt(work) if is_prefill else work)

    def reference(query, key_cache, value_cache, table, starts, _, scale):
        def attend(sequence: int, length: int) -> torch.Tensor:
            queries = query[starts[sequence] : starts[sequence + 1]]
            pages = table[sequence, : -(-length // PAGE_SIZE)]
            stored = (cache[pages].flatten(0, 1)[:length] for cache in (key_cache, value_cache))
            arrays = (each.transpose(0, 1)[None] for each in (queries, *stored))
            return attention.attend_by_group(*arrays, scale, is_prefill)[0].transpose(0, 1)

        return torch.cat([attend(*each) for each in enumerate(lengths)])

    def prepare(random: Random) -> Problem:
        query = random(sum(counts), heads, size)
        pages = [-(-length // PAGE_SIZE) for length in lengths]
        caches = (random(sum(pages), PAGE_SIZE, key_heads, size) for _ in range(2))
        table = torch.nn.utils.rnn.pad_sequence(torch.randperm(sum(pages)).split(pages), True)
        indices = table, torch.tensor([0, *itertools.accumulate(counts)]), torch.tensor(lengths)
        shapes = (heads, keys if is_prefill else 1), (key_heads, keys), (key_heads, keys)
        dense = [random(len(lengths), *shape, size) for shape in shapes]
        return Problem(
            (query, *caches, *(x.to(query.device, torch.int32) for x in indices), size**-0.5),
            {},
            round((2 if is_prefill else 4) * len(lengths) * heads * work * size),
            reference,
            peer_inputs=(*dense, size**-0.5, torch.empty_like(dense[0])),
        )

    span = " to ".join(map(str, sorted({min(lengths), max(lengths)})))
    name = f"{model}, {'prefill' if is_prefill else 'decoding'}, {len(lengths)} of {span}"
    operator = Operator.of("paged_attention", dtype=DTYPE, head_size=size)
    rival = Operator.of("attention", dtype=DTYPE, head_size=size, causal=is_prefill)
    return Case(name, DTYPE, operator, prepare, rival=rival)


def paged(device: str) -> Iterator[Case]:
    return (paged_attention(*each) for each in PAGED[device])


def linear(layer: str, m: int) -> Case:
    n, k = WEIGHTS[layer]

    def layer_in_torch(input, weight, bias, residual):
        return functional.linear(input, weight, bias) + residual

    def prepare(random: Random) -> Problem:
        inputs = random(m, k), random(n, k), random(n), random(m, n)
        return Problem(inputs, {"torch": layer_in_torch}, 2 * m * n * k)

    operator = Operator.of("linear", dtype=DTYPE, bias=True, residual=True)
    return Case(f"linear, bias and residual, {m} by {n}x{k}", DTYPE, operator, prepare)


def add_rms_norm(count: int, length: int) -> Case:
    def in_torch(input, residual, weight, epsilon):
        return (total := input + residual), rows.rms_norm(total, weight, epsilon)

    def prepare(random: Random) -> Problem:
        arrays = random(count, length), random(count, length), random(length)
        return Problem((*arrays, rows.EPSILON), {"torch": in_torch})

    operator = Operator.of("add_rms_norm", ndim=2, dtype=DTYPE)
    return Case(f"add_rms_norm, {count} of {length}", DTYPE, operator, prepare)


def embedding(tokens: int) -> Case:
    words, width = WEIGHTS["SmolLM2 words"]

    def prepare(random: Random) -> Problem:
        table = random(words, width)
        indices = torch.randint(words, (tokens,), dtype=torch.int32, device=table.device)
        return Problem(
            (indices, table), {"torch": functional.embedding}, bytes=2 * tokens * table[0].nbytes
        )

    operator = Operator.of("embedding", dtype=DTYPE)
    return Case(f"embedding, {tokens} of {width}", DTYPE, operator, prepare)


def append_cache(tokens: int) -> Case:
    _, heads, size = attention.HEADS["Llama 8B"]
    shape = (2 * tokens // PAGE_SIZE + 1, PAGE_SIZE, heads, size)

    def prepare(random: Random) -> Problem:
        key, value = random(tokens, heads, size), random(tokens, heads, size)
        slots = torch.randperm(shape[0] * PAGE_SIZE, device=key.device)[:tokens]
        caches = tuple(key.new_full(shape, math.nan) for _ in range(2))

        def append(key, value, slots):
            for cache, new in zip(caches, (key, value), strict=True):
                cache.flatten(0, 1).index_copy_(0, slots, new)
            return caches

        return Problem(
            (key, value, slots.int()),
            {"torch": append},
            reference=lambda *_: caches,
            peer_inputs=(key, value, slots),
            bytes=4 * key.nbytes,
        )

    operator = Operator.of("append_cache", dtype=DTYPE)
    return Case(f"append_cache, {tokens} of {heads}x{size}", DTYPE, operator, prepare)


def argmax(count: int, words: int) -> Case:
    def prepare(random: Random) -> Problem:
        return Problem((random(count, words),), {"torch": partial(torch.argmax, dim=1)})

    operator = Operator.of("argmax", dtype=DTYPE, index_dtype="int64")
    return Case(f"argmax, {count} of {words}", DTYPE, operator, prepare)


def sample_in_torch(logits, uniform, temperature, top_k, top_p):
    largest, words = logits.topk(top_k) if top_k else logits.sort(descending=True)
    shares = (largest / temperature).softmax(1)
    running = (shares * (shares.cumsum(1) - shares < top_p)).cumsum(1)
    place = (running < uniform[:, None] * running[:, -1:]).sum(1, keepdim=True)
    return words.gather(1, place)[:, 0]


def sampling(count: int, words: int, top_k: int) -> Case:
    def reference(logits, uniform, *settings):
        arrays = (each.cpu().numpy() for each in (logits, uniform))
        return torch.from_numpy(sample.reference(*arrays, *settings)).to(logits.device, torch.int64)

    def prepare(random: Random) -> Problem:
        logits = 4 * random(count, words)
        inputs = logits, torch.rand(count, device=logits.device), 0.8, top_k, 0.9
        return Problem(inputs, {"torch": sample_in_torch}, reference=reference)

    operator = Operator.of("sample", dtype="float32", index_dtype="int64")
    return Case(f"sample, {count} of {words}, top_k {top_k}", "float32", operator, prepare)


def copy(side: int, is_transposed: bool) -> Case:
    def convert(input: torch.Tensor) -> torch.Tensor:
        return input.to(torch.bfloat16, memory_format=torch.contiguous_format)

    def prepare(random: Random) -> Problem:
        input = random(side, side)
        return Problem((input.T if is_transposed else input,), {"torch": convert})

    operator = Operator.of("copy", ndim=2, dtype="float32", output_dtype=DTYPE)
    name = f"copy to bfloat16, {side}x{side}" + ", transposed" * is_transposed
    return Case(name, "float32", operator, prepare)


def others(device: str) -> Iterator[Case]:
    on_gpu = device == "cuda"
    layer, tokens = ("Llama 8B out", 2000) if on_gpu else ("SmolLM2 down", 200)
    for count in (1, 16, tokens):
        yield linear(layer, count)
        yield from (quantized(layer, count, x, not on_gpu) for x in _blocks.FORMATS)
    for count in (1, tokens):
        yield from (add_rms_norm(count, 4096), embedding(count), append_cache(count))
    for count in (1, 32 if on_gpu else 4):
        yield argmax(count, 128256)
        yield from (sampling(count, 128256, top_k) for top_k in (0, 50))
    yield from (copy(4096 if on_gpu else 1024, is_transposed) for is_transposed in (False, True))
