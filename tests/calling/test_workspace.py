"""`<op>_workspace_size` and `<op>_run_in`, and what tools make of a library with steps."""

import ctypes
import functools
import math

import pytest
import torch

from ninetoothed import load
from ninetoothed._cli import inspect
from ninetoothed._package import standalone
from ninetoothed._package.report import report_on
from support import c_interface as c
from support import operators as op
from support.steps import axpy, chain, chain_reference

SIZE = 1024
GUARD = 0x5A


@pytest.fixture(scope="module")
def path_for(tmp_path_factory):
    @functools.cache
    def build(device):
        folder = tmp_path_factory.mktemp(device)
        operators = op.sweep("chain", lambda: chain(device)), op.sweep("axpy", lambda: axpy(device))
        for operator in operators:
            source = standalone.write_source(operator, device, folder, ".c")
            (folder / f"lib{operator.name}.so").write_bytes(standalone.link_library(source))
        return lambda name: folder / f"lib{name}.so"

    return build


class Subject:
    def __init__(self, path_for, device, name="chain"):
        self.library, self.name, self.device = (
            ctypes.CDLL(str(path_for(device)(name))),
            name,
            device,
        )

    def size(self, *arguments):
        size = ctypes.c_size_t(12345)
        assert self.library[f"{self.name}_workspace_size"](ctypes.byref(size), *arguments) == 0
        return size.value

    def run_in(self, address, size, *arguments):
        run_in = self.library[f"{self.name}_run_in"]
        return run_in(None, ctypes.c_void_p(address), ctypes.c_size_t(size), *arguments)


def operands(size, device):
    x = torch.randint(-8, 9, (size,), device=device).float()
    out = torch.full_like(x, math.nan)
    return x, out, (c.array(x), ctypes.c_double(2), c.array(out))


def test_a_workspace_of_the_size_that_was_asked_for_is_enough(path_for, device):
    subject = Subject(path_for, device)
    for start in (0, 1, 255):
        x, out, arguments = operands(SIZE, device)
        size = subject.size(c.array(x, data=None), arguments[1], c.array(out, data=None))
        # Two of the four scratch arrays are alive at once.
        assert 2 * 4 * SIZE <= size == subject.size(*arguments) < 3 * 4 * SIZE
        memory = torch.full((size + 512,), GUARD, dtype=torch.uint8, device=device)

        assert subject.run_in(memory.data_ptr() + start, size, *arguments) == c.SUCCESS
        assert torch.equal(out, chain_reference(x, 2))
        assert (memory[start:][:size] != GUARD).any()
        assert (torch.cat([memory[:start], memory[start + size :]]) == GUARD).all()


def test_a_bad_workspace_is_refused_and_nothing_is_written(path_for):
    subject = Subject(path_for, "cpu")
    x, out, arguments = operands(SIZE, "cpu")
    size = subject.size(*arguments)
    memory = torch.full((size,), GUARD, dtype=torch.uint8)
    for address, given, result, words in [
        (memory.data_ptr(), size - 1, c.INSUFFICIENT_WORKSPACE, f"this call needs {size}"),
        (None, 0, c.INSUFFICIENT_WORKSPACE, "ask chain_workspace_size"),
        (None, size, c.NULL_POINTER, "is NULL"),
        (x.data_ptr(), size, c.BAD_PARAM, "the workspace overlaps"),
    ]:
        assert subject.run_in(address, given, *arguments) == result
        assert words in c.last_error()
    assert subject.library.chain_workspace_size(None, *arguments) == c.NULL_POINTER
    assert out.isnan().all()
    assert (memory == GUARD).all()


def test_a_path_with_no_scratch_needs_no_workspace(path_for):
    subject = Subject(path_for, "cpu")
    x, out, arguments = operands(3, "cpu")

    assert subject.size(*arguments) == 0
    assert subject.run_in(None, 0, *arguments) == c.SUCCESS
    assert torch.equal(out, chain_reference(x, 2))


def test_a_kernel_needs_room_only_for_the_copy_of_an_input(path_for, device):
    subject = Subject(path_for, device, "axpy")
    x, out, (a, alpha, apart) = operands(SIZE, device)
    assert subject.size(a, alpha, a, apart) == 0
    assert subject.run_in(None, 0, a, alpha, a, apart) == c.SUCCESS
    assert torch.equal(out, 3 * x)
    assert subject.run_in(None, 0, a, ctypes.c_double(-3), a, apart) == c.SUCCESS
    assert torch.equal(out, -2 * x)

    shifted = c.array(x[:-1]), alpha, c.array(out[1:]), c.array(x[1:])
    size = subject.size(*shifted)
    assert size >= 4 * SIZE - 4
    # A caller who asked with no addresses has no room for the copy, so the call finds some.
    for given in (size, 0):
        memory = torch.full((size,), GUARD, dtype=torch.uint8, device=device)
        expected = 2 * x[:-1] + out[1:]
        assert subject.run_in(memory.data_ptr(), given, *shifted) == c.SUCCESS
        assert torch.equal(x[1:], expected)
        assert (memory != GUARD).any() == (given > 0)


def test_load_and_launch_run_a_function(path_for, device):
    x, out, _ = operands(SIZE, device)
    operator = load(path_for(device)("chain")).chain
    operator.preload()
    operator(x, alpha=3, out=out)
    assert torch.equal(out, chain_reference(x, 3))

    launch = Subject(path_for, device).library["launch_chain" + "_cpu" * (device == "cpu")]
    assert launch(None, c.tensor(x), c.scalar(-1.0), c.tensor(out)) == c.SUCCESS
    assert torch.equal(out, chain_reference(x, -1))
    assert launch(None, c.tensor(x), c.scalar(-1.0), c.tensor(out[1:])) == c.BAD_SHAPE


def test_inspect_shows_paths_and_steps(path_for):
    (operator,) = report_on(path_for("cpu")("chain"))["operators"]
    refusing, short, long = operator["points"][0]["paths"]

    assert (refusing["refusal"], refusing["steps"]) == ("{} is unlucky", [])
    assert (short["guards"], short["scratch"]) == (["x is short"], [])
    assert [step["writes"] for step in long["steps"]] == [[x] for x in (*long["scratch"], "out")]
    kernels = {variant["kernel"] for step in long["steps"] for variant in step["variants"]}
    assert kernels == set(range(len(operator["kernels"])))
    assert "      step 5: axpy; reads scratch_3, x; writes out" in inspect._operator(operator)
