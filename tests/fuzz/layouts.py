"""Lays a call's arrays out in memory in many ways, with poison all around them."""

import itertools

import numpy as np

_MARGIN = 64
_POISON = 111


def layouts_for(program, call, results):
    """Each layout is a style for every array that is not simply contiguous."""
    arrays = [x.name for x in program.parameters if x.tiling]
    matrices = [x for x in arrays if call[x].ndim == 2]
    layouts = [{}, {arrays[-1]: "shifted"}, {arrays[0]: "reversed", arrays[-1]: "strided"}]
    layouts += [dict.fromkeys(arrays, style) for style in ("shifted", "strided")]
    if matrices:
        layouts += [dict.fromkeys(matrices, style) for style in ("padded", "unevenly padded")]
    for count in range(1, 4):
        layouts += [dict.fromkeys(x, "transposed") for x in itertools.combinations(matrices, count)]
    for name, axis in itertools.product(matrices, (0, 1)):
        if not results[name].is_written and (call[name] == call[name].take([0], axis)).all():
            layouts.append({name: f"stretched along {axis}"})
    return layouts


def _strides(shape, style):
    """In elements."""
    if style == "transposed":
        return [1, shape[0]]
    step = {"strided": 2, "reversed": -1}.get(style, 1)
    gap = {"padded": 16, "unevenly padded": 3}.get(style, 0)
    strides = [shape[-1] * abs(step) + gap, step][-len(shape) :]
    if style.startswith("stretched"):
        strides = [0, 1] if style.endswith("0") else [1, 0]
    return strides


class Placed:
    """One argument in a buffer of its own, with what that buffer must hold after the call."""

    def __init__(self, values, result, style, device):
        shape, strides = values.shape, _strides(values.shape, style)
        spans = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
        start = _MARGIN + (style == "shifted") - sum(x for x in spans if x < 0)
        length = sum(map(abs, spans)) + 2 * _MARGIN + 2
        self._places = start + np.tensordot(strides, np.indices(shape), 1)

        self._before = np.full(length, _POISON, values.dtype)
        self._before[self._places] = values
        self._wanted, self._tolerance = self._before.copy(), np.zeros(length)
        self._wanted[self._places] = result.values.reshape(shape)
        # The evaluator and the kernel may each be off by the error, in opposite directions.
        self._tolerance[self._places] = 2 * result.errors.reshape(shape)

        strides = [x * values.itemsize for x in strides]
        if device == "cpu":
            memory = np.empty(length + 64, values.dtype)
            self._buffer = memory[-memory.ctypes.data % 64 // values.itemsize :][:length]
            self.array = np.ndarray(
                shape, values.dtype, self._buffer, start * values.itemsize, strides
            )
        else:
            import cupy  # torch has no negative strides.

            self._buffer = cupy.empty(length, values.dtype)
            self.array = cupy.ndarray(
                shape, values.dtype, self._buffer[start:].data, tuple(strides)
            )
        self.reset()

    def reset(self):
        if isinstance(self._buffer, np.ndarray):
            self._buffer[:] = self._before
        else:
            self._buffer.set(self._before)

    def difference(self):
        """The first wrong element in words, or None."""
        actual = self._buffer if isinstance(self._buffer, np.ndarray) else self._buffer.get()
        is_wrong = actual != self._wanted
        if actual.dtype.kind == "f" and is_wrong.any():
            is_wrong &= ~(np.abs(actual.astype(float) - self._wanted) <= self._tolerance)
        if not is_wrong.any():
            return None
        place = is_wrong.argmax()
        indices = np.argwhere(self._places == place).tolist()
        where = indices[0] if indices else "'s margin"
        return f"{where} is {actual[place]}, not {self._wanted[place]} ({is_wrong.sum()} differ)"
