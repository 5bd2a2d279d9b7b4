"""An array that is only reached through `.source`, as a paged cache is, gets 16-byte accesses."""

import re

import pytest
import torch

import ninetoothed.language as ntl
from ninetoothed import Tensor
from ninetoothed._targets import cuda
from support.language import poisoned, random
from support.variants import Variants


def by_a_range(pages, cache, out):
    out = cache.source[pages, ntl.arange(0, 16)[:, None], ntl.arange(0, 64)[None, :]]


def by_offsets(pages, cache, out):
    out = cache.source[pages, out.offsets(1)[:, None], out.offsets(2)[None, :]]


def by_slices(pages, cache, out):
    out = cache.source[pages + ntl.arange(0, 16)[:, None] // 16, ntl.arange(0, 16)[:, None], :]


def variants_of(application):
    def arrangement(pages, cache, out):
        out = out.tile((1, 16, 64))
        out.dtype = out.dtype.squeeze(0)
        return pages, cache, out

    width = 64 if application is by_slices else None
    tensors = (
        Tensor(1, dtype="int32"),
        Tensor((None, None, width), dtype="fp16"),
        Tensor(3, dtype="fp16"),
    )
    return Variants(arrangement, application, tensors)


@pytest.mark.parametrize("application", [by_a_range, by_offsets, by_slices])
def test_pages_are_loaded_16_bytes_at_a_time(application):
    source = variants_of(application).by_name["aligned"].kernel
    (image,) = cuda.compile_images(source, cuda.Target(80, cubin=False, ptx=True))
    assert set(re.findall(rb"ld\.global\.(\S+)", image.data)) == {b"b32", b"v4.b32"}


@pytest.mark.parametrize(
    ("columns", "expected"),
    [(slice(0, 64), "aligned"), (slice(1, 65), "contiguous"), (slice(0, 128, 2), "strided")],
)
def test_each_layout_takes_a_variant_that_is_right_for_it(device, columns, expected):
    cache = random(5, 16, 128, device=device, dtype=torch.float16)[:, :, columns]
    pages = torch.tensor([3, 0, 4], dtype=torch.int32, device=device)
    out = poisoned(3, 16, 64, device=device, dtype=torch.float16)
    assert variants_of(by_a_range).run(device, pages, cache, out) == expected
    assert torch.equal(out, cache[pages])


def test_one_comparison_keeps_out_both_ends(device):
    cache = random(5, 16, 64, device=device, dtype=torch.float16)
    pages = torch.tensor([4, -1, 5, -(2**31), 2**31 - 1], dtype=torch.int32, device=device)
    out = poisoned(5, 16, 64, device=device, dtype=torch.float16)
    assert variants_of(by_a_range).run(device, pages, cache, out) == "aligned"
    assert torch.equal(out[0], cache[4])
    assert (out[1:] == 0).all()
