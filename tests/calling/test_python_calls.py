"""Python's arrays as arguments, and the dispatcher of just-in-time kernels."""

import enum
import gc
import sys
import weakref

import numpy as np
import pytest
import torch

from ninetoothed import _native
from ninetoothed._calling.devices import describe_array
from ninetoothed._calling.operators import just_in_time
from ninetoothed._dtypes import DATA_TYPES
from support import operators as op
from support.probe import Probe


class Foreign:
    """An array of a library that has only `__dlpack__`."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldForeign(Foreign):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


def matrix_probe(**uses):
    arguments = [op.address(0), op.size(0, 0), op.size(0, 1), op.stride(0, 0), op.stride(0, 1)]
    parameters = [op.array("x", shape=(None, None), **uses)]
    return Probe(op.specialization(parameters, [op.variant("general", arguments, device="cpu")]))


@pytest.mark.parametrize(
    "wrap",
    [
        np.asarray,
        lambda x: x.view(np.recarray),
        torch.from_numpy,
        lambda x: torch.nn.Parameter(torch.from_numpy(x)),
        Foreign,
        OldForeign,
    ],
)
def test_an_array_is_viewed_where_it_lies(wrap):
    x = np.zeros((6, 10), np.float32)[1:, 2::3].T
    wrapped = wrap(x)
    references = sys.getrefcount(x), sys.getrefcount(wrapped)

    assert matrix_probe(written=True)(wrapped)[0].arguments == [x.ctypes.data, 3, 5, 3, 10]
    assert (sys.getrefcount(x), sys.getrefcount(wrapped)) == references


@pytest.mark.parametrize("dtype", DATA_TYPES, ids=lambda dtype: dtype.name)
def test_every_dtype_is_recognised(dtype):
    arrays = [torch.empty(2, dtype=getattr(torch, dtype.name), device=d) for d in ("cpu", "meta")]
    arrays += [np.empty(2, dtype.name)] if hasattr(np, dtype.name) else []

    assert {describe_array(array, "x").dtype for array in arrays} == {dtype}


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: [1.0], TypeError, "must be an array"),
        (lambda: None, TypeError, "must be an array"),
        (lambda: np.zeros(2, np.complex64), TypeError, "dtype complex64"),
        (lambda: np.zeros(2, ">f4"), TypeError, "dtype >f4"),
        (lambda: torch.zeros(2, dtype=torch.complex64), TypeError, "dtype"),
        (lambda: torch.zeros(2).to_sparse(), TypeError, "strided"),
        (lambda: np.zeros((1,) * 17), ValueError, "17 dimensions"),
        (lambda: np.zeros(2, "f4,i1")["f0"], ValueError, "stride of 5 bytes"),
        (lambda: torch.ones(2, dtype=torch.complex64).conj().imag, ValueError, "resolve_neg"),
    ],
)
def test_what_is_no_strided_array_is_refused_by_name(make, error, words):
    with pytest.raises(error, match=f"^`x`.*{words}.*$"):
        describe_array(make(), "x")


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_a_read_only_array_may_be_read_but_not_written(wrap):
    x = wrap(np.broadcast_to(np.float32(1), (2, 3)))

    assert matrix_probe()(x)[0].arguments[1:] == [2, 3, 0, 0]
    with pytest.raises(ValueError, match="`x` is written to, but it is read-only"):
        matrix_probe(written=True)(x)


def test_a_meta_tensor_may_be_measured_but_not_read():
    x = torch.empty(2, 3, device="meta").T

    assert matrix_probe(read=False)(x)[0].arguments == [0, 3, 2, 1, 3]
    with pytest.raises(ValueError, match="`x` is on the meta device"):
        matrix_probe()(x)


@pytest.mark.parametrize("size", [1, 2**20])
def test_an_exception_from_the_compiler_reaches_the_caller_and_is_not_remembered(size):
    attempts = []

    def compiler(variant, architecture):
        attempts.append(architecture)
        raise KeyError("no compiler")

    point = op.specialization([op.array("x")], [op.variant("general", device="cpu")])
    kernel = just_in_time("核", point, compiler)
    for _ in range(2):
        with pytest.raises(KeyError, match="no compiler"):
            kernel(torch.empty(size))
    assert attempts == [0, 0]


class Kernel(_native.Dispatcher):
    def __init__(self, **options):
        parameters = [("x", "array", (1,)), ("alpha", "scalar", ()), ("WIDTH", "constant", ())]
        super().__init__("kernel", parameters, **options)
        self.probes = []
        self.normalized = 0

    def _normalize(self, x, alpha, WIDTH):
        self.normalized += 1
        return x, alpha.item() if hasattr(alpha, "item") else alpha, WIDTH

    def _specialize(self, x, alpha, width):
        array = describe_array(x, "x")
        parameters = [
            op.array("x", array.dtype, [None] * len(array.shape)),
            op.scalar("alpha", "float64" if isinstance(alpha, float) else "int64"),
        ]
        variants = [op.variant("general", [op.scalar_value(1)], device="cpu")]
        self.probes.append(Probe(op.specialization(parameters, variants)))
        return self.probes[-1].operator


class Mode(enum.IntEnum):
    FAST = 8


X = np.zeros((2, 3), np.float32)


@pytest.mark.parametrize(
    "arguments",
    [
        (np.zeros((5, 3), np.float32), 1, 8),
        (torch.zeros(3, 2).T, 1, 8),
        (X, -(2**31), 8),
        (X, 1, Mode.FAST),
    ],
)
def test_a_call_of_a_known_kind_never_enters_python(arguments):
    kernel = Kernel()
    kernel(X, 1, 8)
    kernel(*arguments)
    kernel(*arguments[:2], WIDTH=arguments[2])

    assert kernel.normalized == len(kernel.probes) == 1
    assert [run.arguments for run in kernel.probes[0].runs] == [[1], *[[arguments[1]]] * 2]


def test_each_kind_of_call_gets_its_own_operator_once():
    arrays = [X, X.astype(np.float16), X[0], X[:, :2], X[None]]
    calls = [
        *((x, 1, 8) for x in arrays),
        *((X, alpha, 8) for alpha in (True, 2**31, 1.0)),
        *((X, 1, width) for width in (1, True, 1.0, 0.0, -0.0, None, "a", "b", 2**70, (1, 2))),
    ]
    kernel = Kernel()
    for arguments in calls * 2:
        kernel(*arguments)

    assert [len(probe.runs) for probe in kernel.probes] == [2] * len(calls)


def test_layouts_can_be_part_of_the_key():
    kernel = Kernel(key_layouts=True)
    for x in (X, X.copy(), X[:1], np.asfortranarray(X)):
        kernel(x, 1, 8)

    assert [len(probe.runs) for probe in kernel.probes] == [2, 1, 1]


def test_what_is_not_understood_is_normalised_each_time():
    kernel = Kernel()
    for alpha in (5, torch.tensor(6), np.int16(7)):
        kernel(X, alpha, 8)

    assert [[run.arguments for run in probe.runs] for probe in kernel.probes] == [[[5], [6], [7]]]


@pytest.mark.parametrize(
    ("arguments", "keywords", "words"),
    [
        ((X, 1), {}, "WIDTH"),
        ((X, 1, 8, 9), {}, "positional"),
        ((X, 1, 8), {"WIDTH": 8}, "WIDTH"),
        ((X, 1, 8), {"HEIGHT": 8}, "HEIGHT"),
        ((1, 1, 8), {}, "`x` must be an array"),
        ((X, "1", 8), {}, "`alpha` must be a number"),
        ((X, 1, []), {}, "unhashable"),
    ],
)
def test_a_wrong_call_raises_even_when_warm(arguments, keywords, words):
    kernel = Kernel()
    kernel(X, 1, 8)
    with pytest.raises(TypeError, match=words):
        kernel(*arguments, **keywords)


def test_an_operator_with_other_parameters_is_refused():
    kernel = Kernel()
    kernel._specialize = lambda *_: Probe(op.specialization([op.scalar("a")])).operator
    with pytest.raises(TypeError, match="other parameters"):
        kernel(X, 1, 8)


def test_a_kernel_that_its_operators_refer_to_is_collected():
    kernel = Kernel()
    kernel(X, 1, 8)
    kernel.probes[0].owner = kernel
    reference = weakref.ref(kernel)
    del kernel
    gc.collect()

    assert reference() is None
