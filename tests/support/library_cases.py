"""For each kernel of the library: a call of it, and the same call in torch."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch.nn import functional

import ninetoothed
from ninetoothed import kernels
from support.language import poisoned, random

DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}

RUNS_ALL = bool(os.environ.get("NINETOOTHED_TEST_NUMERICS"))
"""Whether to try every dtype and block size, rather than a sample."""

ACTIVATIONS = ("relu", "gelu", "silu", "swiglu")


@functools.cache
def make(name, num_warps=None, num_stages=None, **point):
    premade = getattr(kernels, name).premake(**point)
    return ninetoothed.make(*premade, kernel_name=name, num_warps=num_warps, num_stages=num_stages)


@dataclass(frozen=True)
class Case:
    kernel: str
    in_torch: Callable
    inputs: list
    """A tuple is the shape of an array of the kernel's dtype. Anything else is passed as it is."""
    point: dict = field(default_factory=dict)
    depth: int = 0
    """How many products are added up for each output."""
    outputs: int = 1
    """How many it has, all of one shape. The last is compared."""

    def draw(self, dtype):
        return [random(*x, dtype=DTYPES[dtype]) if isinstance(x, tuple) else x for x in self.inputs]

    def exact(self, inputs):
        return self.in_torch(*_each(lambda x: x.double() if x.is_floating_point() else x, inputs))

    def theirs(self, inputs, device):
        return self.in_torch(*_each(lambda x: x.to(device), inputs)).cpu()

    def ours(self, inputs, device, dtype, shape, **parameters):
        outputs = [
            poisoned(*shape, device=device, dtype=DTYPES[dtype]) for _ in range(self.outputs)
        ]
        kernel = make(self.kernel, dtype=dtype, **self.point, **parameters)
        kernel(*_each(lambda x: x.to(device), inputs), *outputs)
        return outputs[-1].cpu()

    def check(self, inputs, device, dtype, label="", **parameters):
        """Our largest error is at most twice torch's in the same dtype, plus a little rounding."""
        exact = self.exact(inputs)
        ours = self.ours(inputs, device, dtype, exact.shape, **parameters)
        theirs = self.theirs(inputs, device)
        is_hidden = exact.isnan() & ~ours.isnan() & (ours != theirs)
        assert not is_hidden.any(), f"{label}: a number where torch has NaN"

        slack = 0.5
        if dtype == "fp32":
            # A GPU adds float32 products one after another, where cuBLAS may split a long sum.
            slack = 5 + (self.depth / 8 if device == "cuda" else 0)
        is_compared = ~exact.isnan() & ~theirs.isnan()
        our_error, their_error = (self._error(x, exact, is_compared) for x in (ours, theirs))
        worst = (our_error - 2 * their_error).argmax()
        our_error, their_error = our_error.flatten()[worst], their_error.flatten()[worst]
        assert our_error <= 2 * their_error + slack, f"{label}: {our_error} ulp to {their_error}"

    def _error(self, result, exact, is_compared):
        """The largest, in ulp: for each row of an activation, and otherwise for the whole array."""
        limits = torch.finfo(result.dtype)
        size = exact.abs().nan_to_num(0, 0).clamp(limits.tiny, limits.max)
        if self.kernel == "gelu":
            # Far below 0, torch's formulas cancel to nothing even in float64.
            size = size.where(exact >= 0, size.clamp(min=1e-7)).where(exact != 0, 1e-7)
        elif self.kernel not in (*ACTIVATIONS, "softmax", "max_pool2d"):
            # Terms cancel, so a small output cannot be as accurate as its own last place.
            size = size.max()
        result, exact = (x.double().clamp(-limits.max, limits.max) for x in (result, exact))
        errors = (result - exact).abs() / (size * limits.eps)
        errors = errors.nan_to_num(torch.inf, torch.inf).where(is_compared, 0)
        return errors.amax(-1) if self.kernel in ACTIVATIONS else errors.max()


def _each(function, inputs):
    return [function(x) if isinstance(x, torch.Tensor) else x for x in inputs]


def attend(query, key, value, scale, causal=False):
    queries, keys = query.shape[2], key.shape[2]
    mask = query.new_ones(queries, keys, dtype=torch.bool).tril(keys - queries) if causal else None
    return functional.scaled_dot_product_attention(
        query, key, value, mask, scale=scale, enable_gqa=True
    )


def rotate(input, positions, cos, sin, interleaved=False):
    cos, sin = cos[positions].unsqueeze(-2), sin[positions].unsqueeze(-2)
    first, second = input.unflatten(-1, (-1, 2)).unbind(-1) if interleaved else input.chunk(2, -1)
    rotated = (first * cos - second * sin, second * cos + first * sin)
    return torch.stack(rotated, -1 if interleaved else -2).flatten(-2).to(input.dtype)


def _elements(kernel, in_torch, count=1, **point):
    return Case(kernel, in_torch, [(5, 1367)] * count, {"ndim": 2, **point})


def _softmax(length):
    return Case("softmax", lambda x: x.softmax(-1), [(4, length)], {"ndim": 2})


def _norm(kernel, vectors, length, epsilon=1e-5):
    def in_torch(input, *rest):
        return getattr(functional, kernel)(input, input.shape[-1:], *rest)

    return Case(kernel, in_torch, [(4, length), *[(length,)] * vectors, epsilon], {"ndim": 2})


def _rotary_embedding(interleaved):
    angles = torch.linspace(0, 300, 9 * 69).reshape(9, 69)
    inputs = [(3, 19, 138), torch.tensor([8, 0, 3], dtype=torch.int32), angles.cos(), angles.sin()]
    in_torch = functools.partial(rotate, interleaved=interleaved)
    return Case("rotary_embedding", in_torch, inputs, {"ndim": 3, "interleaved": interleaved})


def _attention(queries, keys, scale, causal=False):
    inputs = [(1, 2, queries, 64), (1, 1, keys, 64), (1, 1, keys, 64), scale]
    in_torch = functools.partial(attend, causal=causal)
    return Case("attention", in_torch, inputs, {"causal": causal}, depth=keys)


CASES = {
    "relu": _elements("relu", functional.relu),
    "gelu": _elements("gelu", functional.gelu),
    "approximate gelu": _elements(
        "gelu", functools.partial(functional.gelu, approximate="tanh"), approximate=True
    ),
    "silu": _elements("silu", functional.silu),
    "swiglu": _elements("swiglu", lambda gate, up: functional.silu(gate) * up, count=2),
    "softmax": _softmax(1536),
    "long softmax": _softmax(40001),
    "rms_norm": _norm("rms_norm", 1, 1536),
    "long rms_norm": _norm("rms_norm", 1, 40001),
    "rms_norm with no epsilon": _norm("rms_norm", 1, 1536, 0.0),
    "add_rms_norm": Case(
        "add_rms_norm",
        lambda input, residual, *rest: functional.rms_norm(input + residual, (1536,), *rest),
        [(4, 1536), (4, 1536), (1536,), 1e-5],
        {"ndim": 2},
        outputs=2,
    ),
    "layer_norm": _norm("layer_norm", 2, 1536),
    "short layer_norm": _norm("layer_norm", 2, 3),
    "long layer_norm": _norm("layer_norm", 2, 40001),
    "layer_norm with no epsilon": _norm("layer_norm", 2, 1536, 0.0),
    "rotary_embedding": _rotary_embedding(False),
    "interleaved rotary_embedding": _rotary_embedding(True),
    "matmul": Case("matmul", torch.matmul, [(130, 75), (75, 67)], depth=75),
    "deep matmul": Case("matmul", torch.matmul, [(33, 4099), (4099, 67)], depth=4099),
    "linear": Case("linear", functional.linear, [(130, 75), (67, 75)], depth=75),
    "bmm": Case("bmm", torch.bmm, [(2, 130, 75), (2, 75, 67)], depth=75),
    "addmm": Case(
        "addmm",
        lambda *x: torch.addmm(*x[:3], beta=x[3], alpha=x[4]),
        [(130, 67), (130, 75), (75, 67), 0.5, -2.0],
        depth=75,
    ),
    "conv2d": Case(
        "conv2d",
        functools.partial(functional.conv2d, stride=2),
        [(3, 11, 13, 20), (67, 11, 3, 2), (67,)],
        {"stride": 2},
        depth=66,
    ),
    "max_pool2d": Case(
        "max_pool2d",
        functools.partial(functional.max_pool2d, kernel_size=3, stride=2, padding=1),
        [(3, 5, 23, 21)],
        {"kernel_size": 3, "stride": 2, "padding": 1},
    ),
    "attention": _attention(70, 203, 0.125),
    "attention in whole tiles": _attention(64, 192, 0.125),
    "attention with a negative scale": _attention(64, 192, -0.3),
    "causal attention": _attention(131, 203, 0.125, causal=True),
}
