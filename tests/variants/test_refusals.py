"""Kernels that are not element-wise, and some that only look as if they were not."""

import linecache

import pytest

import ninetoothed.language as ntl
from ninetoothed import Tensor
from ninetoothed._calling.operators import just_in_time
from ninetoothed._errors import KernelError
from ninetoothed._frontend.kernel import make_kernel
from ninetoothed._variants.elementwise import specialize_with_broadcasting
from ninetoothed._variants.specialize import settle_for_broadcasting
from support.broadcast_kernels import specialization
from support.language import assert_close, poisoned, random


def reduces(x, out):
    out = x - ntl.max(x)  # here


def reduces_by_method(x, out):
    doubled = x * 2
    out = doubled.sum()  # here


def _scan(x):
    return ntl.cumsum(x)  # here


def scans_in_a_helper(x, out):
    out = _scan(x) + 1


def reduces_in_a_condition(x, out):
    if ntl.sum(x) > 0:  # here
        out = x


def subscripts(x, out):
    out = x[0]  # here


def reads_the_source(x, out):
    out = x.source[0, 0]  # here


def adds_an_axis(x, out):
    value = x + 1
    out = value[:, None]  # here


def counts_lanes(x, out):
    out = x + ntl.arange(0, 64)  # here


def uses_offsets(x, out):
    out = x.offsets(0)  # here


def uses_the_block_size(x, out):
    out = x / x.shape[0]  # here


def uses_a_values_shape(x, out):
    value = x + 1
    out = value * value.shape[0]  # here


def uses_a_source_size(x, out):
    out = x / x.source.shape[1]  # here


def uses_a_stride(x, out):
    out = x.source.stride(0)  # here


def uses_the_program(x, out):
    out = ntl.program_id(0)  # here


def writes_nothing(x, out):  # here
    value = x + out


def copy(x, out):
    out = x


def fills_blocks(x, out):
    value = ntl.libdevice.tanh(x.to(ntl.float32)) + ntl.full(x.shape, 2, ntl.float32)
    out = ntl.maximum(value**1.5, ntl.zeros(value.shape, dtype=value.dtype))


@pytest.mark.parametrize(
    ("application", "reason"),
    [
        (reduces, "`max` does not work on each element alone"),
        (reduces_by_method, "`sum` does not"),
        (scans_in_a_helper, "`cumsum` does not"),
        (reduces_in_a_condition, "`sum` does not"),
        (subscripts, "subscripts `x`"),
        (reads_the_source, "subscripts `x`"),
        (adds_an_axis, "subscripts a block"),
        (counts_lanes, "`arange` does not"),
        (uses_offsets, "where its elements lie"),
        (uses_the_block_size, "uses a size"),
        (uses_a_values_shape, "uses a size"),
        (uses_a_source_size, "uses a size"),
        (uses_a_stride, "stride"),
        (uses_the_program, "`program_id` does not"),
        (writes_nothing, "must assign to at least one"),
    ],
)
def test_an_application_is_refused_at_its_line(application, reason):
    with pytest.raises(KernelError, match=reason) as caught:
        specialization(application, "float32", "float32")
    origin = caught.value.origin
    assert origin.file == __file__
    assert linecache.getline(origin.file, origin.line).endswith("# here\n")


@pytest.mark.parametrize(
    ("arrange", "reason"),
    [
        (lambda x: x.permute((1, 0)).tile((8, 8)), "does more to `x`"),
        (lambda x: x[1:].tile((8, 8)), "does more to `x`"),
        (lambda x: x.tile((8, 8), strides=(4, 4)), "does more to `x`"),
        (lambda x: x.tile((4, 16)), "tiles `x` and `out` differently"),
    ],
)
def test_an_arrangement_that_moves_elements_is_refused(arrange, reason):
    with pytest.raises(KernelError, match=reason):
        specialization(copy, "int8", "int8", arrangement=lambda x, y: (arrange(x), y.tile((8, 8))))


@pytest.mark.parametrize("arrange", [lambda x: x.tile((8, 8)), lambda x: x.flatten().tile((5,))])
def test_the_arrangement_makes_no_difference(arrange):
    arranged, usual = (
        specialization(fills_blocks, "float16", "float16", **options)
        for options in ({"arrangement": lambda *tensors: tuple(map(arrange, tensors))}, {})
    )
    assert [x.kernel.text for x in arranged.variants] == [x.kernel.text for x in usual.variants]


def test_arrays_of_different_ranks_may_be_tiled_differently():
    def application(x, out):
        out = ntl.zeros(out.shape, ntl.float32) + ntl.full(x.shape, 2, ntl.float32) * x

    tensors = Tensor(1, dtype="float32"), Tensor(2, dtype="float32")
    kernel = make_kernel(lambda x, out: (x.tile((64,)), out.tile((8, 8))), application, tensors)
    made = specialize_with_broadcasting(settle_for_broadcasting(kernel), ["cpu"])
    x, out = random(5), poisoned(3, 5)
    just_in_time("double", made)(x, out)
    assert_close(out, 2 * x)
