import json

import pytest

from ninetoothed._errors import UserError
from ninetoothed._package.operator import GridValue, Operator
from ninetoothed._package.record import describe, find_records, record_text
from support import operators as op


def open_parameters(make, **grid):
    record = describe(op.sweep("f", lambda **point: op.specialization(make(**point)), **grid))
    return [parameter["name"] for parameter in record["grid"] if parameter["open"]]


def test_a_key_is_open_only_if_the_arrays_do_not_settle_it():
    def make(ndim, dtype, width, block, only, alpha):
        return [op.array("x", dtype, [None] * ndim + [width]), op.scalar("alpha", alpha)]

    types = ["fp16", "fp32"]
    grid = {"ndim": [1, 2], "dtype": types, "width": [3, 4], "block": [1, 2], "only": [7]}

    assert open_parameters(make, **grid, alpha=types) == ["block", "alpha"]


def test_a_free_size_leaves_open_the_choice_of_a_fixed_one():
    assert open_parameters(lambda n: [op.array("x", shape=[n or None])], n=[0, 64]) == ["n"]


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ([op.scalar("a", "i8"), op.scalar("a", "bool")], "int64"),
        ([op.scalar("a", "i64"), op.scalar("a", "bf16")], "double"),
        ([op.constant("a"), op.scalar("a", "u8")], "int64"),
        ([op.constant("a"), op.constant("a")], "omitted"),
        ([op.scalar("a"), op.array("a")], "array"),
    ],
)
def test_a_parameter_has_one_c_type_at_all_points(parameters, expected):
    operator = op.sweep("f", lambda n: op.specialization([parameters[n]]), n=[0, 1])

    assert describe(operator)["parameters"] == [{"name": "a", "type": expected}]


def test_equal_content_is_stored_once():
    def make(n):
        variants = [op.variant("general", [op.size(0) * 3 + n % 2], {"x": op.size(0) * 3})]
        return op.specialization([op.array("x")], variants)

    record = describe(op.sweep("f", make, n=range(100)))

    assert [point["specialization"] for point in record["points"]] == [0, 1] * 50
    assert (len(record["kernels"]), len(record["guards"]), len(record["nodes"])) == (1, 1, 5)


def named(*spellings):
    return [GridValue(word, key, word, named=True) for key, word in enumerate(spellings)]


@pytest.mark.parametrize(
    ("name", "grid", "words"),
    [
        ("f-1", {}, "'f-1' is not a C identifier"),
        ("f", {"mode": named("cpu")}, "launch_f_cpu twice"),
        ("f", {"a": named("x", "x_y"), "b": named("y_z", "z")}, "launch_f_x_y_z twice"),
        ("f", {"mode": named("a", "A")}, "F_MODE_A twice"),
        ("f", {"mode": named("*/")}, "not a C identifier"),
        ("f", {"n": [1, 1]}, "the same keys"),
        ("f", {"n": [2**31]}, "does not fit"),
    ],
)
def test_names_and_keys_that_c_cannot_tell_apart_are_refused(name, grid, words):
    with pytest.raises(UserError, match=words):
        describe(op.sweep(name, lambda **_: op.specialization([]), **grid))


@pytest.mark.parametrize(
    ("other", "words"), [([], r"takes \(x\) at one point"), ([op.constant("x")], "a constexpr")]
)
def test_points_that_need_different_signatures_are_refused(other, words):
    with pytest.raises(UserError, match=words):
        describe(op.sweep("f", lambda n: op.specialization([[op.array("x")], other][n]), n=[0, 1]))


def test_an_operator_needs_a_point():
    with pytest.raises(UserError, match="no points"):
        describe(Operator("f", (), ()))


def test_records_are_found_among_other_bytes_whatever_the_order_of_their_keys():
    point = op.specialization([op.array('宽"}\0')])
    records = [describe(op.sweep(name, lambda: point)) for name in "ab"]
    reordered = json.loads(json.dumps(records, sort_keys=True))
    binary = b"\x7fELF{" + b"\0\xff".join(record_text(each).encode() for each in reordered[::-1])

    assert find_records(binary + b"\0") == records
    assert record_text(reordered[0]) == record_text(records[0])


def test_a_newer_format_is_refused():
    with pytest.raises(UserError, match="newer NineToothed"):
        find_records(b'{"ninetoothed_launch_record":3,"x":0}\0')
