"""The upper bfloat16 of a word is widened by one instruction."""

import pytest
import torch

import ninetoothed
from ninetoothed._targets.triton.widening import with_quick_widening
from ninetoothed.kernels import copy


def test_only_an_upper_half_is_rewritten():
    lines = "mov.b32 \t{%rs1, %rs2}, %r1;", "cvt.f32.bf16 \t%r2, %rs1;", "cvt.f32.bf16 \t%r3, %rs2;"
    *kept, last = with_quick_widening("".join(f"\t{each}\n" for each in lines)).splitlines()
    assert kept == [f"\t{each}" for each in lines[:2]]
    assert "mov.b32 %r3, {zero, %rs2};" in last


@pytest.mark.gpu
def test_every_bfloat16_is_widened_exactly_in_either_half():
    bits = torch.arange(-(2**15), 2**15, device="cuda").repeat_interleave(2).to(torch.int16)
    output = torch.full(bits.shape, torch.nan, device="cuda")
    ninetoothed.make(*copy.premake(ndim=1))(bits.view(torch.bfloat16), output)
    assert torch.equal(output.view(torch.int32), bits.to(torch.int32) << 16)
