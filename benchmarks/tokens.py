"""The kernels that look up, store, choose and copy, as CMake builds them, beside torch.

    python benchmarks/tokens.py --device cpu

On a GPU both sides are replayed in CUDA graphs. Each result is checked first.
"""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import models
import torch
from harness import Report, compare, cuda_graph_clock, keep_freed_memory, wall_clock
from models import Case, Operator

# The name, the operator, its arguments, the same work in torch, and whether the two agree.
Race = tuple[str, Operator, tuple, Callable[[], object], Callable[[], bool]]


def giving(name: str, operator: Operator, inputs: tuple, peer: Callable[[], torch.Tensor]) -> Race:
    expected = peer()
    dtype = expected.dtype if expected.is_floating_point() else torch.int32
    output = torch.full(expected.shape, -1, dtype=dtype, device=expected.device)
    # A float32 running sum may pass `uniform` a word or two away from where an exact one does.
    least = 0.8 if operator.kernel == "sample" else 1
    return name, operator, (*inputs, output), peer, lambda: share(output == expected) >= least


def share(flags: torch.Tensor) -> float:
    return flags.double().mean().item()


def sample(logits, uniform, temperature, top_k, top_p):
    if top_k:
        values, order = (logits / temperature).topk(top_k)
    elif top_p < 1:
        values, order = (logits / temperature).sort(descending=True)
    else:
        return ((logits / temperature).softmax(1).cumsum(1) <= uniform[:, None]).sum(1)
    shares = values.softmax(1)
    shares = shares * (shares.cumsum(1) - shares < top_p)
    running = torch.zeros_like(logits).scatter(1, order, shares).cumsum(1)
    return (running <= uniform[:, None] * running[:, -1:]).sum(1)


def appending(tokens: int) -> Race:
    new = torch.randn(2, tokens, 8, 128).bfloat16()
    ours, theirs = torch.zeros(2, 2, 512, 16, 8, 128, dtype=torch.bfloat16)
    slots = torch.randperm(512 * 16)[:tokens]

    def peer() -> None:
        for cache, rows in zip(theirs, new, strict=True):
            cache.flatten(0, 1).index_copy_(0, slots, rows)

    peer()
    operator, arguments = Operator.of("append_cache", dtype="bfloat16"), (*new, slots.int(), *ours)
    name = f"append_cache, {tokens} of 8 by 128"
    return name, operator, arguments, peer, lambda: torch.equal(ours, theirs)


def races() -> Iterator[Race]:
    table = torch.randn(16384, 2048).bfloat16()
    for tokens in 1, 2000:
        indices = torch.randint(len(table), (tokens,), dtype=torch.int32)
        operator = Operator.of("embedding", dtype="bfloat16")
        peer = partial(torch.embedding, table, indices)
        yield giving(f"embedding, {tokens} of 2048", operator, (indices, table), peer)
        yield appending(tokens)

    for rows, words in (1, 128256), (32, 49152):
        logits, uniform = torch.randn(rows, words) * 3, torch.rand(rows)
        operator, peer = Operator.of("argmax", dtype="float32"), partial(logits.argmax, 1)
        yield giving(f"argmax, {rows} of {words}", operator, (logits,), peer)
        for top_k, top_p in (0, 1.0), (40, 0.95), (0, 0.9):
            inputs = logits, uniform, 0.8, top_k, top_p
            name = f"sample, {rows} of {words}, top_k {top_k}, top_p {top_p}"
            operator = Operator.of("sample", dtype="float32")
            yield giving(name, operator, inputs, partial(sample, *inputs))

    operator = Operator.of("copy", ndim=2, dtype="float32", output_dtype="bfloat16")
    matrix = torch.randn(3000, 2048)
    for name, input in ("copy", matrix), ("copy, transposed", matrix.T):
        peer = partial(input.to, torch.bfloat16, memory_format=torch.contiguous_format)
        yield giving(f"{name}, 6M to bfloat16", operator, (input,), peer)


def prepare(device: str, folder: Path) -> list[tuple[str, dict[str, Callable[[], object]]]]:
    torch.manual_seed(0)
    with torch.device(device):
        every = list(races())
    cases = [Case(name, "", operator, print) for name, operator, *_ in every]
    library, prepared = models.build(cases, device, folder), []
    for name, operator, arguments, peer, is_right in every:
        ours = partial(library.load(operator), *arguments)
        ours()
        assert is_right(), f"{name}: the results differ"
        prepared.append((name, {"ours": ours, "torch": peer}))
    return prepared


def measure(prepared: list[tuple[str, dict[str, Callable[[], object]]]], device: str) -> None:
    keep_freed_memory()
    report = Report(f"On {device}", ["Ours, µs", "torch, µs", "Times torch"])
    clock = cuda_graph_clock() if device == "cuda" else wall_clock
    for name, contenders in prepared:
        ours, theirs = compare(contenders, rounds=5, sample_seconds=0.001, clock=clock).values()
        report.add(name, [ours * 1e6, theirs * 1e6, theirs / ours])
    report.show()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--build-folder", type=Path, help="keep the build here, for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        measure(prepare(options.device, options.build_folder or Path(temporary)), options.device)
