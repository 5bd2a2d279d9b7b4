"""The kernel library on the GPU, in float16, beside torch eager and `torch.compile`.

    python benchmarks/gpu_kernels.py --json results.json --chart results.png

With `--redraw` it only reads the JSON, and needs no GPU.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
import triton
from harness import Contender, Report, Target, build_project, compare, cuda_graph_clock
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Tensor, kernels

OURS, EAGER, COMPILED = "NineToothed", "torch", "torch.compile"
COPY, FLASH, CUDNN = "copy", "FlashAttention", "cuDNN"

ROWS = 16384
EPSILON = 1e-5
MATMUL_PROJECT = """
cmake_minimum_required(VERSION 3.24)
project(Matmul LANGUAGES C)
find_package(NineToothed REQUIRED)
ninetoothed_add_operator(matmul MODULE ninetoothed.kernels.matmul GRID dtype=float16 BACKENDS cuda)
"""


@dataclass(frozen=True)
class Result:
    section: str
    case: str
    rates: dict[str, float]
    """For each contender, in the section's unit."""
    target: float | None
    """The least that our rate may be, as a multiple of the yardstick's."""


# Each section's unit, and the yardstick that its targets refer to.
SECTIONS = {
    "Memory-bound kernels": ("GB/s", COPY),
    "Matrix products": ("TFLOP/s", EAGER),
    "Attention": ("TFLOP/s", FLASH),
}


def random(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.float16)


def race(
    kernel: Callable[..., None],
    function: Callable[..., torch.Tensor],
    inputs: Sequence[Any],
    others: Mapping[str, Contender] | None = None,
) -> dict[str, float]:
    """Check our kernel against torch, and return the seconds of each contender."""
    expected = function(*inputs)
    output = torch.full_like(expected, float("nan"))
    kernel(*inputs, output)
    error = (output.float() - expected.float()).norm() / expected.float().norm()
    if not error < 2e-3:
        sys.exit(f"{function.__name__} is wrong: its relative error is {error:g}")
    torch.compiler.reset()
    compiled = torch.compile(function, dynamic=False)
    contenders = {
        OURS: lambda: kernel(*inputs, output),
        EAGER: lambda: function(*inputs),
        COMPILED: lambda: compiled(*inputs),
        **(others or {}),
    }
    return compare(contenders, rounds=15, clock=cuda_graph_clock())


def one_block_softmax(input, output):
    powers = ntl.exp(input - ntl.max(input))
    output = powers / ntl.sum(powers)


def premake_one_block_softmax(length: int) -> tuple[Any, ...]:
    """As users most often write it: each row is one block."""
    tensors = Tensor(2, other=float("-inf")), Tensor(2)
    return lambda *x: [each.tile((1, length)) for each in x], one_block_softmax, tensors


def memory_bound() -> Iterator[Result]:
    source, destination = random(ROWS, 4096), random(ROWS, 4096)
    copy = {COPY: lambda: destination.copy_(source)}

    def measure(case: str, passes: int, target: float | None, *entry: Any) -> Result:
        seconds = race(ninetoothed.make(*entry[0]), *entry[1:], copy)
        moved = dict.fromkeys(seconds, passes * entry[-1][0].nbytes) | {COPY: 2 * source.nbytes}
        rates = {name: moved[name] / seconds[name] / 1e9 for name in seconds}
        return Result("Memory-bound kernels", case, rates, target)

    def swiglu(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
        return functional.silu(gate) * up

    def softmax(input: torch.Tensor) -> torch.Tensor:
        return input.softmax(-1)

    def rms_norm(input: torch.Tensor, *rest: Any) -> torch.Tensor:
        return functional.rms_norm(input, input.shape[-1:], *rest)

    def layer_norm(input: torch.Tensor, *rest: Any) -> torch.Tensor:
        return functional.layer_norm(input, input.shape[-1:], *rest)

    inputs = random(127, 511, 1031), random(127, 511, 1031)
    yield measure("SwiGLU 127x511x1031", 3, 0.9, kernels.swiglu.premake(3), swiglu, inputs)
    gate = random(8192, 8192)
    for name, passes, up in (
        ("transposed", 3, random(8192, 8192).T),
        ("a column", 2, random(8192, 1).expand_as(gate)),
    ):
        entry = kernels.swiglu.premake(2), swiglu, (gate, up)
        yield measure(f"SwiGLU 8192x8192, up {name}", passes, 0.9, *entry)
    for name, target, premake, function, vectors in (
        ("softmax", 0.88, lambda _: kernels.softmax.premake(2), softmax, 0),
        ("one-block softmax", 0.88, premake_one_block_softmax, softmax, 0),
        ("RMS norm", 0.88, lambda _: kernels.rms_norm.premake(2), rms_norm, 1),
        ("layer norm", None, lambda _: kernels.layer_norm.premake(2), layer_norm, 2),
    ):
        for length in 4096, 4099:
            rest = [*(random(length) for _ in range(vectors)), EPSILON] if vectors else []
            entry = premake(length), function, [random(ROWS, length), *rest]
            yield measure(f"{name} {ROWS}x{length}", 2, target, *entry)


def built_matmul(architecture: str) -> Callable[..., None]:
    """What one line of CMake gives: the same kernel, compiled ahead of time."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "CMakeLists.txt").write_text(MATMUL_PROJECT)
        build_project(folder, folder / "build", architecture)
        return ninetoothed.load(folder / "build" / "libmatmul.so").matmul


def matrix_products() -> Iterator[Result]:
    # With block sizes given, the kernel has no shortcuts.
    untuned = ninetoothed.make(*kernels.matmul.premake("fp16", 128, 128, 64))
    for name, kernel in ("matmul", built_matmul("native")), ("untuned matmul", untuned):
        for size in 2048, 4096, 8192:
            seconds = race(kernel, torch.mm, (random(size, size), random(size, size)))
            rates = {each: 2 * size**3 / seconds[each] / 1e12 for each in seconds}
            yield Result("Matrix products", f"{name} {size}", rates, 0.97)


def plain_attention(query, key, value, scale, output):
    """As written for the original: the query is scaled first, and every block is masked."""
    scaled = (query * scale * 1.4426950408889634).to(query.dtype)
    total = ntl.zeros(output.shape, ntl.float32)
    weight = ntl.zeros(output.shape[:1], ntl.float32)
    largest = ntl.full(output.shape[:1], float("-inf"), ntl.float32)
    for i in range(key.shape[0]):
        scores = ntl.dot(scaled, ntl.trans(key[i]))
        scores = ntl.where(key[i].offsets(2) < key.source.shape[2], scores, float("-inf"))
        new_largest = ntl.maximum(largest, ntl.max(scores, 1))
        powers = ntl.exp2(scores - new_largest[:, None])
        decay = ntl.exp2(largest - new_largest)
        total = total * decay[:, None] + ntl.dot(powers.to(value[i].dtype), value[i])
        weight = weight * decay + ntl.sum(powers, 1)
        largest = new_largest
    output = total / weight[:, None]


def attention(name: str, target: float | None, causal: bool = False, body: Any = None) -> Result:
    batch, heads, length, size = shape = 4, 32, 4096, 128
    inputs = (*(random(*shape) for _ in range(3)), size**-0.5)

    def attend(query: Any, key: Any, value: Any, scale: float) -> torch.Tensor:
        return functional.scaled_dot_product_attention(
            query, key, value, is_causal=causal, scale=scale
        )

    def attend_with(backend: SDPBackend) -> torch.Tensor:
        with sdpa_kernel(backend):
            return attend(*inputs)

    others = {
        FLASH: lambda: attend_with(SDPBackend.FLASH_ATTENTION),
        CUDNN: lambda: attend_with(SDPBackend.CUDNN_ATTENTION),
    }
    arrangement, application, tensors = kernels.attention.premake("fp16", size, causal)
    kernel = ninetoothed.make(arrangement, body or application, tensors)
    seconds = race(kernel, attend, inputs, others)
    operations = (2 if causal else 4) * batch * heads * length**2 * size
    rates = {each: operations / seconds[each] / 1e12 for each in seconds}
    return Result("Attention", f"{name} {'x'.join(map(str, shape))}", rates, target)


def show(results: Sequence[Result]) -> list[str]:
    """Print the tables, and return the cases that miss their targets."""
    missed = []
    for section, (unit, yardstick) in SECTIONS.items():
        rows = [result for result in results if result.section == section]
        report = Report(f"{section}, {unit}", [*rows[0].rates, f"Times {yardstick}"])
        for row in rows:
            figures = [*row.rates.values(), row.rates[OURS] / row.rates[yardstick]]
            report.add(row.case, figures, Target(at_least=row.target) if row.target else None)
        report.show()
        missed += report.missed
    return missed


def draw(results: Sequence[Result], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    colors = {OURS: "#1f6feb", EAGER: "#8c959f", COMPILED: "#d0d7de", FLASH: "#e3b341"}
    sections = {name: [x for x in results if x.section == name] for name in SECTIONS}
    figure = Figure(figsize=(8.5, 0.48 * len(results) + 2), layout="constrained")
    panels = figure.subplots(len(sections), height_ratios=[len(x) for x in sections.values()])
    bars, backing = {}, {"facecolor": "white", "edgecolor": "none", "pad": 0}
    for panel, (section, rows) in zip(panels, sections.items(), strict=True):
        names = [name for name in colors if name in rows[0].rates]
        height = 0.84 / len(names)
        for place, name in enumerate(names):
            centers = [row + (place + 0.5) * height - 0.42 for row in range(len(rows))]
            widths = [row.rates[name] for row in rows]
            bars[name] = panel.barh(centers, widths, height, color=colors[name])
            panel.bar_label(bars[name], fmt="%.0f", padding=2, fontsize=6.5, bbox=backing)
        if COPY in rows[0].rates:
            copy = max(row.rates[COPY] for row in rows)
            bars["device copy"] = panel.axvline(copy, color="black", linestyle=":", linewidth=1)
        panel.set_yticks(range(len(rows)), [row.case for row in rows], fontsize=9)
        panel.set_ylim(len(rows) - 0.5, -0.5)
        panel.set_title(f"{section}, {SECTIONS[section][0]}", loc="left", fontsize=10)
        panel.margins(x=0.07)
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(bars.values(), bars, loc="outside lower center", ncols=len(bars), frameon=False)
    figure.suptitle(title, fontsize=11)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--json", type=Path, help="where to keep the figures")
    parser.add_argument("--chart", type=Path, help="where to draw them")
    parser.add_argument("--redraw", action="store_true", help="read --json, and measure nothing")
    options = parser.parse_args()
    if options.redraw and not options.json:
        parser.error("--redraw needs --json")
    if options.redraw:
        saved = json.loads(options.json.read_text())
        title, results = saved["title"], [Result(**each) for each in saved["results"]]
    elif not torch.cuda.is_available():
        sys.exit("This benchmark needs an NVIDIA GPU.")
    else:
        torch.manual_seed(0)
        versions = f"torch {torch.__version__}, Triton {triton.__version__}"
        title = f"{torch.cuda.get_device_name()}, float16, {versions}"
        results = [
            *memory_bound(),
            *matrix_products(),
            attention("attention", 1.5),
            attention("causal attention", None, causal=True),
            attention("plain attention", None, body=plain_attention),
        ]
        if options.json:
            saved = {"version": 1, "title": title, "results": list(map(asdict, results))}
            options.json.write_text(json.dumps(saved, indent=1) + "\n")
    print(title)
    missed = show(results)
    if options.chart:
        draw(results, title, options.chart)
    sys.exit(f"Missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
