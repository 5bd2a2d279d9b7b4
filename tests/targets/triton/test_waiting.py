"""A kernel may start before the one ahead of it has ended, and must then wait for it."""

import pytest
import torch

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Tensor
from ninetoothed._targets.triton import compile_for_cuda
from ninetoothed._targets.triton.waiting import with_wait
from ninetoothed.kernels import relu
from support.language import poisoned, random
from support.library_cases import make
from support.triton_sources import triton_source

WAIT, START_NEXT = "griddepcontrol.wait;", "griddepcontrol.launch_dependents;"


def test_it_waits_before_any_access_from_sm_90_on():
    source = triton_source("x: *fp32, y: *fp32", "tl.store(y, tl.load(x))")
    ptx = compile_for_cuda(source, 90).ptx
    places = list(map(ptx.index, (WAIT, START_NEXT, "ld.global", "st.global")))
    assert places == sorted(places)
    assert "griddepcontrol" not in compile_for_cuda(source, 80, assemble=False).ptx


@pytest.mark.parametrize(
    "marked",
    [
        "ld.param.b64 %rd1, [x]; | prefetch.global.L2 [%rd1]; | * | ld.global.b32 %r1, [%rd1];",
        "mov.b32 %r1, 0; // [not an address] | * | ret;",
        "@%p1 bra END; | * | @%p2 st.global.b32 [%rd1], %r1; | END: | * | ret;",
        "bra.uni END; | trap; | END: | * | atom.global.add.u32 %r1, [%rd1], 1;",
        "* | LOOP: | add.s32 %r1, %r1, 1; | @%p1 bra LOOP; | ret;",
        "{ | bra END; | trap; | END: | } | * | ret; | { | END: | trap; | }",
        "* | bra END; | { | END: | ret; | }",
        "* | @%p1 bra ELSEWHERE;",
        "ld.shared.b8 %r1, [%r2]; | mbarrier.arrive.shared::cta.b64 _, [%r2]; | * | ret;",
        "* | ld.b32 %r1, [%rd1];",
        "* | mbarrier.arrive.b64 _, [%rd1];",
        "* | prefetch.global.L2 [%rd1]; ld.global.b32 %r1, [%rd1];",
        "* | { .reg .pred p; SPIN: mov.b32 %r1, 0; }",
        "* | cp.async.cg.shared.global [%r1], [%rd1], 16;",
        "* | call.uni helper;",
        "* | brx.idx %r1, TARGETS;",
        # Each warp goes on into its own job, up to the innermost loop that touches memory.
        "NEXT: | JOBS: .branchtargets | LOAD, | END; | brx.idx %r1, JOBS; | LOAD: "
        "| setmaxnreg.dec.sync.aligned.u32 24; | * | TURN: | { | SPIN: | @%p1 bra SPIN; | } "
        "| ld.global.b32 %r1, [%rd1]; | @%p1 bra TURN; | bra NEXT; "
        "| END: | @%p1 bra END; | * | ret;",
        "{ | T: .branchtargets | A; | * | brx.idx %r1, T; | A: | } | { | T: .branchtargets A; | }",
        "{ | * | bra X; | X: st.global.b32 [%rd1], %r1; | } | X: | ret;",
        "T: .branchtargets | $exit; | brx.idx %r1, T; | $exit: | * | ret;",
        "JOBS: | .branchtargets | END; | brx.idx %r1, JOBS; | trap; | END: | * | ret;",
        "JOBS: .branchtargets | END, | ELSEWHERE; | * | brx.idx %r1, JOBS; | END: | ret;",
    ],
)
def test_every_way_through_the_kernel_waits_in_time(marked):
    lines = marked.split(" | ")
    ptx = "\n".join([".entry kernel() {", *(each for each in lines if each != "*")])
    found = [each.strip() for each in with_wait(ptx).split("\n")[1:] if START_NEXT not in each]
    assert found == [each.replace("*", WAIT) for each in lines]


def test_a_kernel_may_say_when_the_next_one_starts():
    ptx = with_wait(f".entry kernel() {{\nld.global.nc.b32 %r1, [%rd1];\n{START_NEXT}\nret;")
    assert ptx.split()[3:] == f"{WAIT} ld.global.b32 %r1, [%rd1]; {START_NEXT} ret;".split()


def test_tritons_own_call_to_start_the_next_one_is_the_only_one():
    body = "tl.store(y, tl.load(x))\ngdc_launch_dependents()"
    imports = "from triton.language.extra.cuda import gdc_launch_dependents"
    ptx = compile_for_cuda(triton_source("x: *fp32, y: *fp32", body, imports), 90).ptx
    assert ptx.count("griddepcontrol.launch_dependents") == 1


@pytest.mark.gpu
@pytest.mark.parametrize("is_captured", [False, True])
def test_calls_see_all_that_was_queued_before_them(is_captured):
    rectify = ninetoothed.make(*relu.premake(ndim=1))
    x = torch.rand(1 << 22, device="cuda").mul(100).floor()
    a, b, c = (torch.empty_like(x) for _ in range(3))
    side = torch.cuda.Stream()

    def work():
        a.copy_(x)
        for _ in range(10):
            # Each reads what the one before wrote last, and overwrites what that one read.
            rectify(a, b)
            rectify(b[-1024:], a[:1024])
            torch.add(a, 1, out=c)
            rectify(c, b)
            a.copy_(b)
            rectify(a, c)
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                torch.add(c, 1, out=b)
            torch.cuda.current_stream().wait_stream(side)
            rectify(b, a)

    work()
    if is_captured:
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            work()
        a.fill_(torch.nan)
        graph.replay()
    assert torch.equal(a, torch.cat([x[-1024:], x[1024:]]) + 20)


def copy_slowly(source, target):
    """The next kernel is let start before the sleep."""
    sleep = "{\nnanosleep.u32 50000;\nmov.b32 $0, $1;\n}"
    target = ntl.inline_asm_elementwise(
        sleep, "=r,r", [source.to(ntl.float32)], ntl.float32, False, 1
    )


def slow_copier():
    def arrangement(source, target):
        return source.tile((2048,)), target.tile((2048,))

    return ninetoothed.make(arrangement, copy_slowly, [Tensor(1), Tensor(1)])


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["matmul", "attention"])
def test_warps_with_jobs_of_their_own_wait_for_a_slow_kernel(name):
    if name == "matmul":
        kernel, shape, count, scale = make(name, dtype="fp16"), (512, 512), 2, ()
    else:
        kernel = make(name, dtype="fp16", head_size=64)
        shape, count, scale = (1, 8, 512, 64), 3, (0.125,)
    copy = slow_copier()
    inputs = [random(*shape, device="cuda", dtype=torch.float16) for _ in range(count)]
    expected, late, *outputs = (
        poisoned(*shape, device="cuda", dtype=torch.float16) for _ in range(2 + count)
    )
    kernel(*inputs, *scale, expected)

    def work():
        for place, output in enumerate(outputs):
            late.fill_(torch.nan)
            copy(inputs[place].view(-1), late.view(-1))
            kernel(*inputs[:place], late, *inputs[place + 1 :], *scale, output)

    work()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        work()
    graph.replay()
    assert all(torch.equal(each, expected) for each in outputs)
