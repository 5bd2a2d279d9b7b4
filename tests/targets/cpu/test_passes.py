"""Each pass by itself, judged by the IR that it leaves."""

from collections import Counter

import pytest

from ninetoothed._targets.cpu.importer import import_kernel
from ninetoothed._targets.cpu.ir import Builder, Type, Value, VerificationError, constant, verify
from ninetoothed._targets.cpu.lowering import lower
from ninetoothed._targets.cpu.passes.carried_offsets import carry_offsets
from ninetoothed._targets.cpu.passes.cost import estimate_cost
from ninetoothed._targets.cpu.passes.fusion import plan_fusion, plan_without_fusion
from ninetoothed._targets.cpu.passes.index_loops import sink_index_loops
from ninetoothed._targets.cpu.passes.narrow_products import narrow_products
from ninetoothed._targets.cpu.passes.prefetch import add_prefetches
from ninetoothed._targets.cpu.passes.scratch import assign_scratch
from ninetoothed._targets.cpu.passes.simplify import simplify
from ninetoothed._targets.cpu.passes.vectorize import vectorize
from support.triton_sources import triton_source

SOFTMAX = """
row = tl.load(x + i, i < n, other=float("-inf"))
numerator = tl.exp(row - tl.max(row))
tl.store(y + i, numerator / tl.sum(numerator), i < n)
"""
MATMUL = """
tile = x + tl.arange(0, 16)[:, None] * n + tl.arange(0, 16)[None, :]
total = tl.zeros((16, 16), tl.float32)
for _ in range(n):
    total += tl.dot(tl.load(tile), tl.load(tile + 16))
    tile += 32
tl.store(tile, total)
"""


def imported(body):
    return import_kernel(
        triton_source("x: *fp32, y: *fp32, n: i32", f"i = tl.arange(0, 1024)\n{body}")
    )


def lowered(body):
    kernel = narrow_products(sink_index_loops(carry_offsets(simplify(imported(body)))))
    return lower(kernel, plan_fusion(kernel))


def vectorized(body):
    kernel, remarks = vectorize(lowered(body))
    verify(kernel)
    return kernel, [f"{remark.what}: {remark.why}" for remark in remarks]


def census(kernel):
    """How many operations have each name. A call goes by that of its function."""
    names = (each.attributes.get("function", each.name) for each in kernel.walk())
    return Counter(name.partition("<")[0] for name in names)


def find(kernel, name):
    return [operation for operation in kernel.walk() if operation.name == name]


@pytest.mark.parametrize(
    ("name", "operands", "result", "message"),
    [
        ("add", [constant(1, "i32"), constant(1, "i64")], Type("i32"), "cannot have the types"),
        ("lt", [constant(1), constant(2)], Type("i64"), "cannot have the types"),
        ("neg", [Value(Type("f32"))], Type("f32"), "not in scope"),
        ("iota", [], Type("i32", (1,)), "cannot have the types"),
        ("frobnicate", [], Type("i32"), "no operation named"),
    ],
)
def test_the_verifier_refuses(name, operands, result, message):
    builder = Builder()
    with builder.region() as block:
        builder.emit(name, operands, [result])
    with pytest.raises(VerificationError, match=message):
        verify(block)


def test_a_load_is_shared_only_until_a_store():
    twice = "tl.store(y + i, tl.load(x + i) * tl.load(x + i))\n"
    assert census(simplify(imported(twice * 2)))["load"] == 2


def test_a_narrow_float_stays_wide_between_operations():
    body = "h = tl.load(x + i).to(tl.float16)\ntl.store(y + i, h * h + h)"
    counts = census(simplify(imported(body)))
    assert (counts["round_f16"], counts["narrow_f16"], counts["widen_f16"]) == (3, 0, 0)


def test_a_product_accumulates_in_place():
    kernel = carry_offsets(simplify(imported(MATMUL)))
    (loop,), (dot,) = find(kernel, "for"), find(kernel, "dot")
    assert plan_fusion(kernel).homes == {dot.result: dot.operands[2]}
    assert dot.operands[2] in loop.regions[0].arguments


def test_advancing_pointers_become_a_scalar():
    (before,), (after,) = (
        find(k, "for") for k in (imported(MATMUL), carry_offsets(imported(MATMUL)))
    )
    assert Type("i64", (16, 16)) in [result.type for result in before.results]
    assert {result.type for result in after.results} == {Type("i64"), Type("f32", (16, 16))}


def test_element_wise_operations_need_no_buffer():
    kernel = imported("tl.store(y + i, tl.exp(tl.load(x + i, i < n)) * 2 + tl.load(y + i))")
    plan = plan_fusion(kernel)
    assert not plan.buffered
    assert plan.hazards == set(find(kernel, "store"))


def test_a_costly_value_is_kept_by_the_reduction_that_first_needs_it():
    kernel = imported(SOFTMAX)
    plan = plan_fusion(kernel)
    assert plan.buffered == set(find(kernel, "exp"))
    assert plan.hosts == {find(kernel, "exp")[0]: find(kernel, "reduce")[1]}
    assert not plan.hazards


def test_a_load_does_not_move_past_a_store():
    kernel = imported("old = tl.load(x + i)\ntl.store(x + i, 0)\ntl.store(y + i, old + 1)")
    assert plan_fusion(kernel).buffered == set(find(kernel, "load"))


def test_a_tile_that_changes_direction_is_transposed_in_scratch():
    tile = "tl.arange(0, 16)[:, None] * n + tl.arange(0, 16)[None, :]"
    kernel, remarks = vectorized(f"tl.store(y + {tile}, tl.trans(tl.load(x + {tile})) + 1)")
    counts = census(kernel)
    assert (counts["transpose"], counts["load_strided"], counts["store_strided"]) == (1, 0, 0)
    assert not remarks


def test_a_very_long_expression_is_cut():
    body = (
        "v = tl.load(x + i)\nfor _ in tl.static_range(400):\n    v = v * v + 1\ntl.store(y + i, v)"
    )
    assert 8 <= census(lowered(body))["nest"] <= 12


def test_scratch_is_reused():
    kernel = imported("v = tl.load(x + i)\n" + "v = v * v + 1\n" * 20 + "tl.store(y + i, v)")
    kernel = lower(kernel, plan_without_fusion(kernel))
    assert len(find(kernel, "allocate")) > 40
    assert 8192 < assign_scratch(kernel) < 12 * 4096


@pytest.mark.parametrize(
    "offset",
    ["i", "n + i.to(tl.int64)", "i // n * 5000 + i % n", "tl.load(x).to(tl.int32) * n + i"],
)
def test_affine_accesses_are_contiguous_and_unmasked(offset):
    kernel, remarks = vectorized(f"tl.store(y + ({offset}), 1.0, (i >= 2) & (i < n))")
    assert census(kernel)["store_contiguous"] == 1
    assert not remarks


def test_a_loop_over_dimensions_is_followed_once_for_each_run():
    body = "offset = i * 0\nfor _ in range(n):\n    offset += i % n\n    i //= n\n    n += 1\n"
    counts = census(vectorized(body + "tl.store(y + offset * n, 1.0)")[0])
    assert (counts["store_strided"], counts["store_scattered"], counts["allocate"]) == (1, 0, 0)


@pytest.mark.parametrize(("limit", "is_shared"), [("n", True), ("rows", False)])
def test_rows_share_their_runs_if_they_can(limit, is_shared):
    body = f"rows = tl.arange(0, 4)[:, None]\ntl.store(y + rows * n + i, 1.0, i < {limit})"
    (runs,) = find(vectorized(body)[0], "runs")
    assert bool(find(runs, "for")) == is_shared


def test_the_vector_axis_is_the_contiguous_one():
    body = "tl.store(y + tl.arange(0, 32)[:, None] + tl.arange(0, 32)[None, :] * n, 1.0)"
    assert census(vectorized(body)[0])["store_contiguous"] == 1


@pytest.mark.parametrize(
    ("access", "remark"),
    [
        ("x + i * 3", "its stride is 3"),
        ("x + i * n", "its stride is known only at run time"),
        ("x + i * i", "it multiplies two indices"),
        ("x + i // 2", "it divides an index by a small constant"),
        ("x + tl.load(y + i).to(tl.int32)", "it depends on data"),
        ("x + i, tl.load(y + i) > 0", "its mask is not a range: it depends on data"),
    ],
)
def test_a_slow_access_is_explained(access, remark):
    _, (found,) = vectorized(f"tl.store(y, tl.sum(tl.load({access})))")
    assert found.startswith("a load ")
    assert remark in found


def test_padding_is_computed_once():
    kernel, _ = vectorized(SOFTMAX)
    assert sorted(bool(each.result.shape) for each in find(kernel, "exp")) == [False, True]
    assert census(kernel)["accumulate"] == 2


@pytest.mark.parametrize("choice", ["i < n, tl.load(x + i), -9.0", "i >= n, -9.0, tl.load(x + i)"])
def test_lanes_that_a_choice_hides_are_computed_once(choice):
    kernel, _ = vectorized(f"tl.store(y + i, tl.exp(tl.where({choice})))")
    assert sorted(bool(each.result.shape) for each in find(kernel, "exp")) == [False, True]


def test_the_busiest_loop_prefetches_each_array_once():
    kernel, _ = vectorized(f"x += tl.program_id(0) * n\ny += tl.program_id(0) * n{SOFTMAX}")
    assert add_prefetches(kernel) == 2
    (host,) = (each for each in find(kernel, "vectors") if census(each)["prefetch"])
    assert (census(host)["exp"], census(host)["prefetch"]) == (1, 2)


def test_a_product_prefetches_the_next_tile_of_an_operand_that_it_copies():
    kernel, _ = vectorized(MATMUL.replace("tl.load(tile + 16)", "2 * tl.load(tile + 16)"))
    assert (add_prefetches(kernel), census(kernel)["track_row"]) == (2, 1)
    (dot,) = (each for each in find(kernel, "call") if census(each)["dot"])
    assert set(dot.operands[-2:]) == {stream.result for stream in find(kernel, "stream")}


def test_the_turns_of_a_loop_become_one_product_if_nothing_comes_between():
    assert census(lowered(MATMUL))["dot_later"] == 1
    for line in ("total *= 2", "tl.store(y, 0)"):
        kernel = lowered(MATMUL.replace("tile += 32", f"tile += 32; {line}"))
        assert (census(kernel)["dot_later"], census(kernel)["dot"]) == (0, 1)


def test_the_cost_follows_the_work():
    copy = estimate_cost(imported("tl.store(y + i, tl.load(x + i))"))
    assert copy == 1024
    assert 2 * copy < estimate_cost(imported(SOFTMAX)) < 8 * copy
