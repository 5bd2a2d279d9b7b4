"""The C interface of the binary operators, on raw memory of either device."""

import ctypes
import dataclasses

import numpy as np
import torch

from support.binary_reference import DTYPES, OPERATORS, storage


class Array(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32),
        ("dtype", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("device_index", ctypes.c_int32),
    )


@dataclasses.dataclass(frozen=True)
class Operand:
    """Where an array lies in a block of bytes. `start` is in bytes, `strides` in elements."""

    dtype: str
    shape: tuple
    strides: tuple
    start: int

    def view(self, memory):
        kind = storage(self.dtype)
        strides = [stride * kind.itemsize for stride in self.strides]
        return np.ndarray(self.shape, kind, memory, self.start, strides)


class RefusalError(Exception):
    """Holds the name of the result and the message."""


class Runtime:
    def __init__(self, path, device):
        self.device = device
        # The operators promise 2 ulp for powers and angles. In float64 the GPU needs them both.
        self.ulps = 1 if device == "cpu" else 2
        self.library = ctypes.CDLL(str(path))
        for name in ("last_error", "result_name", "cpu_level"):
            getattr(self.library, f"ninetoothed_{name}").restype = ctypes.c_char_p
        self.level = self.library.ninetoothed_cpu_level().decode()

    def run(self, op, memory, c, a, b):
        """Return what `memory`, an array of bytes, becomes. It is left as it was."""
        block = torch.from_numpy(memory).to(self.device, copy=True)
        arrays = [ctypes.byref(self._describe(operand, block)) for operand in (c, a, b)]
        result = self.library.ninetoothed_binary(OPERATORS.index(op), *arrays, None)
        after = block.cpu().numpy()
        if result != 0:
            assert np.array_equal(after, memory), "a call that failed wrote something"
            name = self.library.ninetoothed_result_name(result).decode()
            raise RefusalError(name, self.library.ninetoothed_last_error().decode())
        return after

    def apply(self, op, c_dtype, a, a_dtype, b, b_dtype):
        """Return `a op b`, computed on row-major copies into a poisoned output."""
        shape = np.broadcast_shapes(a.shape, b.shape)
        operands, end = [], 0
        for dtype, own_shape in ((c_dtype, shape), (a_dtype, a.shape), (b_dtype, b.shape)):
            model = np.empty(own_shape, "uint8")
            operands.append(Operand(dtype, own_shape, model.strides, end))
            end += (model.size * storage(dtype).itemsize // 64 + 1) * 64
        memory = np.full(end, 0x5A, "uint8")
        operands[1].view(memory)[...] = a
        operands[2].view(memory)[...] = b
        return operands[0].view(self.run(op, memory, *operands))

    def _describe(self, operand, block):
        sizes = ctypes.c_int64 * len(operand.shape)
        return Array(
            block.data_ptr() + operand.start,
            ["cpu", "cuda"].index(self.device),
            DTYPES.index(operand.dtype),
            len(operand.shape),
            sizes(*operand.shape),
            sizes(*operand.strides),
            block.device.index or 0,
        )
