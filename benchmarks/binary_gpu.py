"""The GPU's parts of binary.py: the binary operators beside torch and a copy on the device."""

from __future__ import annotations

from collections.abc import Iterator

import torch
from harness import Report, Target, compare, cuda_clock

from ninetoothed import binary

SIDE = 8192
TORCH_NAMES = {
    "floor_div": "floor_divide",
    "mod": "remainder",
    "max": "maximum",
    "and_": "bitwise_and",
    "shl": "bitwise_left_shift",
}

Case = tuple[str, torch.Tensor, torch.Tensor | float]
half = torch.float16


def random(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """From 1 to 7, where every operator is defined."""
    return torch.empty(shape, device="cuda").uniform_(1, 7).to(dtype)


def square(dtype: torch.dtype = torch.float32, side: int = SIDE) -> torch.Tensor:
    return random(side, side, dtype=dtype)


def main_cases() -> Iterator[Case]:
    yield "contiguous f32", square(), square()
    yield "contiguous f16", square(half), square(half)
    yield "contiguous i8, 8192x16384", *(random(SIDE, 2 * SIDE, dtype=torch.int8) for _ in range(2))
    yield "f16, 8191x8191", square(half, SIDE - 1), square(half, SIDE - 1)
    yield "f16 with a row", square(half), random(SIDE, dtype=half)
    yield "f16 with a column", square(half), random(SIDE, 1, dtype=half)
    yield "f32 with a transposed input", square(), square().T
    yield "f16 with a transposed input", square(half), square(half).T
    yield "f16, the two halves of a wider matrix", *random(SIDE, 2 * SIDE, dtype=half).chunk(2, 1)
    yield "f32 with f16", square(), square(half)


def awkward_cases() -> Iterator[Case]:
    images, channels = random(128, 256, 49, 49, dtype=half), random(256, 1, 1, dtype=half)
    yield "f16 (128,256,49,49) with (256,1,1)", images, channels
    yield "f32 (16M,3) with (3)", random(1 << 24, 3), random(3)
    shifted = (random(SIDE * SIDE + 1, dtype=half)[1:].view(SIDE, SIDE) for _ in range(2))
    yield "f16, inputs one element off alignment", *shifted


def other_cases() -> Iterator[Case]:
    byte, odd = torch.int8, SIDE - 1
    yield "f16 with a number", square(half), 2.5
    yield "f32 with a row", square(), random(SIDE)
    yield "i8 with a row", square(byte, 2 * SIDE), random(2 * SIDE, dtype=byte)
    yield "f64 with a column", square(torch.float64), random(SIDE, 1, dtype=torch.float64)
    yield "f16 8191x8191 with a row", square(half, odd), random(odd, dtype=half)
    yield "f32 8191x8191 with a row", square(side=odd), random(odd)
    yield "f16 (16M,3) with (16M,1)", random(1 << 24, 3, dtype=half), random(1 << 24, 1, dtype=half)
    yield "f32, slices of columns", square()[:, 1:], square()[:, :-1]
    yield "f32, every other element", random(SIDE, 2 * SIDE)[:, ::2], square()
    yield "i8 with a transposed input", square(byte, 2 * SIDE), square(byte, 2 * SIDE).T
    yield "f64 with a transposed input", square(torch.float64), square(torch.float64).T
    yield "f16 8191x8191 with a transposed input", square(half, odd), square(half, odd).T
    yield "i8 8191x8191 with a transposed input", square(byte, odd), square(byte, odd).T
    yield "f32 8191x8191 with a transposed input", square(side=odd), square(side=odd).T
    last = random(128, 56, 56, 128, dtype=half).permute(0, 3, 1, 2)
    yield "f16 (128,128,56,56), one channels-last", random(128, 128, 56, 56, dtype=half), last
    yield "f32 with a transposed f16", square(), square(half).T
    yield "f16 with an f32 row", square(half), random(SIDE)
    yield "f16 with bool", square(half), square() > 4
    yield "i64 with i32", square(torch.int64), square(torch.int32)
    yield "f32, 6 axes", random(*[20] * 6), random(20, 1, 20, 1, 20, 1)
    yield "f32, 8 axes", random(*[10] * 8), random(*[10, 1] * 4)


def measure(op: str, a: torch.Tensor, b: torch.Tensor | float, rounds: int = 7) -> dict[str, float]:
    """Return each contender's GB/s, counting every element of the three arrays once."""
    theirs, ours = getattr(torch, TORCH_NAMES.get(op, op)), getattr(binary, op)
    wanted = theirs(a, b)
    out = torch.full(wanted.shape, -1, device="cuda").to(wanted.dtype)
    ours(a, b, out)
    # torch rounds a quotient in 16 bits twice, and its powers and angles are off by a few places.
    exact = {} if op in ("pow", "atan2", "floor_div") else {"rtol": 0, "atol": 0}
    torch.testing.assert_close(out, wanted, **exact)

    source = random(SIDE, SIDE)
    target = torch.empty_like(source)
    contenders = {
        "copy": lambda: target.copy_(source),
        "torch": lambda: theirs(a, b, out=out),
        "ours": lambda: ours(a, b, out),
    }
    seconds = compare(contenders, rounds=rounds, sample_seconds=0.003, clock=cuda_clock)
    moved = a.nbytes + getattr(b, "nbytes", 0) + out.nbytes
    sizes = {"copy": 2 * source.nbytes, "torch": moved, "ours": moved}
    return {name: sizes[name] / time / 1e9 for name, time in seconds.items()}


def layouts(_: list[int]) -> list[Report]:
    name = torch.cuda.get_device_name()
    against_copy = Report(f"Addition on {name}, GB/s", ["Copy", "torch", "Ours", "% of copy"])
    against_torch = Report("The same, against torch", ["Times torch"])
    for cases, share in ((main_cases, 90), (awkward_cases, 85), (other_cases, None)):
        for case, a, b in cases():
            speeds = measure("add", a, b)
            figures = [*speeds.values(), 100 * speeds["ours"] / speeds["copy"]]
            against_copy.add(case, figures, Target(at_least=share) if share else None)
            against_torch.add(case, [speeds["ours"] / speeds["torch"]], Target(at_least=0.97))
    return [against_copy, against_torch]


def operators(_: list[int]) -> list[Report]:
    names = ["int8", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
    report = Report(f"Times torch, on {SIDE}x{SIDE} elements", [*names, "Least"])
    for op in ["add", "mul", "div", "floor_div", "mod", "pow", "max", "atan2", "lt", "and_", "shl"]:
        ratios: list[float | None] = []
        for dtype in (getattr(torch, name) for name in names):
            if op in ("and_", "shl") and dtype.is_floating_point:
                ratios.append(None)
                continue
            speeds = measure(op, square(dtype), square(dtype), rounds=3)
            ratios.append(speeds["ours"] / speeds["torch"])
        report.add(op, [*ratios, min(filter(None, ratios))], Target(at_least=0.97))
    return [report]


def calls(_: list[int]) -> list[Report]:
    report = Report("Adding 16 elements on the GPU from Python, ns", ["torch", "Ours", "Ratio"])
    a, b, out, matrix, row = random(16), random(16), random(16), random(4, 4), random(4)
    cases = {
        "a new result": lambda add: lambda: add(a, b),
        "into `out`": lambda add: lambda: add(a, b, out=out),
        "with a row": lambda add: lambda: add(matrix, row),
        "with a number": lambda add: lambda: add(a, 2.0),
    }
    for name, bind in cases.items():
        torch.testing.assert_close(bind(binary.add)().clone(), bind(torch.add)(), rtol=0, atol=0)
        theirs, ours = compare({"torch": bind(torch.add), "ours": bind(binary.add)}).values()
        report.add(name, [theirs * 1e9, ours * 1e9, ours / theirs], Target(at_most=1.5))
    return [report]


PARTS = {"gpu": layouts, "gpu-operators": operators, "gpu-calls": calls}
