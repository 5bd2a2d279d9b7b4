"""The library ahead of time: its default grids, its checks and a project that links it."""

import inspect
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import ninetoothed
from ninetoothed import kernels
from ninetoothed._launch.launch import Size
from ninetoothed._package.compiled import compile_operator
from ninetoothed._package.grid import make_grid
from ninetoothed._package.manifest import Manifest
from ninetoothed._package.signature import open_keys
from ninetoothed._package.sweep import sweep
from ninetoothed._symbolic.expression import substitute
from ninetoothed._targets.cuda import Target
from support.language import assert_close, poisoned, random
from support.projects import Project

KEYS = {
    "attention": ["causal"],
    "conv2d": ["stride", "padding"],
    "max_pool2d": ["kernel_size", "padding"],
    "pack_weight": ["format"],
    "quantized_linear": ["format"],
    "rotary_embedding": ["interleaved"],
}

# Shapes that suit the first point of each default grid. A scalar has none.
SHAPES = {
    "add_rms_norm": [(2, 9), (2, 9), (9,), (), (2, 9), (2, 9)],
    "addmm": [(5, 7), (5, 3), (3, 7), (), (), (5, 7)],
    "append_cache": [(5, 3, 8), (5, 3, 8), (5,), (4, 2, 3, 8), (4, 2, 3, 8)],
    "argmax": [(2, 9), (2,)],
    "attention": [(2, 6, 5, 64), (2, 3, 9, 64), (2, 3, 9, 64), (), (2, 6, 5, 64)],
    "bmm": [(2, 5, 3), (2, 3, 7), (2, 5, 7)],
    "conv2d": [(2, 3, 9, 8), (4, 3, 3, 2), (4,), (2, 4, 7, 7)],
    "copy": [(9,)] * 2,
    "embedding": [(5,), (7, 9), (5, 9)],
    "gelu": [(9,)] * 2,
    "layer_norm": [(2, 9), (9,), (9,), (), (2, 9)],
    "linear": [(5, 3), (7, 3), (5, 7)],
    "matmul": [(5, 3), (3, 7), (5, 7)],
    "max_pool2d": [(2, 3, 9, 7), (2, 3, 4, 3)],
    "pack_weight": [(64, 68), (2, 32 * 68)],
    "paged_attention": [(5, 6, 64), *[(9, 4, 3, 64)] * 2, (2, 7), (3,), (2,), (), (5, 6, 64)],
    "quantized_linear": [(5, 64), (7, 68), (5, 7)],
    "relu": [(9,)] * 2,
    "rms_norm": [(2, 9), (9,), (), (2, 9)],
    "rotary_embedding": [(5, 3, 8), (5,), (9, 4), (9, 4), (5, 3, 8)],
    "sample": [(2, 9), (2,), (), (), (), (2,)],
    "silu": [(9,)] * 2,
    "softmax": [(2, 9)] * 2,
    "swiglu": [(9,)] * 3,
}

# The sizes that need agree with no other: the kernel, the argument and the dimension.
FREE = {
    ("argmax", 0, 1),
    ("embedding", 1, 0),
    ("pack_weight", 0, 1),
    ("paged_attention", 3, 1),
    ("sample", 0, 1),
}


def accepts(specialization, shapes):
    sizes = {Size(i, j): size for i, shape in enumerate(shapes) for j, size in enumerate(shape)}
    fixed = [x.shape for x in specialization.parameters]
    return all(fixed[x.parameter][x.dimension] in (None, sizes[x]) for x in sizes) and all(
        substitute(check.condition, sizes) == 1 for check in specialization.checks
    )


@pytest.mark.parametrize("name", kernels.__all__)
def test_the_default_grid_has_the_documented_keys_and_refuses_any_wrong_size(name):
    module = getattr(kernels, name)
    operator = sweep(name, module.premake, make_grid(module.constexpr_param_grid), ("cpu",))
    keys = [
        x.name for x, is_open in zip(operator.grid, open_keys(operator), strict=True) if is_open
    ]
    assert keys == KEYS.get(name, [])
    assert set(keys) <= inspect.signature(module.reference).parameters.keys()

    specialization, shapes = operator.points[0].specialization, SHAPES[name]
    assert accepts(specialization, shapes)
    for position, shape in enumerate(shapes):
        for dimension in range(len(shape)):
            wrong = [list(each) for each in shapes]
            wrong[position][dimension] += 1
            assert accepts(specialization, wrong) == ((name, position, dimension) in FREE), wrong


def test_attention_refuses_unequal_groups():
    operator = sweep("attention", kernels.attention.premake, make_grid({"dtype": "fp16"}), ("cpu",))
    query, key = (2, 7, 5, 64), (2, 3, 9, 64)
    assert not accepts(operator.points[0].specialization, [query, key, key, (), query])


def test_a_variant_for_one_gpu_is_left_out_for_another_without_a_word():
    grid = make_grid({"dtype": "fp16", "block_size_n": 256})
    manifest = Manifest.of(
        sweep("matmul", kernels.matmul.premake, grid, ("cuda",)), [Target(80)], ()
    )
    compiled = compile_operator(replace(manifest, kernels=manifest.kernels[:1]))
    assert manifest.kernels[0].variant == "descriptors"
    assert list(compiled.images.values()) == [[]]
    assert not compiled.notes
    assert "matmul_run" in compiled.source_text()


def test_a_project_links_two_kernels(device, tmp_path):
    project = Project(Path(__file__).parent / "project", tmp_path)
    project.configure(f"-DOPTIONS=BACKENDS;{device};CPU_LEVEL;native")
    project.build()
    library = ninetoothed.load(project.binary / "liblibrary.so")

    def halves(*shape):
        return random(*shape, device=device, dtype=torch.float16) / 4

    for length in 512, 520, 1031, 1033, 8199, 16392:
        input, weight = halves(9, length), halves(length)
        output = poisoned(9, length, device=device, dtype=torch.float16)
        library.rms_norm(input, weight, 1e-5, output)
        expected = torch.nn.functional.rms_norm(input.double(), (length,), weight.double(), 1e-5)
        assert_close(output, expected, 1e-3)
    with pytest.raises(ValueError, match="length"):
        library.rms_norm(input, weight[1:], 1e-5, output)

    a = halves(300, 264)
    for b in halves(264, 520), halves(520, 264).T, halves(264, 519):
        output = poisoned(300, b.shape[1], device=device, dtype=torch.float16)
        library.matmul(a, b, output)
        assert_close(output, a.double() @ b.double(), 2e-3)
