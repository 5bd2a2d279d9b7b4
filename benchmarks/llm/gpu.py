"""A decoding step at 1,024 keys, with random bfloat16 weights, beside torch in a CUDA graph.

Ours is the example's whole program, by the wall clock. torch's is the replay of its graph alone.
"""

from __future__ import annotations

import statistics
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import run
import torch
from convert import PAGE_SIZE, Config, convert
from harness import Report, Target, capture_graph, cuda_clock
from ml_dtypes import bfloat16
from torch.nn import functional

from llm.ours import Built

KEYS, NEW = 1024, 128

# Layers; words, width, hidden, heads, key heads and head size; and the target.
SHAPES = {
    "SmolLM2-135M": (30, (49152, 576, 1536, 9, 3, 64), 1.8),
    "Llama-3.2-1B": (16, (128256, 2048, 8192, 32, 8, 64), 1.3),
    "Llama-3-8B": (32, (128256, 4096, 14336, 32, 8, 128), 1.15),
}


def config_of(shape: str) -> Config:
    layers, numbers, _ = SHAPES[shape]
    names = "words", "width", "hidden", "heads", "key_heads", "head_size"
    sizes = dict(zip(names, numbers, strict=True), page_size=PAGE_SIZE, epsilon=1e-5)
    return Config(sizes, layers, 2 * KEYS, True, {"rope_theta": 5e5}, [])


class RandomCheckpoint:
    """Its matrices repeat the same numbers, which is quick and changes no time."""

    numbers = (np.random.default_rng(0).standard_normal(1_000_003) / 50).astype(bfloat16)

    def read(self, name: str, *shape: int) -> np.ndarray:
        if len(shape) == 1:
            return np.full(shape, not name.endswith("bias"), bfloat16)
        if len(self.numbers) < np.prod(shape):
            self.numbers = np.resize(self.numbers, np.prod(shape))
        return self.numbers[: np.prod(shape)].reshape(shape)


def torch_layer(x, cos, sin, position, keys, values, first_gain, qkv, out, gain, gate_up, down):
    key_heads, head_size = keys.shape[1], keys.shape[3]
    every = functional.linear(functional.rms_norm(x, x.shape[1:], first_gain, 1e-5), qkv)
    every = every.view(1, -1, 1, head_size)
    first, second = every[:, :-key_heads].chunk(2, -1)
    rotated = torch.cat([first * cos - second * sin, first * sin + second * cos], -1)
    keys.index_copy_(2, position, rotated[:, -key_heads:])
    values.index_copy_(2, position, every[:, -key_heads:])
    query = rotated[:, :-key_heads]
    attended = functional.scaled_dot_product_attention(query, keys, values, enable_gqa=True)
    x = x + functional.linear(attended.view(1, -1), out)
    normed = functional.rms_norm(x, x.shape[1:], gain, 1e-5)
    gate, up = functional.linear(normed, gate_up).chunk(2, -1)
    return x + functional.linear(functional.silu(gate) * up, down)


def torch_choose(x, gain, table):
    return functional.linear(functional.rms_norm(x, x.shape[1:], gain, 1e-5), table).argmax(1)


def torch_step(config: Config, device: str = "cuda") -> Callable[[], None]:
    """One layer is compiled, and serves for all."""
    words, width, hidden, heads, key_heads, head_size, *_ = config.sizes.values()

    def random(*shape: int) -> torch.Tensor:
        return torch.randn(shape, device=device, dtype=torch.bfloat16) / 50

    cache, queries = (1, key_heads, KEYS, head_size), heads * head_size
    shapes = (
        *(cache, cache, (width,), (queries + 2 * key_heads * head_size, width), (width, queries)),
        *((width,), (2 * hidden, width), (width, hidden)),
    )
    layers = [[random(*shape) for shape in shapes] for _ in range(config.layers)]
    table, gain, angles = random(words, width), random(width), random(2, head_size // 2)
    word, position = torch.tensor([[1], [KEYS - 1]], device=device).unbind()
    layer, choose = (torch.compile(each, dynamic=False) for each in (torch_layer, torch_choose))

    def step() -> None:
        x = table[word]
        for weights in layers:
            x = layer(x, *angles, position, *weights)
        word.copy_(choose(x, gain, table))

    step()
    return step


def compare(shapes: Sequence[str], folder: Path, rounds: int) -> None:
    title = f"Microseconds for a step, on {torch.cuda.get_device_name()}"
    report = Report(title, ["Ours, prompt tokens a second", "Ours", "torch.compile", "Ratio"])
    for shape in shapes:
        config = config_of(shape)
        program, step = run.build(config, "bf16", "cuda", folder), torch_step(config)
        replay = capture_graph(step)
        with tempfile.TemporaryDirectory(dir=folder) as weights:
            convert(RandomCheckpoint(), config, "bf16", "cuda", Path(weights))
            built = Built(config, "cuda", program, Path(weights))
            samples = [
                (*built.speeds(KEYS - NEW // 2, NEW + 1), cuda_clock(replay, NEW) / NEW)
                for _ in range(rounds)
            ]
        prefill, decode, theirs = map(statistics.median, zip(*samples, strict=True))
        figures = prefill, 1e6 / decode, 1e6 * theirs, theirs * decode
        report.add(shape, figures, Target(at_least=SHAPES[shape][2]))
    report.show()
