"""What a build works out for itself must be what the launcher does."""

import dataclasses

import numpy as np
import pytest

from ninetoothed import kernels
from ninetoothed._package.grid import make_grid
from ninetoothed._package.sweep import sweep
from ninetoothed._tuning.kernel_trials import variant_taken
from ninetoothed._tuning.timed_variant import timed_variant


@pytest.mark.parametrize(
    ("module", "point", "shapes_of"),
    [
        (kernels.matmul, {"block_size_m": 128}, lambda m, n, k: [(m, k), (k, n), (m, n)]),
        (kernels.relu, {"ndim": 3}, lambda m, n, k: [(m, n, k)] * 2),
        (kernels.softmax, {"ndim": 2}, lambda m, n, k: [(m, n * k)] * 2),
    ],
    ids=["matmul", "relu", "softmax"],
)
def test_it_is_the_launchers_choice(module, point, shapes_of):
    grid = make_grid({"dtype": "fp16", **point})
    kernel = sweep("op", module.premake, grid, ["cuda"]).points[0].specialization
    # Nothing is launched, so the GPU's variants can be asked about on the CPU.
    variants = tuple(dataclasses.replace(each, device="cpu") for each in kernel.variants)
    kernel = dataclasses.replace(kernel, variants=variants)
    names = [parameter.name for parameter in kernel.parameters]
    random, seen = np.random.default_rng(0), set()
    for sizes in random.choice([1, 7, 16, 33, 128, 256], (40, 3)).tolist():
        shapes = shapes_of(*sizes)
        taken, _ = variant_taken("op", kernel, [np.empty(shape, "float16") for shape in shapes])
        assert timed_variant(kernel, dict(zip(names, shapes, strict=True)), 80).name == taken.name
        seen.add(taken.name)
    assert len(seen) > 1 or module is kernels.relu
