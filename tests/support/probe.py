"""A CPU kernel that only notes how it is called, to see what the launcher makes of a call."""

import ctypes
import threading
from typing import NamedTuple

import numpy as np

from ninetoothed._calling.operators import just_in_time

_INTEGERS = ctypes.POINTER(ctypes.c_int64)
_RUN = ctypes.CFUNCTYPE(None, _INTEGERS, _INTEGERS, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)


class _Kernel(ctypes.Structure):
    _fields_ = (("run", _RUN), ("scratch_size", ctypes.c_uint64), ("cost", ctypes.c_uint64))


class Run(NamedTuple):
    variant: str
    arguments: list
    programs: range
    scratch: int
    thread: int


class Probe:
    """Calling it returns the runs of the kernel. `compiled` lists the variants that were needed."""

    def __init__(self, specialization, *, missing=(), scratch_size=0, cost=0):
        self.compiled = []
        self.runs = []
        self._kernels = []
        self._missing = missing
        self._needs = scratch_size, cost
        self.operator = just_in_time("probe", specialization, self._compile)

    def __call__(self, *arguments):
        self.runs = []
        self.operator(*arguments)
        return self.runs

    def _compile(self, variant, architecture):
        def run(arguments, grid, begin, end, scratch):
            values = arguments[: len(variant.arguments)]
            thread = threading.get_ident()
            self.runs.append(Run(variant.name, values, range(begin, end), scratch, thread))

        self.compiled.append(variant.name)
        if variant.name in self._missing:
            return ()
        self._kernels.append(_Kernel(_RUN(run), *self._needs))
        return ctypes.addressof(self._kernels[-1])


def layout(shape, strides, dtype="float32"):
    """An array with these strides, in elements, whose memory must never be touched."""
    element = np.zeros(1, dtype)
    strides = [stride * element.itemsize for stride in strides]
    return np.lib.stride_tricks.as_strided(element, shape, strides)
