"""The generated entry points, and `load`, on operators whose kernel only notes its arguments."""

import ctypes
import inspect
import struct

import pytest
import torch

from ninetoothed import load
from ninetoothed._calling.operators import Launcher
from ninetoothed._launch import launch
from ninetoothed._package.names import exported_names
from ninetoothed._package.operator import GridValue
from ninetoothed._package.record import describe
from ninetoothed._package.tables import source_text
from ninetoothed._symbolic.expression import equal
from ninetoothed._targets.image import Image
from support import c_interface as c
from support import operators as op
from support.projects import run

KERNEL = """
static int64_t noted[4];
static void note(const uint64_t *arguments, const int64_t *grid, int64_t begin, int64_t end,
                 void *scratch) {
    (void)grid, (void)begin, (void)end, (void)scratch;
    for (int index = 0; index < 4; ++index) noted[index] = (int64_t)arguments[index];
}
const NineToothedCpuKernel noting_kernel = {note, 0, 1};
int64_t *latest(void) { return noted; }
"""
MODES = [GridValue("exact", 0, "exact", named=True), GridValue(-0.5, 1, "m0p5", named=True)]
ROWS = torch.zeros(3, 5)


def noting(parameters, arguments, devices=("cpu", "cuda"), **options):
    arguments = [*arguments, 0, 0, 0][:4]
    variants = [op.variant("note", arguments, device=device) for device in devices]
    return op.specialization(parameters, variants, **options)


def scale(ndim, dtype, mode):
    shape = [None] * ndim
    parameters = [
        op.array("x", dtype, shape),
        op.scalar("alpha", dtype),
        op.constant("FLAG"),
        op.array("out", dtype, shape, written=True),
    ]
    sizes = op.size(0), op.size(3)
    check = launch.Check(equal(*sizes), "{} is not {}", sizes, compares_shapes=True)
    arguments = [op.address(3), op.scalar_value(1), op.stride(0), 10 * ndim + (mode == "exact")]
    return noting(parameters, arguments, programs=op.size(3), checks=[check])


def rows(width):
    parameters = [op.array("x", shape=(None, width)), op.array("spare", read=False)]
    return noting(parameters, [width], devices=["cpu"])


def shift(ndim):
    by = op.array("by", "int16") if ndim else op.scalar("by", "int16")
    return noting([by], [op.size(0) if ndim else op.scalar_value(0)])


GRID = {"ndim": [1, 2], "dtype": ["fp16", "fp32", "i8"], "mode": MODES}
OPERATORS = [
    op.sweep("scale", scale, **GRID),
    op.sweep("loose", scale, unchecked_shapes=True, **GRID),
    op.sweep("rows", rows, width=[5, 8]),
    op.sweep("shift", shift, ndim=[0, 1]),
]


def build(path, operators):
    text = ""
    for record in map(describe, operators):
        image = Image("cubin", 90, "note", 128, 0, bytes(range(256)))
        code = {"cpu": {"baseline": "noting_kernel"}, "cuda": [image]}
        kernels = [(kernel["device"], kernel["digest"]) for kernel in record["kernels"]]
        text += source_text(record, {kernel: code[kernel[0]] for kernel in kernels})
    flags = ("-std=c99", "-shared", "-fPIC", "-xc", "-", "-xnone")
    path.unlink(missing_ok=True)
    run("cc", *flags, c.RUNTIME, "-I", c.INCLUDE, "-o", path, input=text + KERNEL)
    return path


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return build(tmp_path_factory.mktemp("library") / "liboperators.so", OPERATORS)


@pytest.fixture
def library(path):
    """`library.noted` holds the latest launch's arguments."""
    library = ctypes.CDLL(str(path))
    library.latest.restype = ctypes.POINTER(ctypes.c_int64 * 4)
    library.noted = library.latest().contents
    library.noted[:] = [-1] * 4
    return library


def scale_run(library, x, out=None, alpha=2.0, mode=0, name="scale"):
    out = c.array(ROWS) if out is None else out
    return library[f"{name}_run"](None, x, ctypes.c_double(alpha), out, mode)


def float_bits(value):
    return struct.unpack("I", struct.pack("f", value))[0]


def test_the_library_defines_the_names_that_it_promises(path):
    symbols = run("nm", "-D", "--defined-only", "--format=just-symbols", path).split()
    promised = [name for operator in OPERATORS for name in exported_names(describe(operator))]

    assert sorted(symbols) == sorted([*promised, "latest", "noting_kernel"])


@pytest.mark.parametrize(
    ("dtype", "bits"), [(torch.float16, 0xC100), (torch.float32, 0xC0200000), (torch.int8, -2)]
)
@pytest.mark.parametrize("shape", [(4,), (4, 6)])
@pytest.mark.parametrize("mode", [0, 1])
def test_run_finds_the_point_and_converts_the_scalar(library, dtype, bits, shape, mode):
    x, out = torch.zeros(2, *shape, dtype=dtype)

    assert scale_run(library, c.array(x, strides=None), c.array(out), -2.5, mode) == c.SUCCESS
    assert library.noted[:] == [out.data_ptr(), bits, x.stride(0), 10 * len(shape) + 1 - mode]


@pytest.mark.parametrize(
    ("x", "options", "result", "words"),
    [
        (None, {}, c.NULL_POINTER, "`x` is NULL"),
        (c.array(ROWS, data=None), {}, c.NULL_POINTER, "its data is NULL"),
        (c.array(ROWS, shape=None), {}, c.NULL_POINTER, "its shape is NULL"),
        (c.array(ROWS, device=1), {}, c.BAD_PARAM, "`x` is on cuda:0, but `out` is on cpu"),
        (c.array(ROWS, device=7), {}, c.DEVICE_TYPE_NOT_SUPPORTED, "device 7"),
        (c.array(ROWS, dtype=99), {}, c.BAD_DTYPE, "dtype 99"),
        (c.array(ROWS, ndim=-1), {}, c.BAD_SHAPE, "ndim -1"),
        (c.array(ROWS, shape=c.sizes([3, -5])), {}, c.BAD_SHAPE, "negative"),
        (c.array(ROWS, strides=c.sizes([2**62, 1])), {}, c.BAD_STRIDES, "span"),
        (c.array(ROWS[None]), {}, c.BAD_SHAPE, "ranks (x: 3, out: 2), only for (1, 1), (2, 2)"),
        (
            c.array(ROWS.double()),
            {},
            c.BAD_DTYPE,
            "scale was not built for the dtypes (x: float64, out: float32), "
            "only for (float16, float16), (float32, float32), (int8, int8)",
        ),
        (c.array(ROWS[1:]), {}, c.BAD_SHAPE, "2 is not 3; the shapes are x: (2, 5), out: (3, 5)"),
        (c.array(ROWS), {"mode": 2}, c.NOT_IMPLEMENTED, "keys (mode=2), only for (0), (1)"),
        *(
            (c.array(ROWS.char()), {"out": c.array(ROWS.char()), "alpha": a}, c.BAD_PARAM, "fit")
            for a in (128.0, 1e30, float("nan"))
        ),
    ],
)
def test_a_bad_call_gets_its_code_and_message_and_runs_nothing(library, x, options, result, words):
    assert scale_run(library, c.array(ROWS)) == c.SUCCESS
    library.noted[:] = [-1] * 4

    assert scale_run(library, x, **options) == result
    assert words in c.last_error()
    assert library.noted[:] == [-1] * 4


def test_unchecked_shapes_are_not_compared(library):
    assert scale_run(library, c.array(ROWS[1:]), name="loose") == c.SUCCESS


def test_fixed_sizes_choose_a_point_and_an_untouched_array_needs_no_memory(library):
    spare = c.array(ROWS[0], data=None, device=1)
    for width in (5, 8):
        assert library.rows_run(None, c.array(torch.zeros(2, width)), spare) == c.SUCCESS
        assert library.noted[0] == width

    assert library.rows_run(None, c.array(ROWS.T), spare) == c.BAD_SHAPE
    assert "(x: (5, 3), spare: (5,)), only for ((any, 5), (any,)), ((any, 8)" in c.last_error()


def test_a_parameter_may_be_a_scalar_at_rank_zero(library):
    by = torch.tensor([-3, 4], dtype=torch.int16)

    assert (library.shift_run(None, c.array(by)), library.noted[0]) == (c.SUCCESS, 2)
    assert (library.shift_run(None, c.array(by[0])), library.noted[0]) == (c.SUCCESS, -3)
    assert library.shift_run(None, c.array(by[0], device=1)) == c.BAD_PARAM


def test_launch_takes_every_key_and_compares_no_shapes(library):
    x, flag, out = c.tensor(ROWS[1:].T), c.Tensor(), c.tensor(ROWS)

    assert library.launch_scale_cpu(None, x, c.scalar(0.1), flag, out, 2, 10, 0) == c.SUCCESS
    assert library.noted[:] == [ROWS.data_ptr(), float_bits(0.1), 1, 21]

    alpha = c.scalar(0.125, torch.float16)
    assert library.launch_scale_1_fp16_m0p5_cpu(None, x, alpha, flag, out) == c.SUCCESS
    assert library.noted[1:] == [0x3000, 1, 10]


def test_a_launch_does_not_excuse_a_later_run_from_its_checks(library):
    x, out = ROWS[1:], ROWS

    assert (
        library.launch_scale_2_fp32_exact_cpu(
            None, c.tensor(x), c.scalar(1), c.Tensor(), c.tensor(out)
        )
        == c.SUCCESS
    )
    assert scale_run(library, c.array(x), c.array(out)) == c.BAD_SHAPE


def test_launch_refuses_unknown_keys_and_null_pointers(library):
    def launch_scale(x=None, alpha=None, ndim=2):
        x, alpha, out = x or c.tensor(ROWS), alpha or c.scalar(1), c.tensor(ROWS)
        return library.launch_scale_cpu(None, x, alpha, c.Tensor(), out, ndim, 10, 0)

    assert launch_scale(ndim=3) == c.NOT_IMPLEMENTED
    assert "(ndim=3, dtype=10, mode=0), only for (1, 8, 0), (1, 8, 1)" in c.last_error()
    assert launch_scale(x=c.tensor(ROWS, data=None)) == c.NULL_POINTER
    assert launch_scale(x=c.tensor(ROWS, shape=None)) == c.NULL_POINTER
    assert launch_scale(alpha=c.Tensor()) == c.NULL_POINTER
    assert launch_scale(x=c.tensor(ROWS, shape=c.sizes([-1, 1]))) == c.BAD_SHAPE
    assert library.noted[:] == [-1] * 4


def test_a_back_end_that_was_not_built_is_refused(library):
    x = c.tensor(ROWS)

    assert library.launch_rows(None, x, x, 5) == c.DEVICE_TYPE_NOT_SUPPORTED
    assert c.last_error() == "rows was built without the cuda back end"
    assert library.rows_preload(None) == c.SUCCESS


def test_load_gives_each_operator_the_arguments_of_run(path, library):
    loaded = load(path)
    x, out = torch.zeros(2, 4, 6)

    assert loaded.scale(x.numpy(), 3, out, "exact") is None
    assert library.noted[:] == [out.data_ptr(), float_bits(3), 6, 21]
    for mode in (1, True, -0.5):
        loaded.scale(x[0], out=out[0], mode=mode, alpha=3)
        assert library.noted[3] == 10
    assert str(inspect.signature(loaded.scale)) == "(x, alpha, out, mode)"
    assert {"scale", "loose", "rows", "shift"} <= set(dir(loaded))


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ((ROWS, 1, ROWS), TypeError, r"scale\(x, alpha, out, mode\) was not given `mode`"),
        ((ROWS, 1, ROWS, 0, 0), TypeError, "takes 4 arguments, but was given 5"),
        ((ROWS.double(), 1, ROWS, 0), TypeError, "not built for the dtypes"),
        ((ROWS[1:], 1, ROWS, 0), ValueError, "2 is not 3"),
        ((ROWS, 1, ROWS, 2**32), ValueError, "too large for a key"),
        ((ROWS, 1, ROWS, 5), NotImplementedError, "mode=5"),
        ((ROWS, 1, ROWS, "fast"), NotImplementedError, "mode='fast', only for exact, m0p5"),
    ],
)
def test_a_loaded_operator_raises_the_usual_exceptions(path, arguments, error, words):
    with pytest.raises(error, match=words):
        load(path).scale(*arguments)


def test_a_launcher_takes_constants_and_every_key(path, library):
    launcher = Launcher(load(path).scale)
    for dtype in ("fp32", torch.float32, 10):
        launcher(ROWS[1:], torch.tensor(0.5), "ignored", ROWS, 2, dtype, "exact")
        assert library.noted[1:] == [float_bits(0.5), 5, 21]

    for keys in [(3, "fp32", 0), (2, "fp64", 0), (2, "fp16", 0), (1, "fp32", 0)]:
        with pytest.raises(RuntimeError, match="was not built for"):
            launcher(ROWS, 1, None, ROWS, *keys)
    with pytest.raises(TypeError, match="was not given `mode`"):
        launcher(ROWS, 1, None, ROWS, 2, "fp32")


def test_a_library_may_be_rebuilt_and_deleted_once_loaded(tmp_path):
    path = tmp_path / "librows.so"
    first = load(build(path, OPERATORS[2:3]))
    second = load(build(path, OPERATORS[3:]))
    path.unlink()

    first.rows(ROWS, ROWS[0])
    second.shift(torch.zeros(2, dtype=torch.int16))
    with pytest.raises(AttributeError, match=r"no operator rows in .*librows\.so, which has shift"):
        second.rows(ROWS, ROWS[0])


def test_load_says_what_is_wrong_with_a_file(tmp_path):
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "missing.so")
    with pytest.raises(ValueError, match="holds no NineToothed operator"):
        load(__file__)
