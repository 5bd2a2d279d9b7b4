"""What a build says about GPUs that cannot have all of an operator's code."""

from dataclasses import replace

import pytest

from ninetoothed._errors import KernelError
from ninetoothed._package.compiled import compile_operator
from ninetoothed._package.manifest import Manifest
from ninetoothed._targets.cuda import parse_architectures
from support import operators
from support.triton_sources import triton_source

NEEDS_128_KIB = """
    rows, inner = tl.arange(0, 16), tl.arange(0, 2048)
    left = tl.load(x + rows[:, None] * 2048 + inner[None, :])
    right = tl.load(x + inner[:, None] * 16 + rows[None, :])
    tl.store(x + rows[:, None] * 16 + rows[None, :], tl.dot(left, right))
"""


def compiled(body, architectures, **changes):
    source = triton_source("x: *fp16", body, num_warps=16)
    variant = replace(operators.variant("fast", [operators.address(0)]), kernel=source, **changes)
    specialization = operators.specialization([operators.array("x", "float16")], [variant])
    operator = operators.sweep("op", lambda: specialization)
    return compile_operator(Manifest.of(operator, parse_architectures([architectures]), ()))


def test_a_note_names_the_gpus_that_run_the_code_but_lack_the_shared_memory():
    (note,) = compiled(NEEDS_128_KIB, "80").notes
    assert "for sm_86, sm_89, sm_120, sm_121: fast does not fit" in note
    assert "needs 131072 bytes of shared memory where sm_121 has 101376" in note


def test_a_winner_runs_on_no_other_gpu_and_so_has_no_note():
    assert compiled(NEEDS_128_KIB, "80", candidate=1).notes == []


def test_fallback_ptx_that_the_assembler_refuses_is_left_out_with_a_note():
    body = "tl.extra.cuda.gdc_wait()\ntl.store(x, 1.0)"
    result = compiled(body, "90")
    ((image,),) = result.images.values()
    assert (image.kind, image.architecture) == ("cubin", 90)
    (note,) = result.notes
    assert "for compute_80: fast is left out" in note
    assert "griddepcontrol" in note
    with pytest.raises(KernelError, match="griddepcontrol"):
        compiled(body, "90-real 80-virtual")
