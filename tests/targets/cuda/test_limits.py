"""What Triton would refuse only when it loads a kernel on a GPU."""

import pytest

from ninetoothed._errors import Origin, TooLargeError
from ninetoothed._targets.cuda import Target, compile_images, compiler
from support.triton_sources import triton_source


def test_too_much_shared_memory_names_the_need_and_the_limit():
    body = """
        rows, inner = tl.arange(0, 16), tl.arange(0, 1024)  # line 4
        left = tl.load(x + rows[:, None] * 1024 + inner[None, :])
        right = tl.load(x + inner[:, None] * 16 + rows[None, :])
        tl.store(x + rows[:, None] * 16 + rows[None, :], tl.dot(left, right))
    """
    with pytest.raises(TooLargeError, match=r"needs 131072 bytes .* sm_86 has 101376") as caught:
        compile_images(triton_source("x: *fp32", body), Target(86, cubin=False, ptx=True))
    assert caught.value.origin == Origin("user.py", 4)


@pytest.mark.parametrize(("architecture", "limit"), [(86, 99 * 1024), (120, 99 * 1024)])
def test_shared_memory_that_inline_assembly_declares_counts_too(architecture, limit):
    def source(size):
        assembly = (
            f"{{ .shared .align 4 .b8 own[{size}]; .reg .u32 place; mov.u32 place, own; "
            "add.u32 place, place, $1; ld.volatile.shared.u32 $0, [place]; }"
        )
        body = f"""
            own = tl.inline_asm_elementwise("{assembly}", "=r,r", [at], tl.int32, False, 1)
            table, lanes = tl.load(x + tl.arange(0, 16384)), tl.arange(0, 512)
            tl.store(x + lanes, tl.gather(table, tl.load(x + lanes) + own, 0))
        """
        return triton_source("x: *i32, at: i32", body, num_warps=16)

    (image,) = compile_images(source(limit - 65536), Target(architecture))
    assert image.shared_memory == 65536
    with pytest.raises(TooLargeError, match=f"needs {limit + 1024} bytes of shared memory"):
        compile_images(source(limit - 65536 + 1024), Target(architecture))


ONE_TILE = """
    rows, columns, inner = tl.arange(0, 256), tl.arange(0, 512), tl.arange(0, 16)
    left = tl.load(x + rows[:, None] * 16 + inner[None, :])
    right = tl.load(x + inner[:, None] * 512 + columns[None, :])
    tl.store(x + rows[:, None] * 512 + columns[None, :], tl.dot(left, right))
"""
TWO_TILES = """
    rows, columns, inner = tl.arange(0, 256), tl.arange(0, 256), tl.arange(0, 16)
    first, second = tl.zeros((256, 256), tl.float32), tl.zeros((256, 256), tl.float32)
    for turn in range(count):
        left = tl.load(x + turn + rows[:, None] * 16 + inner[None, :])
        right = tl.load(x + turn + inner[:, None] * 256 + columns[None, :])
        first, second = tl.dot(left, right, first), tl.dot(left, right + right, second)
    tl.store(x + rows[:, None] * 256 + columns[None, :], first * second)
"""


@pytest.mark.parametrize("body", [ONE_TILE, TWO_TILES], ids=["one tile", "two tiles"])
def test_too_much_tensor_memory_is_refused(body):
    source = triton_source("x: *fp16, count: i32", body, num_warps=8, num_stages=1)
    with pytest.raises(TooLargeError, match="1024 columns of tensor memory, and sm_100 has 512"):
        compile_images(source, Target(100))


def test_more_registers_than_a_block_has_are_refused(monkeypatch):
    compile_for_cuda = compiler.compile_for_cuda

    # With this option `ptxas` no longer keeps to a thread's share of the registers.
    def allow_registers(source, architecture, options, **rest):
        return compile_for_cuda(source, architecture, options | {"maxnreg": 255}, **rest)

    body = """
        lanes = tl.arange(0, 65536)
        values = tl.load(x + lanes)
        tl.store(x + lanes, values * tl.sum(values))
    """
    monkeypatch.setattr(compiler, "compile_for_cuda", allow_registers)
    with pytest.raises(TooLargeError, match="registers for each of 1024 threads"):
        compile_images(triton_source("x: *fp32", body, num_warps=32), Target(80))
