"""Kernels whose programs need global memory of their own, as `make_tensor_descriptor` does."""

import ctypes
import re

import pytest
import torch

from ninetoothed import load
from ninetoothed._calling.operators import just_in_time
from ninetoothed._launch import launch
from ninetoothed._launch.source import KernelArgument, KernelSource
from ninetoothed._package import standalone
from ninetoothed._package.record import find_records
from support import c_interface as c
from support import operators as op
from support.graphs import capture

TEXT = """\
import triton
import triton.language as tl

@triton.jit
def double(x, out, rows):
    source = tl.make_tensor_descriptor(x, [rows, 64], [64, 1], [16, 64])
    target = tl.make_tensor_descriptor(out, [rows, 64], [64, 1], [16, 64])
    row = 16 * tl.program_id(0)
    target.store([row, 0], 2 * source.load([row, 0]))
"""
ARGUMENTS = (
    KernelArgument("x", "*fp32", 16),
    KernelArgument("out", "*fp32", 16),
    KernelArgument("rows", "i32"),
)
DOUBLE = op.specialization(
    [op.array("x", shape=(None, 64)), op.array("out", shape=(None, 64), read=False, written=True)],
    [
        launch.Variant(
            "general",
            "cuda",
            KernelSource("double", TEXT, ARGUMENTS),
            (op.address(0), op.address(1), op.size(0)),
            (),
        )
    ],
    programs=(op.size(0) + 15) // 16,
)


def build(folder):
    source = standalone.write_source(op.sweep("double", lambda: DOUBLE), "cuda", folder, ".c")
    (folder / "libdouble.so").write_bytes(standalone.link_library(source))
    return source, folder / "libdouble.so"


@pytest.mark.parametrize(("architecture", "needs", "version"), [(80, [], 1), (90, ["256"], 2)])
def test_only_code_that_needs_scratch_asks_for_a_newer_runtime(
    architecture, needs, version, tmp_path, monkeypatch
):
    monkeypatch.setenv("CUDAARCHS", f"{architecture}-real")
    source, path = build(tmp_path)

    assert re.findall(r"\{0, (\d+), 0, NINETOOTHED_IMAGE_SCRATCH, 90,", source) == needs
    assert find_records(path.read_bytes())[0]["ninetoothed_launch_record"] == version


@pytest.mark.gpu
def test_each_program_makes_its_own_descriptors(tmp_path):
    _, path = build(tmp_path)
    library = ctypes.CDLL(str(path))

    def in_workspace(x, out):
        size = ctypes.c_size_t()
        assert library.double_workspace_size(ctypes.byref(size), c.array(x), c.array(out)) == 0
        memory = torch.empty(size.value, dtype=torch.uint8, device="cuda")
        address = ctypes.c_void_p(memory.data_ptr())
        assert library.double_run_in(None, address, size, c.array(x), c.array(out)) == 0

    def in_graph(x, out):
        with capture() as graph:
            load(path).double(x, out)
        graph.replay()
        torch.cuda.synchronize()

    for call in (just_in_time("double", DOUBLE), load(path).double, in_workspace, in_graph):
        for rows in (5000, 5000, 7):
            x = torch.randn(rows, 64, device="cuda")
            out = torch.full_like(x, torch.nan)
            call(x, out)
            assert torch.equal(out, 2 * x)
