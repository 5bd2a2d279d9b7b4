"""Streams, graphs, contexts and other libraries' arrays, on a real GPU."""

import ctypes
import gc
import sys
from pathlib import Path

import pytest
import torch

from ninetoothed import load
from ninetoothed._calling.devices import gpu_properties
from support import c_interface as c
from support.graphs import capture
from support.projects import activated, run

pytestmark = pytest.mark.gpu


class Driver:
    """`driver.CtxCreate_v2(...)` calls cuCtxCreate_v2, and `driver.new(...)` returns a handle."""

    def __init__(self):
        self.library = ctypes.CDLL("libcuda.so.1")
        self.Init(0)

    def __getattr__(self, name):
        def call(*arguments):
            assert self.library[f"cu{name}"](*arguments) == 0, name

        return call

    def new(self, name, *arguments):
        handle = ctypes.c_void_p()
        getattr(self, name)(ctypes.byref(handle), *arguments)
        return handle


def operands():
    """Small integers, so that their product is exact."""
    a, b = torch.randint(-3, 4, (2, 128, 128)).half()
    return torch.stack([a, b, torch.full_like(a, torch.nan)])


def check_product(driver, built, context, stream=None, *, current=True):
    """Multiplies in a context of the test's own, with a kernel that needs much shared memory."""
    host = operands()
    size, address = ctypes.c_size_t(host.nbytes), ctypes.c_void_p(host.data_ptr())
    driver.CtxPushCurrent_v2(context)
    memory = driver.new("MemAlloc_v2", size)
    driver.MemcpyHtoD_v2(memory, address, size)
    driver.CtxSynchronize()
    if not current:
        driver.new("CtxPopCurrent_v2")
    before = driver.new("CtxGetCurrent").value
    arrays = [c.array(host[0], data=memory.value + i * host[0].nbytes, device=1) for i in range(3)]

    result = ctypes.CDLL(str(built / "libgpu.so")).product_run(stream, *arrays)

    assert result == c.SUCCESS, c.last_error()
    assert driver.new("CtxGetCurrent").value == before
    if not current:
        driver.CtxPushCurrent_v2(context)
    driver.CtxSynchronize()
    driver.MemcpyDtoH_v2(address, memory, size)
    driver.MemFree_v2(memory)
    driver.new("CtxPopCurrent_v2")
    assert torch.equal(host[2].float(), host[0].float() @ host[1].float())


def new_context(driver):
    context = driver.new("CtxCreate_v2", 0, 0)
    stream = driver.new("StreamCreate", 0)
    driver.new("CtxPopCurrent_v2")
    return context, stream


def test_contexts_a_b_a_and_then_a_new_one(built):
    driver = Driver()
    a, b = new_context(driver), new_context(driver)
    for context, stream in (a, b, a):
        check_product(driver, built, context)
        check_product(driver, built, context, stream, current=False)
    driver.CtxDestroy_v2(a[0])
    driver.CtxDestroy_v2(b[0])

    context, _ = new_context(driver)
    check_product(driver, built, context)
    driver.CtxDestroy_v2(context)


def reset_the_primary_context(built):
    driver = Driver()
    for _ in range(2):
        check_product(driver, built, driver.new("DevicePrimaryCtxRetain", 0), current=False)
        driver.DevicePrimaryCtxReset_v2(0)


def test_a_reset_of_the_primary_context(built):
    # In another process, since it would take torch's memory with it.
    run(sys.executable, __file__, built, env=activated(PYTHONPATH=":".join(sys.path)))


def test_the_product_needs_more_shared_memory_than_the_default(built):
    class Image(ctypes.Structure):
        _fields_ = (("rest", ctypes.c_char * 36), ("shared_memory", ctypes.c_int32))

    descriptor = ctypes.CDLL(str(built / "libgpu.so")).product_operator
    descriptor.restype = ctypes.POINTER(ctypes.POINTER(ctypes.POINTER(Image)))
    first_kernel = descriptor()[2][0]

    assert first_kernel[0].shared_memory > 48 * 1024


def test_a_library_built_for_sm_80_runs_on_any_later_gpu(built):
    x = torch.randn(100, 100, device="cuda")
    out = torch.zeros_like(x)

    load(built / "libgpu.so").older(x, 2, out)

    assert torch.equal(out, x * 2)


@pytest.mark.parametrize("preloaded", [False, True])
def test_a_graph_replays_a_call_even_if_it_was_the_first(built, preloaded):
    # Each `load` has its own tables, so nothing of these operators has been loaded.
    library = load(built / "libgpu.so")
    if preloaded:
        library.product.preload()
    a, b, product = operands().cuda()
    x, out = torch.zeros(2, 100, 100, device="cuda")
    with capture() as graph:
        library.product(a, b, product)
        library.older(x, 2, out)
        # Neither the capture nor the graph may depend on when an operator is freed.
        del library
        gc.collect()
    assert product.isnan().all()

    for _ in range(2):
        a.random_(-3, 4)
        x.normal_()
        graph.replay()
        assert torch.equal(product.double(), a.double() @ b.double())
        assert torch.equal(out, x * 2)


def test_cupy_arrays_run_on_cupys_current_stream(built):
    cupy = pytest.importorskip("cupy")
    scale = load(built / "libscale.so").scale
    x = cupy.asarray(torch.randn(40, 50).numpy())[:, ::2]
    out = cupy.zeros((40, 25), cupy.float32)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        scale(x, 2, out)
        graph = stream.end_capture()
        assert not out.get().any()
        graph.launch()

        assert (out.get() == 2 * x.get()).all()


def test_a_jax_array_may_be_read_but_not_written(built, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    scale = load(built / "libscale.so").scale
    values = torch.randn(40, 50)
    x = jax.numpy.asarray(values.numpy())
    out = torch.zeros_like(values, device="cpu" if x.device.platform == "cpu" else "cuda")

    scale(x, 2, out)

    assert torch.equal(out.cpu(), values * 2)
    with pytest.raises(ValueError, match="read-only"):
        scale(out, 2, x)


def test_mixed_devices_are_refused(built):
    x = torch.ones(2, 2)
    with pytest.raises(ValueError, match="`x` is on cpu, but `out` is on cuda:0"):
        load(built / "libscale.so").scale(x, 2, x.cuda())


def test_properties_agree_with_torch():
    gpu = torch.cuda.get_device_properties(0)
    expected = (10 * gpu.major + gpu.minor, gpu.multi_processor_count)

    assert gpu_properties() == (*expected, gpu.shared_memory_per_block_optin)


if __name__ == "__main__":
    reset_the_primary_context(Path(sys.argv[1]))
