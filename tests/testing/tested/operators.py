import numpy as np
import triton
import triton.language as tl

from ninetoothed import Tensor, float32
from ninetoothed.testing import cases


def arrangement(x, y, gain, out):
    x, y, out = (each.flatten().tile((256,)) for each in (x, y, out))
    return x, y, gain, out


def premake(ndim, dtype, sign):
    def application(x, y, gain, out):
        out = x + sign * gain * y

    x, y, out = (Tensor(ndim, dtype=dtype) for _ in range(3))
    return arrangement, application, (x, y, Tensor(0, dtype=float32), out)


def reference(gain, y, x, *, sign):
    return x + sign * gain * y


def inputs(n, ndim):
    shape = (n, 2, 3)[:ndim]
    return {"x": shape, "y": np.ones(shape), "gain": 3} if n % 2 else None


@cases(inputs)
def in_order(a, b, factor):
    assert factor == 3 and len(a) % 2
    return a - 3


tight = cases(rtol={"bfloat16": 1e-6})(reference)


def too_many(a, b, c, d):
    return a


def raises(x):
    return x.nothing


def misshapen(x, y):
    return (x + y).sum()


@triton.jit
def copy(x, out, n, FAULT: tl.constexpr):
    offsets = tl.program_id(0) * 64 + tl.arange(0, 64)
    values = tl.load(x + offsets, offsets < n)
    if FAULT == "wrong":
        values = tl.where(offsets == 70, values + 1, values)
    if FAULT == "wild":
        tl.store(out + (n.to(tl.int64) << 50), 0.0)
    end = n + (FAULT == "overrun") - (FAULT == "unwritten")
    tl.store(out + offsets, values, offsets < end)


def premake_copy():
    def launch(kernel, x, out):
        assert x.shape == out.shape
        kernel[(triton.cdiv(x.numel(), 64),)](x, out, x.numel())

    return launch, [Tensor(1, dtype=float32) for _ in range(2)]


def same(x):
    return x
