"""How the launcher evaluates a record: expressions, groups, guards, checks and scalars."""

import itertools
import math
import random

import numpy as np
import pytest
import torch

from ninetoothed._launch import launch
from ninetoothed._symbolic import expression
from ninetoothed._symbolic.expression import at_most, equal, less, variable
from support import operators as op
from support.probe import Probe, layout

INT64 = range(-(2**63), 2**63)
MEANINGS = {
    "add": lambda a, b: a + b,
    "multiply": lambda a, b: a * b,
    "floor_divide": lambda a, b: a // b if b else 0,
    "modulo": lambda a, b: a % b if b else 0,
    "minimum": min,
    "maximum": max,
    "less": lambda a, b: int(a < b),
    "equal": lambda a, b: int(a == b),
}


def on_cpu(name, arguments=(), guards=()):
    return op.variant(name, arguments, guards, device="cpu")


def probe(parameters, arguments=(), **options):
    return Probe(op.specialization(parameters, [on_cpu("general", arguments)], **options))


def random_expression(generator, depth):
    """Built node by node, so that nothing is simplified away."""
    if depth == 0:
        if generator.random() < 0.3:
            return expression.constant(generator.choice([-3, -1, 0, 1, 2, 7, 16, 1024, 2**40]))
        return op.scalar_value(generator.randrange(3))
    operands = tuple(random_expression(generator, generator.randrange(depth)) for _ in range(2))
    return expression.Expression(generator.choice(list(MEANINGS)), operands)


def evaluate(node, values):
    if not node.operands:
        return node.value if node.is_constant else values[node.value.parameter]
    result = MEANINGS[node.operation](*(evaluate(each, values) for each in node.operands))
    if result not in INT64:
        raise OverflowError
    return result


def test_expressions_follow_python_or_refuse_the_variant_when_they_overflow():
    generator = random.Random(0)
    scalars = [op.scalar(name, "int64") for name in "abc"]
    pool = [0, 1, -1, 2, -2, 5, -7, 1023, -1025, 2**31, 2**62, 2**63 - 1, -(2**63)]
    overflows = 0
    for _ in range(200):
        nodes = [random_expression(generator, 4) for _ in range(3)]
        call = Probe(op.specialization(scalars, [on_cpu("exact", nodes), on_cpu("rest")]))
        for _ in range(20):
            values = generator.choices(pool, k=3)
            try:
                expected = ("exact", [evaluate(node, values) for node in nodes])
            except OverflowError:
                expected = ("rest", [])
                overflows += 1
            assert call(*values)[0][:2] == expected, (nodes, values)
    assert 100 < overflows < 3000


def offsets(shape, strides):
    indices = itertools.product(*map(range, shape))
    return [sum(i * stride for i, stride in zip(index, strides, strict=True)) for index in indices]


def group_probe(rank, dimensions):
    group = launch.Group(0, dimensions)
    keys = [launch.GroupRank(group)]
    keys += [kind(group, at) for at in range(5) for kind in (launch.GroupSize, launch.GroupStride)]
    return probe([op.array("x", shape=[None] * rank)], map(variable, keys))


@pytest.mark.parametrize("dimensions", [(0, 1, 2, 3), (3, 1, 2), (2,), ()])
def test_a_collapsed_group_walks_the_same_elements_on_the_fewest_axes(dimensions):
    generator = random.Random(1)
    call = group_probe(4, dimensions)
    for _ in range(300):
        x = np.empty([generator.randint(1, 4) for _ in range(4)], np.float32)
        x = x[tuple(slice(None, None, generator.choice([1, 1, 1, 2, -1])) for _ in range(4))]
        x = x.transpose(generator.sample(range(4), 4)) if generator.random() < 0.3 else x

        rank, *rest = call(x)[0].arguments
        sizes, strides = rest[0::2], rest[1::2]

        given = [x.shape[d] for d in dimensions], [x.strides[d] // 4 for d in dimensions]
        assert offsets(sizes[::-1], strides[::-1]) == offsets(*given)
        assert (sizes[rank:], strides[rank:]) == ([1] * (5 - rank), [0] * (5 - rank))
        assert all(strides[at + 1] != sizes[at] * strides[at] for at in range(rank - 1))
        assert 1 not in sizes[:rank] or (rank, strides[0]) == (1, 1)


def test_a_group_with_no_elements_is_one_dimension_of_stride_one():
    assert group_probe(2, (0, 1))(layout((3, 0), (7, 5)))[0].arguments[:5] == [1, 0, 1, 1, 0]


LADDER = op.specialization(
    [op.array("x")],
    [
        on_cpu(
            "wide",
            [op.size(0) // 4],
            {"x is dense": equal(op.stride(0), 1), "x is aligned": equal(op.address(0) % 16, 0)},
        ),
        op.variant("elsewhere"),
        on_cpu("small", [op.size(0) // 4], {"x is small": at_most(op.size(0), 100)}),
        on_cpu("general", [op.size(0) // 4]),
    ],
)


def test_a_call_takes_the_first_variant_whose_guards_hold_and_compiles_only_that():
    call = Probe(LADDER)
    x = torch.empty(400)

    assert call(x[1:41])[0][:2] == ("small", [10])
    assert call.compiled == ["small"]
    assert call(x)[0][:2] == ("wide", [100])
    assert call(x[::2])[0][:2] == ("general", [50])
    assert call(x[::4])[0][:2] == ("small", [25])
    assert call.compiled == ["small", "wide", "general"]


@pytest.mark.parametrize(
    "guard",
    [equal(op.address(0) % 64, 0), equal(op.address(0) % 24, 0), less(op.address(0) // 256 % 2, 1)],
)
def test_repeated_calls_are_launched_as_if_each_were_the_first(guard, monkeypatch, capfd):
    arguments = [op.size(0, 0) * op.stride(0, 1), op.scalar_value(1), op.address(0)]
    variants = [on_cpu("guarded", arguments, {"it holds": guard}), on_cpu("rest", arguments[::-1])]
    parameters = [op.array("x", shape=(None, None)), op.scalar("alpha", "int8")]
    point = op.specialization(parameters, variants, programs=op.size(0, 1))
    memory = np.empty((4, 400), np.float32)
    generator = random.Random(2)
    calls = [
        (
            memory[: generator.randint(1, 3), generator.randrange(200) :: generator.choice([1, 2])][
                :, : generator.randint(1, 3)
            ],
            generator.randint(-128, 127),
        )
        for _ in range(3000)
    ]
    remembering = Probe(point)
    found = [remembering(*call)[0][:3] for call in calls]
    with pytest.raises(ValueError, match="does not fit"):
        remembering(calls[-1][0], 128)

    # A call that is logged is always worked out in full.
    monkeypatch.setenv("NINETOOTHED_LOG", "1")
    forgetting = Probe(point)
    assert found == [forgetting(*call)[0][:3] for call in calls]
    assert capfd.readouterr().err.count(" took ") == len(calls)
    assert {name for name, _, _ in found} == {"guarded", "rest"}


def test_a_variant_without_code_is_passed_over_and_asked_for_once():
    call = Probe(LADDER, missing={"wide"})

    assert [call(torch.empty(8))[0].variant for _ in range(2)] == ["small", "small"]
    assert call.compiled == ["wide", "small"]


def test_the_log_names_the_variant_and_the_guard_that_refused_each_faster_one(monkeypatch, capfd):
    Probe(LADDER)(torch.empty(8))
    assert capfd.readouterr().err == ""

    monkeypatch.setenv("NINETOOTHED_LOG", "1")
    Probe(LADDER)(torch.empty(400)[1:])
    assert capfd.readouterr().err.splitlines() == [
        "ninetoothed: probe on cpu passed over wide, which needs: x is aligned",
        "ninetoothed: probe on cpu passed over small, which needs: x is small",
        "ninetoothed: probe on cpu took general",
    ]


def test_a_call_that_no_variant_suits_is_refused():
    call = Probe(op.specialization([op.array("x")], LADDER.variants[2:3]))
    with pytest.raises(NotImplementedError, match="not even small, which needs: x is small"):
        call(torch.empty(101))


def test_a_bound_beyond_64_bits_holds_unless_its_value_overflows():
    guards = {"it fits": less(op.scalar_value(0) * 4, 2**63)}
    variants = [on_cpu("fits", guards=guards), on_cpu("rest")]
    call = Probe(op.specialization([op.scalar("a", "int64")], variants))

    assert [call(value)[0].variant for value in (2**61 - 1, 2**61)] == ["fits", "rest"]


def test_a_failed_check_shows_its_values_and_the_shapes():
    sizes = (op.size(0, 1), op.size(1))
    checks = [
        launch.Check(equal(op.size(0), 0), "never made just in time", compares_shapes=True),
        launch.Check(less(0, op.size(0)), "x is empty"),
        launch.Check(equal(*sizes), "宽度 \U0001f600 is {} in x and {} in y, 100%s", sizes),
    ]
    call = probe([op.array("x", shape=(None, None)), op.array("y")], checks=checks)

    assert call(torch.empty(2, 3), torch.empty(3))
    with pytest.raises(ValueError) as raised:
        call(torch.empty(2, 3), torch.empty(4))
    assert str(raised.value) == (
        "probe: 宽度 \U0001f600 is 3 in x and 4 in y, 100%s; the shapes are x: (2, 3), y: (4,)"
    )
    assert call.runs == []


def test_no_programs_means_no_launch_and_no_compile():
    call = probe([op.array("x")], programs=op.size(0))

    assert call(torch.empty(0)) == []
    assert call.compiled == []


def test_too_many_programs_for_one_launch_run_in_parts(one_thread):
    parameters = [op.scalar("n", "int64")]
    first = variable(launch.FirstProgram())
    call = probe(parameters, [first], programs=op.scalar_value(0))
    most = launch.MAX_PROGRAMS

    parts = [(run.arguments[0], len(run.programs)) for run in call(2 * most + 5)]
    assert parts == [(0, most), (most, most), (2 * most, 5)]
    assert call(7)[0].arguments == [0]
    with pytest.raises(ValueError, match="one launch cannot have 2147483648 programs"):
        probe(parameters, programs=op.scalar_value(0))(most + 1)


def passed_bits(dtype):
    call = probe([op.scalar("a", dtype)], [op.scalar_value(0)])
    return lambda value: call(value)[0].arguments[0]


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e5m2", "float8_e4m3fn"])
def test_a_narrow_float_is_rounded_once_to_nearest_even(name):
    dtype, bits_of = getattr(torch, name), passed_bits(name)
    width = 8 * dtype.itemsize
    patterns = torch.arange(2 ** (width - 1)).to(getattr(torch, f"int{width}"))
    values = patterns.view(dtype).double()
    values = values[values.isfinite()].tolist()

    for bits in [*range(0, len(values) - 1, 1 + len(values) // 500), len(values) - 2]:
        middle = (values[bits] + values[bits + 1]) / 2
        assert bits_of(values[bits]) == bits
        assert bits_of(-values[bits]) == bits | 1 << (width - 1)
        assert bits_of(math.nextafter(middle, 0)) == bits
        assert bits_of(middle) == bits + bits % 2
        assert bits_of(math.nextafter(middle, math.inf)) == bits + 1
    assert bits_of(1e300) == bits_of(math.inf) == len(values)
    assert patterns[bits_of(math.nan)].view(dtype).double().isnan()


@pytest.mark.parametrize(
    ("dtype", "value", "bits"),
    [
        ("float32", 0.1, 0x3DCCCCCD),
        ("float32", 3, 0x40400000),
        ("float64", 0.1, 0x3FB999999999999A),
        ("int8", -128, -128),
        ("int32", np.int64(7), 7),
        ("int32", 7.0, 7),
        ("uint32", 2**32 - 1, 2**32 - 1),
        ("int64", 2**40, 2**40),
        ("uint64", 2**64 - 1, -1),
        ("bool", 2, 1),
        ("bool", np.True_, 1),
        ("bool", torch.tensor(False), 0),
        ("float16", torch.tensor(0.125, dtype=torch.float16), 0x3000),
    ],
)
def test_a_scalar_is_converted_to_its_dtype(dtype, value, bits):
    assert passed_bits(dtype)(value) == bits


@pytest.mark.parametrize(
    ("dtype", "value"), [("int8", 128), ("uint8", -1), ("int64", 2**63), ("uint64", -1)]
)
def test_an_integer_out_of_range_is_refused(dtype, value):
    with pytest.raises(ValueError, match=f"`a` is {value}, which does not fit in {dtype}"):
        passed_bits(dtype)(value)


@pytest.mark.parametrize(("dtype", "value"), [("int32", 1.5), ("int32", "1"), ("float32", None)])
def test_a_scalar_of_the_wrong_type_is_refused(dtype, value):
    with pytest.raises(TypeError, match="`a` must be a"):
        passed_bits(dtype)(value)


@pytest.fixture
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
