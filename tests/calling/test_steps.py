"""The launcher's part in operator functions: paths, steps, scratch arrays and overlap."""

import dataclasses
import itertools
import math
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from ninetoothed._calling.operators import just_in_time
from ninetoothed._launch.launch import Check, Guard, TunedEntry
from ninetoothed._launch.steps import Apart, Path, Real, SameAddress, Scratch, Step, Substitute
from ninetoothed._symbolic.expression import constant, equal, less, variable
from support import operators as op
from support import steps
from support.graphs import capture
from support.steps import chain, chain_reference, function, number, result, step, vector, whole


def integers(size, device):
    """Small whole numbers, so that every result is exact."""
    return torch.randint(-8, 9, (size,), device=device).float()


def poison(size, device):
    return torch.full((size,), math.nan, device=device)


def test_each_path_is_right_for_new_sizes_scalars_and_addresses(device):
    call = just_in_time("chain", chain(device))
    for size in (1000, 0, 2, 1000, 1000, 7, 70_001, 1000):
        for alpha in (2.0, 2.0, -0.5):
            x, out = integers(2 * size + 1, device)[1::2], poison(size, device)
            call(x, alpha, out)
            assert torch.equal(out, chain_reference(x, alpha))


def test_the_steps_of_a_call_share_any_number_of_threads():
    call, before = just_in_time("chain", chain("cpu")), torch.get_num_threads()
    try:
        for threads, size in itertools.product((1, 2, 3, 7), (9_001, 70_001, 1_000_003)):
            torch.set_num_threads(threads)
            x, out = integers(size, "cpu"), poison(size, "cpu")
            call(x, 2.0, out)
            assert torch.equal(out, chain_reference(x, 2.0))
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize(
    ("sizes", "message"), [((13, 13), "chain: 13 is unlucky"), ((20, 21), "chain: 20 is not 21")]
)
def test_a_refusal_has_the_message_of_the_function(sizes, message):
    out = poison(sizes[1], "cpu")
    with pytest.raises(ValueError, match=message):
        just_in_time("chain", chain("cpu"))(torch.ones(sizes[0]), 1.0, out)
    assert out.isnan().all()


def test_a_later_step_that_refuses_stops_the_earlier_ones():
    x, out = whole(0), whole(1)
    path = Path(
        "cpu",
        (),
        (),
        (step("cpu", x, number(1), x, out), step("cpu", x, number(1), vector(0, 3), out)),
    )
    call = just_in_time("f", function([op.array("x"), result("out")], [path]))
    out = poison(1000, "cpu")
    with pytest.raises(ValueError, match=r"f, at step 2 of 2: axpy: .* b: \(3,\)"):
        call(torch.ones(1000), out)
    assert out.isnan().all()


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16", "int32"])
def test_the_launcher_does_arithmetic_on_scalars_and_sizes(dtype):
    given, size = Real("scalar", value=1), Real("integer", value=op.size(0))
    cases = {
        "add": lambda a, b: a + b,
        "subtract": lambda a, b: a - b,
        "multiply": lambda a, b: a * b,
        "divide": lambda a, b: a / b,
        "power": pow,
        "minimum": min,
        "maximum": max,
    }
    reals = [Real(name, (given, size)) for name in cases]
    reals += [Real(name, (given,)) for name in ("negate", "absolute", "exp")]
    reals += [Real(name, (size,)) for name in ("sqrt", "log", "log2")]
    numbers = [*reals, op.scalar_value(1), steps.PROCESSORS]
    one, zero = vector(0, 1), vector(0, 1, offset=1)
    each = [step("cpu", one, x, zero, vector(2, 1, offset=n)) for n, x in enumerate(numbers)]
    parameters = [op.array("x"), op.scalar("a", dtype), result("out")]
    call = just_in_time("f", function(parameters, [Path("cpu", (), (), tuple(each))]))
    for a in (-3, 6) if dtype == "int32" else (-2.75, 2.0**-20):
        out = poison(len(numbers), "cpu")
        call(torch.tensor([1.0, 0, 0]), a, out)
        expected = [operation(a, 3) for operation in cases.values()]
        expected += [-a, abs(a), math.exp(a), math.sqrt(3), math.log(3), math.log2(3), a]
        assert torch.equal(out[:-1], torch.tensor(expected))
        assert out[-1] >= 1


@pytest.mark.parametrize("size", [3, 1000])
def test_a_result_may_lie_anywhere_in_an_input(device, size):
    call = just_in_time("chain", chain(device))
    # Each call has the layouts of the one before, and only the distance differs.
    for shift in (size + 64, 0, 64, 64, -64, 1, size + 64, 0):
        memory = integers(4 * size + 256, device)
        x, out = memory[64:][:size], memory[64 + shift :][:size]
        expected = memory.clone()
        expected[64 + shift :][:size] = chain_reference(x, 2.0)
        call(x, 2.0, out)
        assert torch.equal(memory, expected)


def test_an_input_is_kept_for_the_steps_after_its_memory_is_written(device):
    x, first, second = map(whole, range(3))
    each = step(device, x, number(1), x, first), step(device, x, number(2), x, second)
    parameters = [op.array("x"), result("first"), result("second")]
    call = just_in_time("f", function(parameters, [Path(device, (), (), each)]))
    for _ in range(2):
        x, second = integers(600, device), poison(600, device)
        before = x.clone()
        call(x, x, second)
        assert torch.equal(x, 2 * before)
        assert torch.equal(second, 3 * before)

    before = second.clone()
    with pytest.raises(ValueError, match="the outputs `first` and `second` overlap"):
        call(x[1:], second[1:], second[:-1])
    with pytest.raises(ValueError, match=r"the output `second` .* would be written twice"):
        call(x, second, x[:1].clone().expand(600))
    assert torch.equal(second, before)


def test_a_result_may_not_overwrite_another_that_is_in_place_already():
    x = whole(0)
    moved = equal(variable(SameAddress(0, 2), 0, 1), 0)
    copy = dataclasses.replace(step("cpu", x, number(0), x, whole(2)), condition=moved)
    path = Path("cpu", (), (), (copy, step("cpu", x, number(1), x, whole(1))))
    call = just_in_time("f", function([op.array("x"), result("twice"), result("same")], [path]))
    x, twice = integers(100, "cpu"), poison(100, "cpu")
    call(x, twice, x)
    with pytest.raises(ValueError, match="the outputs `twice` and `same` overlap"):
        call(x, x, x)
    assert torch.equal(twice, 2 * x)


def test_a_parameter_stands_in_for_scratch_and_spares_a_step():
    """Each step adds to what it is given, so the result tells which ran."""
    size, apart = op.size(0), variable(Apart(1), 0, 1)
    x, out, spare = whole(0), whole(1), vector(2, size)
    moved = equal(variable(SameAddress(0, 1), 0, 1), 0)
    each = (
        step("cpu", x, number(1), x, spare),
        dataclasses.replace(step("cpu", spare, number(2), spare, out), condition=equal(apart, 0)),
        dataclasses.replace(step("cpu", out, number(4), out, out), condition=moved),
    )
    scratch = Scratch("spare", size * 4, Substitute(apart, 1, constant(0)))
    check = Check(less(3, size), "{} is too few", (size,))
    path = Path("cpu", (), (scratch,), each, checks=(check,))
    call = just_in_time("f", function([op.array("x"), result("out")], [path]))
    for shift, factor in [(640, 10), (0, 6), (64, 30), (704, 10), (64, 30), (0, 6)]:
        memory = integers(2000, "cpu")
        expected = factor * memory[:600]
        call(memory[:600], memory[shift:][:600])
        assert torch.equal(memory[shift:][:600], expected)
    with pytest.raises(ValueError, match="f: 3 is too few"):
        call(memory[:3], memory[3:6])


def test_a_repeated_call_notices_each_use_of_a_new_scalar():
    """`count` is a size, `kind` chooses a step's variant, and `factor` is only passed on."""
    count, kind, factor = map(op.scalar_value, (1, 2, 3))
    plain = steps.axpy("cpu")
    general = plain.variants[-1]
    swapped = {op.address(0): op.address(2), op.address(2): op.address(0)}
    special = dataclasses.replace(
        general,
        guards=(Guard(equal(op.scalar_value(4), 1), "kind is 1"),),
        arguments=tuple(swapped.get(each, each) for each in general.arguments),
    )
    parameters = (*plain.parameters, op.scalar("kind", "int8"))
    choosing = dataclasses.replace(plain, parameters=parameters, variants=(special, general))
    arguments = vector(0, count), factor, vector(0, count, offset=50), vector(4, count), kind
    scalars = (op.scalar(name, "int64") for name in ("count", "kind", "factor"))
    path = Path("cpu", (), (), (Step("choosing", choosing, arguments),))
    call = just_in_time("f", function([op.array("x"), *scalars, result("out")], [path]))
    x = integers(100, "cpu")
    for count, kind, factor in [(50, 0, 2), (50, 0, 3), (50, 1, 3), (9, 1, 3), (9, 1, -4)]:
        out, (a, b) = poison(50, "cpu"), x.view(2, 50).roll(kind, 0)[:, :count]
        call(x, count, kind, factor, out)
        assert torch.equal(out[:count], a * factor + b)
        assert out[count:].isnan().all()
    with pytest.raises(ValueError, match="`kind` is 300, which does not fit in int8"):
        call(x, 9, 300, 1, out)


def test_a_call_takes_the_paths_of_the_nearest_tuned_size():
    def path(candidate, *guards):
        only = step("cpu", whole(0), number(candidate), whole(0), whole(1))
        return Path("cpu", guards, (), (only,), candidate=candidate)

    even = Guard(equal(op.size(0) % 2, 0), "x has an even size")
    tuned = [TunedEntry("cpu", 0, ((size,), ()), (n,), "") for n, size in [(1, 10), (2, 1000)]]
    made = function([op.array("x"), result("out")], [path(0), path(1), path(2, even)])
    call = just_in_time("f", dataclasses.replace(made, tuned=tuple(tuned)))
    for size, candidate in [(20, 1), (500, 2), (501, 0)]:
        x, out = integers(size, "cpu"), poison(size, "cpu")
        call(x, out)
        assert torch.equal(out, (candidate + 1) * x)


@pytest.mark.parametrize("seed", range(12))
def test_random_steps_match_torch(device, seed):
    """Steps on shifted views of two parameters and of scratch arrays of several sizes."""
    draw, length = random.Random(seed), 300
    sizes = [length + 64 * draw.randrange(1, 9) for _ in range(8)]
    live, plan = [(0, 0), (0, 5), (1, 0), (1, 32)], []
    for _ in range(14):
        target = draw.choice([draw.choice(live[2:]), (draw.randrange(2, 8), draw.randrange(64))])
        plan.append((draw.choice(live), draw.choice([-1, 1]), draw.choice(live), target))
        live.append(target)
    plan += [(source, 1, (1, 0), (1, 0)) for source in live[-4:]]

    def view(place):
        return vector(place[0], length, offset=place[1])

    each = tuple(
        step(device, view(a), number(alpha), view(b), view(out), broadcasts=draw.random() < 0.3)
        for a, alpha, b, out in plan
    )
    scratch = tuple(Scratch(f"scratch_{n}", constant(4 * sizes[n])) for n in range(2, 8))
    parameters = [op.array("x"), op.array("total", written=True)]
    call = just_in_time("f", function(parameters, [Path(device, (), scratch, each)]))
    for _ in range(2):
        x, total = integers(sizes[0], device), integers(sizes[1], device)
        model = [x.clone(), total.clone(), *(poison(size, device) for size in sizes[2:])]
        for a, alpha, b, out in plan:
            a, b, out = (model[base][offset:][:length] for base, offset in (a, b, out))
            out.copy_(a * alpha + b)
        call(x, total)
        assert torch.equal(total, model[1])


def test_a_path_may_have_a_thousand_steps_with_sizes_of_their_own():
    def piece(base, number):
        start, end = (op.size(0) * each // 1000 for each in (number, number + 1))
        return vector(base, end - start, offset=start)

    each = [step("cpu", piece(0, n), number(n), piece(0, n), piece(1, n)) for n in range(1000)]
    call = just_in_time("f", function([op.array("x"), result("out")], [Path("cpu", (), (), each)]))
    x, out = integers(3000, "cpu"), poison(3000, "cpu")
    call(x, out)
    assert torch.equal(out, x * (1 + torch.arange(3000) // 3))


def test_threads_have_their_own_scratch(device):
    call = just_in_time("chain", chain(device))
    inputs = [integers(100_000 + thread, device) for thread in range(4)]
    outputs = [poison(len(x), device) for x in inputs]

    def work(x, out):
        with torch.cuda.stream(torch.cuda.Stream() if device == "cuda" else None):
            for _ in range(20):
                call(x, 2.0, out)

    synchronize = torch.cuda.synchronize if device == "cuda" else lambda: None
    synchronize()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, inputs, outputs))
    synchronize()
    assert all(map(torch.equal, outputs, (chain_reference(x, 2.0) for x in inputs)))


@pytest.mark.gpu
def test_a_graph_keeps_its_scratch_while_others_come_and_go():
    call, size = just_in_time("chain", chain("cuda")), 1 << 24
    x, out, other = integers(size, "cuda"), poison(size, "cuda"), poison(size, "cuda")
    with capture() as kept:
        call(x, 2.0, out)
    free = torch.cuda.mem_get_info()[0]
    for _ in range(200):
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            call(x, 3.0, other)
        graph.replay()
        with torch.cuda.stream(torch.cuda.Stream()):
            kept.replay()
        torch.cuda.synchronize()
        del graph
    assert torch.equal(out, chain_reference(x, 2.0))
    assert torch.equal(other, chain_reference(x, 3.0))
    # Kept for ever, the scratch of those graphs would be 25 GiB.
    assert free - torch.cuda.mem_get_info()[0] < 10 * 2**30


@pytest.mark.gpu
def test_a_graph_captures_the_first_call_with_its_scratch():
    call = just_in_time("chain", chain("cuda"))
    x, out, other = integers(5000, "cuda"), poison(5000, "cuda"), poison(5000, "cuda")
    with capture() as graph:
        call(x, 2.0, out)
        call(out, 1.0, other)
    for _ in range(2):
        x.copy_(integers(5000, "cuda"))
        graph.replay()
        assert torch.equal(other, chain_reference(chain_reference(x, 2.0), 1.0))
