"""A user's own product of a vector with narrow weights, on the CPU, beside plain intrinsics.

python benchmarks/vector_products [--match REGEX] [--shapes 3072x576 ...]
"""

import argparse
import contextlib
import ctypes
import functools
import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import spellings
import torch
from spellings import in_the_language, in_triton

# The baseline's function, the way of writing, the kernel, its rows and its block.
CASES = [
    *(
        (weights, *way)
        for weights in ("bfloat16", "int8")
        for way in (
            (in_the_language, spellings.one_row, 1, 32),
            (in_the_language, spellings.one_row, 1, 256),
            (in_the_language, spellings.one_row, 1, 1024),
            (in_the_language, spellings.few_rows, 4, 128),
            (in_the_language, spellings.sum_in_each_turn, 16, 64),
            (in_triton, spellings.moving_pointers, 8, 512),
            (in_triton, spellings.whole_rows, 1, None),
            (in_triton, spellings.whole_rows, 4, None),
        )
    ),
    ("int8_groups", in_triton, spellings.scale_in_each_turn, 1, 32),
    ("int8_groups", in_triton, spellings.scale_in_each_turn, 8, 32),
    ("int8_groups", in_triton, spellings.an_axis_of_groups, 1, 256),
    ("int4_halves", in_the_language, spellings.both_halves, 1, 128),
    ("int4_halves", in_the_language, spellings.both_halves, 4, 32),
    ("int4_pairs", in_triton, spellings.shifts, 1, 128),
    ("int4_pairs", functools.partial(in_triton, weight_dtype=torch.int32), spellings.shifts, 4, 64),
    ("int4_pairs", in_triton, spellings.interleaved, 1, 256),
    ("int4_pairs", in_triton, spellings.even_and_odd, 1, 64),
]


def draw(weights, n, k):
    """The arguments, and the right result."""
    x = torch.randn(k)
    scales = torch.rand(n, k // 32 if weights in ("int8_groups", "int4_pairs") else 1)
    if weights == "bfloat16":
        w = values = torch.randn(n, k).bfloat16()
    elif weights.startswith("int8"):
        w = values = torch.randint(-128, 128, (n, k), dtype=torch.int8)
    else:
        w = torch.randint(0, 256, (n, k // 2), dtype=torch.uint8)
        halves = torch.stack([w & 15, w >> 4], 2 if weights == "int4_pairs" else 1)
        values = halves.view(n, k).float() - 8
    values = values.float() * scales.repeat_interleave(k // scales.shape[1], 1)
    return (x, w, scales, torch.empty(n)), values @ x


@functools.cache
def intrinsics():
    level = "x86-64-v3" if os.environ.get("NINETOOTHED_CPU_LEVEL") == "avx2" else "native"
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("intrinsics.c"), Path(folder, "intrinsics.so")
        flags = ("-O2", f"-march={level}", "-fopenmp", "-shared", "-fPIC")
        subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", library], check=True)
        return ctypes.CDLL(str(library))


def prepare(case, n, k):
    """Our call and the baseline's, once each has given the right result."""
    weights, way, *settings = case
    arguments, expected = draw(weights, n, k)
    addresses = (ctypes.c_void_p(each.data_ptr()) for each in arguments)
    baseline = getattr(intrinsics(), weights)
    calls = (
        functools.partial(*way(*settings)(*arguments)),
        functools.partial(baseline, *addresses, ctypes.c_long(n), ctypes.c_long(k)),
    )
    for call in calls:
        arguments[-1].fill_(torch.nan)
        call()
        torch.testing.assert_close(arguments[-1], expected, rtol=0, atol=1e-4 * expected.std())
    return calls


def measure(calls, rounds=40):
    """The median of each, in microseconds. They take turns."""
    times = [[] for _ in calls]
    for _ in range(rounds):
        for call, own in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            own.append(1e6 * (time.perf_counter() - start))
    return [statistics.median(own) for own in times]


def main(lock=contextlib.nullcontext):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--match", default="", help="only the cases whose names have this")
    parser.add_argument("--shapes", nargs="+", default=["3072x576", "4096x4096"], metavar="NxK")
    options = parser.parse_args()
    names = (f"{x[0]}, {x[2].__name__}, {x[3]} by {x[4] or 'all'}" for x in CASES)
    cases = {
        name: x for name, x in zip(names, CASES, strict=True) if re.search(options.match, name)
    }
    for shape in options.shapes:
        calls = {name: prepare(x, *map(int, shape.split("x"))) for name, x in cases.items()}
        print(f"{shape:45} {'ours, µs':>9} {'C, µs':>9} {'ratio':>6}")
        with lock():
            for name, pair in calls.items():
                ours, theirs = measure(pair)
                print(f"{name:45} {ours:9.1f} {theirs:9.1f} {ours / theirs:6.2f}")


if __name__ == "__main__":
    main()
