"""Generated kernels on the CPU, beside torch eager and `torch.compile`."""

from __future__ import annotations

import argparse
import functools
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from harness import Report, Target, compare, keep_freed_memory
from torch.nn import functional

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor, block_size
from ninetoothed._targets import cpu, triton

BLOCK = Symbol("BLOCK", constexpr=True)


def flat_arrangement(gate, up, out):
    return tuple(tensor.flatten().tile((1024,)) for tensor in (gate, up, out))


def swiglu_application(gate, up, out):
    wide = ntl.cast(gate, ntl.float32)
    out = wide * ntl.sigmoid(wide) * up


def softmax_arrangement(x, out, BLOCK=BLOCK):
    return x.tile((1, BLOCK)), out.tile((1, BLOCK))


def softmax_application(x, out):
    numerator = ntl.exp(x - ntl.max(x))
    out = numerator / ntl.sum(numerator)


def rms_norm_arrangement(x, weight, out, BLOCK=BLOCK):
    x, weight, out = (tensor.tile((1, BLOCK)) for tensor in (x, weight, out))
    return x, weight.expand((x.shape[0], -1)), out


def rms_norm_application(x, weight, out):
    out = x * ntl.rsqrt(ntl.sum(x * x) / x.source.shape[-1] + 1e-6) * weight


def matmul_arrangement(a, b, c, rows, columns, depth):
    c = c.tile((rows, columns))
    a = a.tile((rows, depth)).tile((1, -1)).expand((-1, c.shape[1]))
    b = b.tile((depth, columns)).tile((-1, 1)).expand((c.shape[0], -1))
    a.dtype, b.dtype = a.dtype.squeeze(0), b.dtype.squeeze(1)
    return a, b, c


def matmul_application(a, b, c):
    total = ntl.zeros(c.shape, dtype=ntl.float32)
    for k in range(a.shape[0]):
        total += ntl.dot(a[k], b[k])
    c = total


@dataclass(frozen=True)
class Case:
    name: str
    kernel: Callable[..., object]
    """It takes the inputs, and then the output."""
    reference: Callable[..., torch.Tensor]
    inputs: tuple[torch.Tensor, ...]
    target: float | None = None


def swiglu(name: str, gate: torch.Tensor, up: torch.Tensor, target: float | None) -> Case:
    tensors = [Tensor(gate.ndim) for _ in range(3)]
    kernel = ninetoothed.make(flat_arrangement, swiglu_application, tensors)
    return Case(f"SwiGLU {name}", kernel, lambda a, b: functional.silu(a) * b, (gate, up), target)


def softmax(rows: int, columns: int) -> Case:
    tensors = Tensor(2, other=float("-inf")), Tensor(2)
    kernel = ninetoothed.make(softmax_arrangement, softmax_application, tensors)
    kernel = functools.partial(kernel, BLOCK=1 << (columns - 1).bit_length())
    inputs = (torch.randn(rows, columns),)
    return Case(f"softmax {rows}x{columns}", kernel, lambda x: x.softmax(1), inputs, 1.0)


def rms_norm() -> Case:
    def reference(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        return functional.rms_norm(x, x.shape[1:], weight[0], 1e-6)

    kernel = ninetoothed.make(
        rms_norm_arrangement, rms_norm_application, [Tensor(2) for _ in range(3)]
    )
    inputs = torch.randn(4096, 1024), torch.randn(1, 1024)
    return Case("RMS norm 4096x1024", functools.partial(kernel, BLOCK=1024), reference, inputs, 1.5)


def matmul(name: str, b: torch.Tensor, blocks: tuple[object, ...], target: float | None) -> Case:
    def arrangement(a, b, c):
        return matmul_arrangement(a, b, c, *blocks)

    kernel = ninetoothed.make(arrangement, matmul_application, [Tensor(2) for _ in range(3)])
    return Case(
        f"matmul 1024, {name}", kernel, lambda a, b: a @ b, (torch.randn(1024, 1024), b), target
    )


def cases() -> Iterator[Case]:
    yield swiglu("4M, f32", *torch.randn(2, 1 << 22), 1.5)
    yield swiglu("4M, bf16", *torch.randn(2, 1 << 22).bfloat16(), 1.2)
    yield swiglu("(16,64,64,65), f32", *torch.randn(2, 16, 64, 64, 65), 1.5)
    yield swiglu("on halves of 2048x4096, f32", *torch.randn(2048, 4096).chunk(2, 1), 1.5)
    gate, up = torch.randn(2, 2048, 2048)
    yield swiglu("2048x2048, up transposed, f32", gate, up.T, None)
    yield swiglu("2048x2048, up a column, f32", gate, up[:, :1].clone().expand_as(gate), None)
    yield softmax(4096, 1024)
    yield softmax(2048, 1025)
    yield rms_norm()
    square = torch.randn(1024, 1024)
    yield matmul("default blocks", square, (block_size(), block_size(), block_size()), 0.75)
    yield matmul("128x128x64", square, (128, 128, 64), 0.75)
    yield matmul("128x128x64, b transposed", square.T, (128, 128, 64), 0.75)


def measure(threads: int, with_compile: bool) -> Report:
    torch.set_num_threads(threads)
    torch.compiler.reset()
    columns = ["Ours, ms", "Eager, ms", "Compiled, ms", "Times compiled", "Times eager"]
    report = Report(f"{threads} thread{'s' * (threads > 1)}", columns)
    for case in cases():
        expected = case.reference(*(tensor.double() for tensor in case.inputs))
        out = torch.full_like(expected, torch.nan, dtype=case.inputs[0].dtype)
        contenders = {
            "ours": functools.partial(case.kernel, *case.inputs, out),
            "eager": functools.partial(case.reference, *case.inputs),
        }
        if with_compile:
            compiled = torch.compile(case.reference, dynamic=False)
            contenders["compiled"] = functools.partial(compiled, *case.inputs)
        contenders["ours"]()
        tolerance = 4 * torch.finfo(out.dtype).eps + 1e-5
        floor = tolerance * expected.abs().mean().item()
        torch.testing.assert_close(out.double(), expected, rtol=tolerance, atol=floor)
        times = {name: 1000 * seconds for name, seconds in compare(contenders).items()}
        ours, eager, peer = times["ours"], times["eager"], times.get("compiled")
        figures = [ours, eager, peer, peer and peer / ours, eager / ours]
        report.add(case.name, figures, Target(at_least=case.target))
    return report


def first_call() -> Report:
    """From `make` to the first result, with Triton imported and an empty cache."""
    triton.preload()
    gate, up, out = torch.randn(3, 1000)
    usual = dict(os.environ)
    with tempfile.TemporaryDirectory() as os.environ["NINETOOTHED_CACHE_DIR"]:
        start = time.perf_counter()
        swiglu("", gate, up, None).kernel(gate, up, out)
        seconds = time.perf_counter() - start
    os.environ.clear()
    os.environ.update(usual)
    report = Report("The first call", ["Seconds"])
    report.add("SwiGLU", [seconds], Target(at_most=1.5))
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out")
    arguments = parser.parse_args()

    keep_freed_memory()
    torch.manual_seed(0)
    print(f"{cpu.host_level()}, torch {torch.__version__}\n")
    first_call().show()
    for threads in arguments.threads:
        measure(threads, not arguments.no_compile).show()


if __name__ == "__main__":
    main()
