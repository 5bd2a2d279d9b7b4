"""A launch of a Triton kernel does in an operator what it would do under Triton's JIT."""

import collections
import math

import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import ninetoothed
from ninetoothed import KernelWarning, Symbol, Tensor
from ninetoothed._errors import UserError
from ninetoothed._package.sweep import sweep
from ninetoothed._targets import cuda


def arrays(*shapes, dtype="float32"):
    return [Tensor(shape, dtype=dtype) for shape in shapes]


def vectors(count, dtype="float32", **bounds):
    return arrays(*[(Symbol("n", **bounds),)] * count, dtype=dtype)


def specialize(function, tensors, device="cuda"):
    return sweep("traced", lambda: (function, tensors), [], [device]).points[0].specialization


def kernels(function, tensors, device="cuda"):
    return [each.kernel for each in specialize(function, tensors, device).all_variants()]


def poisoned(*shape, device, dtype=torch.float32):
    return torch.full(shape, torch.nan, dtype=dtype, device=device)


@triton.jit
def annotated(out, a: tl.float64, m: tl.uint32, size: tl.int8, flag: bool, plain):
    tl.store(out, a)
    tl.store(out + 1, (m >> 1).to(tl.float64))
    tl.store(out + 2, size.to(tl.float64))
    tl.store(out + 3, flag.to(tl.float64))
    tl.store(out + 4, plain)


def test_annotations_convert_literals_and_sizes(device):
    def function(out):
        annotated[(1,)](out, 0.1, -2, out.numel(), 2, 0.1)

    out = poisoned(200, device=device, dtype=torch.float64)
    ninetoothed.make(function, vectors(1, "float64"))(out)
    assert out[:5].tolist() == [0.1, 2**31 - 1, 200 - 256, 1, torch.tensor(0.1).item()]


@triton.jit
def accumulate(x, out, n, BLOCK: tl.constexpr, GAIN: tl.constexpr = 1):
    tl.static_assert(BLOCK >= 32)
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out, GAIN * tl.sum(tl.load(x + offsets, offsets < n, 0)))


def accumulating(kernel, **keywords):
    def function(x, out):
        grid = lambda meta: (math.ceil(x.numel() / meta["BLOCK"]),)  # noqa: E731
        kernel[grid](x, out, x.numel(), **keywords)

    return function, arrays((Symbol("n"),), (1,))


def configs(*blocks, **keywords):
    return [triton.Config({"BLOCK": block}, **keywords) for block in blocks]


def zero(named):
    named["out"].zero_()


@pytest.mark.parametrize(
    ("tuner", "start"),
    [
        (triton.autotune(configs(32, pre_hook=zero), []), 0),
        (triton.autotune(configs(32, 64), [], reset_to_zero=["out"]), 0),
        # Triton resets only what its own timing has written to.
        (triton.autotune(configs(32), [], reset_to_zero=["out"]), 5),
        (triton.autotune(configs(32, 64), [], restore_value=["out"]), 5),
        # The hook of a config that is passed over does not run.
        (triton.autotune([*configs(16, pre_hook=zero), *configs(32)], []), 5),
    ],
)
def test_hooks_leave_what_triton_would(tuner, start, device):
    x, out = torch.randn(100, device=device), torch.full((1,), 5.0, device=device)
    ninetoothed.make(*accumulating(tuner(accumulate)))(x, out)
    torch.testing.assert_close(out[0], x.sum() + start)


def test_a_dtype_equals_torchs(device):
    def function(x, out):
        accumulate[(1,)](x, out, x.numel(), 32, GAIN=1 if x.dtype == torch.float32 else 2)

    x, out = torch.randn(20, device=device), torch.zeros(1, device=device)
    ninetoothed.make(function, arrays((20,), (1,)))(x, out)
    torch.testing.assert_close(out[0], x.sum())


def test_configs_that_cannot_run_are_passed_over():
    listed = [*configs(16), *configs(32, num_ctas=2), *configs(64), *configs(128, maxnreg=40)]
    prune = {"early_config_prune": lambda every, _: [x for x in every if x.kwargs["BLOCK"] != 64]}
    tuned = triton.autotune(listed, [], prune_configs_by=prune)(accumulate)
    first, *_ = kernels(*accumulating(tuned))
    assert "BLOCK=128" in first.text
    (image,) = cuda.compile_images(first, cuda.Target(80, cubin=False, ptx=True))
    assert b".maxnreg 40" in image.data

    with pytest.raises(UserError, match="no config of accumulate compiles") as caught:
        specialize(*accumulating(triton.autotune(configs(8, 16), [])(accumulate)))
    assert "static_assert" in caught.value.origin.show()


@triton.jit
def square(x, out, n, BLOCK: tl.constexpr):
    tile = tl.arange(0, BLOCK)[:, None] * n + tl.arange(0, BLOCK)[None, :]
    tl.store(out, tl.sum(tl.dot(tl.load(x + tile), tl.load(x + n + tile))))


def test_a_config_is_passed_over_on_the_gpus_that_have_no_room_for_it():
    premade = accumulating(triton.autotune(configs(128, 32), [])(square))
    targets = cuda.parse_architectures(["86-real", "90-real"])
    (point,) = sweep("square", lambda: premade, [], ["cuda"], targets=targets).points
    variants = point.specialization.all_variants()
    found = {(*each.architectures, "BLOCK=128" in each.kernel.text) for each in variants}
    assert found == {(86, False), (90, True)}


def test_options_come_from_heuristics_and_keywords():
    kernel = triton.heuristics({"num_warps": lambda named: 8 if named["n"] > 999 else 2})(
        accumulate
    )
    function, tensors = accumulating(kernel, BLOCK=32, enable_fp_fusion=False)
    assert {(x.num_warps, x.exact_arithmetic) for x in kernels(function, tensors)} == {
        (2, True),
        (8, True),
    }


@pytest.mark.parametrize("option", ["num_ctas", "launch_cooperative_grid", "waves_per_eu"])
def test_an_option_that_cannot_be_had_is_named(option):
    with pytest.raises(UserError, match=option) as caught:
        specialize(*accumulating(accumulate, BLOCK=32, **{option: 2}))
    assert "kernel[grid]" in caught.value.origin.show()


def halve(size):
    return size // 2


@tl.constexpr
def half_of(size):
    return halve(int(size))


Span = collections.namedtuple("Span", ("start", "step"))


@triton.jit
def fibonacci(pair, span, turns, BLOCK: tl.constexpr):
    HALF: tl.constexpr = half_of(BLOCK)
    offsets = span.start + span.step * tl.arange(0, HALF)
    current = tl.load(pair[0] + offsets)
    previous = current
    for _ in range(turns):
        previous, current = current, previous + current
    tl.store(pair[1] + offsets, current)


def test_constexpr_helpers_tuples_and_carried_variables(device):
    def function(x, out):
        fibonacci[(1,)]((x, out), Span(1, x.numel() // 4), x.numel() - 3, 8)

    x, out = torch.randn(8, device=device), poisoned(8, device=device)
    ninetoothed.make(function, vectors(2))(x, out)
    torch.testing.assert_close(out[1::2], 13 * x[1::2])


@triton.jit
def average(x, out, ROWS: tl.constexpr, N: tl.constexpr, UNUSED: tl.constexpr, BLOCK: tl.constexpr):
    WIDTH: tl.constexpr = 2 * (BLOCK // 2)
    offsets = tl.arange(0, WIDTH)
    total = tl.zeros_like(offsets).to(tl.float32)
    for row in range(ROWS):
        total += tl.load(x + row * N + offsets, offsets < N)
    tl.store(out + offsets, total / ROWS, offsets < N)


def averaging(**bounds):
    def function(x, out):
        m, n = x.shape
        average[(1,)](
            x, out, tl.constexpr(m), n, triton.next_power_of_2(m), triton.next_power_of_2(n)
        )

    n = Symbol("n", **bounds)
    return function, arrays((Symbol("m"), n), (n,))


def test_a_constexpr_that_is_only_a_number_is_passed_at_run_time(device):
    function, tensors = averaging(lower_bound=2, upper_bound=16)
    assert len(specialize(function, tensors, device).paths) == 4
    operator = ninetoothed.make(function, tensors)
    for shape in ((1000, 13), (3, 16), (7, 2)):
        x, out = torch.randn(shape, device=device), poisoned(shape[1], device=device)
        operator(x, out)
        torch.testing.assert_close(out, x.mean(0))


def test_a_size_that_a_kernel_cannot_compile_for_is_refused():
    with pytest.warns(KernelWarning, match="average does not compile with BLOCK=1"):
        operator = ninetoothed.make(*averaging(upper_bound=2))
        x, out = torch.randn(3, 2), poisoned(2, device="cpu")
        operator(x, out)
    torch.testing.assert_close(out, x.mean(0))
    with pytest.raises(ValueError, match="BLOCK=1"):
        operator(x[:, :1].clone(), out[:1])


@triton.jit
def choose_type(out, N: tl.constexpr):
    if N > 2:  # noqa: SIM108
        value = tl.full((), 1.5, tl.float32)
    else:
        value = tl.full((), 2, tl.int32)
    tl.store(out, value)


def test_a_constexpr_is_compiled_in_if_nothing_else_works():
    def function(out):
        choose_type[(1,)](out, out.numel())

    operator = ninetoothed.make(function, vectors(1, lower_bound=1, upper_bound=3))
    for size, expected in ((2, 2), (3, 1.5)):
        operator(out := poisoned(size, device="cpu"))
        assert out[0] == expected
    with pytest.raises(UserError, match=r"(?s)if N > 2.*constexpr N.*upper_bound"):
        specialize(function, vectors(1))


@triton.jit
def add_rows(x, bias, out, stride, bias_stride, rows, n, BLOCK: tl.constexpr):
    row, column = tl.program_id(0) * 2 + tl.arange(0, 2)[:, None], tl.arange(0, BLOCK)[None, :]
    inside = (row < rows) & (column < n)
    total = tl.load(x + row * stride + column, inside) + tl.load(bias + column, column < n)
    tl.store(out + row * stride + column, total, inside)


def adding_rows():
    def function(x, bias, out):
        add_rows[(triton.cdiv(len(x), 2),)](x, bias, out, x.stride(0), bias.stride(0), *x.shape, 64)

    m, n = Symbol("m"), Symbol("n", upper_bound=64)
    return function, arrays((m, n), (n,), (m, n))


def test_a_stride_counts_only_for_the_arrays_that_the_kernel_uses_it_for(device):
    operator = ninetoothed.make(*adding_rows())
    x, bias = torch.randn(5, 20, device=device)[:, :9], torch.randn(18, device=device)
    out = poisoned(5, 20, device=device)[:, :9]
    operator(x, bias[:9], out)
    torch.testing.assert_close(out, x + bias[:9])
    with pytest.raises(ValueError, match="`out` and `x` to have the same stride along dimension 0"):
        operator(x, bias[:9], out.contiguous())
    with pytest.raises(ValueError, match="`bias` to be contiguous"):
        operator(x, bias[::2], out)


def test_the_fastest_variant_takes_any_number_of_rows():
    fastest, *_ = kernels(*adding_rows())
    hinted = {each.name for each in fastest.arguments if each.divisibility == 16}
    assert hinted == {"x", "bias", "out", "stride", "n"}


@triton.jit
def double_tile(source, out, m, n, stride, last_stride):
    target = tl.make_tensor_descriptor(out, [m, n], [stride, last_stride], [16, 32])
    corner = [tl.program_id(0) * 16, tl.program_id(1) * 32]
    target.store(corner, 2 * source.load(corner))


def doubling_tiles():
    def set_block(named):
        named["source"].block_shape = [16, 32]

    tuned = triton.autotune([triton.Config({}, pre_hook=set_block)], [])(double_tile)

    def function(x, out):
        triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device=x.device))
        source, (m, n) = TensorDescriptor.from_tensor(x, [1, 1]), x.shape
        tuned[triton.cdiv(m, 16), triton.cdiv(n, 32)](source, out, m, n, *out.stride())

    return function, arrays(*[(Symbol("m"), Symbol("n"))] * 2)


@pytest.mark.parametrize("columns", [48, 44])
def test_tensor_descriptors(columns, device):
    x, out = torch.randn(40, columns, device=device), poisoned(41, columns, device=device)
    ninetoothed.make(*doubling_tiles())(x, out[:40])
    torch.testing.assert_close(out[:40], 2 * x)
    assert out[40].isnan().all()


def test_tensor_descriptors_use_the_copy_engine_only_where_it_works():
    aligned, unaligned, *_ = kernels(*doubling_tiles())
    for source, architecture, is_used in ((aligned, 90, 1), (aligned, 80, 0), (unaligned, 90, 0)):
        (image,) = cuda.compile_images(source, cuda.Target(architecture, cubin=False, ptx=True))
        assert (b"cp.async.bulk.tensor" in image.data) == is_used
