"""Twelve functions of `liger-kernel`, built by CMake, beside themselves under Triton's JIT.

    python benchmarks/functions.py [NAME...]

It needs an NVIDIA GPU, and `liger-kernel` as `scripts/test` installs it. At large sizes both are
replayed in CUDA graphs. A small call is ours from a loop in C, and the function's own from Python.
"""

import concurrent.futures
import ctypes
import importlib
import sys
import tempfile
import time
import traceback
from pathlib import Path

import torch
from harness import Report, Target, build_project, compare, cuda_graph_clock

import ninetoothed
from ninetoothed._dtypes import find_data_type

TESTS = Path(__file__).resolve().parent.parent / "tests"
sys.path.insert(0, str(TESTS))
operators = importlib.import_module("support.liger_operators")
cases = importlib.import_module("support.liger_cases")

DEVICE, DTYPE = "cuda", torch.bfloat16
# Rows, and their width.
SMALL = (1, 128)
LARGE = dict.fromkeys(cases.REFERENCES, (16384, 4096)) | {
    "group_norm": (2048, 4096),
    "rope": (8, 4096),
    "neighborhood_attention": (64, 1024),
}

PROJECT = """\
cmake_minimum_required(VERSION 3.24)
project(Functions LANGUAGES C)
find_package(NineToothed REQUIRED)
ninetoothed_add_operator(
    {name} SOURCE "{source}" PREMAKE {name} BACKENDS {device}
    GRID dtype=bfloat16 low={low} high={high}
)
add_library(loop MODULE loop.c)
target_link_libraries(loop PRIVATE {name})
"""
LOOP = """\
#include <{name}.h>

int loop(void *stream, const NineToothedArray *arrays, int calls) {{
    NineToothedResult result = NINETOOTHED_SUCCESS;
    while (calls-- > 0 && result == NINETOOTHED_SUCCESS) {{
        result = {name}_run(stream, {arguments});
    }}
    return result;
}}
"""


class Array(ctypes.Structure):
    """NineToothedArray."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32),
        ("dtype", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("device_index", ctypes.c_int32),
    )


def wrapper_of(name):
    return getattr(operators, name)("bfloat16", SMALL[1], LARGE[name][1])[0]


def build(name, folder):
    # Whatever torch's own operations return, the function returns too.
    inputs = cases.inputs(name, *SMALL, torch.float32, "cpu")
    count = len(inputs) + len(cases.as_tuple(cases.REFERENCES[name](*inputs)))
    arguments = ", ".join(f"&arrays[{position}]" for position in range(count))
    settings = {"source": operators.__file__, "low": SMALL[1], "high": LARGE[name][1]}
    folder.mkdir()
    (folder / "CMakeLists.txt").write_text(PROJECT.format(name=name, device=DEVICE, **settings))
    (folder / "loop.c").write_text(LOOP.format(name=name, arguments=arguments))
    build_project(folder, folder / "build", "native")
    return folder / "build"


def checked_arguments(name, operator, size):
    """The inputs, and those with the outputs, once the operator has given the wrapper's results."""
    inputs = cases.inputs(name, *size, DTYPE, DEVICE)
    copies = [each.clone() for each in inputs]
    expected = cases.as_tuple(wrapper_of(name)(*copies))
    # A function that works in place returns its inputs, and so is given them again.
    in_place = {copy.data_ptr(): each for copy, each in zip(copies, inputs, strict=True)}
    outputs = [in_place.get(x.data_ptr(), torch.full_like(x, torch.nan)) for x in expected]
    operator(*inputs, *outputs)
    torch.testing.assert_close(outputs, list(expected), rtol=2e-2, atol=2e-2)
    return inputs, [*inputs, *outputs]


def large_call(name, operator, folder):
    inputs, arguments = checked_arguments(name, operator, LARGE[name])
    wrapper = wrapper_of(name)
    contenders = {"jit": lambda: wrapper(*inputs), "ours": lambda: operator(*arguments)}
    theirs, ours = compare(contenders, clock=cuda_graph_clock()).values()
    return [theirs * 1e6, ours * 1e6, ours / theirs]


def small_call(name, operator, folder):
    inputs, arguments = checked_arguments(name, operator, SMALL)
    wrapper, loop = wrapper_of(name), ctypes.CDLL(str(folder / "libloop.so")).loop
    arrays = (Array * len(arguments))(*map(array_of, arguments))
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)

    def from_python(calls=1):
        for _ in range(calls):
            wrapper(*inputs)

    def from_c(calls=1):
        if result := loop(stream, arrays, calls):
            raise RuntimeError(f"{name}_run failed with {result}")

    def clock(contender, calls):
        torch.cuda.synchronize()
        start = time.perf_counter()
        contender(calls)
        torch.cuda.synchronize()
        return time.perf_counter() - start

    theirs, ours = compare({"python": from_python, "c": from_c}, clock=clock).values()
    return [theirs * 1e6, ours * 1e6, theirs / ours]


def array_of(x):
    shape, strides = ((ctypes.c_int64 * x.ndim)(*each) for each in (x.shape, x.stride()))
    return Array(x.data_ptr(), x.is_cuda, find_data_type(x.dtype).code, x.ndim, shape, strides, 0)


def measured(measure, name, built):
    """A case that fails leaves its row empty, and the others go on."""
    try:
        folder = built.result()
        figures = measure(name, getattr(ninetoothed.load(folder / f"lib{name}.so"), name), folder)
    except Exception:
        print(f"{name}, {measure.__name__}:\n{traceback.format_exc(limit=-3)}", flush=True)
        return [None] * 3
    print(f"{name}, {measure.__name__}: {figures[-1]:.3f}", flush=True)
    return figures


def main():
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs an NVIDIA GPU.")
    names = sys.argv[1:] or list(LARGE)
    if unknown := [name for name in names if name not in LARGE]:
        sys.exit(f"There is no {', '.join(unknown)}. Choose from {', '.join(LARGE)}.")
    gpu = torch.cuda.get_device_name()
    large = Report(f"Large bfloat16 calls on {gpu}", ["JIT, us", "Ours, us", "Ours / JIT"])
    small = Report("Small calls", ["From Python, us", "Ours from C, us", "Times faster"])
    with tempfile.TemporaryDirectory() as folder:
        # Nothing is timed until all are built.
        with concurrent.futures.ThreadPoolExecutor(len(names)) as pool:
            builds = {name: pool.submit(build, name, Path(folder, name)) for name in names}
        for name, built in builds.items():
            case = f"{name}, {LARGE[name][0]} x {LARGE[name][1]}"
            large.add(case, measured(large_call, name, built), Target(at_most=1.03))
            small.add(name, measured(small_call, name, built), Target(at_least=5))
    large.show()
    small.show()


if __name__ == "__main__":
    main()
