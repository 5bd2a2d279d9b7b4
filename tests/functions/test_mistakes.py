"""What cannot be built is refused at the user's line, and leaves nothing behind."""

import math
import runpy

import pytest
import torch
import triton

from ninetoothed import Tensor, make
from ninetoothed._errors import UserError
from support.traced import array, trace

MODULE = """
import itertools, numpy, torch, triton, ninetoothed
TABLE, calls = torch.ones(3), itertools.count()

def function(x, y, scale):
    m, n = x.shape
    {}
"""
LIMIT = "which is the limit"


@pytest.mark.parametrize(
    ("body", "messages"),
    [
        ("while n > 0: n -= 1", ["more than 128 times", LIMIT, 'Symbol("n", upper_bound=...)']),
        ("while n >= 0: n += 1", ["more than 20,000 operations", LIMIT]),
        ("while n != 1: n = n // 2 if n % 2 == 0 else 3 * n + 1", ["`n`", LIMIT]),
        ("while n > 1: n *= n", ["limit"]),
        ("while True: x.zero_()", ["more than 1,024 launches"]),
        ("next(i for i in itertools.count() if i == m)", ["`m`", LIMIT]),
        ("[bool(n // 2**i % 2) for i in range(20)]", ["more than 2,048 paths", "`n`"]),
        ("[x.zero_() for _ in range(m)]", ["the loop needs the value of m", "no bound"]),
        ("[0] * min(n, 1000)", ["more than 256 possible values", "`n`"]),
        ("{0.5: 1}[scale]", ["the value of the scalar `scale`"]),
        ("x.sum().item()", ["`item` needs an array's data"]),
        ("return x if x.sum() > 0 else y", ["needs an array's data"]),
        ("x.data_ptr() % 16", ["an address is not known"]),
        ("torch.exp(x)", ["`exp` cannot be compiled"]),
        ("x @ y", ["matmul", "cannot be compiled"]),
        ("torch.nn.functional.softmax(x, -1)", ["`softmax` cannot be compiled"]),
        ("torch.arange(n, device=x.device)", ["`torch.arange` cannot be compiled"]),
        ("numpy.asarray(x)", ["needs an array's data"]),
        ("x[y]", ["only integers, slices"]),
        ("x.copy_(TABLE)", ["Make it a parameter"]),
        ("x.transpose(0, 2)", ["`x` has 2 dimensions"]),
        ("x.new_empty(n / 2)", ["a shape is made of integers"]),
        ("ninetoothed.empty(n, torch.complex64)", ["torch.complex64 is not one of"]),
        ("return x if n > 4 else x[0]", ["(2-dim float32) on one path and (1-dim float32)"]),
        ("n > 4 and missing", ["NameError", "missing"]),
        ("assert x.dim() == 3, 'three, please'", ["three, please"]),
        ("bool(n > next(calls))", ["did something else this time"]),
        ("torch.cuda.get_device_properties(0).total_memory", ["`total_memory` is not known"]),
        ("try: x.tolist()\n    except Exception: pass", ["`tolist` needs"]),
    ],
)
def test_a_mistake_is_shown_at_its_line(body, messages, tmp_path):
    def replaced():
        return torch.empty, math.sqrt, triton.JITFunction.run, triton.KernelInterface.__getitem__

    (tmp_path / "mine.py").write_text(MODULE.format(body))
    function, before = runpy.run_path(str(tmp_path / "mine.py"))["function"], replaced()
    with pytest.raises(UserError) as caught:
        trace(function, array("m", "n"), array("n"), array())
    assert all(each in caught.value.message for each in messages), caught.value.message
    assert (caught.value.origin.file, caught.value.origin.line) == (str(tmp_path / "mine.py"), 7)
    assert replaced() == before
    assert not {"int", "float", "len", "range"} & function.__globals__.keys()


@pytest.mark.parametrize(
    ("function", "tensors", "message"),
    [
        (lambda x: (x, x.shape[0]), [array("n")], "can only return arrays"),
        (lambda x, y: x, [array("n")], r"takes \(x, y\), but `premake` gives 1"),
        (lambda x: x, [Tensor(1)], r"`x` needs `Tensor\(dtype=...\)`"),
        (lambda x: x, [array("n").tile((4,))], "must be a plain Tensor"),
    ],
)
def test_a_wrong_signature_is_explained(function, tensors, message):
    with pytest.raises(UserError, match=message):
        trace(function, *tensors)


def test_an_application_with_no_arrangement_is_not_taken_for_a_function():
    def application(x, out):
        out = x * 2

    with pytest.raises(UserError, match="returns no array and writes to none"):
        make(application, [array("n"), array("n")])(torch.ones(3), torch.ones(3))
