"""The binary operators on the CPU and the GPU, beside torch and NumPy."""

from __future__ import annotations

import argparse
import ctypes
import functools
import os
import shlex
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import binary_gpu
import numpy as np
import torch
from binary_gpu import TORCH_NAMES
from harness import Report, Target, compare

from ninetoothed import _native, binary
from ninetoothed._dtypes import find_data_type

SIDE = 4096
PACKAGE = Path(_native.__file__).parent
RUNTIME = next((PACKAGE / "lib").glob("libninetoothed.so.*"))

Case = tuple[str, torch.Tensor, torch.Tensor]


def random(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """From 1 to 7, where every operator is defined."""
    return torch.empty(shape).uniform_(1, 7).to(dtype)


def large_cases() -> Iterator[Case]:
    a, b, half = random(SIDE, SIDE), random(SIDE, SIDE), torch.float16
    yield "contiguous f32", a, b
    yield "contiguous f16, 4096x8192", torch.cat([a, b], 1).to(half), torch.cat([b, a], 1).to(half)
    yield "f32 with a row", a, random(SIDE)
    yield "f32 with a transposed input", a, b.T
    yield "f32 (4M,3) with (3)", a.view(-1)[: 3 << 22].view(-1, 3), random(3)
    yield "f32 with f16", a, b.to(half)


def layout_cases() -> Iterator[Case]:
    half = torch.float16
    for side in (2047, 256):
        wide = random(side, 2 * side)
        a, b = wide[:, :side].contiguous(), wide[:, side:].contiguous()
        yield f"f32 {side}, with a column", a, random(side, 1)
        yield f"f32 {side}, the halves of a matrix", wide[:, :side], wide[:, side:]
        yield f"f32 {side}, every other element", wide[:, ::2], b
        yield f"f32 {side}, transposed", a, b.T
        yield f"f16 {side}, transposed", a.to(half), b.to(half).T
        yield f"f16 {side}, with a row", a.to(half), b[0].to(half)
        yield f"f16 {side}, with one element", a.to(half), b[0, :1].to(half)
    yield (
        "f16 (16,256,49,49) with (256,1,1)",
        random(16, 256, 49, 49, dtype=half),
        random(256, 1, 1, dtype=half),
    )
    yield "f32 (1M,3) with (1M,1)", random(1 << 20, 3), random(1 << 20, 1)
    yield "f32 (256K,4,4) with (4,1)", random(1 << 18, 4, 4), random(4, 1)
    yield "f32 (32K,100) with (32K,1)", random(1 << 15, 100), random(1 << 15, 1)
    yield (
        "f32 (8,3,512,512), one channels-last",
        random(8, 3, 512, 512),
        random(8, 512, 512, 3).permute(0, 3, 1, 2),
    )


def measure(
    op: str,
    a: torch.Tensor,
    b: torch.Tensor,
    *,
    with_numpy: bool = False,
    rounds: int = 7,
    sample_seconds: float = 0.005,
) -> dict[str, float]:
    """Return each contender's GB/s, counting every element of the three arrays once."""
    theirs, ours = getattr(torch, TORCH_NAMES.get(op, op)), getattr(binary, op)
    wanted = theirs(a, b)
    out = torch.full(wanted.shape, -1).to(wanted.dtype)
    ours(a, b, out)
    if not torch.equal(out, wanted):
        # Powers and angles may differ in their last place.
        exact = {} if op in ("pow", "atan2") else {"rtol": 0, "atol": 0}
        torch.testing.assert_close(out, wanted, **exact)
    contenders = {"torch": lambda: theirs(a, b, out=out), "ours": lambda: ours(a, b, out)}
    seconds = compare(contenders, rounds=rounds, sample_seconds=sample_seconds)
    if with_numpy:
        add = functools.partial(np.add, a.numpy(), b.numpy(), out=out.numpy())
        seconds |= compare({"NumPy": add}, rounds=1)
    gigabytes = (a.nbytes + b.nbytes + out.nbytes) / 1e9
    return {name: gigabytes / time for name, time in seconds.items()}


def large(thread_counts: list[int]) -> list[Report]:
    cases, reports, first = list(large_cases()), [], {}
    for threads in thread_counts:
        torch.set_num_threads(threads)
        columns = ["NumPy", "torch", "Ours", "Scaling", "Times torch"]
        report, ratios = Report(f"Addition on {threads} thread(s), GB/s", columns), []
        for name, a, b in cases:
            # NumPy has one thread, and so one figure.
            speeds = measure("add", a, b, with_numpy=name not in first)
            scaling = speeds["ours"] / first.setdefault(name, speeds)["ours"]
            ratios.append(speeds["ours"] / speeds["torch"])
            figures = [speeds.get("NumPy"), speeds["torch"], speeds["ours"], scaling, ratios[-1]]
            report.add(name, figures, Target(at_least=1.0))
        mean = statistics.geometric_mean(ratios)
        report.add("geometric mean", [None] * 4 + [mean], Target(at_least=2.3))
        reports.append(report)
    return reports


def scaling(thread_counts: list[int]) -> list[Report]:
    """Large additions are bound by memory, so threads show better on work that is not."""
    report = Report("Threads, GB/s", ["torch", "Ours", "torch's scaling", "Our scaling"])
    for op, count in (("add", 1 << 18), ("pow", 1 << 21)):
        a, b, first = random(count), random(count), None
        for threads in thread_counts:
            torch.set_num_threads(threads)
            speeds = measure(op, a, b)
            first = first or speeds
            figures = [*speeds.values(), *(speeds[name] / first[name] for name in speeds)]
            report.add(f"{op} f32, {count >> 10}K elements, {threads} thread(s)", figures)
    return [report]


def layouts(thread_counts: list[int]) -> list[Report]:
    torch.set_num_threads(thread_counts[-1])
    title = f"Addition on {thread_counts[-1]} thread(s), GB/s"
    report = Report(title, ["torch", "Ours", "Times torch"])
    for name, a, b in layout_cases():
        speeds = measure("add", a, b)
        figures = [speeds["torch"], speeds["ours"], speeds["ours"] / speeds["torch"]]
        report.add(name, figures, Target(at_least=1.0))
    return [report]


def operators(thread_counts: list[int]) -> list[Report]:
    torch.set_num_threads(thread_counts[0])
    names = ["int8", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
    report = Report(
        f"Times torch, on 65,536 elements and {thread_counts[0]} thread(s)", [*names, "Least"]
    )
    for op in ["add", "mul", "div", "floor_div", "mod", "pow", "max", "atan2", "lt", "and_", "shl"]:
        ratios: list[float | None] = []
        for dtype in (getattr(torch, name) for name in names):
            if op in ("and_", "shl") and dtype.is_floating_point:
                ratios.append(None)
                continue
            a, b = random(1 << 16, dtype=dtype), random(1 << 16, dtype=dtype)
            speeds = measure(op, a, b, rounds=5, sample_seconds=0.001)
            ratios.append(speeds["ours"] / speeds["torch"])
        report.add(op, [*ratios, min(filter(None, ratios))], Target(at_least=1.0))
    return [report]


def build_caller() -> Callable[..., int]:
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("binary_call.c"), Path(folder, "call.so")
        options = ["-O2", "-shared", "-fPIC", f"-I{PACKAGE / 'include'}", source, RUNTIME]
        compiler = shlex.split(os.environ.get("CC", "cc"))
        subprocess.run([*compiler, *options, "-o", library], check=True)
        caller = ctypes.CDLL(str(library)).add_repeatedly
    caller.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_int64] + [ctypes.c_int] * 3
    return caller


def calls_from_c() -> Report:
    report = Report("Adding 16 elements from C, ns", ["In one call", "Planned"])
    caller, calls = build_caller(), 10_000
    for dtype in (torch.float32, torch.float16, torch.int8):
        a, b, c = random(16, dtype=dtype), random(16, dtype=dtype), torch.zeros(16, dtype=dtype)
        data_type = find_data_type(dtype)
        add = functools.partial(
            caller, c.data_ptr(), a.data_ptr(), b.data_ptr(), 16, data_type.code
        )
        if add(True, 1) != 0 or not torch.equal(c, a + b):
            raise AssertionError(f"the planned call differs from torch for {dtype}")
        contenders = {
            "whole": functools.partial(add, False, calls),
            "planned": functools.partial(add, True, calls),
        }
        figures = [seconds / calls * 1e9 for seconds in compare(contenders).values()]
        report.add(data_type.name, figures, Target(at_most=50))
    return report


def calls_from_python() -> Report:
    report = Report("Adding 16 elements from Python, ns", ["Its own add", "Ours", "Ratio"])
    tensors = [random(16), random(16), random(16), random(4, 4), random(4)]
    for library, arrays in ((torch, tensors), (np, [tensor.numpy() for tensor in tensors])):
        a, b, out, matrix, row = arrays
        cases = {
            "a new result": lambda add, a=a, b=b: lambda: add(a, b),
            "into `out`": lambda add, a=a, b=b, out=out: lambda: add(a, b, out=out),
            "with a row": lambda add, a=matrix, b=row: lambda: add(a, b),
            "with a number": lambda add, a=a: lambda: add(a, 2.0),
        }
        for name, bind in cases.items():
            np.testing.assert_array_equal(bind(binary.add)().tolist(), bind(library.add)().tolist())
            theirs, ours = compare({"theirs": bind(library.add), "ours": bind(binary.add)}).values()
            figures = [theirs * 1e9, ours * 1e9, ours / theirs]
            report.add(f"{library.__name__}, {name}", figures, Target(at_most=1.5))
    return report


PARTS = {
    "large": large,
    "scaling": scaling,
    "layouts": layouts,
    "operators": operators,
    "calls": lambda _: [calls_from_c(), calls_from_python()],
}


def main() -> None:
    most = torch.get_num_threads()
    doublings = sorted({most, *(1 << power for power in range(most.bit_length()))})
    parser = argparse.ArgumentParser(description=__doc__)
    parts = PARTS | binary_gpu.PARTS if torch.cuda.is_available() else PARTS
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--threads", nargs="+", type=int, default=doublings)
    arguments = parser.parse_args()

    level = ctypes.CDLL(str(RUNTIME)).ninetoothed_cpu_level
    level.restype = ctypes.c_char_p
    print(f"{level().decode()}, torch {torch.__version__}, NumPy {np.__version__}\n")
    torch.manual_seed(0)
    for part in arguments.parts:
        for report in parts[part](arguments.threads):
            report.show()


if __name__ == "__main__":
    main()
