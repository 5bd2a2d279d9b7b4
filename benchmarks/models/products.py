"""Linear layers, whose weight is (n, k), and batches of products."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from models.cases import Case, Operator, Problem, Random

WEIGHTS = {
    "Llama 8B qkv": (6144, 4096),
    "Llama 8B key": (1024, 4096),
    "Llama 8B out": (4096, 4096),
    "Llama 8B up": (14336, 4096),
    "Llama 8B down": (4096, 14336),
    "Llama 1B qkv": (3072, 2048),
    "Llama 1B out": (2048, 2048),
    "Llama 1B up": (8192, 2048),
    "Llama 1B down": (2048, 8192),
    "Llama 1B words": (128256, 2048),
    "SmolLM2 qkv": (960, 576),
    "SmolLM2 gate and up": (3072, 576),
    "SmolLM2 down": (576, 1536),
    "SmolLM2 words": (49152, 576),
    "BERT out": (768, 768),
    "BERT up": (3072, 768),
    "BERT down": (768, 3072),
    "BERT words": (30522, 768),
}

# The rows that meet each weight.
FEW_ROWS = {
    "cuda": {
        "Llama 8B qkv": (1, 16),
        "Llama 8B key": (1, 32),
        "Llama 8B out": (1, 8, 64),
        "Llama 8B up": (1, 32),
        "Llama 8B down": (1, 4, 48),
        "Llama 1B qkv": (1, 24),
        "Llama 1B out": (2, 64),
        "Llama 1B up": (1, 16),
        "Llama 1B down": (1, 33),
        "Llama 1B words": (1, 8),
        "SmolLM2 qkv": (1, 16),
        "SmolLM2 gate and up": (1, 64),
        "SmolLM2 down": (1, 7),
        "SmolLM2 words": (1,),
        "BERT down": (40,),
        "BERT words": (20,),
    },
    "cpu": {
        "Llama 8B out": (1,),
        "Llama 1B qkv": (1, 8),
        "Llama 1B down": (1, 4),
        "SmolLM2 qkv": (1, 3),
        "SmolLM2 gate and up": (1, 8),
        "SmolLM2 down": (1, 2),
        "BERT up": (5,),
    },
}
MANY_ROWS = {
    "cuda": {
        "Llama 8B qkv": (200, 1500),
        "Llama 8B out": (128, 777, 4096),
        "Llama 8B up": (333, 2100),
        "Llama 8B down": (200, 1100),
        "Llama 1B qkv": (150, 3000),
        "Llama 1B up": (500,),
        "Llama 1B down": (260, 1900),
        "SmolLM2 qkv": (1000,),
        "SmolLM2 gate and up": (200, 4000),
        "SmolLM2 down": (600,),
        "BERT out": (384,),
        "BERT up": (1576,),
        "BERT down": (3100,),
        "BERT words": (300,),
    },
    "cpu": {
        "Llama 1B out": (200,),
        "SmolLM2 qkv": (33, 1000),
        "SmolLM2 gate and up": (512,),
        "SmolLM2 down": (150,),
        "BERT up": (128,),
        "BERT down": (333,),
    },
}
# The batch, m, n and k.
BATCHES = {
    "cuda": ((96, 197, 197, 64), (96, 197, 64, 197), (32, 500, 500, 128), (8, 1001, 777, 333)),
    "cpu": ((12, 197, 197, 64), (12, 197, 64, 197)),
}
DTYPES = {"cuda": ("bfloat16",), "cpu": ("float32", "bfloat16")}


def linear(layer: str, m: int, dtype: str) -> Case:
    n, k = WEIGHTS[layer]

    def prepare(random: Random) -> Problem:
        return Problem((random(m, k), random(n, k).T), {"torch": torch.mm}, 2 * m * n * k)

    return Case(f"{layer}, {m} by {n}x{k}", dtype, Operator.of("matmul", dtype=dtype), prepare)


def bmm(batch: int, m: int, n: int, k: int, dtype: str) -> Case:
    def prepare(random: Random) -> Problem:
        inputs = random(batch, m, k), random(batch, k, n)
        return Problem(inputs, {"torch": torch.bmm}, 2 * batch * m * n * k)

    name = f"bmm, {batch} of {m}x{k} by {k}x{n}"
    return Case(name, dtype, Operator.of("bmm", dtype=dtype), prepare)


def few_rows(device: str) -> Iterator[Case]:
    for dtype in DTYPES[device]:
        for layer, counts in FEW_ROWS[device].items():
            yield from (linear(layer, m, dtype) for m in counts)


def many_rows(device: str) -> Iterator[Case]:
    for dtype in DTYPES[device]:
        for layer, counts in MANY_ROWS[device].items():
            yield from (linear(layer, m, dtype) for m in counts)
        yield from (bmm(*sizes, dtype) for sizes in BATCHES[device])
