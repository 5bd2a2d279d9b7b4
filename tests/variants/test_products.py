"""A user's own matrix product on the GPU: tiles by rule, and its depth split among programs."""

import functools
from dataclasses import replace

import pytest
import torch

import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor, block_size
from ninetoothed._calling import operators
from ninetoothed._frontend.kernel import make_kernel
from ninetoothed._launch.launch import Size
from ninetoothed._launch.steps import Processors
from ninetoothed._symbolic.expression import constant, substitute
from ninetoothed._targets.cuda import Target
from ninetoothed._targets.cuda.architectures import SHARED_MEMORY
from ninetoothed._targets.cuda.compiler import compile_images
from ninetoothed._variants import product_costs
from ninetoothed._variants.specialize import specialize_ahead_of_time
from ninetoothed.kernels import matmul
from support.language import assert_close, poisoned, random


def plain(a, b, c):
    total = ntl.zeros(c.shape, ntl.float32)
    for k in range(a.shape[0]):
        total += ntl.dot(a[k], b[k])
    c = total


def from_the_output(a, b, c):
    total = c.to(ntl.float32)
    for k in range(a.shape[0]):
        total = ntl.dot(a[k], b[k], total)
    c = ntl.maximum(total, 0)


def decaying(a, b, c):
    total = ntl.zeros(c.shape, ntl.float32)
    for k in range(a.shape[0]):
        total = total * 0.5 + ntl.dot(a[k], b[k])
    c = total


@functools.cache
def built(application, tile=None):
    m, n, k = map(Symbol, "mnk")
    tensors = [Tensor(shape, dtype="fp16") for shape in ((m, k), (k, n), (m, n))]
    arrangement = functools.partial(
        matmul.arrangement, block_sizes=tile or [block_size() for _ in range(3)]
    )
    return specialize_ahead_of_time(
        make_kernel(arrangement, application, tensors), devices=["cuda"]
    )


def first_step(specialization, m, n, k, processors):
    """Of the first shortcut that suits the sizes, with its programs and its parts of the depth."""
    shapes = (m, k), (k, n), (m, n)
    known = {Size(i, j): size for i, shape in enumerate(shapes) for j, size in enumerate(shape)}
    known[Processors()] = processors
    for path in specialization.shortcuts:
        if all(substitute(guard.condition, known) == 1 for guard in path.guards):
            step = path.steps[0]
            parts = substitute(step.arguments[-1].shape[0], known).value if path.scratch else 1
            return step, (substitute(step.specialization.programs, known).value, parts)
    return None, None


def choice(specialization, m, n, k, processors=132):
    return first_step(specialization, m, n, k, processors)[1]


def test_open_tiles_follow_the_sizes_and_the_multiprocessors():
    kernel = built(plain)
    assert choice(kernel, 4096, 4096, 4096) == (32 * 16, 1)
    assert choice(kernel, 8, 8192, 2048) == (128, 1)
    for processors in 40, 132:
        programs, parts = choice(kernel, 8, 1024, 8192, processors)
        assert processors / 2 < programs * parts <= 2 * processors
    assert choice(kernel, 0, 0, 0) == (0, 1)


@pytest.mark.parametrize(
    ("m", "n", "processors", "is_lean"),
    [
        (8, 9216, 132, True),
        (30, 12288, 132, True),
        (8, 8192, 108, True),
        (8, 8192, 132, False),
        (8, 14336, 132, False),
        (40, 4608, 132, False),
    ],
)
def test_one_to_one_and_a_half_waves_of_few_rows_have_fewer_stages(m, n, processors, is_lean):
    step, _ = first_step(built(plain), m, n, 4096, processors)
    assert (step.specialization.variants[0].kernel.num_stages == 3) == is_lean


def test_the_tile_that_takes_unaligned_operands_may_split_the_depth():
    def takes_them(path):
        return any("contiguous" in x.name for x in path.steps[0].specialization.variants)

    kernel = built(plain)
    kernel = replace(kernel, shortcuts=tuple(filter(takes_them, kernel.shortcuts)))
    assert choice(kernel, 8, 1024, 8191) == (16, 8)


def test_fixed_tiles_are_split_only_where_they_are_few():
    kernel = built(plain, (64, 64, 32))
    assert choice(kernel, 64, 256, 8192) == (4, 8)
    assert choice(kernel, 2048, 2048, 2048) is None
    assert choice(kernel, 64, 256, 32) is None


def test_a_loop_that_does_more_than_add_is_left_whole():
    assert not built(decaying).shortcuts


def only(specialization, device):
    """An operator that must take a shortcut. The CPU runs the GPU's very source."""

    def on_device(kernel):
        variants = tuple(replace(each, device=device) for each in kernel.variants)
        return replace(kernel, variants=variants, shortcuts=())

    def moved(path):
        steps = (replace(x, specialization=on_device(x.specialization)) for x in path.steps)
        return replace(path, device=device, steps=tuple(steps))

    kernel, taken = on_device(specialization), []

    def compile(variant, architecture):
        assert variant not in kernel.variants
        taken.append(variant.name)
        return operators.compile_variant(variant, architecture)

    kernel = replace(kernel, shortcuts=tuple(map(moved, specialization.shortcuts)))
    return operators.just_in_time("product", kernel, compile), taken


def with_tile(application, tile, monkeypatch):
    monkeypatch.setattr(product_costs, "TENSOR_CORE_TILES", (tile,))
    monkeypatch.setattr(product_costs, "_PROCESSORS", constant(132))
    return built.__wrapped__(application)


@pytest.mark.parametrize("application", [plain, from_the_output])
def test_the_parts_add_up(device, application, monkeypatch):
    tile = product_costs.Tile(16, 64, 32, 4, 3)
    call, taken = only(with_tile(application, tile, monkeypatch), device)
    for m, n, k in (5, 56, 32 * 97 + 8), (37, 72, 40):
        a, b = (random(x, k + 8, device=device, dtype=torch.float16)[:, :k] / 8 for x in (m, n))
        c = random(m, n, device=device, dtype=torch.float16)
        memory = poisoned(m + 1, n + 8, device=device, dtype=torch.float16)
        expected = a.double() @ b.double().T
        if application is from_the_output:
            memory[:m, :n], expected = c, (expected + c).relu()
        call(a, b.T, memory[:m, :n])
        assert_close(memory[:m, :n], expected, 2e-3)
        assert memory[m:].isnan().all()
        assert memory[:, n:].isnan().all()
    assert taken == ["aligned, b transposed", "sum of parts"]


@pytest.mark.gpu
@pytest.mark.parametrize("tile", product_costs.TENSOR_CORE_TILES, ids=str)
def test_every_tile(tile, monkeypatch):
    if tile.columns > 128 and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs sm_90")
    call, _ = only(with_tile(plain, tile, monkeypatch), "cuda")
    for m, n, k in (300, 520, 264), (70, 1032, 4104):
        a, b = (random(*x, device="cuda", dtype=torch.float16) / 8 for x in ((m, k), (k, n)))
        for weight in b, b.T.contiguous().T:
            c = poisoned(m, n, device="cuda", dtype=torch.float16)
            call(a, weight, c)
            assert_close(c, a.double() @ b.double(), 2e-3)


@pytest.mark.parametrize("architecture", [80, 89, 120])
def test_the_tiles_fit_other_gpus(architecture):
    variants = (x.steps[0].specialization.variants[0] for x in built(plain).shortcuts)
    # Descriptors are for the copy engine of sm_90.
    for source in {x.kernel for x in variants if x.name != "descriptors"}:
        (image,) = compile_images(source, Target(architecture))
        assert image.shared_memory <= SHARED_MEMORY[architecture]
