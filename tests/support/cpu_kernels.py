"""Compiles a `KernelSource` for the CPU and calls it directly, with no runtime in between."""

import ctypes
import functools
import math
import platform
import tempfile

import numpy as np

from ninetoothed._targets import cpu
from ninetoothed._targets.cpu.instruction_sets import runnable_levels, useful_levels
from support.triton_sources import triton_source

ALL_LEVELS = cpu.levels(platform.machine())
HOST_DOT_LEVELS = runnable_levels()
"""All that the host runs, with those that only add an instruction for dot products."""
HOST_LEVELS = tuple(
    level for level in useful_levels(platform.machine(), frozenset()) if level in HOST_DOT_LEVELS
)

_SCALARS = {"i1": "?", "i32": "i4", "i64": "i8", "fp16": "f2", "fp32": "f4", "fp64": "f8"}
_POINTER = ctypes.c_void_p
_GUARD = 256


class KernelRecord(ctypes.Structure):
    _fields_ = (
        ("run", ctypes.CFUNCTYPE(None, _POINTER, _POINTER, *[ctypes.c_int64] * 2, _POINTER)),
        ("scratch_size", ctypes.c_uint64),
        ("program_cost", ctypes.c_uint64),
    )


class CpuKernel:
    def __init__(self, source, *, optimize=True, level=None, toolchain=None):
        self.source = source
        self.translation = translate(source, optimize=optimize)
        toolchain = toolchain or cpu.Toolchain.default()
        code = cpu.compile_library(self.translation, level or cpu.host_level(), "entry", toolchain)
        with tempfile.NamedTemporaryFile(suffix=".so") as file:
            file.write(code)
            file.flush()
            self.record = KernelRecord.in_dll(ctypes.CDLL(file.name), "entry")

    def __call__(self, *arguments, grid=(1,), programs=None):
        slots = np.zeros(len(arguments), np.uint64)
        for slot, declared, value in zip(
            slots[:, None], self.source.arguments, arguments, strict=True
        ):
            if declared.type.startswith("*"):
                slot[0] = value.ctypes.data if isinstance(value, np.ndarray) else value.data_ptr()
            else:
                slot.view(_SCALARS[declared.type])[0] = value
        sizes = np.array([*grid, 1, 1][:3], np.int64)
        programs = programs or range(math.prod(grid))
        memory = np.full(self.record.scratch_size + 2 * _GUARD, 0xFF, np.uint8)
        start = _GUARD - memory.ctypes.data % 64
        scratch = memory.ctypes.data + start
        self.record.run(
            slots.ctypes.data, sizes.ctypes.data, programs.start, programs.stop, scratch
        )
        assert (memory[:start] == 0xFF).all()
        assert (memory[start + self.record.scratch_size :] == 0xFF).all()


translate = functools.cache(cpu.translate)


def cpu_kernel(signature, body, helpers="", *, exact_arithmetic=False, **options):
    source = triton_source(signature, body, helpers, exact_arithmetic=exact_arithmetic)
    return CpuKernel(source, **options)
