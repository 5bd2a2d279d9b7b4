"""Arrays with no DLPack, and arrays of two libraries in one call on a GPU."""

import types

import pytest
import torch

from ninetoothed import binary
from support.graphs import capture
from support.language import assert_close, elementwise, poisoned, random


def double(x, out):
    out = 2 * x


class Name:
    def __init__(self, text):
        self.text = text

    def __str__(self):
        return self.text


class Described:
    """It offers what InfiniCore's tensors do."""

    def __init__(self, tensor):
        self._tensor = tensor
        self.shape = list(tensor.shape)
        self.dtype = Name(str(tensor.dtype).replace("torch", "lib"))
        self.device = types.SimpleNamespace(type=tensor.device.type, index=tensor.device.index)

    def data_ptr(self):
        return self._tensor.data_ptr()

    def stride(self, dimension):
        return self._tensor.stride(dimension)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_array_that_describes_itself(device, dtype):
    x = random(30, 20, device=device, dtype=dtype)[1:, ::2].T
    for call in (elementwise(double, 2, 2), lambda x, out: binary.add(x, x, out)):
        for wrap in (Described, lambda out: out):
            out = poisoned(10, 29, device=device, dtype=dtype)
            call(Described(x), wrap(out))
            assert_close(out, 2 * x)


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"dtype": Name("lib.complex64")}, TypeError, "`x` has dtype lib.complex64"),
        ({"device": types.SimpleNamespace(type="npu", index=0)}, RuntimeError, "`x` is on 'npu'"),
        ({"device": "cpu"}, TypeError, "`x` cannot be used .* 'type'"),
        ({"shape": [4.5]}, TypeError, "`x` cannot be used .* 'float'"),
        ({"shape": [-4]}, ValueError, "no size may be negative"),
        ({"shape": [4, 1]}, TypeError, "`x` cannot be used .* out of range"),
        ({"data_ptr": lambda: 0}, ValueError, "its data is NULL"),
        ({"data_ptr": lambda: None}, TypeError, "`x` cannot be used .* 'NoneType'"),
    ],
)
def test_a_bad_description_is_refused(changes, error, words):
    x = Described(random(4))
    vars(x).update(changes)
    with pytest.raises(error, match=words):
        elementwise(double, 1, 1)(x, poisoned(4))


def test_a_kernel_that_uses_no_array_does_nothing_on_an_empty_one_on_a_gpu(device):
    def application(x):
        x  # noqa: B018

    kernel, x = elementwise(application, 1), Described(torch.empty(0))
    # No call reaches the driver, so this needs no GPU.
    x.device = types.SimpleNamespace(type="cuda", index=0)
    assert kernel(x) is None
    assert kernel(torch.empty(0, device=device)) is None


@pytest.fixture(params=["binary", "just in time"])
def warm_double(request):
    """Compiled and loaded already, since the time that takes would hide a race."""
    call = elementwise(double, 1, 1) if request.param != "binary" else _binary_double
    call(torch.zeros(4096, device="cuda"), torch.zeros(4096, device="cuda"))
    torch.cuda.synchronize()
    return call


def _binary_double(x, out):
    binary.add(x, x, out)


def keep_busy(pointer):
    with torch.cuda.stream(torch.cuda.ExternalStream(pointer)):
        torch.cuda._sleep(200_000_000)


@pytest.mark.gpu
def test_a_cupy_input_is_ordered_with_a_torch_output(warm_double):
    cupy = pytest.importorskip("cupy")
    theirs, ours = cupy.cuda.Stream(non_blocking=True), torch.cuda.Stream()
    x, out = cupy.empty(4096, "float32"), poisoned(4096, device="cuda")
    x.fill(1)
    torch.cuda.synchronize()
    with theirs, torch.cuda.stream(ours):
        keep_busy(theirs.ptr)
        x.fill(3)
        warm_double(x, out)
        torch.cuda.synchronize()
        assert_close(out, 6)
        # What CuPy does next must wait for the launch, too.
        keep_busy(ours.cuda_stream)
        x.fill(4)
        warm_double(x, out)
        x.fill(5)
        torch.cuda.synchronize()
        assert_close(out, 8)


@pytest.mark.gpu
def test_a_torch_input_is_ordered_with_a_cupy_output(warm_double):
    cupy = pytest.importorskip("cupy")
    ours, theirs = cupy.cuda.Stream(non_blocking=True), torch.cuda.Stream()
    x, out = torch.ones(4096, device="cuda", requires_grad=True), cupy.zeros(4096, "float32")
    torch.cuda.synchronize()
    with ours, torch.cuda.stream(theirs), torch.no_grad():
        keep_busy(theirs.cuda_stream)
        x.fill_(3)
        warm_double(x, out)
    torch.cuda.synchronize()
    assert_close(torch.from_numpy(out.get()), 6)


@pytest.mark.gpu
def test_a_torch_graph_captures_a_call_with_a_cupy_input(warm_double):
    cupy = pytest.importorskip("cupy")
    x, out = cupy.ones(4096, "float32"), poisoned(4096, device="cuda")
    with capture() as graph:
        warm_double(x, out)
    x.fill(3)
    torch.cuda.synchronize()
    graph.replay()
    assert_close(out, 6)


@pytest.mark.gpu
def test_a_graph_captures_the_copy_of_an_overlapping_input(warm_double):
    whole = random(4100, device="cuda")
    expected = 2 * whole[:4096]
    with capture() as graph:
        warm_double(whole[:4096], whole[4:])
    graph.replay()
    assert_close(whole[4:], expected)
