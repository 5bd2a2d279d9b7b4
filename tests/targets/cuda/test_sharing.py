"""Architectures from sm_80 to sm_90 share one run of Triton, where that changes nothing."""

import pytest

from ninetoothed._errors import KernelError, UserError
from ninetoothed._targets.cuda import Target, compile_images, sharing, sharing_targets
from support.triton_sources import triton_source

TARGETS = Target(75), Target(80, ptx=True), Target(89), Target(90), Target(120)
ROW = "i = tl.arange(0, 256)\nv = tl.load(x + i)\n"
TILE = "i = tl.arange(0, 32)\np = x + i[:, None] * 32 + i\n"


@pytest.mark.parametrize(
    ("dtype", "body", "is_shared"),
    [
        (
            "bf16",
            ROW + "tl.store(x + i, tl.exp(v.to(tl.float32)) / tl.sum(v.to(tl.float32)))",
            True,
        ),
        ("fp16", ROW + "tl.store(x + i, tl.where(v < 0, v * v, v))", True),
        ("bf16", ROW + "tl.store(x + i, tl.where(v < tl.load(x), v, -v))", False),
        ("bf16", ROW + "tl.store(x + i, v * v + v)", False),
        ("i32", ROW + "tl.store(x + i, v.to(tl.bfloat16).to(tl.int16, bitcast=True))", False),
        ("fp64", ROW + "tl.store(x + i, v.to(tl.bfloat16).to(tl.int16, bitcast=True))", False),
        ("bf16", ROW + "tl.store(x + i, v.to(tl.int16).to(tl.bfloat16, bitcast=True))", False),
    ],
)
def test_the_code_is_what_each_would_get_alone(dtype, body, is_shared):
    source = triton_source(f"x: *{dtype}", body)
    assert sharing_targets(source, TARGETS) == list(TARGETS[1:4])
    assert (sharing.compile_shared(source, Target(90)) is not None) == is_shared
    for target in TARGETS[1:4]:
        assert compile_images(source, target, shares=True) == compile_images(source, target)


def test_triton_runs_once(monkeypatch):
    runs, lower = [], sharing.lower_for_cuda
    monkeypatch.setattr(sharing, "lower_for_cuda", lambda *given: runs.append(1) or lower(*given))
    source = triton_source("x: *fp64", ROW + "tl.store(x + i, v * 3)")
    assert all(sharing.compile_shared(source, target) for target in reversed(TARGETS[1:4]))
    assert len(runs) == 1


def test_tensor_cores_and_a_lone_architecture_do_not_share():
    product = triton_source("x: *fp16", TILE + "tl.store(p, tl.dot(tl.load(p), tl.load(p)))")
    assert not sharing_targets(product, TARGETS)
    assert not sharing_targets(triton_source("x: *fp32", "tl.store(x, 1.0)"), TARGETS[2:])


def test_an_instruction_that_sm_80_lacks_fails_only_there():
    source = triton_source("x: *fp32", "tl.extra.cuda.gdc_wait()\ntl.store(x, 1.0)")
    assert compile_images(source, Target(90), shares=True)
    with pytest.raises(KernelError, match=r"griddepcontrol.* requires .target sm_90"):
        compile_images(source, Target(80), shares=True)


def test_a_killed_assembler_does_not_change_what_is_built(monkeypatch):
    def killed(*_, **__):
        raise KernelError("`ptxas` failed with error code -9")

    monkeypatch.setattr(sharing, "finish_for_cuda", killed)
    with pytest.raises(UserError, match="did not finish"):
        compile_images(triton_source("x: *fp32", "tl.store(x, 1.0)"), Target(90), shares=True)
