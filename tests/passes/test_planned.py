"""An element-wise kernel on the planner's walk, against NumPy and against its own arrangement."""

import functools

import numpy as np
import pytest
import torch
import triton

import ninetoothed.language as ntl
from ninetoothed import Tensor
from ninetoothed._variants.elementwise import planned
from support.broadcast_kernels import flatten_and_tile
from support.broadcast_layouts import CASES, aligned_copy, extent, view
from support.variants import Variants

SIDE = 128
assert SIDE * SIDE == planned.FEWEST_ELEMENTS


def blend(out, a, b):
    out = a * 3 - b


def add(a, b, out):
    out = a + b


def two_outputs(x, first, second):
    first = x + 1
    second = x * 2


def squares(*tensors):
    return tuple(x.tile((32, 32)) for x in tensors)


def random(device, *shape):
    return torch.randint(-99, 99, shape, dtype=torch.int32, device=device)


def variants_of(application, arrangement=flatten_and_tile, count=3, device="cuda", **options):
    tensors = [Tensor(**({"ndim": 2} | options), dtype="int32") for _ in range(count)]
    return Variants(arrangement, application, tensors, device)


def planned_names(variants):
    return [name for name, variant in variants.by_name.items() if variant.planned]


@functools.cache
def blender(rank):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planned, "FEWEST_ELEMENTS", 1)
        return Variants(flatten_and_tile, blend, [Tensor(rank, dtype="int16") for _ in range(3)])


@pytest.mark.parametrize(
    ("tiling", "layouts"),
    # Only a kernel built with BROADCAST has its axes flipped.
    [pytest.param(*x, id=name) for name, *x in CASES if x[1][0][0] and name != "all reversed"],
)
def test_each_tiling_inside_and_outside_its_guards(tiling, layouts, device):
    generator = np.random.default_rng(0)
    buffers = [
        aligned_copy(generator.integers(-100, 100, extent(x)).astype("int16")) for x in layouts
    ]
    wanted = [buffer.copy() for buffer in buffers]
    out, a, b = map(view, wanted, layouts)
    out[...] = a * 3 - b
    stretched = [np.broadcast_to(view(*x), out.shape) for x in zip(buffers, layouts, strict=True)]
    if device == "cuda":
        cupy = pytest.importorskip("cupy")  # torch has no negative strides.
        buffers = [cupy.asarray(buffer) for buffer in buffers]
    arrays = [
        np.ndarray(out.shape, "int16", buffer, 2 * offset, x.strides)
        if device == "cpu"
        else cupy.ndarray(out.shape, "int16", buffer[offset:].data, x.strides)
        for buffer, x, (_, _, offset) in zip(buffers, stretched, layouts, strict=True)
    ]
    variants = blender(out.ndim)
    taken = variants.run(device, *arrays, names=planned_names(variants))
    assert taken == ("general" if tiling == "general" else f"planned {tiling}")
    for actual, expected in zip(buffers, wanted, strict=True):
        np.testing.assert_array_equal(actual.get() if device == "cuda" else actual, expected)


@pytest.mark.parametrize("arrangement", [flatten_and_tile, squares])
def test_which_calls_are_planned(arrangement, device):
    variants = variants_of(add, arrangement, device=device)
    names = planned_names(variants)

    def taken(a, b, out=None):
        out = torch.empty_like(a) if out is None else out
        return variants.compare(a, b, output=out, names=names)

    a, b = random(device, SIDE, SIDE), random(device, SIDE, SIDE)
    assert taken(a, b.T).endswith("transposed")
    assert taken(a, b[:, :1].expand(-1, SIDE)) in ("planned stretched", "planned rows")
    assert taken(a.T, b.T) == "planned flat"
    assert taken(a[1:], b.T[1:]) == "general"
    # With other shapes, the arrangement says which elements meet.
    assert taken(a, b.view(SIDE // 2, -1)) == "general"
    assert taken(a, b[:1]) == "general"
    assert taken(a, b, torch.empty_like(a)[1:]) == "general"


def test_contiguous_arrays_keep_their_own_arrangement(device):
    variants = variants_of(add, device=device)
    a, b, out = (random(device, SIDE, SIDE) for _ in range(3))
    assert variants.run(device, a, b, out) in ("aligned", "contiguous")
    assert variants.run(device, a, b.T, out).startswith("planned")
    torch.testing.assert_close(out, a + b.T)


def test_an_input_may_overlap_the_output(device):
    variants = variants_of(add, device=device)
    memory, b = random(device, SIDE + 1, SIDE), random(device, SIDE, SIDE).T
    a, run = memory[1:], functools.partial(variants.run, device, names=planned_names(variants))
    expected = a + b
    assert run(a, b, a).endswith("transposed")
    torch.testing.assert_close(a, expected)
    expected = a + b
    assert run(a, b, memory[:-1]).endswith("transposed")
    torch.testing.assert_close(memory[:-1], expected)


def test_an_input_shows_what_was_stored_to_it_by_another_name(device):
    variants = variants_of(two_outputs, device=device)
    x, first, second = (random(device, SIDE, SIDE).T for _ in range(3))
    run = functools.partial(variants.run, device, names=planned_names(variants))
    assert run(x, first, second) == "planned flat"
    torch.testing.assert_close((first, second), (x + 1, x * 2))
    assert run(x, first, first) == "general"
    expected = (x + 1) * 2
    assert run(x, x, second) == "general"
    torch.testing.assert_close(second, expected)


def test_a_kernel_that_only_works_on_scalars_falls_back():
    def choose(a, b, out):
        if a > b:  # noqa: SIM108
            out = a
        else:
            out = b

    variants = variants_of(choose, lambda *tensors: tensors, device="cpu")
    a, b, out = random("cpu", SIDE, SIDE), random("cpu", SIDE, SIDE).T, random("cpu", SIDE, SIDE)
    assert variants.run("cpu", a, b, out, names=planned_names(variants)) == "general"
    torch.testing.assert_close(out, torch.maximum(a, b))


def centred(x, out):
    out = x - ntl.max(x)


def numbered(x, out):
    out = x + x.offsets()


def by_program(x, out):
    out = x + ntl.program_id(0)


def by_block_size(x, out):
    out = x * x.shape[0]


def by_half_a_block(x, out):
    out = x * (x.shape[0] // 2)


def by_branch(x, out):
    if x.shape[0] > 32:
        out = x


def printed(x, out):
    ntl.device_print("x", x)
    out = x


def printed_by_python(x, out):
    print("x", x)
    out = x


@triton.jit
def apply(function: ntl.constexpr, x):
    return function(x)


def centred_by_a_helper(x, out):
    out = x - apply(ntl.max, x)


def copy(x, out):
    out = x


@pytest.mark.parametrize(
    "application",
    [
        centred,
        centred_by_a_helper,
        numbered,
        by_program,
        by_block_size,
        by_half_a_block,
        by_branch,
        printed,
        printed_by_python,
    ],
)
def test_an_application_that_can_tell_is_not_planned(application):
    assert not planned_names(variants_of(application, count=2))


@pytest.mark.parametrize(
    "arrangement",
    [
        lambda x, out: (x.permute((1, 0)).tile((32, 32)), out.tile((32, 32))),
        lambda x, out: (x.flatten().tile((32,)), out.tile((1, 32))),
        lambda *both: [x.tile((32, 32), floor_mode=True) for x in both],
        lambda *both: [x.tile((32, 32), strides=(64, 64)) for x in both],
        lambda *both: [x[:, 1:].tile((32, 32)) for x in both],
    ],
)
def test_an_arrangement_that_moves_or_skips_elements_is_not_planned(arrangement):
    assert planned_names(variants_of(copy, squares, count=2))
    assert not planned_names(variants_of(copy, arrangement, count=2))


@pytest.mark.parametrize("height", [1, 2])
def test_a_squeeze_skips_elements_unless_its_dimension_is_1(height):
    def arrangement(*tensors):
        tiled = [x.tile((height, 64)) for x in tensors]
        for each in tiled:
            each.dtype = each.dtype.squeeze(0)
        return tiled

    assert bool(planned_names(variants_of(copy, arrangement, count=2))) == (height == 1)


def in_two_steps(x, out):
    out = x * x
    out += x


def in_a_loop(x, out):
    for _ in range(2):
        out = (out + x) * x


def in_place(x, out):
    out += x * x


@pytest.mark.parametrize("application", [in_two_steps, in_a_loop, in_place])
def test_a_float_that_is_read_back_stays_rounded(application):
    floats = Variants(squares, application, [Tensor(2, dtype="float32") for _ in range(2)])
    assert bool(planned_names(floats)) == (application is in_place)
    assert planned_names(variants_of(application, count=2))


def test_a_block_that_is_filled_takes_the_tilings_shape(device):
    def accumulate(a, b, out):
        total = ntl.zeros(out.shape, dtype=ntl.int32)
        for _ in range(3):
            total += a * b
        out = total

    variants = variants_of(accumulate, device=device)
    a, b, out = (random(device, SIDE, SIDE) for _ in range(3))
    assert variants.run(device, a, b.T, out).endswith("transposed")
    torch.testing.assert_close(out, 3 * a * b.T)


def test_an_unused_first_array_may_leave_elements_out():
    def ignoring(unused, x, out):
        out = x

    assert not planned_names(variants_of(ignoring))
