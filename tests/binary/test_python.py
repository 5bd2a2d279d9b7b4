import itertools
import operator
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch

from ninetoothed import binary
from support import binary_reference as reference


def tensor(values, dtype, device="cpu"):
    return torch.from_numpy(values).view(getattr(torch, dtype)).to(device)


def stored(result, dtype):
    assert result.dtype == getattr(torch, dtype)
    return result.cpu().view(getattr(torch, reference.storage(dtype).name)).numpy()


def test_there_is_a_function_for_each_operator():
    assert sorted(binary.__all__) == sorted(reference.OPERATORS)


@pytest.mark.parametrize("op", reference.OPERATORS)
def test_new_tensors(op, device):
    generator = np.random.default_rng(0)
    values = {dtype: reference.random_values(generator, dtype, 12) for dtype in reference.DTYPES}
    for a_dtype, b_dtype in itertools.product(values, repeat=2):
        a, b = values[a_dtype].reshape(12, 1), values[b_dtype]
        arguments = tensor(a, a_dtype, device), tensor(b, b_dtype, device)
        if dtype := reference.result_type(op, a_dtype, b_dtype):
            result = getattr(binary, op)(*arguments)
            assert result.device == arguments[0].device
            reference.assert_result(op, stored(result, dtype), dtype, a, a_dtype, b, b_dtype)
        else:
            with pytest.raises(TypeError):
                getattr(binary, op)(*arguments)


@pytest.mark.parametrize("shapes", [((), ()), ((2, 3), (3,)), ((2, 0), (2, 1)), ((4,), (3, 1))])
def test_new_numpy_arrays(shapes):
    generator = np.random.default_rng(1)
    a, b = (np.asarray(generator.random(shape)) for shape in shapes)
    result = binary.sub(a, b)
    assert type(result) is np.ndarray
    np.testing.assert_array_equal(result, a - b, strict=True)


def test_a_result_keeps_the_inputs_order_of_axes():
    a = np.arange(24.0).reshape(2, 3, 4).transpose(2, 0, 1)
    assert binary.add(a, a).strides == a.strides
    assert binary.add(1, torch.from_numpy(a)).stride() == torch.from_numpy(a).stride()
    assert binary.add(np.broadcast_to(a[0], a.shape), 1).flags.c_contiguous


def test_out_is_written_in_place_and_returned(device):
    a = torch.arange(4, device=device).reshape(2, 2)
    assert binary.add(a, a.T, out=a) is a
    assert a.tolist() == [[0, 3], [3, 6]]


def test_libraries_mix():
    a, b = np.arange(3, dtype="int8"), torch.ones(3, dtype=torch.bfloat16)
    assert torch.equal(binary.add(a, b), torch.arange(1, 4, dtype=torch.bfloat16))
    assert binary.add(b, a, np.empty(3)[::-1]).tolist() == [1, 2, 3]


class Foreign:
    """An array of a library that we know only through DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __array_namespace__(self):
        return type(self)

    from_dlpack = classmethod(lambda cls, array: cls(array))


def test_any_library_with_dlpack():
    result = binary.mul(Foreign(np.arange(3)), np.arange(3))
    assert result.array.tolist() == [0, 1, 4]


def test_an_interrupt_is_not_taken_for_a_bad_array():
    class Interrupted:
        def __dlpack__(self, **options):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        binary.add(Interrupted(), 1)


def test_cupy():
    cupy = pytest.importorskip("cupy")
    result = binary.add(cupy.arange(6).reshape(2, 3), cupy.arange(3))
    assert isinstance(result, cupy.ndarray)
    assert result.tolist() == [[0, 2, 4], [3, 5, 7]]


@pytest.mark.parametrize("number", [True, 3, -300, 0.1234567, 1e5, np.float32(2.5), np.int8(2)])
def test_numbers_promote_as_in_torch(number, device):
    names = ["bool", "uint8", "int8", "int32", "int64", *reference.FLOATS]
    for name, op in itertools.product(names, ["add", "mul", "div"]):
        a = (torch.arange(200) * 0.37).to(getattr(torch, name))
        wanted = getattr(torch, op)(a, np.asarray(number).item())
        actual = getattr(binary, op)(a.to(device), number).cpu()
        torch.testing.assert_close(actual, wanted, rtol=0, atol=0, equal_nan=True)


def test_a_number_on_the_left():
    a = np.array([1, 2, 4], "int16")
    np.testing.assert_array_equal(binary.sub(10, a), 10 - a, strict=True)
    np.testing.assert_array_equal(binary.div(10**6, a), (10**6 / a).astype("float32"), strict=True)
    assert binary.div(2**24 + 1, a, out=np.empty(3))[0] == 2**24 + 1


@pytest.mark.parametrize(("dtype", "digits"), [(torch.bfloat16, 8), (torch.float32, 24)])
@pytest.mark.parametrize("power", [60, -60, 100])
def test_a_long_integer_is_rounded_once(dtype, digits, power):
    sign, base = power // abs(power), 2 ** abs(power)
    unit, zero = 2 * base // 2**digits, torch.zeros(1, dtype=dtype)
    for excess, units in [(unit // 2, 0), (unit // 2 + 1, 1), (3 * unit // 2 - 1, 1)]:
        assert binary.add(zero, sign * (base + excess)).item() == sign * (base + units * unit)


def test_a_number_is_compared_in_the_arrays_float_type():
    assert binary.eq(np.array([0.1], "float16"), 0.1)[0]


@pytest.mark.parametrize("dtype", reference.INTEGERS)
def test_integers_beyond_the_arrays_range(dtype):
    limits = np.iinfo(dtype)
    a = np.array([limits.min, 1, limits.max], dtype)
    for number in (limits.min - 1, limits.min, limits.max, limits.max + 1, -(10**30), 10**30):
        for op in ("eq", "lt", "ge"):
            wanted = [getattr(operator, op)(element, number) for element in a.tolist()]
            assert getattr(binary, op)(a, number).tolist() == wanted
    assert binary.add(a, 2**limits.bits + 1).tolist() == (a + 1).tolist()
    with pytest.raises(OverflowError, match=f"`b` is {limits.max + 1}, .* not fit in {dtype}$"):
        binary.floor_div(a, limits.max + 1)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ((np.ones((2, 3)), np.ones(2)), ValueError, r"\(2, 3\) and `b` has shape \(2,\)"),
        ((np.ones(3), 1, np.ones(2)), ValueError, r"\(3,\), .* of `out`, \(2,\)"),
        ((np.ones(3), 1, torch.ones(1).expand(3)), ValueError, r"strides \(0,\)"),
        ((np.ones(3), 1, np.broadcast_to(1.0, 3)), ValueError, "read-only"),
        ((np.ones(3), 1, np.ones(3, "int32")), TypeError, "float64.*int32"),
        ((np.ones(3, "complex64"), 1), TypeError, "complex64"),
        ((torch.ones(3).to(torch.float8_e5m2), 1.5), TypeError, "float8_e5m2"),
        ((np.ones(3), [1, 2, 3]), TypeError, "`b` must be .* not list"),
        ((np.ones(3), 1j), TypeError, "not complex"),
        ((np.ones(3), np.timedelta64(1, "ns")), TypeError, "not numpy.timedelta64"),
        ((torch.ones(3, device="meta"), 1), ValueError, "`a` is on the meta device"),
        ((1, 2), TypeError, "must be an array"),
        ((np.ones(3), 1, 5), TypeError, "`out` must be an array"),
        ((torch.ones(3, requires_grad=True), 1), RuntimeError, r"a\.detach\(\)"),
    ],
)
def test_mistakes(arguments, error, words):
    with pytest.raises(error, match=words):
        binary.add(*arguments)


def test_autograd_notices_a_write():
    weight, saved = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (weight * saved).sum()
    with torch.no_grad():
        binary.add(weight, saved, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_no_reference_is_kept():
    a, number = np.ones(3), 1234.5
    before = sys.getrefcount(a), sys.getrefcount(number)
    for _ in range(10):
        binary.add(a, number, out=a)
        binary.add(number, a)
    assert (sys.getrefcount(a), sys.getrefcount(number)) == before


def test_large_work_releases_the_gil():
    a, go, ran = np.full(1 << 20, 1.5), threading.Event(), []
    other = threading.Thread(target=lambda: (go.wait(), ran.append(True)))
    other.start()
    interval = sys.getswitchinterval()
    # The other thread now gets to run only if this one lets go by itself.
    sys.setswitchinterval(1000)
    try:
        go.set()
        for _ in range(1000):
            if not ran:
                binary.mul(a, a, out=a)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


PROGRAM = """
import os, re, signal
{}
a = torch.ones(1 << 22)
torch.set_num_threads(2)
assert torch.equal(binary.add(a, a), a + a)
runtimes = set(re.findall(r"/\\S*lib[gi]?omp\\S*", open("/proc/self/maps").read()))
assert len(runtimes) == 1, runtimes
if os.fork() == 0:
    signal.alarm(60)
    os._exit(int((binary.add(a.numpy(), 2) != 3).any()))
assert os.wait()[1] == 0
"""


@pytest.mark.parametrize("order", [1, -1])
def test_torch_shares_one_openmp_and_a_forked_child_finishes(order):
    imports = ["import torch", "from ninetoothed import binary"][::order]
    subprocess.run([sys.executable, "-c", PROGRAM.format("\n".join(imports))], check=True)
