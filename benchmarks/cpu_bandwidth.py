"""A linear layer with few rows on the CPU, beside a C loop that only reads the same weights.

The weights of many layers are read in turn, so that none stays in a cache.
"""

from __future__ import annotations

import ctypes
import functools
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from harness import Report, compare

import ninetoothed
from ninetoothed.kernels import linear

BYTES = 256 << 20
WEIGHTS = (576, 576), (3072, 576), (2048, 8192)
ROWS = 1, 4, 8

# Processors differ in how many streams, and how much prefetching, they do best with.
READ = """
typedef long Line __attribute__((vector_size(64)));

long read_all(const Line *lines, long count, long streams, long ahead) {
    long found = 0;
    const long chunk = 4096, length = chunk / streams;
#pragma omp parallel for reduction(| : found)
    for (long start = 0; start < count - chunk + 1; start += chunk) {
        for (long i = start; i < start + length; ++i) {
            for (long line = i; line < start + chunk; line += length) {
                found |= lines[line][0];
                if (ahead) __builtin_prefetch(lines + line + ahead);
            }
        }
    }
    return found;
}
"""


def readers(memory: torch.Tensor) -> dict[str, Callable[[], object]]:
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "read.so")
        command = [
            os.environ.get("CC", "cc"),
            "-O2",
            "-fopenmp",
            "-shared",
            "-fPIC",
            "-x",
            "c",
            "-",
        ]
        subprocess.run([*command, "-o", library], input=READ, text=True, check=True)
        read_all = ctypes.CDLL(str(library)).read_all
    read_all.argtypes = [ctypes.c_void_p, *[ctypes.c_long] * 3]
    return {
        f"read {streams} {ahead}": functools.partial(
            read_all, memory.data_ptr(), memory.nbytes // 64, streams, ahead
        )
        for streams, ahead in ((1, 32), (4, 0), (4, 16))
    }


def run_all(layer: Callable[..., None], input: torch.Tensor, weights: list, output: torch.Tensor):
    for weight in weights:
        layer(input, weight, output)


def main() -> None:
    columns = ["Reading, GB/s", *(f"{rows} row{'s' * (rows > 1)}, %" for rows in ROWS)]
    report = Report(f"The share of memory's speed, on {torch.get_num_threads()} threads", columns)
    for name in ("float32", "bfloat16"):
        dtype, layer = getattr(torch, name), ninetoothed.make(*linear.premake(name))
        memory = torch.randn(1 << 20).to(dtype).repeat((BYTES >> 20) // dtype.itemsize)
        reading = readers(memory)
        for n, k in WEIGHTS:
            weights = list(memory[: len(memory) // (n * k) * n * k].view(-1, n, k))
            contenders = dict(reading)
            for rows in ROWS:
                input, output = torch.randn(rows, k).to(dtype), torch.empty(rows, n, dtype=dtype)
                layer(input, weights[0], output)
                expected = (input.float() @ weights[0].float().T).to(dtype)
                torch.testing.assert_close(output, expected, atol=0.01, rtol=0.01)
                contenders[str(rows)] = functools.partial(run_all, layer, input, weights, output)
            seconds = compare(contenders, rounds=5)
            fastest = memory.nbytes / min(seconds[each] for each in reading)
            speeds = (weights[0].nbytes * len(weights) / seconds[str(rows)] for rows in ROWS)
            report.add(f"{n}x{k}, {name}", [fastest / 1e9, *(100 * x / fastest for x in speeds)])
    report.show()


if __name__ == "__main__":
    main()
