"""The binary operators' GPU path with no GPU: the runtime launches through the stand-in for the
driver, and the CPU's back end runs the kernels' own source.

A process that loads the stand-in can no longer reach a real driver, so use one for this alone.
"""

import ctypes
import functools
import os
import shlex
import subprocess
import traceback
from pathlib import Path

import numpy as np

from ninetoothed import _native
from ninetoothed._binary_kernels import binary_operator
from ninetoothed._compile.compile import cpu_library
from ninetoothed._compile.jobs import LIBRARY_SYMBOL
from ninetoothed._dtypes import find_data_type
from support.binary_runtime import Runtime
from support.cpu_kernels import KernelRecord

_STAND_IN = Path(__file__).parents[1] / "csrc" / "launcher" / "cuda_stand_in.c"
_RUN = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int64, ctypes.POINTER(ctypes.c_void_p))


class EmulatedGpu(Runtime):
    def __init__(self, folder):
        driver = Path(folder, "libcuda.so.1")
        options = ["-shared", "-fPIC", f"-Wl,-soname,{driver.name}", _STAND_IN, "-o", driver]
        subprocess.run([*shlex.split(os.environ.get("CC", "cc")), *options], check=True)
        self._hook = _RUN(self._launch)
        ctypes.c_void_p.in_dll(ctypes.CDLL(str(driver)), "stand_in_run").value = ctypes.cast(
            self._hook, ctypes.c_void_p
        ).value
        library = next((Path(_native.__file__).parent / "lib").glob("libninetoothed.so.*"))
        super().__init__(library, "cpu")
        points = binary_operator().points
        variants = (variant for point in points for variant in point.specialization.variants)
        self._sources = {variant.kernel.name: variant.kernel for variant in variants}
        self.launched = []

    def _describe(self, operand, block):
        array = super()._describe(operand, block)
        array.device = 1
        return array

    def _launch(self, entry, programs, parameters):
        try:
            source = self._sources[entry.decode()]
            self.launched.append(source.name)
            slots = b""
            for index, argument in enumerate(source.arguments):
                size = 8 if argument.type[0] == "*" else find_data_type(argument.type).size
                value = ctypes.string_at(parameters[index], size)
                assert int.from_bytes(value, "little") % argument.divisibility == 0, argument
                slots += value.ljust(8, b"\0")
            record, grid = _compiled(source), np.array([programs, 1, 1], "int64")
            scratch = np.empty(record.scratch_size + 64, "uint8")
            start = scratch.ctypes.data + -scratch.ctypes.data % 64
            record.run(slots, grid.ctypes.data, 0, programs, start)
        except BaseException:
            # ctypes would only print it, and go on.
            traceback.print_exc()
            os._exit(1)


@functools.cache
def _compiled(source):
    return KernelRecord.in_dll(ctypes.CDLL(str(cpu_library(source))), LIBRARY_SYMBOL)
