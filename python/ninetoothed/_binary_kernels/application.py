"""The application of a family: convert both inputs, run one operator, and round the result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import ninetoothed.language as ntl
from ninetoothed._binary_kernels import arithmetic, conversions, quick_division
from ninetoothed._binary_kernels.families import (
    BOOL,
    COSTLY,
    EQ,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT64,
    LE,
    MAX,
    MIN,
    QUICK_POW,
    SHR,
    UINT64,
    Family,
)
from ninetoothed._binary_kernels.series import Block

_Cases = tuple[tuple[int, Callable[..., Block]], ...]


def application_for(family: Family) -> Callable[..., None]:
    on_floats = tuple(x for x in arithmetic.ON_FLOATS if x[0] in family.float_operations)
    on_doubles = tuple(x for x in on_floats if x[0] < QUICK_POW)
    on_integers = tuple(x for x in arithmetic.ON_INTEGERS if x[0] in family.operations)
    if family.kind == "dividing":
        on_floats = on_doubles = quick_division.ON_FLOATS
        on_integers = quick_division.ON_INTEGERS.get(family.size, on_integers)
    can_compare = EQ in family.operations
    # The GPU works on narrow integers in 32 bits, and would cut them back after every step.
    widens = family.size < COSTLY.size
    if widens:
        on_integers = tuple((op, arithmetic.ON_WIDENED.get(op, x)) for op, x in on_integers)
    narrow_floats = tuple(code for code in family.floats if code != FLOAT64)
    rounds_any_way = family.kind == "universal"
    wide_results = tuple(x for x in family.floats if rounds_any_way or x in (FLOAT32, FLOAT64))

    def application(
        c: Block,
        a: Block,
        b: Block,
        c_size: Block,
        a_size: Block,
        b_size: Block,
        c_type: Block,
        a_type: Block,
        b_type: Block,
        work: Block,
        operation: Block,
        number_side: Block,
        number: Block,
    ) -> None:
        """If `number_side` is 1 or 2, `number` holds that operand, already in the work type."""
        if family.is_mixed:
            c = mixed(operation, work, a, a_type, b, b_type, c_type, (number_side, number))
        else:
            c = alike(operation, a, b, a_type, (number_side, number), family.floats)  # noqa: F841

    def alike(op: Block, a: Block, b: Block, code: Block, number: Any, floats: Any) -> Block:
        # Each dtype has a branch of its own, or every element would go through every conversion.
        if len(floats) > 0:
            if code == floats[0]:
                return on_float(op, a, code, b, code, code, number, floats[:1], floats[:1])
            return alike(op, a, b, code, number, floats[1:])
        if widens:
            sign_matters = family.kind != "alike" or (op == MAX) | (op == MIN) | (op == SHR)
            x, y = conversions.widen(family, a, b, code, sign_matters)
            _substitute(x, y, number[0], conversions.wrap(COSTLY, number[1].to(x.dtype), code))
            if can_compare:
                return arithmetic.compare_narrow(op, x, y).to(family.output)
            # In 32 bits, even the unsigned ones are right as signed integers.
            return calculate(op, x, y, ntl.full((), 1 << 31, x.dtype)).to(family.output)
        return on_integer(op, a, b, code, number).to(family.output)

    def mixed(
        op: Block,
        work: Block,
        a: Block,
        a_type: Block,
        b: Block,
        b_type: Block,
        c_type: Block,
        number: Any,
    ) -> Block:
        if FLOAT64 in family.floats and work == FLOAT64:
            result = on_float(op, a, a_type, b, b_type, c_type, number, family.floats, wide_results)
        elif work == FLOAT32:
            result = on_float(
                op, a, a_type, b, b_type, c_type, number, narrow_floats, family.floats
            )
        else:
            i = conversions.to_integer(family, a, a_type)
            j = conversions.to_integer(family, b, b_type)
            if family.size == 8 and work == UINT64 and ((a_type == INT64) | (b_type == INT64)):
                # Only a comparison comes here. A negative operand is the lesser: use 0 and 1.
                is_negative = ntl.where(a_type == INT64, i, j) >> 63 != 0
                i = ntl.where(is_negative, (b_type == INT64).to(family.register), i)
                j = ntl.where(is_negative, (a_type == INT64).to(family.register), j)
            result = on_integer(op, i, j, work, number)
        if rounds_any_way and _is_float(c_type) and (_compares(op) or not _is_float(work)):
            sign = conversions.sign_of(family, work)
            result = conversions.from_integer_to_float(family, result, sign, c_type)
        return result

    def on_float(
        op: Block,
        a: Block,
        a_type: Block,
        b: Block,
        b_type: Block,
        c_type: Block,
        number: Any,
        inputs: tuple[int, ...],
        outputs: tuple[int, ...],
    ) -> Block:
        """`inputs` and `outputs` are the float dtypes that those may have."""
        work, bits = (ntl.float64, ntl.uint64) if FLOAT64 in inputs else (ntl.float32, ntl.uint32)
        x = conversions.to_float(family, a, a_type, work, inputs)
        y = conversions.to_float(family, b, b_type, work, inputs)
        _substitute(x, y, number[0], number[1].to(bits).to(work, bitcast=True))
        if can_compare and (not on_floats or _compares(op)):
            return arithmetic.compare(op, x, y, family.output)
        result = _switch(op, on_doubles if FLOAT64 in inputs else on_floats, x, y)
        return conversions.from_float(family, result, c_type, outputs)

    def on_integer(op: Block, a: Block, b: Block, work: Block, number: Any) -> Block:
        x, y = a, b
        _substitute(x, y, number[0], conversions.wrap(family, number[1].to(x.dtype), work))
        return conversions.wrap(
            family, calculate(op, x, y, conversions.sign_of(family, work)), work
        )

    def calculate(op: Block, x: Block, y: Block, sign: Block) -> Block:
        if can_compare and (not on_integers or _compares(op)):
            return arithmetic.compare(op, x ^ sign, y ^ sign, x.dtype)
        return _switch(op, on_integers, x, y, sign)

    return application


def _switch(operation: Block, cases: _Cases, *operands: Block) -> Block:
    if len(cases) == 1 or operation == cases[0][0]:
        return cases[0][1](*operands)
    return _switch(operation, cases[1:], *operands)


def _substitute(x: Block, y: Block, side: Block, number: Block) -> None:
    """Assigns to the caller's variables, as an inlined function may."""
    if side != 0:
        x = ntl.where(side == 1, number, x)
        y = ntl.where(side == 2, number, y)


def _compares(operation: Block) -> Block:
    return (operation >= EQ) & (operation <= LE)


def _is_float(code: Block) -> Block:
    return (code >= FLOAT16) & (code < BOOL)
