"""For each of `liger_operators`, its inputs, and what torch's own operations make of them."""

import torch
from torch.nn import functional

from support.liger_operators import (
    CHANNELS,
    EPSILON,
    GROUPS,
    HEAD_SIZE,
    KEY_HEADS,
    NEIGHBORS,
    QUERY_HEADS,
)


def inputs(name, rows, width, dtype, device):
    """Row-major, but for RoPE's, which are transposed as a model's are."""

    def random(*shapes):
        return [torch.randn(shape, dtype=dtype, device=device) for shape in shapes]

    matrix, row = (rows, width), (width,)
    match name:
        case "group_norm":
            return random((rows, CHANNELS, width), (CHANNELS,), (CHANNELS,))
        case "rope":
            q, k = random(*((rows, width, heads, HEAD_SIZE) for heads in (QUERY_HEADS, KEY_HEADS)))
            angles = random((1, width, HEAD_SIZE // 2))[0].repeat(1, 1, 2)
            return [q.transpose(1, 2), k.transpose(1, 2), angles.cos(), angles.sin()]
        case "kldiv":
            y, target = random(matrix, matrix)
            return [y.log_softmax(-1), target.softmax(-1)]
        case "neighborhood_attention":
            return random(*[(rows, 2, width, HEAD_SIZE)] * 3)
        case "rms_norm_backward":
            dy, x, w = random(matrix, matrix, row)
            return [dy, x, w, (x.float().square().mean(-1) + EPSILON).rsqrt()]
    shapes = {
        "rms_norm": (matrix, row),
        "fused_add_rms_norm": (matrix, matrix, row),
        "layer_norm": (matrix, row, row),
        "softmax": (matrix,),
        "swiglu_backward": (matrix,) * 3,
    }
    return random(*shapes.get(name, (matrix, matrix)))


def _rms_norm(x, w):
    return functional.rms_norm(x, w.shape, w, EPSILON)


def _swiglu(a, b):
    return functional.silu(a) * b


def _rotated(x, cos, sin):
    first, second = x.chunk(2, dim=-1)
    return x * cos + torch.cat((-second, first), dim=-1) * sin


def _neighborhood_attention(q, k, v):
    places = torch.arange(q.shape[2], device=q.device)
    is_near = (places[:, None] - places).abs() <= NEIGHBORS // 2
    return functional.scaled_dot_product_attention(q, k, v, is_near)


REFERENCES = {
    "rms_norm": _rms_norm,
    "fused_add_rms_norm": lambda x, r, w: (_rms_norm(x + r, w), x + r),
    "layer_norm": lambda x, w, b: functional.layer_norm(x, w.shape, w, b, EPSILON),
    "group_norm": lambda x, w, b: functional.group_norm(x, GROUPS, w, b, EPSILON),
    "swiglu": _swiglu,
    "geglu": lambda a, b: functional.gelu(a, approximate="tanh") * b,
    "softmax": lambda x: x.softmax(-1),
    "rope": lambda q, k, cos, sin: (_rotated(q, cos, sin), _rotated(k, cos, sin)),
    "kldiv": lambda y, target: functional.kl_div(y, target, reduction="batchmean"),
    "neighborhood_attention": _neighborhood_attention,
    "rms_norm_backward": lambda dy, x, w, _: torch.autograd.functional.vjp(_rms_norm, (x, w), dy)[
        1
    ],
    "swiglu_backward": lambda a, b, dc: torch.autograd.functional.vjp(_swiglu, (a, b), dc)[1],
}


def as_tuple(results):
    return tuple(results) if isinstance(results, tuple | list) else (results,)
