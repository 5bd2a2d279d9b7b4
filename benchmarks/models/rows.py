"""Norms and softmax, from very short rows to very long ones, and GELU."""

from __future__ import annotations

from collections.abc import Iterator

import torch
from torch.nn import functional

from models.cases import Case, Operator, Problem, Random
from models.products import DTYPES

EPSILON = 1e-5

# The number of rows, and their length. "Columns" are the rows of a transposed matrix.
SHAPES = {
    "cuda": {
        "rms_norm": (
            (1, 4096),
            (64, 2048),
            (2000, 576),
            (4096, 4096),
            (131072, 128),
            (300000, 64),
            (8, 65536),
        ),
        "layer_norm": (
            (1, 768),
            (6304, 768),
            (4096, 1023),
            (8192, 4099),
            (200000, 96),
            (300000, 16),
            (32, 150000),
        ),
        "softmax": (
            (1, 128256),
            (4, 150000),
            (64, 49152),
            (512, 30522),
            (32, 4100),
            (18912, 197),
            (49152, 512),
            (4096, 64),
            (300000, 8),
        ),
        "softmax along columns": ((4096, 4096), (65536, 21), (768, 1000), (64, 30000)),
        "gelu": ((1, 3072), (6304, 3072)),
    },
    "cpu": {
        "rms_norm": ((1, 4096), (512, 576), (256, 4096), (16384, 64)),
        "layer_norm": ((1, 768), (1024, 768), (512, 1023), (50000, 16), (4, 150000)),
        "softmax": ((1, 128256), (8, 49152), (2364, 197), (2048, 512), (100000, 8)),
        "softmax along columns": ((1024, 1024), (16384, 21)),
        "gelu": ((1, 3072), (384, 3072)),
    },
}


def rms_norm(input: torch.Tensor, weight: torch.Tensor, epsilon: float) -> torch.Tensor:
    return functional.rms_norm(input, weight.shape, weight, epsilon)


def layer_norm(
    input: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, epsilon: float
) -> torch.Tensor:
    return functional.layer_norm(input, weight.shape, weight, bias, epsilon)


# Torch's function, and how many vectors it takes.
FUNCTIONS = {
    "rms_norm": (rms_norm, 1),
    "layer_norm": (layer_norm, 2),
    "softmax": (lambda input: input.softmax(1), 0),
    "softmax along columns": (lambda input: input.T.softmax(0).T, 0),
    "gelu": (functional.gelu, 0),
}


def case(kind: str, count: int, length: int, dtype: str) -> Case:
    function, vectors = FUNCTIONS[kind]

    def prepare(random: Random) -> Problem:
        input = random(length, count).T if kind.endswith("columns") else random(count, length)
        rest = [*(random(length) for _ in range(vectors)), EPSILON] if vectors else []
        return Problem((input, *rest), {"torch": function})

    operator = Operator.of(kind.split()[0], ndim=2, dtype=dtype)
    return Case(f"{kind}, {count} of {length}", dtype, operator, prepare)


def cases(device: str) -> Iterator[Case]:
    for dtype in DTYPES[device]:
        for kind, shapes in SHAPES[device].items():
            yield from (case(kind, *shape, dtype) for shape in shapes)
