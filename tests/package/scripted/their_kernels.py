import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Tensor


def arrange_scale(x, bias, weight, with_bias, out):
    return x.tile((256,)), bias.tile((256,)), weight, with_bias, out.tile((256,))


def scale(x, bias, weight, with_bias, out):
    out = 2 * x + weight * bias if with_bias else 2 * x


def premake_scale(dtype, with_bias):
    x, bias, out = (Tensor(1, dtype=dtype) for _ in range(3))
    weight = Tensor(0, dtype=ninetoothed.float32)
    return arrange_scale, scale, (x, bias, weight, Tensor(0, constexpr=True, value=with_bias), out)


def lookup(table, index, out):
    out = ntl.gather(table, index, 0)


def premake_lookup(size):
    """The whole table goes through shared memory, which no GPU has for 32,768 doubles."""

    def arrangement(table, index, out):
        return table.tile((size,)), index.tile((256,)), out.tile((256,))

    dtypes = ninetoothed.float64, ninetoothed.int32, ninetoothed.float64
    return arrangement, lookup, [Tensor(1, dtype=dtype) for dtype in dtypes]
