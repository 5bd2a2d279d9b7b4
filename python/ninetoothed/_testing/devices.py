"""Moving memory to a device and back, with no array library for it."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator, Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p

from ninetoothed._elements import Array
from ninetoothed._errors import UserError


class DeviceError(UserError):
    """The device has failed, and can run nothing more in this process."""


class Cpu:
    code = 0

    @contextlib.contextmanager
    def holding(self, buffers: Sequence[Array]) -> Iterator[list[int]]:
        """The address of each buffer on the device. Afterwards, they have its changes."""
        yield [buffer.ctypes.data for buffer in buffers]


class Gpu:
    """The first one. The driver must be there."""

    code = 1

    def __init__(self) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        device, context = c_int(), c_void_p()
        self._call("cuInit", 0)
        self._call("cuDeviceGet", byref(device), 0)
        self._call("cuDevicePrimaryCtxRetain", byref(context), device)
        self._call("cuCtxSetCurrent", context)

    @contextlib.contextmanager
    def holding(self, buffers: Sequence[Array]) -> Iterator[list[int]]:
        copies = [(c_void_p(), c_void_p(each.ctypes.data), c_size_t(each.size)) for each in buffers]
        for there, here, size in copies:
            self._call("cuMemAlloc_v2", byref(there), size)
            self._call("cuMemcpyHtoD_v2", there, here, size)
        yield [there.value or 0 for there, _, _ in copies]
        self._call("cuCtxSynchronize")
        for there, here, size in copies:
            self._call("cuMemcpyDtoH_v2", here, there, size)
            self._call("cuMemFree_v2", there)

    def _call(self, function: str, *arguments: object) -> None:
        if error := getattr(self._driver, function)(*arguments):
            text = c_char_p()
            self._driver.cuGetErrorString(error, byref(text))
            raise DeviceError(f"The GPU failed in {function}: {(text.value or b'').decode()}.")


Device = Cpu | Gpu
