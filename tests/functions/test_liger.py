"""Functions of `liger-kernel`, unchanged, against torch's own operations.

Here they run just in time, at one width. With NINETOOTHED_TEST_LIGER=1, CMake builds them for two
dtypes and many widths, and the package's other forward functions are tried too.
"""

import importlib
import os

import pytest
import torch

import ninetoothed
from ninetoothed._errors import UserError
from ninetoothed._package.sweep import sweep
from support.shipping import BACKENDS, QUICK, write_project

pytest.importorskip("liger_kernel")
operators = importlib.import_module("support.liger_operators")
cases = importlib.import_module("support.liger_cases")

THOROUGH = bool(os.environ.get("NINETOOTHED_TEST_LIGER"))
SAMPLE = ("rms_norm", "rope", "kldiv", "neighborhood_attention", "swiglu_backward")
NAMES = list(cases.REFERENCES) if THOROUGH else SAMPLE
DTYPES = ("float32", "bfloat16") if THOROUGH else ("float32",)
# Rows, and their width.
SIZES = ((1, 64), (5, 33), (3, 100), (37, 256)) if THOROUGH else ((1, 64), (5, 33))
LOW, HIGH = 33, max(width for _, width in SIZES)

# The functions that give their kernels a stride for the rows of each matrix, or copy their inputs.
TAKE_PADDED_ROWS = set(cases.REFERENCES) - {"swiglu", "geglu", "group_norm"}
TAKE_ANY_STRIDES = {"softmax", "rope", "neighborhood_attention"}


@pytest.fixture(scope="module", params=NAMES)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def operator(name, tmp_path_factory):
    if not THOROUGH:
        return ninetoothed.make(*getattr(operators, name)("float32", LOW, HIGH))
    project = write_project(
        tmp_path_factory.mktemp(name),
        f'ninetoothed_add_operator({name} SOURCE "{operators.__file__}" PREMAKE {name} {BACKENDS} '
        f"GRID dtype={','.join(DTYPES)} low={LOW} high={HIGH})",
    )
    project.configure(QUICK)
    project.build()
    return getattr(ninetoothed.load(project.binary / f"lib{name}.so"), name)


def padded(x):
    return torch.cat((x, x), dim=-1)[..., : x.shape[-1]]


def spread(x):
    return torch.stack((x, x), dim=-1)[..., 0]


def check(name, operator, inputs, layout=lambda x: x):
    """Outputs have that layout too."""
    expected = cases.as_tuple(cases.REFERENCES[name](*(x.double().cpu() for x in inputs)))
    dtype, device = torch.float32 if name == "kldiv" else inputs[0].dtype, inputs[0].device
    outputs = [torch.full(x.shape, torch.nan, dtype=dtype, device=device) for x in expected]
    outputs = [layout(x) if x.ndim else x for x in outputs]
    operator(*map(layout, inputs), *outputs)
    # A GPU multiplies float32 matrices with ten bits.
    is_coarse = name == "neighborhood_attention" and device.type == "cuda"
    tolerance = 3e-2 if inputs[0].dtype == torch.bfloat16 else 1e-2 if is_coarse else 2e-5
    for output, wanted in zip(outputs, expected, strict=True):
        largest = wanted.abs().max().item()
        torch.testing.assert_close(output.double().cpu(), wanted, rtol=0, atol=tolerance * largest)


@pytest.mark.parametrize("dtype", DTYPES)
def test_sizes(name, operator, dtype, device):
    for size in SIZES:
        check(name, operator, cases.inputs(name, *size, getattr(torch, dtype), device))


@pytest.mark.parametrize(
    ("layout", "takers"), [(padded, TAKE_PADDED_ROWS), (spread, TAKE_ANY_STRIDES)]
)
def test_strides_give_the_right_result_or_a_refusal(name, operator, layout, takers, device):
    """Under Triton's JIT, the calls that are refused would raise or go wrong in silence."""
    inputs = cases.inputs(name, 5, 48, torch.float32, device)
    if name in takers:
        check(name, operator, inputs, layout)
    else:
        with pytest.raises(ValueError, match="stride"):
            check(name, operator, inputs, layout)


def test_cross_entropy_is_refused_at_its_own_line():
    with pytest.raises(UserError, match="`item` needs an array's data") as caught:
        sweep("refused", lambda: operators.cross_entropy("float32", LOW, HIGH), [], ["cpu"])
    assert caught.value.origin.file == operators.cross_entropy_module.__file__
    assert ".item()" in caught.value.origin.show()
