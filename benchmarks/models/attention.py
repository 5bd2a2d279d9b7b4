"""Attention while decoding, with one query, and over a whole prompt."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from models.cases import Case, Function, Operator, Problem, Random
from models.products import DTYPES

# The query heads, the key heads and the head size.
HEADS = {
    "Llama 8B": (32, 8, 128),
    "Llama 1B": (32, 8, 64),
    "SmolLM2": (9, 3, 64),
    "BERT": (12, 12, 64),
}

# The batch and the number of keys.
DECODING = {
    "cuda": {
        "Llama 8B": ((1, 500), (1, 4100), (1, 32000), (4, 8000), (16, 2000), (64, 1000)),
        "Llama 1B": ((1, 1024), (1, 16000), (8, 3000), (32, 700), (64, 2048)),
        "SmolLM2": ((1, 500), (1, 8000), (24, 1500)),
    },
    "cpu": {
        "Llama 8B": ((1, 500), (1, 4100)),
        "Llama 1B": ((1, 2000), (4, 1000)),
        "SmolLM2": ((1, 500), (1, 8000), (16, 700)),
    },
}

# The batch, the length, whether it is causal, and whether memory is (batch, length, heads).
PREFILL = {
    "cuda": {
        "Llama 8B": (
            (1, 200, True, True),
            (1, 1000, True, False),
            (4, 2048, True, True),
            (1, 3000, False, False),
            (1, 8000, True, False),
        ),
        "Llama 1B": ((8, 500, True, True), (1, 2500, True, False), (1, 8000, True, True)),
        "SmolLM2": ((1, 700, True, True), (4, 4096, True, False)),
        "BERT": ((32, 200, False, True), (16, 512, False, False), (2, 4000, False, True)),
    },
    "cpu": {
        "Llama 8B": ((1, 200, True, True),),
        "Llama 1B": ((1, 500, True, False),),
        "SmolLM2": ((1, 512, True, True), (1, 1500, True, False)),
        "BERT": ((2, 200, False, True), (1, 512, False, False)),
    },
}

GPU_BACK_ENDS = {
    "cuDNN": SDPBackend.CUDNN_ATTENTION,
    "FlashAttention": SDPBackend.FLASH_ATTENTION,
}


def attend(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, causal: bool
) -> torch.Tensor:
    grouped = query.shape[1] != key.shape[1]
    return functional.scaled_dot_product_attention(
        query, key, value, is_causal=causal, scale=scale, enable_gqa=grouped
    )


def attend_by_group(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, causal: bool
) -> torch.Tensor:
    """In a wide dtype torch would repeat the keys, and keep all the scores of grouped heads."""
    groups = zip(query.chunk(key.shape[1], 1), key.split(1, 1), value.split(1, 1), strict=True)
    parts = [
        attend(
            queries, *(each.expand(-1, queries.shape[1], -1, -1) for each in pair), scale, causal
        )
        for queries, *pair in groups
    ]
    return torch.cat(parts, 1)


def peers(causal: bool, on_gpu: bool) -> dict[str, Function]:
    plain = partial(attend, causal=causal)
    if not on_gpu:
        return {"torch": plain}

    def attend_with(back_end: SDPBackend, *inputs: object) -> torch.Tensor:
        with sdpa_kernel(back_end):
            return plain(*inputs)

    return {name: partial(attend_with, back_end) for name, back_end in GPU_BACK_ENDS.items()}


def attention(
    model: str, batch: int, queries: int, keys: int, causal: bool, heads_last: bool, dtype: str
) -> Case:
    heads, key_heads, size = HEADS[model]

    def prepare(random: Random) -> Problem:
        def array(count: int, length: int) -> torch.Tensor:
            if heads_last:
                return random(batch, length, count, size).transpose(1, 2)
            return random(batch, count, length, size)

        arrays = array(heads, queries), array(key_heads, keys), array(key_heads, keys)
        return Problem(
            (*arrays, size**-0.5),
            peers(causal, arrays[0].is_cuda),
            (2 if causal else 4) * batch * heads * queries * keys * size,
            partial(attend_by_group, causal=causal),
        )

    name = f"{model}, {batch} of {keys}" + ", causal" * causal + ", heads last" * heads_last
    operator = Operator.of("attention", dtype=dtype, head_size=size, causal=causal)
    return Case(name, dtype, operator, prepare)


def decoding(device: str) -> Iterator[Case]:
    for dtype in DTYPES[device]:
        for model, calls in DECODING[device].items():
            for batch, keys in calls:
                yield attention(model, batch, 1, keys, False, False, dtype)


def prefill(device: str) -> Iterator[Case]:
    for dtype in DTYPES[device]:
        for model, calls in PREFILL[device].items():
            for batch, length, *form in calls:
                yield attention(model, batch, length, length, *form, dtype)
