"""Python's operators on meanings. What is known at compile time is worked out here."""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ninetoothed._dtypes import DataType, find_data_type
from ninetoothed._frontend.context import Context
from ninetoothed._frontend.meanings import (
    Extent,
    Held,
    Items,
    Meaning,
    Precise,
    Static,
    View,
    are_same,
    is_static,
    number_in,
    rounded_as,
    settled,
    to_python,
)
from ninetoothed._ir import rules, table, types
from ninetoothed._ir.nodes import Value
from ninetoothed._ir.types import BOOL, FLOAT32, FLOAT64, INT32, INT64, UINT32, UINT64

NAMES: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "modulo",
    ast.Pow: "power",
    ast.MatMult: "matrix_product",
    ast.LShift: "shift_left",
    ast.RShift: "shift_right",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Is: "is",
    ast.IsNot: "is_not",
    ast.In: "in",
    ast.NotIn: "not_in",
    ast.USub: "negate",
    ast.UAdd: "plus",
    ast.Invert: "invert",
    ast.Not: "not",
}
_OUTSIDE_THE_TABLE: dict[str, Callable[..., Any]] = {
    "plus": operator.pos,
    "power": operator.pow,
    "matrix_product": operator.matmul,
    "is": operator.is_,
    "in": lambda item, items: item in items,
}
_LARGEST_UNROLLED_POWER = 8


def unary(context: Context, name: str, operand: Meaning) -> Meaning:
    if name == "not":
        known = truth(context, operand)
        if isinstance(known, bool):
            return Held(not known, BOOL) if isinstance(operand, Held) else Static(not known)
        return context.apply("equal", known, Static(0))
    if is_static(operand):
        return context.compute(_in_python(name), to_python(operand))
    return operand if name == "plus" else arithmetic(context, name, operand)


def binary(context: Context, name: str, left: Meaning, right: Meaning) -> Meaning:
    if any(isinstance(x, Static) and isinstance(x.value, DataType) for x in (left, right)):
        name = {"is": "equal", "is_not": "not_equal"}.get(name, name)
        left, right = _as_data_type(left), _as_data_type(right)
    if name in ("is_not", "not_in"):
        return unary(
            context, "not", binary(context, "is" if name == "is_not" else "in", left, right)
        )
    divisor = left if name == "power" and (number_in(right) or 0) < 0 else None
    if before := getattr(right if name == "divide" else divisor, "rounded_from", None):
        context.warn(
            f"This divides by the size of a value, which is rounded up from {before} to a power "
            "of two. For the number of elements, use the parameter's own `shape`, or "
            "`source.shape`."
        )
    if is_static(left) and is_static(right):
        result = context.compute(_in_python(name), to_python(left), to_python(right))
        return rounded_as(result, (left, right))
    if name == "is":
        return _is(context, left, right)
    if isinstance(left, Items) or isinstance(right, Items):
        return _on_sequences(context, name, left, right)
    if name == "in":
        raise context.error("`in` needs a tuple on its right: compare with `==`, and reduce")
    if name == "power":
        return _power(context, left, right)
    if name == "matrix_product":
        return _matrix_product(context, context.value(left), context.value(right))
    if name in ("equal", "not_equal") and any(map(_is_not_a_number, (left, right))):
        return Static(name == "not_equal")
    return arithmetic(context, name, left, right)


def truth(context: Context, meaning: Meaning) -> bool | Value:
    """A bool if it is known. Otherwise a value, which is true where it is not 0."""
    match meaning:
        case Static(value) | Held(value):
            return bool(to_python(context.compute(bool, value)))
        case Items(items):
            return bool(items)
        case Precise(value):
            return value
    return context.value(meaning)


def as_bool(value: Value) -> Value:
    return value if value.dtype == BOOL else value.differs_from(0)


def join(context: Context, word: str, operands: Sequence[Meaning]) -> Meaning:
    """`and` or `or` of all the operands, element by element."""
    tests = [truth(context, operand) for operand in operands]
    values = [as_bool(test) for test in tests if isinstance(test, Value)]
    if any(test is (word == "or") for test in tests):
        return Static(word == "or")
    if not values:
        return Static(word == "and")
    return functools.reduce(functools.partial(context.builder.call, word), values)


def widened(context: Context, meaning: Meaning) -> Meaning:
    """float32 in place of a narrower float."""
    meaning = context.loaded(meaning)
    is_narrow = isinstance(meaning, Value) and types.is_narrow_float(meaning.dtype)
    return context.converted(meaning, FLOAT32) if is_narrow else meaning


def _in_python(name: str) -> Callable[..., Any]:
    return table.find(name).on_numbers or _OUTSIDE_THE_TABLE[name]


def _is_not_a_number(meaning: Meaning) -> bool:
    return isinstance(meaning, Static) and number_in(meaning) is None


def arithmetic(context: Context, name: str, *operands: Meaning) -> Meaning:
    folded = _on_known_integers(name, operands)
    return context.apply(name, *operands) if folded is None else rounded_as(folded, operands)


def _on_known_integers(name: str, operands: Sequence[Meaning]) -> Held | None:
    """The exact result, in a wider type if it needs one. None if it is left to run time."""
    numbers: list[Any] = [x for x in map(number_in, operands) if isinstance(x, int)]
    function = table.find(name).on_numbers
    if len(numbers) < len(operands) or name == "divide" or function is None:
        return None
    own = functools.reduce(types.promote, (x.dtype for x in operands if isinstance(x, Held)), INT32)
    if name == "invert" and isinstance(numbers[0], bool):
        return Held(not numbers[0], BOOL)
    if name == "invert" and types.is_unsigned(own):
        return Held(types.limits_of(own)[1] - numbers[0], own)
    if name.startswith("shift") and not 0 <= numbers[1] < 64:
        return None
    if name in ("floor_divide", "modulo"):
        if numbers[1] == 0:
            return None
        # Integers in variables round towards zero, whether or not their values are known.
        signs = numbers if name == "floor_divide" else numbers[:1]
        result = function(*map(abs, numbers)) * (-1) ** sum(each < 0 for each in signs)
    else:
        result = function(*numbers)
    if isinstance(result, bool):
        return Held(result, BOOL)
    # `one << 31` is a pattern of 32 bits, as it is when written as a number.
    dtypes = (own, UINT32 if name == "shift_left" else INT64, INT64, UINT64)
    return next((Held(result, x) for x in dtypes if types.can_hold(x, result)), None)


def _is(context: Context, left: Meaning, right: Meaning) -> Meaning:
    known, other = (left, right) if isinstance(left, Static | Held) else (right, left)
    if any(map(_is_not_a_number, (left, right))):
        return Static(False)
    if isinstance(other, Static | Held) or (left is right and not isinstance(left, View)):
        return Static(are_same(settled(left), settled(right)))
    if isinstance(number_in(known), bool) and isinstance(other, Value) and other.dtype == BOOL:
        return context.apply("equal", other, known)
    raise context.error("`is` cannot compare a run-time number: write `==`")


def _on_sequences(context: Context, name: str, left: Meaning, right: Meaning) -> Meaning:
    match name, settled(left), settled(right):
        case "add", Items(), Items():
            assert isinstance(left, Items) and isinstance(right, Items)
            return Items(left.items + right.items)
        case ("multiply", Items(), Static(int(count))) | ("multiply", Static(int(count)), Items()):
            sequence = left if isinstance(left, Items) else right
            assert isinstance(sequence, Items)
            places = context.compute(range, len(sequence.items) * count)
            return Items(tuple(sequence.items[i % len(sequence.items)] for i in to_python(places)))
        case "in", _, Items(items):
            return join(context, "or", [binary(context, "equal", left, item) for item in items])
        case "not_equal", _, _:
            return unary(context, "not", _on_sequences(context, "equal", left, right))
        case "equal", Items(first), Items(second) if len(first) == len(second):
            tests = (binary(context, "equal", a, b) for a, b in zip(first, second, strict=True))
            return join(context, "and", list(tests))
        case "equal", Items() | Static(), Items() | Static():
            return Static(False)
    raise context.error("this operator does not work on a tuple: apply it to each item")


def _power(context: Context, base: Meaning, exponent: Meaning) -> Meaning:
    count = number_in(exponent)
    if isinstance(count, int) and 1 <= count <= _LARGEST_UNROLLED_POWER and not is_static(base):
        # A variable widens a 16-bit float whether or not its value is known.
        base = base if is_static(exponent) else widened(context, base)
        base = context.value(base) if isinstance(base, View | Extent) else base
        return functools.reduce(functools.partial(binary, context, "multiply"), [base] * count)
    both = context.apply("add", base, exponent)
    dtype = context.value(both).dtype
    assert isinstance(dtype, DataType)
    is_precise = isinstance(both, Precise) or (context.binding.has_float64 and not dtype.is_float)
    work = FLOAT64 if is_precise or dtype.size == 8 or not dtype.is_float else FLOAT32
    base, exponent = context.converted(base, work), context.converted(exponent, work)
    result = context.builder.call("libdevice.pow", base, exponent)
    if not dtype.is_float:
        # A GPU's `pow` gives 99.99999 for 10 ** 2.
        rounded = context.builder.call("libdevice.rint", result)
        result = context.builder.call("where", exponent < 0, result, rounded)
    if dtype.size == 8:
        return result
    return Precise(result) if is_precise else result.to(FLOAT32)


def _matrix_product(context: Context, left: Value, right: Value) -> Meaning:
    """As in NumPy, and so never in tf32. Narrow floats are summed in float32."""
    call, ranks = context.builder.call, (len(left.shape), len(right.shape))
    depth = left.shape[-1] if left.shape else 0
    if 0 in ranks or depth != right.shape[-min(ranks[1], 2)]:
        raise context.error(f"`@` cannot multiply blocks of shapes {left.shape} and {right.shape}")
    suits_dot = left.dtype == right.dtype and left.dtype in (types.FLOAT16, types.BFLOAT16, FLOAT32)
    if suits_dot and ranks == (2, 2) and depth >= rules.LEAST_DOT_DEPTH:
        return call("dot", left, right, input_precision="ieee")
    left, right = (
        each.to(FLOAT32 if types.is_float(each.dtype) else INT32) if _is_narrow(each) else each
        for each in (left, right)
    )
    if ranks[1] == 1:
        return call("sum", left * right, axis=max(ranks) - 1)
    # With the depth last, Triton does not turn this into a `dot` in tf32.
    columns = call("permute", right, (*range(ranks[1] - 2), ranks[1] - 1, ranks[1] - 2))
    if ranks[0] > 1:
        left, columns = call("expand_dims", left, (-2,)), call("expand_dims", columns, (-3,))
    terms = left * columns
    return call("sum", terms, axis=len(terms.shape) - 1)


def _is_narrow(value: Value) -> bool:
    return isinstance(value.dtype, DataType) and value.dtype.size < 4


def _as_data_type(meaning: Meaning) -> Meaning:
    if isinstance(meaning, Items):
        return Items(tuple(map(_as_data_type, meaning.items)))
    if isinstance(meaning, Static):
        return Static(find_data_type(meaning.value) or meaning.value)
    return meaning
