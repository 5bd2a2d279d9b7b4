"""Making kernels, their grids, and calling them."""

import linecache
import subprocess
import sys

import numpy
import pytest
import torch

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor
from support.language import assert_close, elementwise, poisoned, random, row


def double(x, y):
    y = x * 2


def test_jit_takes_tensors_from_annotations(device):
    width = Symbol("WIDTH", constexpr=True)

    @ninetoothed.jit
    def bare(x: Tensor(1).tile((width,)), y: Tensor(1).tile((width,))):
        y = x + 1

    @ninetoothed.jit(kernel_name="named", num_warps=None, num_stages=2, _prettify=True)
    def with_arguments(x: Tensor(1).tile((8,))):
        x *= 3

    x, y = random(21, device=device), poisoned(21, device=device)
    assert bare(x, y, WIDTH=5) is None
    with_arguments(y)
    assert_close(y, (x + 1) * 3)
    assert (bare.__name__, with_arguments.__name__) == ("bare", "named")


def test_arguments_follow_what_the_arrangement_returns(device):
    def arrangement(key, y, dropped, x):
        return [x[key].tile((4,)), y.tile((4,))]

    x, y = random(9, device=device), poisoned(4, device=device)
    tensors = ((slice(1, None, 2),), Tensor(1), Tensor(3), Tensor(1))
    ninetoothed.make(arrangement, double, tensors)(x, y)
    assert_close(y, x[1::2] * 2)


def test_a_single_level_gives_each_program_one_element(device):
    def application(y):
        y = ntl.program_id(0) + 100 * len(y.shape)

    y = poisoned(3, 5, device=device)
    ninetoothed.make(lambda y: y, application, (Tensor(2),))(y)
    assert y.flatten().tolist() == list(range(15))


def test_each_parameter_splits_the_id_over_its_own_grid(device):
    def application(first, shorter, longer):
        first = shorter + 1
        longer = 7

    kernel = ninetoothed.make(
        lambda *x: x, application, (Tensor(2), Tensor(2, other=-5), Tensor(1))
    )
    first, longer = poisoned(2, 3, device=device), torch.zeros(8, device=device)
    shorter = random(2, 2, device=device)
    kernel(first, shorter, longer)
    assert_close(first.flatten(), [*(shorter.flatten() + 1).tolist(), -4, -4])
    assert longer.tolist() == [7] * 6 + [0] * 2


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x,
        lambda x: x.transpose(0, 2),
        lambda x: x[:, :, 16:],
        lambda x: x[1:, ::2, 1:-2],
        lambda x: x.flatten()[1:-31].view(5, 4, -1)[:, :, :-1],
        lambda x: x[:1, :, :1].expand(3, -1, 5),
        lambda x: x.as_strided((3, 4, 5), (1, 1, 1), 3),
        lambda x: x[:, :0],
    ],
)
def test_any_strides_and_offsets(device, view):
    x = view(random(6, 12, 96, device=device, dtype=torch.float16))
    buffer = poisoned(*(size + 2 for size in x.shape), device=device)
    for y in (poisoned(*x.shape, device=device), buffer[1:-1, 1:-1, 1:-1]):
        elementwise(double, 3, 3, block=256)(x, y)
        assert_close(y, x * 2)
    assert buffer.isnan().sum() == buffer.numel() - x.numel()


def test_arguments_may_alias(device):
    x = random(1000, device=device)
    expected = x * 2
    elementwise(double, 1, 1)(x, x)
    assert_close(x, expected)


def test_numpy_arrays_with_negative_strides():
    x = numpy.random.default_rng(0).standard_normal((7, 9))[::-1, ::-2]
    y = numpy.full(x.shape, numpy.nan)
    elementwise(double, 2, 2)(x, y)
    numpy.testing.assert_array_equal(y, x * 2)


@pytest.mark.gpu
def test_cupy_arrays_and_jax_inputs():
    cupy, jax = pytest.importorskip("cupy"), pytest.importorskip("jax")
    block = ninetoothed.block_size(64, 128)
    x, y = cupy.random.default_rng(0).standard_normal(999, "float32"), cupy.zeros(999, "float32")
    elementwise(double, 1, 1, block=block)(x[::-1], y[::-1])
    assert (y == x * 2).all()
    elementwise(double, 1, 1)(jax.numpy.from_dlpack(x + 1).block_until_ready(), y)
    assert (y == (x + 1) * 2).all()


def test_constexpr_symbols_are_keywords_or_positional_in_name_order(device):
    tall, wide = Symbol("B", constexpr=True, upper_bound=2), Symbol("A", constexpr=True)

    def application(y):
        y = y.shape[0] * 100 + y.shape[1] + ntl.sum((y.offsets(1) < y.source.shape[1]) * 1000)

    kernel = ninetoothed.make(lambda y: y.tile((tall, wide // 3)), application, (Tensor(2),))
    for call in (lambda y: kernel(y, B=3, A=15), lambda y: kernel(y, 15, numpy.int64(3))):
        call(y := poisoned(6, 5, device=device))
        assert_close(y, 5305)


def test_constexpr_sizes_come_from_the_argument(device):
    def arrangement(x, y):
        half = x.shape[1] // 2
        return row(x[:, half:], -1), row(y, half + 1)

    tensors = (Tensor(2, shape_options=(None, {"constexpr": True})), Tensor(2))

    def application(x, y):
        y = ntl.sum(x) + x.shape[0]

    kernel = ninetoothed.make(arrangement, application, tensors)
    for width in (6, 8):
        x, y = random(3, width, device=device), poisoned(3, width // 2 + 1, device=device)
        kernel(x, y)
        assert_close(y, x[:, width // 2 :].sum(1, keepdim=True) + width // 2)


def test_a_constant_slice_of_a_run_time_size_is_a_block(device):
    def application(x, y):
        y = ntl.sum(x + ntl.zeros(x.shape, ntl.float32)) + x.shape[0]

    kernel = ninetoothed.make(
        lambda x, y: (x[:5].tile((-1,)), y), application, (Tensor(1), Tensor(1))
    )
    for length in (3, 9):
        x, y = random(length, device=device), poisoned(1, device=device)
        kernel(x, y)
        assert_close(y, x[:5].sum() + min(length, 5))


def test_an_untouched_parameter_may_have_no_memory(device):
    def application(x, y, bias, with_bias):
        y = x + bias if with_bias else x

    kernel = elementwise(application, 1, 1, 1, Tensor(0, constexpr=True))
    x, y = random(5, device=device), poisoned(5, device=device)
    kernel(x, y, torch.empty(0, device="meta"), False)
    assert_close(y, x)
    with pytest.raises(ValueError, match="bias"):
        kernel(x, y, torch.empty(5, device="meta"), True)


def test_a_kernel_in_a_notebook_cell(monkeypatch):
    cell = "def application(x, y):\n    y = x - 1\n"
    name = "<ipython-input-1-0123456789ab>"
    monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(True), name))
    exec(compile(cell, name, "exec"), namespace := {})
    x, y = random(5), poisoned(5)
    elementwise(namespace["application"], 1, 1)(x, y)
    assert_close(y, x - 1)


def test_kernels_made_again_do_not_mix_up(device):
    x = random(12, device=device)
    for other, start in ((1, 0), (2, 0), (2, 4), (2, 4)):
        y = poisoned(16, device=device)
        ninetoothed.make(
            lambda x, y, start=start: (x[start:].tile((16,)), y.tile((16,))),
            double,
            (Tensor(1, other=other), Tensor(1)),
        )(x, y)
        assert_close(y, 2 * torch.tensor([*x[start:].tolist(), *[other] * (4 + start)]))


def test_importing_is_light_and_creates_nothing(tmp_path):
    script = """if True:
        import sys
        import ninetoothed, ninetoothed.language
        from ninetoothed.make import make
        from ninetoothed.jit import jit
        from ninetoothed.eval import eval
        from ninetoothed.build import build
        assert (ninetoothed.make, ninetoothed.jit) == (make, jit)
        assert (ninetoothed.eval, ninetoothed.build) == (eval, build)
        assert not {"torch", "triton", "sympy", "matplotlib"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], env={"HOME": str(tmp_path)}, check=True)
    assert not list(tmp_path.iterdir())


def test_a_second_process_compiles_nothing(device, tmp_path, monkeypatch):
    monkeypatch.setenv("NINETOOTHED_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "program.py").write_text(f"""if True:
        import sys
        import ninetoothed
        import {"numpy" if device == "cpu" else "cupy"} as library

        @ninetoothed.jit
        def kernel(x: ninetoothed.Tensor(1).tile((ninetoothed.block_size(64, 128),))):
            x += 1

        x = library.zeros(100)
        kernel(x)
        assert (x == 1).all()
        print("triton" in sys.modules)
    """)
    if device == "cuda":
        pytest.importorskip("cupy")
    command = [sys.executable, tmp_path / "program.py"]
    assert [subprocess.check_output(command, text=True) for _ in "12"] == ["True\n", "False\n"]
