import enum
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ninetoothed._errors import UserError
from ninetoothed._package.grid import make_grid, make_parameter
from ninetoothed._package.grid_text import parse_grid


def grid_of(text, **options):
    return make_grid(parse_grid(text), **options)


def rows(parameter):
    return [(value.value, value.key, value.spelling, value.named) for value in parameter.values]


def test_each_kind_of_value_has_its_key_and_spelling():
    numbers, flags, dtypes, words = grid_of(
        "n=-1..1,1024 flag=true,none dtype=float16,bf16,bool word=ieee,0.5,-1e-5,round-up"
    )
    assert rows(numbers) == [
        (-1, -1, "m1", False),
        (0, 0, "0", False),
        (1, 1, "1", False),
        (1024, 1024, "1024", False),
    ]
    assert rows(flags) == [(True, 1, "true", False), (None, 0, "none", False)]
    assert [row[:2] for row in rows(dtypes)] == [("fp16", 8), ("bf16", 9), ("i1", 12)]
    assert rows(words) == [
        ("ieee", 0, "ieee", True),
        (0.5, 1, "0p5", True),
        (-1e-5, 2, "m1em05", True),
        ("round-up", 3, "round_up", True),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "ndim = 1, 2 dtype = Float16",
        "ndim=1,2 dtype=torch.float16",
        "ndim=1,2,1,1..2 dtype=fp16,float16",
        "ndim=1;2;dtype=ninetoothed.float16",
        "  ndim=1 .. 2,\r\n\tdtype='FP16',",
        "ndim=[1, 2], dtype=[np.float16,]",
        "ndim=01,+2 dtype=float16",
    ],
)
def test_untidy_spellings_read_as_the_clean_one(text):
    assert grid_of(text) == grid_of("ndim=1,2 dtype=float16")


def test_infini_keys():
    (dtype,) = grid_of("dtype=bool,int8,uint64,float16,float64,bfloat16", dtype_keys="infini")
    assert [value.key for value in dtype.values] == [2, 3, 10, 12, 14, 19]
    with pytest.raises(UserError, match="no number for float8_e5m2"):
        grid_of("dtype=float8_e5m2", dtype_keys="infini")
    with pytest.raises(UserError, match="ninetoothed, infini"):
        grid_of("dtype=float16", dtype_keys="torch")


def test_python_values_reach_premake_unchanged():
    class Mode(enum.IntEnum):
        MEAN = 7

    values = [Mode.MEAN, np.float32, np.int64(50), (64, 32), abs, "中 */"]
    parameter = make_parameter("p", values)
    assert all(made.value is value for made, value in zip(parameter.values, values, strict=True))
    assert [(value.key, value.spelling) for value in parameter.values[:3]] == [
        (7, "MEAN"),
        (10, "fp32"),
        (50, "50"),
    ]
    assert [value.spelling for value in parameter.values[3:]] == ["64x32", "abs", "u4e2d"]


def test_values_that_c_cannot_tell_apart_are_refused_by_name():
    with pytest.raises(UserError, match=re.escape("'*/' and ';\\n' of sign are both spelt")):
        make_parameter("sign", ["*/", ";\n"])


def test_two_functions_of_one_name_are_not_taken_for_one():
    def adding(amount):
        def add(x):
            return x + amount

        return add

    with pytest.raises(UserError, match="of function are both spelt add"):
        make_parameter("function", [adding(1), adding(2)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ndim", "starts with 'ndim'"),
        ("ndim=", "ndim has no values"),
        ("=1", "cannot name a grid parameter"),
        ("block-size=1", "'block-size' cannot name"),
        ("ndim=1 ndim=2", "'ndim' twice"),
        ("ndim=5..1", "Write 1..5"),
        ("ndim=1-5", "not a range"),
        ("ndim=1...5", "not a range"),
        ("ndim=1，2", "Separate values with commas"),  # noqa: RUF001
        ("mode=a*/b", "'a*/b' cannot be a value of mode"),
        ("flag=1,true", "flag=1 and flag=true would share the key 1"),
        ("flag=false,none", "would share the key 0"),
        ("p=0.5,0", "would share the key 0"),
        ("n=4294967296", "does not fit a C int"),
        ("n=1..1000000000", "limit of 65,536 points"),
        ("a=1..1000 b=1..1000 c=1..1000", "1,000,000,000 points, and the limit is 65,536"),
    ],
)
def test_a_bad_grid_is_refused_by_name(text, message):
    with pytest.raises(UserError, match=re.escape(message)):
        grid_of(text)


PIECES = [*"ab=,;.-+e019 \n'\"[]()$*/\\中²", "..", "true", "fp16", "n=", " m="]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_text_gives_c_names_or_a_user_error(text):
    try:
        grid = grid_of(f"x={text}")
    except UserError:
        return
    for parameter in grid:
        assert len({value.key for value in parameter.values}) == len(parameter.values)
        assert all(re.fullmatch(r"\w+", value.spelling, re.ASCII) for value in parameter.values)
