"""The variants for loops over tiles, against the general one, at the edges of their guards."""

import functools
from dataclasses import replace

import pytest
import torch

import ninetoothed.language as ntl
from ninetoothed import Tensor, kernels
from ninetoothed._errors import KernelError
from ninetoothed._symbolic.expression import constant
from ninetoothed._targets import cuda
from ninetoothed._variants.ladder import ladder
from ninetoothed._variants.render import render
from ninetoothed._variants.specialize import specialize
from support.language import random, reset_draws, row_blocks
from support.variants import Variants


@pytest.fixture(autouse=True)
def _seed():
    reset_draws()


@functools.cache
def library(name, *sizes):
    return Variants(*getattr(kernels, name).premake("fp16", *sizes))


def halves(*shape, device, transposed=False):
    if transposed:
        return halves(*shape[:-2], shape[-1], shape[-2], device=device).mT
    return random(*shape, device=device, dtype=torch.float16) / 4


def product(variants, device, m, n, k, batch=(), transposed=""):
    a, b, output = (
        halves(*batch, *shape, device=device, transposed=name in transposed)
        for name, shape in (("a", (m, k)), ("b", (k, n)), ("c", (m, n)))
    )
    return variants.compare(a, b, output=output)


@pytest.mark.parametrize(
    ("m", "n", "k", "transposed", "expected"),
    [
        (16 * 19, 48, 32, "", "whole tiles"),
        (16 * 19 + 1, 48, 32, "", "aligned"),
        (16 * 16, 40, 32, "", "aligned"),
        (16 * 15, 48, 40, "", "aligned"),
        (32, 48, 32, "b", "whole tiles, b transposed"),
        (16 * 17, 47, 33, "", "contiguous"),
    ],
)
def test_whole_tiles_in_bands(device, m, n, k, transposed, expected):
    assert product(library("matmul", 16, 16, 16), device, m, n, k, (), transposed) == expected


def test_bands_stay_inside_each_batch(device):
    assert product(library("bmm", 16, 16, 16), device, 16 * 18, 48, 16, (3,)) == "whole tiles"


def test_a_kernel_that_sees_its_id_keeps_its_order(device):
    def application(a, b, output):
        output = kernels.matmul.product(a, b, output.shape) + ntl.program_id(0)

    arrangement, _, tensors = kernels.matmul.premake("fp16", 16, 16, 16)
    assert product(Variants(arrangement, application, tensors), device, 48, 48, 16) == "whole tiles"


def test_a_shorter_operand_keeps_its_masks(device):
    a, b, output = (halves(*shape, device=device) for shape in ((32, 48), (32, 32), (32, 32)))
    tensors = [Tensor(2, dtype="fp16") for _ in range(3)]
    variants = Variants(*kernels.matmul.premake("fp16", 16, 16, 16)[:2], tensors)
    assert variants.compare(a, b, output=output) == "aligned"


@pytest.mark.parametrize(("length", "expected"), [(96, "whole tiles"), (92, "aligned")])
def test_masks_of_the_application_are_settled(device, length, expected):
    def application(x, y):
        length = x.source.shape[1]
        for i in range(x.shape[0]):
            columns = x[i].offsets(1)
            inside = ntl.where(columns < length, 1, 100)
            y[i] = x[i] + ntl.sum(inside) + ntl.where(columns < x.source.shape[0], 7, 0)

    tensors = [Tensor(2, dtype="fp32") for _ in range(2)]
    variants = Variants(lambda *x: [row_blocks(each, 32) for each in x], application, tensors)
    assert [x.name for x in variants.lowered("whole tiles")].count("less") == 1
    x = random(5, length, device=device)
    assert variants.compare(x, output=x) == expected


def test_only_comparisons_of_variables_that_never_change_are_settled():
    def application(x, y):
        length, shrinking, swapped = x.source.shape[1], x.source.shape[1], x.source.shape[1]
        for i in range(x.shape[0]):
            columns = moved = x[i].offsets(1)
            moved += 40
            y[i] = (columns < shrinking) | (columns < swapped) | (moved < length)
            y[i] += (columns[None, :] < length).ravel() & (columns < length)
            shrinking -= 40
            swapped, _ = i, swapped

    tensors = [Tensor(2, dtype="fp32") for _ in range(2)]
    variants = Variants(lambda *x: [row_blocks(each, 32) for each in x], application, tensors)
    names = [operation.name for operation in variants.lowered("whole tiles")]
    assert names.count("less") == 3
    x = random(5, 96)
    assert variants.compare(x, output=x) == "whole tiles"


@pytest.mark.parametrize(("keys", "expected"), [(64, "whole tiles"), (65, "aligned")])
def test_attention(device, keys, expected):
    query, key, value = (halves(2, *x, 32, device=device) for x in ((4, 32), (2, keys), (2, keys)))
    variants = library("attention", 32, True, 16, 16)
    assert variants.compare(query, key, value, 0.5, output=query) == expected


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("m", "n", "k", "batch", "transposed", "expected"),
    [
        (264, 256, 264, (), "", "descriptors"),
        (2999, 2056, 264, (), "", "descriptors"),
        (1000, 520, 136, (), "b", "descriptors, b transposed"),
        (1000, 520, 136, (), "ac", "descriptors, a and output transposed"),
        (200, 136, 200, (5,), "", "descriptors"),
        (256, 256, 256, (), "", "whole tiles"),
        (264, 260, 264, (), "", "contiguous"),
    ],
)
def test_descriptors(m, n, k, batch, transposed, expected):
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs sm_90")
    variants = library("bmm" if batch else "matmul", 128, 256, 64)
    assert product(variants, "cuda", m, n, k, batch, transposed) == expected


@pytest.mark.gpu
@pytest.mark.parametrize("output_type", [torch.float16, torch.float32])
def test_descriptors_with_an_epilogue(output_type):
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs sm_90")
    arrangement, application, tensors = kernels.addmm.premake("fp16", 256, 128, 64)
    variants = Variants(arrangement, application, (*tensors[:-1], Tensor(2, dtype=output_type)))
    shapes = (2056,), (2999, 264), (264, 2056), (2999, 2056)
    bias, a, b, output = (halves(*shape, device="cuda") for shape in shapes)
    inputs = bias.expand_as(output), a, b, 0.5, 2.0
    assert variants.compare(*inputs, output=output.to(output_type)) == "descriptors"


def test_a_persistent_program_takes_every_tile_in_turn(device):
    variants = Variants(*kernels.matmul.premake("fp16", 16, 16, 16))
    whole = next(x for x in ladder(variants.program, "cuda", on_demand=True) if x.whole_tiles)
    variant = render(variants.program, replace(whole, name="persistent", persistent=True), "cuda")
    variants.by_name["persistent"] = replace(variant, programs=constant(5))
    a, b, output = (halves(*shape, device=device) for shape in ((272, 32), (32, 48), (272, 48)))
    assert variants.compare(a, b, output=output, names=["persistent"]) == "persistent"


def test_descriptors_are_compiled_only_for_the_gpu_that_has_them():
    source = library("matmul", 128, 256, 32).by_name["descriptors"].kernel
    assert [(x.position, x.box, x.swizzle) for x in source.tensor_maps] == [
        (0, (128, 32), 2),
        (5, (32, 64), 3),
        (10, (128, 64), 3),
    ]
    (image,) = cuda.compile_images(source, cuda.Target(90, cubin=False, ptx=True))
    assert b"cp.async.bulk.tensor" in image.data
    assert cuda.compile_images(source, cuda.Target(80)) == ()


def test_default_stages_give_way_to_the_shared_memory():
    program, target = library("matmul", 128, 128, 128).program, cuda.Target(86, False, True)

    def compile(stages):
        (variant,) = specialize(program, ("cuda",), None, stages, only=["aligned"]).variants
        return cuda.compile_images(variant.kernel, target)

    assert compile(None)[0].shared_memory == 64 * 1024
    with pytest.raises(KernelError, match="shared memory"):
        compile(3)
