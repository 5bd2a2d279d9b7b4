"""Functions of float32 blocks, for where a GPU's quick ones are less accurate than torch's."""

import ninetoothed.language as ntl


def is_narrow(dtype):
    return dtype.primitive_bitwidth < 32


def exp(value, result_dtype):
    """On a GPU, `ntl.exp(x)` errs by about `abs(x)` ulp, which only a 16-bit result can hide."""
    return ntl.exp(value) if is_narrow(result_dtype) else ntl.libdevice.exp(value)


def sigmoid(value, result_dtype):
    return 1 / (1 + exp(-value, result_dtype))


def rsqrt(value):
    """On a GPU, `ntl.rsqrt` takes a subnormal number for 0, so a tiny one is scaled up first.

    `ntl.sqrt_rn` would do too, but its branch keeps later loads from starting early.
    """
    factor = ntl.where(value < 2.0**-100, 2.0**24, 1.0)
    return ntl.rsqrt(value * factor * factor) * factor
