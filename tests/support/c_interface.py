"""Calling an operator library through its C interface, as a C program would."""

import ctypes
from pathlib import Path

import torch

from ninetoothed import _native
from ninetoothed._dtypes import find_data_type

SUCCESS, NOT_IMPLEMENTED, BAD_PARAM, NULL_POINTER = 0, 2, 3, 4
DEVICE_TYPE_NOT_SUPPORTED, DEVICE_NOT_FOUND, ARCHITECTURE_NOT_SUPPORTED = 5, 6, 8
BAD_DTYPE, BAD_SHAPE, BAD_STRIDES, INSUFFICIENT_WORKSPACE = 10, 11, 12, 13

INCLUDE = Path(__file__).parents[2] / "csrc" / "include"
RUNTIME = Path(_native.__file__).parent / "lib" / "libninetoothed.so.1"

last_error = _native.last_error

_SIZES = ctypes.POINTER(ctypes.c_int64)


class Array(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32),
        ("dtype", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("shape", _SIZES),
        ("strides", _SIZES),
        ("device_index", ctypes.c_int32),
    )


class Tensor(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("shape", _SIZES), ("strides", _SIZES))


def sizes(values):
    return (ctypes.c_int64 * len(values))(*values)


def _view(kind, x, changes):
    fields = {"data": x.data_ptr(), "shape": sizes(x.shape), "strides": sizes(x.stride())}
    if kind is Array:
        fields |= {"device": x.is_cuda, "dtype": find_data_type(x.dtype).code, "ndim": x.ndim}
    view = kind(**fields | changes)
    view.owner = x
    return view


def array(x, **changes):
    """A torch tensor as an argument of `<op>_run`, with any of its fields changed."""
    return ctypes.pointer(_view(Array, x, changes))


def tensor(x, **changes):
    """A torch tensor as an argument of `launch_<op>`."""
    return _view(Tensor, x, changes)


def scalar(value, dtype=torch.float64):
    return tensor(torch.tensor(value, dtype=dtype), shape=None, strides=None)
