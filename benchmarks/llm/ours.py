"""Running what the example built: its program, or its operators from Python."""

from __future__ import annotations

import os
import random
import subprocess
from dataclasses import dataclass
from pathlib import Path

import torch
from convert import DTYPES, PAGE_SIZE, Config
from run import FOLDER

import ninetoothed

__all__ = ["FOLDER", "Built", "Operators"]


@dataclass(frozen=True)
class Built:
    config: Config
    device: str
    program: Path
    weights: Path

    def speeds(self, prompt: int, new: int, threads: int = 1) -> tuple[float, float]:
        """Tokens a second, in a random prompt and after it."""
        tokens = random.Random(0).choices(range(self.config.sizes["words"]), k=prompt)
        output = subprocess.check_output(
            [self.program, self.weights, self.device, str(new), "0", "1", "0", "0"],
            input=" ".join(map(str, tokens)),
            env={**os.environ, "OMP_NUM_THREADS": str(threads)},
            text=True,
        )
        prefill, decode = map(float, output.split()[-2:])
        return prefill, decode


class Operators:
    """The steps of main.cpp, for a caller that wants the logits."""

    def __init__(self, built: Built, length: int) -> None:
        self.library = ninetoothed.load(built.program.with_name("liboperators.so"))
        self.config, self.weights = built.config, {}
        path = built.weights / "weights.bin"
        data = torch.from_file(str(path), size=path.stat().st_size, dtype=torch.uint8)
        data = data.to(built.device)
        dtypes = {number: getattr(torch, name) for name, number in DTYPES.items()}
        for line in (built.weights / "index.txt").read_text().splitlines()[1:]:
            name, *numbers = line.split()
            offset, dtype, _, *shape = map(int, numbers)
            size = torch.Size(shape).numel() * dtypes[dtype].itemsize
            self.weights[name] = data[offset : offset + size].view(dtypes[dtype]).view(shape)

        sizes, pages = built.config.sizes, -(-length // PAGE_SIZE)
        shape = built.config.layers, 2, pages, sizes["key_heads"], PAGE_SIZE, sizes["head_size"]
        self.caches = data.new_zeros(shape, dtype=torch.bfloat16)
        self.page_table = torch.arange(pages, dtype=torch.int32, device=built.device)[None]

    def run_layers(self, text: torch.Tensor, cached: torch.Tensor, count: int) -> torch.Tensor:
        weights = self.weights
        x = text.new_empty((count, self.config.sizes["width"]), dtype=torch.float32)
        positions, slots, starts, lengths = map(text.new_empty, (count, count, 2, 1))
        inputs = text, cached, self.page_table, weights["table"]
        self.library.embed(*inputs, x, positions, slots, starts, lengths)
        shared = positions, slots, self.page_table, starts, lengths, weights["cos"], weights["sin"]
        for i, caches in enumerate(self.caches):
            own = {x.partition(".")[2]: y for x, y in weights.items() if x.startswith(f"{i}.")}
            self.library.layer(x, *shared, *caches, **own)
        return x

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        logits = x.new_empty((len(x), self.config.sizes["words"]))
        for row, output in zip(x.split(1), logits.split(1), strict=True):
            self.library.predict(row, self.weights["last_gain"], self.weights["output"], output)
        return logits
