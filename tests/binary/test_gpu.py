"""What only the GPU's path has: its tilings for each family of kernels, streams, and graphs."""

import numpy as np
import pytest
import torch

from ninetoothed import binary
from support import binary_reference as reference
from support.binary_families import FAMILIES, check_layouts
from support.binary_runtime import RefusalError
from support.broadcast_layouts import CASES
from support.graphs import capture

pytestmark = pytest.mark.gpu

device = pytest.fixture(name="device")(lambda: "cuda")


@pytest.mark.parametrize("family", FAMILIES)
def test_every_tiling(runtime, family):
    for call in FAMILIES[family]:
        for *_, layouts in CASES:
            check_layouts(runtime, call, layouts)


def test_a_misaligned_element_is_refused(runtime):
    with pytest.raises(RefusalError, match=r"NINETOOTHED_BAD_PARAM.*multiple of 4 bytes"):
        check_layouts(runtime, ("add", "int32", "int32", "int32"), CASES[1][2], gap=257)


@pytest.mark.parametrize("op", reference.OPERATORS)
def test_numbers_give_what_they_do_on_the_cpu(op):
    generator = np.random.default_rng(0)
    for dtype in reference.DTYPES:
        values = reference.random_values(generator, dtype, 5000)
        array = torch.from_numpy(values).view(getattr(torch, dtype))
        for number in (True, 3, -2, 0.1, 1000):
            for order in (slice(None), slice(None, None, -1)):
                try:
                    wanted = getattr(binary, op)(*(array, number)[order])
                except (TypeError, OverflowError):
                    continue
                actual = getattr(binary, op)(*(array.cuda(), number)[order]).cpu()
                name = str(wanted.dtype).removeprefix("torch.")
                stored = (x.view(torch.uint8).numpy() for x in (actual, wanted))
                reference.assert_same(
                    *(x.view(reference.storage(name)) for x in stored),
                    name,
                    f"{dtype} with {(dtype, number)[order]}",
                    ulps=2 * (op in ("pow", "atan2") and name in reference.FLOATS),
                )


def test_a_graph_captures_a_first_call_a_number_and_an_overlap():
    a = torch.zeros(300, 300, dtype=torch.int16, device="cuda")
    row, out = torch.zeros_like(a[0]), torch.zeros_like(a)
    with capture() as graph:
        binary.sub(a, row, out)
        binary.mul(out, 3, out)
        binary.add(out, out.T, out)
    for _ in range(3):
        a.random_(-99, 99), row.random_(-99, 99)
        graph.replay()
        assert torch.equal(out, 3 * (a - row) + 3 * (a - row).T)


def test_calls_wait_for_the_current_stream_and_the_host_does_not():
    a = torch.zeros(64, 64, device="cuda")
    for _ in range(2):  # The first turn loads the kernels.
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            torch.cuda._sleep(200_000_000)
            a.fill_(2)
            result = binary.add(binary.mul(a, a, a), a.T, a)
            was_running = not stream.query()
        stream.synchronize()
        assert torch.equal(result, torch.full_like(a, 8))
    assert was_running


def test_cupy_arrays():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        a = cupy.arange(70000, dtype="float32").reshape(-1, 7)
        result = binary.sub(binary.mul(a[::-1], 2), a[0])
        assert isinstance(result, cupy.ndarray)
        assert (result == a[::-1] * 2 - a[0]).all()


@pytest.mark.parametrize("layout", ["contiguous", "row", "transposed"])
def test_more_than_two_billion_elements(layout):
    a = torch.randint(-99, 99, (65537, 32768), dtype=torch.int8, device="cuda")
    b = {"contiguous": a.flip, "row": a.__getitem__}.get(layout)
    b = b(0) if b else a.view(32768, 65537).T
    assert torch.equal(binary.add(a, b, torch.full_like(a, 127)), a + b)
