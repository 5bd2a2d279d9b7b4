"""On the CPU a plain matrix product gets tiles that suit the call. Other kernels keep theirs."""

import functools
import math

import pytest
import torch

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor
from ninetoothed._variants.cpu_tiles import has_chosen_tiles, keeping_tiles
from ninetoothed.kernels import addmm, bmm, linear, matmul
from support.variants import Variants


def arrangement(a, b, scale, output, block_sizes=(32, 32, 32)):
    a, b, output = matmul.arrangement(a, b, output, block_sizes)
    scale = scale.tile((block_sizes[1],)).unsqueeze(0).expand((output.shape[0], -1))
    return a, b, scale, output


def tensors():
    """No size is shared, so the arrays need only have as many tiles."""
    return [Tensor(rank, dtype="fp32") for rank in (2, 2, 1, 2)]


def plain(a, b, scale, output):
    total = ntl.zeros((32, 32), ntl.float32)
    for k in range(a.shape[0]):
        total = ntl.dot(a[k], b[k], total)
    output += ntl.where(total > 0, total * scale[None, :], output.shape[0])


def sums_its_columns(a, b, scale, output):
    output = ntl.sum(matmul.product(a, b, output.shape), 1)[:, None] * scale[None, :]


def transposes_its_tile(a, b, scale, output):
    output = ntl.trans(matmul.product(a, b, output.shape)) * scale[None, :]


def scales_the_wrong_way(a, b, scale, output):
    output = matmul.product(a, b, output.shape) * scale[:, None]


def counts_its_lanes(a, b, scale, output):
    output = matmul.product(a, b, output.shape) + ntl.arange(0, 32)[None, :]


def sees_its_program(a, b, scale, output):
    output = matmul.product(a, b, output.shape) + ntl.program_id(0)


def multiplies_its_tile_again(a, b, scale, output):
    output = ntl.dot(matmul.product(a, b, output.shape), b[0])


def multiplies_rows_by_rows(a, b, scale, output):
    output = ntl.dot(a[0], ntl.trans(a[0]))


def is_retiled(*premade):
    return has_chosen_tiles(Variants(*premade, written_for="cpu").by_name["contiguous"])


@pytest.mark.parametrize(
    "application",
    [
        sums_its_columns,
        transposes_its_tile,
        scales_the_wrong_way,
        counts_its_lanes,
        sees_its_program,
        multiplies_its_tile_again,
        multiplies_rows_by_rows,
    ],
)
def test_a_body_that_can_tell_its_tiles_keeps_them(application):
    assert not is_retiled(arrangement, application, tensors())


def test_the_librarys_products_are_plain_but_a_tuners_candidate_keeps_its_tiles():
    layer = linear.premake("fp32", "bf16", bias=True, residual=True, activation="gelu")
    for premade in (layer, addmm.premake("fp16"), bmm.premake("bf16")):
        assert is_retiled(*premade)
    with keeping_tiles():
        assert not is_retiled(*layer)


def integers(*shape):
    return torch.randint(-8, 9, shape).float()


def test_a_users_product_gives_what_its_own_tiles_would():
    """That includes the size of its block, and the zeros beyond the smaller arrays."""
    kernel = ninetoothed.make(arrangement, plain, tensors())
    for m, n, k, spare in (1, 700, 70, 0), (7, 65, 5, 3), (300, 130, 600, 5), (530, 290, 33, 0):
        a, b, scale = integers(m, k), integers(k, n), integers(n)
        memory = integers(m + spare + 2, n + spare + 2)
        expected, total = memory.clone(), torch.nn.functional.pad(a @ b * scale, (0, spare) * 2)
        is_positive = torch.nn.functional.pad(a @ b, (0, spare) * 2) > 0
        expected[1:-1, 1:-1] += torch.where(is_positive, total, 32)
        kernel(a, b, scale, memory[1:-1, 1:-1])
        assert torch.equal(memory, expected), (m, n, k)


def multiplies(a, b, output):
    output = matmul.product(a, b, output.shape)


@pytest.mark.parametrize(
    ("rows", "depth", "names"),
    [
        (8, 32, ["contiguous, few rows"]),
        (9, 32, ["contiguous"]),
        (8, 1024, ["contiguous"]),
        (8, 8192, []),
    ],
)
def test_tiles_that_fixed_sizes_or_deep_blocks_rule_out_are_left_out(rows, depth, names):
    arrange = functools.partial(matmul.arrangement, block_sizes=(16, 16, depth))
    shapes = (rows, 9000), (9000, 40), (rows, 40)
    arrays = [Tensor(shape, dtype="fp32") for shape in shapes]
    variants = Variants(arrange, multiplies, arrays, written_for="cpu").by_name
    chosen = (name for name, variant in variants.items() if has_chosen_tiles(variant))
    assert [name for name in chosen if "transposed" not in name] == names


def gated(a, gate, up, output):
    first = ntl.zeros(output.shape, ntl.float32)
    second = ntl.zeros(output.shape, ntl.float32)
    for k in range(a.shape[0]):
        first += ntl.dot(a[k], gate[k])
        second += ntl.dot(a[k], up[k])
    output = first * second


def test_a_batch_of_two_products_in_tiles_that_are_not_powers_of_two():
    def arrange(a, gate, up, output):
        gate, up = (
            matmul.arrangement(a, x.permute((0, 2, 1)), output, sizes)[1] for x in (gate, up)
        )
        a, _, output = matmul.arrangement(a, Tensor(3), output, sizes)
        return a, gate, up, output

    sizes, (batch, m, n, k) = (24, 48, 16), map(Symbol, ("batch", "m", "n", "k"))
    shapes = (m, k), (n, k), (n, k), (m, n)
    premade = arrange, gated, [Tensor((batch, *shape), dtype="fp32") for shape in shapes]
    assert is_retiled(*premade)
    kernel = ninetoothed.make(*premade)
    for rows, columns in (2, 333), (101, 70):
        a, (gate, up) = integers(3, rows, 40), integers(2, 3, columns, 40)
        output = torch.full((3, rows, columns), math.nan)
        kernel(a, gate, up, output)
        assert torch.equal(output, (a @ gate.mT) * (a @ up.mT))


@functools.cache
def library_product():
    return ninetoothed.make(*linear.premake("bf16", output_dtype="fp32"))


@pytest.mark.parametrize("is_transposed", [False, True])
def test_no_bit_depends_on_the_number_of_threads(is_transposed):
    before = torch.get_num_threads()
    try:
        for m, n, k in (1, 1000, 2100), (5, 4200, 333), (13, 576, 700), (270, 197, 1100):
            input, weight = torch.randn(m, k).bfloat16(), torch.randn(n, k).bfloat16()
            weight = weight.T.contiguous().T if is_transposed else weight
            outputs = torch.full((4, m, n), math.nan)
            for threads, output in zip((1, 2, 3, 7), outputs, strict=True):
                torch.set_num_threads(threads)
                library_product()(input, weight, output)
            assert (outputs == outputs[0]).all()
            expected = input.double() @ weight.double().T
            torch.testing.assert_close(outputs[0].double(), expected, atol=1e-3, rtol=0)
    finally:
        torch.set_num_threads(before)
