"""From the ways to state a size to a shape for each array."""

import pytest

from ninetoothed import kernels
from ninetoothed._errors import UserError
from ninetoothed._tuning.shapes import declared_by, default_case, parse_request, resolve

MATMUL = declared_by(kernels.matmul.premake("fp16"))
NORM = declared_by(kernels.rms_norm.premake(2, "fp16"))
RELU = declared_by(kernels.relu.premake(2, "fp16"))
ATTENTION = declared_by(kernels.attention.premake("fp16", 64))
PRODUCT = {"a": (2, 5), "b": (5, 3), "output": (2, 3)}


@pytest.mark.parametrize(
    ("kernel", "text", "shapes"),
    [
        (MATMUL, "m=2,n=3,k=5", PRODUCT),
        (MATMUL, "a = 2 X 5; b=5*3", PRODUCT),
        (MATMUL, "a=2x5 n=3", PRODUCT),
        (NORM, "7x9", {"input": (7, 9), "weight": (9,), "output": (7, 9)}),
        (RELU, "input=7x9", {"input": (7, 9), "output": (7, 9)}),
    ],
)
def test_what_is_not_given_follows(kernel, text, shapes):
    assert resolve(kernel, parse_request(text)).shapes == shapes


def test_a_scalar_may_be_given():
    assert resolve(NORM, parse_request("7x9,epsilon=1e-5")).scalars == {"epsilon": 1e-5}


@pytest.mark.parametrize(
    ("kernel", "text"), [(RELU, "7"), (NORM, "7"), (RELU, "input=1x2x3"), (ATTENTION, "1x1x8x128")]
)
def test_other_ranks_and_fixed_sizes_are_for_other_points(kernel, text):
    assert resolve(kernel, parse_request(text)) is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not a shape"),
        ("4096,4096", "is not one shape. Write it like 4096x4096"),
        ("m=big", "is not a shape"),
        ("m=0,n=1,k=1", "whole number above 0"),
        ("m=1.5,n=1,k=1", "whole number above 0"),
        ("m=2,n=3", "The shape of a is left open"),
        ("rows=2", "The kernel has a, b, output, m, k, n"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(UserError, match=message):
        resolve(MATMUL, parse_request(text))


def test_the_default_size_keeps_fixed_sizes():
    assert set(default_case(MATMUL, "cpu").shapes.values()) == {(1024, 1024)}
    assert set(default_case(ATTENTION, "cuda").shapes.values()) == {(64, 64, 64, 64)}
