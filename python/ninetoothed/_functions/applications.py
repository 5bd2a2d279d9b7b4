"""The bodies of the element-wise steps, in the kernel language."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import ninetoothed.language as ntl
from ninetoothed._binary_kernels import arithmetic
from ninetoothed._dtypes import DataType, unsigned

Block = Any

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def _converter(source: DataType, target: DataType) -> Callable[[Block], Block]:
    """As torch converts, which is through float32 to and from the narrower floats."""
    final = getattr(ntl, target.triton_name)
    is_same, to_bool = source == target, target.name == "bool"
    has_narrow_float = any(each.is_float and each.size < 4 for each in (source, target))

    def convert(value: Block) -> Block:
        if is_same:
            return value
        if has_narrow_float:
            single = value.to(ntl.float32)
            return single != 0 if to_bool else single.to(final)
        return value != 0 if to_bool else value.to(final)

    return convert


@functools.cache
def conversion(source: DataType, target: DataType) -> Callable[..., None]:
    convert = _converter(source, target)

    def application(output: Block, input: Block) -> None:
        output = convert(input)  # noqa: F841

    return application


@functools.cache
def binary(
    name: str, code: int, left: DataType, right: DataType, work: DataType, result: DataType
) -> Callable[..., None]:
    """`code` is the operator's number in ninetoothed.h. The work is done in `work`."""
    from_left, from_right = _converter(left, work), _converter(right, work)
    is_comparison = name in COMPARISONS
    finish = _converter(unsigned(1) if is_comparison else work, result)
    if is_comparison:
        operate = _comparison(name)
    elif work.is_float:
        operate = dict(arithmetic.ON_FLOATS)[code]
    else:
        operate = _on_integers(dict(arithmetic.ON_INTEGERS)[code], work)

    def application(output: Block, a: Block, b: Block) -> None:
        output = finish(operate(from_left(a), from_right(b)))  # noqa: F841

    return application


def _comparison(name: str) -> Callable[[Block, Block], Block]:
    outcomes = ((0, 1), (0, 0), (1, 0), (0, float("nan")))
    if_less, if_equal, if_greater, if_nan = (int(getattr(operator, name)(*x)) for x in outcomes)

    def compare(a: Block, b: Block) -> Block:
        unequal = ntl.where(a < b, if_less, ntl.where(a > b, if_greater, if_nan))
        return ntl.where(a == b, if_equal, unequal).to(ntl.uint8)

    return compare


def _on_integers(operate: Callable[..., Block], work: DataType) -> Callable[[Block, Block], Block]:
    """The operators take unsigned integers, and the bit that holds the sign."""
    bits, own = (getattr(ntl, each.triton_name) for each in (unsigned(work.size), work))
    sign = 1 << (8 * work.size - 1) if work.name.startswith("int") else 0

    def on_integers(a: Block, b: Block) -> Block:
        x, y = ntl.broadcast(a.to(bits), b.to(bits))
        return operate(x, y, ntl.full((), sign, bits)).to(own)

    return on_integers
