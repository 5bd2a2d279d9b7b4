"""Functions of `liger-kernel`, unchanged, as operators: a lambda and `Tensor`s for each.

The width of a row is from `low` to `high`. `benchmarks/functions.py` builds these too.
"""

from liger_kernel.ops import cross_entropy as cross_entropy_module
from liger_kernel.ops import rms_norm as rms_norm_module
from liger_kernel.ops import swiglu as swiglu_module
from liger_kernel.ops.fused_add_rms_norm import fused_add_rms_norm_forward
from liger_kernel.ops.fused_neighborhood_attention import fused_neighborhood_attention_forward
from liger_kernel.ops.geglu import geglu_forward
from liger_kernel.ops.group_norm import group_norm_forward
from liger_kernel.ops.kl_div import kldiv_forward_triton
from liger_kernel.ops.layer_norm import layer_norm_forward
from liger_kernel.ops.rope import rope_forward
from liger_kernel.ops.softmax import _softmax_forward
from liger_kernel.ops.utils import calculate_settings

from ninetoothed import Symbol, Tensor

EPSILON = 1e-6
CHANNELS, GROUPS = 8, 4
QUERY_HEADS, KEY_HEADS, HEAD_SIZE = 32, 8, 64
NEIGHBORS = 7


def tensors(shapes, dtype, low, high):
    """`shapes` is like "m n, n", where `n` is the width. A number is a fixed size."""
    sizes = {name: Symbol(name) for name in "bhm"}
    sizes["n"] = Symbol("n", lower_bound=low, upper_bound=high)
    return [
        Tensor(tuple(sizes[x] if x in sizes else int(x) for x in shape.split()), dtype=dtype)
        for shape in shapes.split(",")
    ]


def rms_norm(dtype, low, high):
    return (
        lambda x, w: rms_norm_module.rms_norm_forward(x, w, EPSILON, 0.0, "llama", None)[0],
        tensors("m n, n", dtype, low, high),
    )


def fused_add_rms_norm(dtype, low, high):
    return (
        lambda x, r, w: fused_add_rms_norm_forward(x, r, w, EPSILON, 0.0, "llama")[:2],
        tensors("m n, m n, n", dtype, low, high),
    )


def layer_norm(dtype, low, high):
    return (
        lambda x, w, b: layer_norm_forward(x, w, b, EPSILON)[0],
        tensors("m n, n, n", dtype, low, high),
    )


def group_norm(dtype, low, high):
    return (
        lambda x, w, b: group_norm_forward(x, CHANNELS, GROUPS, w, b, EPSILON)[0],
        tensors(f"m {CHANNELS} n, {CHANNELS}, {CHANNELS}", dtype, low, high),
    )


def swiglu(dtype, low, high):
    return lambda a, b: swiglu_module.swiglu_forward(a, b)[2], tensors("m n, m n", dtype, low, high)


def geglu(dtype, low, high):
    return lambda a, b: geglu_forward(a, b)[2], tensors("m n, m n", dtype, low, high)


def softmax(dtype, low, high):
    return lambda x: _softmax_forward(x)[0], tensors("m n", dtype, low, high)


def rope(dtype, low, high):
    query, key, table = (f"{x} n {HEAD_SIZE}" for x in (f"b {QUERY_HEADS}", f"b {KEY_HEADS}", 1))
    return (
        lambda q, k, cos, sin: rope_forward(q, k, cos, sin)[:2],
        tensors(f"{query}, {key}, {table}, {table}", dtype, low, high),
    )


def kldiv(dtype, low, high):
    return (
        lambda y, target: kldiv_forward_triton(y, target, False, "batchmean", 1e-10),
        tensors("m n, m n", dtype, low, high),
    )


def neighborhood_attention(dtype, low, high):
    return (
        lambda q, k, v: fused_neighborhood_attention_forward(q, k, v, NEIGHBORS)[0],
        tensors(",".join([f"b h n {HEAD_SIZE}"] * 3), dtype, low, high),
    )


def rms_norm_backward(dtype, low, high):
    return (
        lambda dy, x, w, rstd: rms_norm_module.rms_norm_backward(
            dy, x, w, rstd, 0.0, 0, *calculate_settings(x.shape[1]), False, None
        ),
        tensors("m n, m n, n", dtype, low, high) + tensors("m", "float32", low, high),
    )


def swiglu_backward(dtype, low, high):
    return (
        lambda a, b, dc: swiglu_module.swiglu_backward(a, b, dc),
        tensors("m n, m n, m n", dtype, low, high),
    )


def cross_entropy(dtype, low, high):
    """It cannot be compiled."""
    return (
        lambda x, target: cross_entropy_module.cross_entropy_forward(
            x, target, None, -100, 0.0, 0.0, "mean", None, False
        )[0],
        tensors("m n", dtype, low, high) + tensors("m", "int64", low, high),
    )
