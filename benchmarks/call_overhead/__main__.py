"""What a small call costs the host: `python benchmarks/call_overhead`.

From C it is timed beside the driver's own launch of the same kernel, and from Python beside
`torch.add`. Without a GPU, only the CPU is timed.
"""

import ctypes
import sys
import tempfile
import time
from pathlib import Path

import torch
from add import premake

import ninetoothed

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))

from harness import Report, Target, build_project, compare  # noqa: E402

SHAPE = (4, 16)
# Few enough that the GPU's queue never fills, or we would time the GPU and not the host.
BATCH = 200
STEPS = 5


class Operands(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p * 3),
        ("shape", ctypes.c_int64 * 2),
        ("strides", ctypes.c_int64 * 2),
        ("device", ctypes.c_int32),
        ("stream", ctypes.c_void_p),
    )


class KernelNode(ctypes.Structure):
    """CUDA_KERNEL_NODE_PARAMS."""

    _fields_ = (
        ("function", ctypes.c_void_p),
        ("sizes", ctypes.c_uint * 7),
        ("parameters", ctypes.c_void_p * 2),
        ("kernel", ctypes.c_void_p),
        ("context", ctypes.c_void_p),
    )


def succeed(status):
    if status != 0:
        raise RuntimeError(f"a call failed with {status}")


def bare_launch(loops, operands):
    """Captures one of our calls in a graph, to learn exactly what it asks of the driver."""
    driver = ctypes.CDLL("libcuda.so.1")
    stream = ctypes.c_void_p(operands.stream)
    graph, node, count = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t(1)
    launch = KernelNode()
    succeed(driver.cuStreamBeginCapture_v2(stream, 0))
    succeed(loops.loop_run(1, ctypes.byref(operands)))
    succeed(driver.cuStreamEndCapture(stream, ctypes.byref(graph)))
    succeed(driver.cuGraphGetNodes(graph, ctypes.byref(node), ctypes.byref(count)))
    succeed(driver.cuGraphKernelNodeGetParams_v2(node, ctypes.byref(launch)))
    if launch.kernel:
        # The driver launches a function of one context faster than a kernel of all contexts.
        succeed(driver.cuKernelGetFunction(ctypes.byref(launch), ctypes.c_void_p(launch.kernel)))
    arguments = ctypes.byref(operands), driver.cuLaunchKernel, ctypes.byref(launch)
    return lambda: succeed(loops.loop_driver(BATCH, *arguments))


def batch_of(function, *arguments):
    def calls():
        for _ in range(BATCH):
            function(*arguments)

    return calls


def measure(folder, device):
    """The microseconds of one call of each contender."""
    on_gpu = device == "cuda"
    synchronize = torch.cuda.synchronize if on_gpu else lambda: None
    a, b, out = (torch.randn(64, 16, device=device)[: SHAPE[0]] for _ in range(3))
    stream = torch.cuda.current_stream().cuda_stream if on_gpu else None
    addresses = tuple(tensor.data_ptr() for tensor in (a, b, out))
    operands = Operands(addresses, SHAPE, a.stride(), on_gpu, stream)
    loops = ctypes.CDLL(str(folder / "libloops.so"))

    def torch_add():
        for _ in range(BATCH):
            torch.add(a, b, out=out)

    def in_steps(steps, through_scratch=False):
        """As many launches as the other contenders make."""
        arguments = BATCH // steps, ctypes.byref(operands), steps, through_scratch
        return lambda: succeed(loops.loop_steps(*arguments))

    contenders = {
        "one step": in_steps(1),
        "steps": in_steps(STEPS),
        "steps and scratch": in_steps(STEPS, through_scratch=True),
        "add_run": lambda: succeed(loops.loop_run(BATCH, ctypes.byref(operands))),
        "launch_add": lambda: succeed(loops.loop_launch(BATCH, ctypes.byref(operands))),
        "load": batch_of(ninetoothed.load(folder / "libadd.so").add, a, b, out),
        "make": batch_of(ninetoothed.make(*premake(len(SHAPE), None)), a, b, out),
        "torch.add": torch_add,
    }
    if on_gpu:
        contenders["cuLaunchKernel"] = bare_launch(loops, operands)
        contenders["new shapes"] = lambda: succeed(
            loops.loop_new_shapes(BATCH, ctypes.byref(operands))
        )
    for name, contender in contenders.items():
        out.fill_(torch.nan)
        contender()
        if not torch.equal(out, a + b):
            raise RuntimeError(f"{name} is wrong")

    def clock(contender, batches):
        seconds = 0
        for _ in range(batches):
            synchronize()
            start = time.perf_counter()
            contender()
            seconds += time.perf_counter() - start
        return seconds

    seconds = compare(contenders, rounds=41, clock=clock)
    times = {name: each / BATCH * 1e6 for name, each in seconds.items()}
    times["each further step"] = (STEPS * times["steps"] - times["one step"]) / (STEPS - 1)
    times["getting scratch"] = STEPS * (times["steps and scratch"] - times["steps"])
    return times


def main():
    report = Report(f"Adding {SHAPE} float32 matrices", ["Ours, µs", "Baseline, µs", "Ratio"])

    def add(case, ours, baseline, target=None):
        report.add(case, [ours, baseline, baseline and ours / baseline], target)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        build_project(HERE, folder, "native" if torch.cuda.is_available() else "90")
        times = measure(folder, "cpu")
        for entry in ("add_run", "launch_add"):
            add(f"CPU, from C: {entry}", times[entry], None)
        for entry in ("one step", "each further step", "getting scratch"):
            add(f"CPU, an operator function from C: {entry}", times[entry], None)
        for entry in ("load", "make"):
            add(f"CPU, from Python: {entry}, beside torch.add", times[entry], times["torch.add"])
        if torch.cuda.is_available():
            with torch.cuda.stream(torch.cuda.Stream()):
                times = measure(folder, "cuda")
            gpu = torch.cuda.get_device_name()
            for entry in ("add_run", "launch_add"):
                case = f"{gpu}, from C: {entry}, beside cuLaunchKernel"
                add(case, times[entry], times["cuLaunchKernel"], Target(at_most=1.15))
            for entry in ("one step", "each further step", "getting scratch"):
                case = f"{gpu}, an operator function from C: {entry}, beside cuLaunchKernel"
                target = None if entry == "getting scratch" else Target(at_most=1.15)
                add(case, times[entry], times["cuLaunchKernel"], target)
            add(
                f"{gpu}, from C: add_run, each shape new",
                times["new shapes"],
                times["cuLaunchKernel"],
            )
            for entry in ("load", "make"):
                case = f"{gpu}, from Python: {entry}, beside torch.add"
                add(case, times[entry], times["torch.add"], Target(at_most=1))
    report.show()


if __name__ == "__main__":
    main()
