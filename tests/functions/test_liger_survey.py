"""Which of `liger-kernel`'s other forward functions build: the count in docs/triton-kernels.md.

It runs with NINETOOTHED_TEST_LIGER=1. Each is traced, and compiled for the CPU and for sm_90.
"""

import ast
import importlib
import os
from pathlib import Path

import pytest

from ninetoothed import Symbol, Tensor
from ninetoothed._errors import UserError
from ninetoothed._package.compiled import compile_operator
from ninetoothed._package.manifest import Manifest
from ninetoothed._package.sweep import sweep
from ninetoothed._targets import cpu, cuda

pytestmark = pytest.mark.skipif(
    not os.environ.get("NINETOOTHED_TEST_LIGER"), reason="needs NINETOOTHED_TEST_LIGER=1"
)

ACCEPTED = {
    *("rms_norm_forward", "fused_add_rms_norm_forward", "layer_norm_forward", "group_norm_forward"),
    *("swiglu_forward", "geglu_forward", "_softmax_forward", "rope_forward"),
    *("kldiv_forward_triton", "fused_neighborhood_attention_forward"),
}
"""These are in test_liger.py."""

# For each function, the shapes of its arrays, and a call of it as `f`. An `i` marks integers.
BUILT = {
    "attn_res.attn_res_forward": ("4 m n, n, n", lambda f, *x: f(*x)[0]),
    "dyt.liger_dyt_fwd": ("m n, 1, n, n", lambda f, *x: f(*x)),
    "fused_ce_tvd.fused_ce_tvd_forward": ("m n, m n, i m", lambda f, *x: f(*x, -100)),
    "llama4_rope.llama4_rope_forward": ("b m 8 64, b m 2 64, m 32 2", lambda f, *x: f(*x)),
    "mhc.mhc_mm_norm_fwd": ("m 256, 256 24", lambda f, *x: f(*x, 1e-6, block_k=64)),
    "mhc.mhc_split_sinkhorn_fwd": (
        "m 24, 24, 1, 1, 1",
        lambda f, *x: f(*x, tmax=4, pre_eps=0.0, sinkhorn_eps=1e-6, post_mult=2.0),
    ),
    "mhc.mhc_pre_fwd": ("m 4 n, m 4", lambda f, *x: f(*x)),
    "mhc.mhc_post_res_fwd": ("m 4 n, m n, m 4, m 4 4", lambda f, *x: f(*x)),
    "modulated_rms_norm.modulated_rms_norm_forward": (
        "m n, n, m n, m n",
        lambda f, *x: f(*x, 1e-6, 0.0, "llama")[0],
    ),
    "poly_norm.poly_norm_forward": ("m n, 3, 1", lambda f, *x: f(*x)[0]),
    "qwen2vl_mrope.qwen2vl_mrope_forward": (
        "b 8 m 64, b 2 m 64, 3 b m 64, 3 b m 64",
        lambda f, *x: f(*x, (8, 12, 12))[:2],
    ),
    "relu_squared.relu_squared_forward": ("m n", lambda f, x: f(x)),
    "swiglu.swiglu_fused_gate_up_forward": ("m n", lambda f, x: f(x)[1]),
    "tvd.tv_distance_forward_triton": (
        "m n, m n",
        lambda f, *x: f(*x, None, "batchmean", -100, False),
    ),
    "jsd.jsd_forward": ("m n, m n", lambda f, *x: f(*x, None, 0.5, -100, False)),
}
# And with what each is refused.
REFUSED = {
    "cross_entropy.cross_entropy_forward": (
        "m n, i m",
        lambda f, *x: f(*x, None, -100, 0.0, 0.0, "mean", None, False)[0],
        "item",
    ),
    "fused_linear_cross_entropy.fused_linear_cross_entropy_forward": (
        "64 32, n 32, i 64",
        lambda f, *x: f(*x)[0],
        "item",
    ),
    "fused_linear_jsd.fused_linear_jsd_forward": (
        "64 32, n 32, 64 32, n 32",
        lambda f, *x: f(*x, None, 0.5, -100, False, 1.0)[0],
        "matmul",
    ),
    "fused_linear_kl_div.fused_linear_kl_div_forward": (
        "64 32, n 32, 64 n",
        lambda f, *x: f(*x, None, "batchmean", -100, False, 1.0, 1e-10)[0],
        "matmul",
    ),
    "fused_linear_scaled_cross_entropy._fallback_forward_chunk": (
        "64 32, n 32, i 64, i 64",
        lambda f, *x: f(*x, 1.0),
        "matmul",
    ),
    "fused_linear_score_centering.fused_linear_score_centering_forward": (
        "64 32, n 32, i 64 5, 64, 64, 64 4",
        lambda f, *x: f(*x, None, 1.0, True, None, 1.0, 1e-6, False, False, False)[0],
        "matmul",
    ),
    "multi_token_attention._mask_inf_forward": ("2 4 n n", lambda f, x: f(x), "prod"),
    "multi_token_attention._mask_zero_forward": ("2 4 n n", lambda f, x: f(x), "prod"),
    "sparsemax._sparsemax_forward": ("m n", lambda f, x: f(x, -1)[0], "sort"),
}


def swept(name, shapes, call):
    module, _, function = name.partition(".")
    theirs = getattr(importlib.import_module(f"liger_kernel.ops.{module}"), function)
    sizes = {"b": Symbol("b"), "m": Symbol("m"), "n": Symbol("n", lower_bound=66, upper_bound=128)}
    tensors = [
        Tensor(
            tuple(sizes[x] if x in sizes else int(x) for x in shape.replace("i", "").split()),
            dtype="int64" if "i" in shape else "float32",
        )
        for shape in shapes.split(",")
    ]
    return sweep("surveyed", lambda: (lambda *x: call(theirs, *x), tensors), [], ["cpu", "cuda"])


def test_every_forward_function_is_tried():
    found = {
        node.name
        for file in Path(importlib.import_module("liger_kernel.ops").__file__).parent.glob("*.py")
        for node in ast.parse(file.read_bytes()).body
        if isinstance(node, ast.FunctionDef)
        and ("forward" in node.name or node.name.endswith("_fwd"))
        and not any(word in node.name for word in ("kernel", "hook"))
    }
    assert found == ACCEPTED | {name.partition(".")[2] for name in (*BUILT, *REFUSED)}


@pytest.mark.parametrize("name", BUILT)
def test_it_builds(name):
    targets = cuda.parse_architectures(["90-real"])
    manifest = Manifest.of(swept(name, *BUILT[name]), targets, cpu.Toolchain.default().command)
    compiled = compile_operator(manifest)
    assert compiled.cpu_code
    assert compiled.images


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused_at_its_own_line(name):
    shapes, call, operation = REFUSED[name]
    with pytest.raises(UserError, match=operation) as caught:
        swept(name, shapes, call)
    assert "liger_kernel" in caught.value.origin.file
