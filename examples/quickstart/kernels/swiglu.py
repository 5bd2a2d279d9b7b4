"""out = silu(gate) * up, in one pass over memory."""

import ninetoothed.language as ntl
from ninetoothed import Tensor


def arrangement(gate, up, out):
    return tuple(tensor.flatten().tile((1024,)) for tensor in (gate, up, out))


def application(gate, up, out):
    wide = ntl.cast(gate, ntl.float32)
    out = wide * ntl.sigmoid(wide) * up


def premake(ndim, dtype):
    return arrangement, application, [Tensor(ndim, dtype=dtype) for _ in range(3)]
