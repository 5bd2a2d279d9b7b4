"""Stand-ins for numbers that only a call knows: sizes, strides, scalars and formulas of them.

`bool(x)` follows both outcomes, each on a path of its own. `value_of(x)` does so for each value.
"""

from __future__ import annotations

import ctypes
import math
import numbers
import operator
import sys
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from ninetoothed._dtypes import DataType
from ninetoothed._functions import call_sites, reals, shadows
from ninetoothed._functions.conditions import (
    Rounded,
    Smeared,
    exact_quotient,
    is_nonzero,
    negation,
    rounded,
    select,
)
from ninetoothed._functions.enumeration import settle
from ninetoothed._functions.trace import current, running
from ninetoothed._launch.steps import Real
from ninetoothed._symbolic import expression as expressions
from ninetoothed._symbolic.expression import (
    Expression,
    as_expression,
    at_most,
    constant,
    equal,
    less,
    maximum,
    variable,
)

_MOST_TERMS = 30_000

_Ratio = tuple[Expression, Expression]
"""A numerator, and a positive denominator."""


def expression_of(value: Any) -> Expression:
    """Of an `Integer`, or any of Python's and NumPy's integers."""
    return value.expression if type(value) is Integer else as_expression(value)


def integer(value: Expression, is_condition: bool = False) -> Any:
    """An `Integer`, or Python's own if the value is fixed."""
    if trace := running.get():
        trace.count_operation()
        if value.nodes > _MOST_TERMS:
            trace.give_up(f"a formula of sizes has more than {_MOST_TERMS:,} terms", value)
    if value.is_constant:
        return bool(value.value) if is_condition else int(value.value)
    return Integer(value, is_condition)


def bounds_of(value: Integer | int) -> tuple[float, float]:
    """The least and the most that it can be on this path. Either may be infinite."""
    return current().facts.bounds(expression_of(value))


def value_of(value: Any, purpose: str = "this") -> Any:
    """Python's own number, on a path for each that it can be. Other values pass through.

    With no bound, or too wide a one, the build fails, saying that `purpose` needs the value.
    """
    if type(value) is Float:
        return reals.settle_real(value.real, purpose)
    if type(value) is not Integer:
        return value
    found = settle(value.expression, purpose)
    return bool(found) if value.is_condition else found


def is_number(value: object) -> bool:
    return type(value) in (Integer, Float) or isinstance(value, numbers.Real)


def is_integer(value: object) -> bool:
    return type(value) is Integer or isinstance(value, numbers.Integral)


def python_type_of(value: Any) -> type:
    """bool, int or float."""
    if type(value) in (Integer, Float):
        return value.python_type  # type: ignore[no-any-return]
    return bool if isinstance(value, bool) else int if is_integer(value) else float


def as_argument(value: Any) -> Expression | Real:
    """What a step takes for a number."""
    return expression_of(value) if is_integer(value) else real_of(value)


def _operator(
    on_integers: Callable[[Any, Any], Any] | None, on_floats: Callable[[Any, Any], Any] | None
) -> tuple[Any, Any]:
    """The method, and its reflection."""

    def method(left: Any, right: Any) -> Any:
        left, right = (getattr(x, "value", x) if _is_constexpr(x) else x for x in (left, right))
        if on_integers and is_integer(left) and is_integer(right):
            return on_integers(left, right)
        if on_floats and is_number(left) and is_number(right):
            return on_floats(_as_float(left), _as_float(right))
        return NotImplemented

    return method, lambda right, left: method(left, right)


def _is_constexpr(value: object) -> bool:
    return type(value).__name__ == "constexpr"


def _lifted(build: Callable[..., Expression], is_condition: bool = False) -> Callable[..., Any]:
    return lambda *operands: integer(build(*map(expression_of, operands)), is_condition)


def _nonzero(divisor: Expression) -> Expression:
    current().require(is_nonzero(divisor), "division by zero")
    return divisor


def _exact(dividend: Expression, divisor: Expression) -> Expression | None:
    """In the launch function of a `KERNEL`, dividing by zero gives 0, and is not refused."""
    if current().setting.is_lone_kernel:
        return None
    return exact_quotient(dividend, _nonzero(divisor))


def _floor_divide(dividend: Expression, divisor: Expression) -> Expression:
    if divisor.is_constant and divisor.value > 0 and dividend.operation == "floor_divide":
        inner, first = dividend.operands
        if first.is_constant and first.value > 0:
            return inner // (first * divisor)
    exact = _exact(dividend, divisor)
    return dividend // divisor if exact is None else exact


def _modulo(dividend: Expression, divisor: Expression) -> Expression:
    exact = _exact(dividend, divisor)
    return dividend % divisor if exact is None else constant(0)


def _power(base: Any, exponent: Any) -> Any:
    if type(base) is int and base == 2 and type(exponent) is Integer:
        for key in exponent.expression.variables:
            if isinstance(key, Rounded) and key.kind == "exponent":
                more = exponent.expression - rounded("exponent", key.operand)
                if more.is_constant and bounds_of(exponent)[0] >= 0:
                    power = rounded("power", key.operand)
                    return integer(power * 2 ** max(more.value, 0) // 2 ** max(-more.value, 0))
    exponent = value_of(exponent, "an exponent")
    if exponent < 0:
        return apply("power", base, exponent)
    return integer(expressions.multiply(*[expression_of(base)] * exponent))


def _or(left: Any, right: Any) -> Any:
    if _is_condition(left) and _is_condition(right):
        return _lifted(maximum, True)(left, right)
    for whole, shifted in ((left, right), (right, left)):
        a, b = expression_of(whole), expression_of(shifted)
        if isinstance((a + 1).value, Rounded) and b == a // 2**32:
            return whole
        key = a.value if isinstance(a.value, Smeared) else Smeared(a, 1)
        if b == _floor_divide(a, constant(2**key.width)):
            if key.width == 16:
                return integer(rounded("power", key.operand + 1) - 1)
            return integer(variable(Smeared(key.operand, 2 * key.width)))
    return value_of(left, "`|`") | value_of(right, "`|`")


def _and(left: Any, right: Any) -> Any:
    if _is_condition(left) and _is_condition(right):
        return _lifted(expressions.minimum, True)(left, right)
    for value, mask in ((left, right), (right, left)):
        a, b = expression_of(value), expression_of(mask)
        if b.is_constant and b.value >= 0 and b.value & (b.value + 1) == 0:
            return value % (b.value + 1)
        if b.is_constant and b.value < 0 and -b.value & (-b.value - 1) == 0:
            return value // -b.value * -b.value
        # `n & (n - 1) == 0` is the usual test for a power of two.
        if b == a - 1 and current().decide(at_most(rounded("power", a), maximum(a, 1))):
            return 0
        if b == a - 1:
            return integer(variable(Smeared(a, 0), 1))
    return value_of(left, "`&`") & value_of(right, "`&`")


def _xor(left: Any, right: Any) -> Any:
    if _is_condition(left) and _is_condition(right):
        return left != right
    return value_of(left, "`^`") ^ value_of(right, "`^`")


def _is_condition(value: Any) -> bool:
    return value.is_condition if type(value) is Integer else isinstance(value, bool)


def _comparison(build: Callable[[Expression, Expression], Expression], name: str) -> Any:
    def on_floats(left: Float, right: Float) -> Any:
        if left.ratio and right.ratio:
            (a, b), (c, d) = left.ratio, right.ratio
            return integer(build(a * d, c * b), True)
        return integer(reals.compare(name, _beside(left, right), _beside(right, left)), True)

    return _operator(lambda a, b: integer(_unrounded(build, a, b), True), on_floats)[0]


def _beside(value: Float, other: Float) -> Real:
    """The caller's 0.1 has been rounded to a float32 scalar, and must still equal the 0.1 here."""
    if value.real.operation == "constant" and other.data_type and other.data_type.size == 4:
        return Real("constant", (), ctypes.c_float(value.real.value).value)  # type: ignore[arg-type]
    return value.real


def _unrounded(build: Callable[..., Expression], left: Any, right: Any) -> Expression:
    """`next_power_of_2(n) <= 100` is `n <= 64`, which is shorter to check and to read."""
    condition = build(expression_of(left), expression_of(right))
    if condition.operation == "less":
        a, b = condition.operands
        if a.is_constant and b.operation == "add" and b.operands[-1].is_constant:
            condition = less(a := a - b.operands[-1], b := b - b.operands[-1])
        if isinstance(key := a.value, Rounded) and b.is_constant:
            return at_most(key.operand, int(key.largest_operand(b.value - 1)))
        if isinstance(key := b.value, Rounded) and a.is_constant:
            return less(int(key.largest_operand(a.value)), key.operand)
    return condition


def _arithmetic(operation: str) -> Callable[[Float, Float], Float]:
    def combine(left: Float, right: Float) -> Float:
        ratio = None
        if left.ratio and right.ratio:
            (a, b), (c, d) = left.ratio, right.ratio
            if operation == "divide":
                is_positive = current().facts.bounds(_nonzero(c))[0] >= 0
                sign = 1 if is_positive else select(less(c, 0), -1, 1)
                ratio = a * d * sign, b * c * sign
            elif operation == "multiply":
                ratio = a * c, b * d
            else:
                ratio = a * d + c * b * (1 if operation == "add" else -1), b * d
        return Float(Real(operation, (left.real, right.real)), ratio)

    return combine


def _float_floor_divide(left: Float, right: Float) -> Float:
    return _as_float(math.floor(left / right))


class _Number:
    __array_ufunc__ = None

    @property
    def python_type(self) -> type:
        return float

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """Makes `isinstance(size, int)` true, in the user's code only."""
        return self.python_type if shadows.is_called_by_user() else type(self)

    __add__, __radd__ = _operator(_lifted(operator.add), _arithmetic("add"))
    __sub__, __rsub__ = _operator(_lifted(operator.sub), _arithmetic("subtract"))
    __mul__, __rmul__ = _operator(_lifted(operator.mul), _arithmetic("multiply"))
    __truediv__, __rtruediv__ = _operator(None, _arithmetic("divide"))
    __floordiv__, __rfloordiv__ = _operator(_lifted(_floor_divide), _float_floor_divide)
    __mod__, __rmod__ = _operator(_lifted(_modulo), lambda a, b: a - a // b * b)
    __divmod__, __rdivmod__ = _operator(*[lambda a, b: (a // b, a % b)] * 2)
    __pow__, __rpow__ = _operator(_power, lambda a, b: apply("power", a, b))
    __lt__ = _comparison(less, "lt")
    __le__ = _comparison(at_most, "le")
    __gt__ = _comparison(lambda a, b: less(b, a), "gt")
    __ge__ = _comparison(lambda a, b: at_most(b, a), "ge")
    __eq__ = _comparison(equal, "eq")
    __ne__ = _comparison(lambda a, b: negation(equal(a, b)), "ne")

    def __pos__(self) -> Any:
        return self

    def __neg__(self) -> Any:
        return self * -1

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __float__(self) -> float:
        shadows.notice(sys._getframe(1), "float")
        return float(value_of(self, "a float of Python's own"))

    def __int__(self) -> int:
        shadows.notice(sys._getframe(1), "int")
        return int(value_of(math.trunc(self), "an int of Python's own"))  # type: ignore[arg-type]

    def __format__(self, specification: str) -> str:
        return repr(self)

    def __deepcopy__(self, memo: object) -> Any:
        return self


class Integer(_Number):
    """A value that the launcher works out from sizes, strides and integer scalars."""

    def __init__(
        self, value: Expression, is_condition: bool = False, data_type: DataType | None = None
    ) -> None:
        self.expression = value
        self.is_condition = is_condition
        """Whether Python would have a bool."""
        self.data_type = data_type
        """What `premake` declared, if this is a scalar parameter as it came."""

    __lshift__, __rlshift__ = _operator(lambda a, b: a * 2**b, None)
    __rshift__, __rrshift__ = _operator(lambda a, b: a // 2**b, None)
    __or__, __ror__ = _operator(_or, None)
    __and__, __rand__ = _operator(_and, None)
    __xor__, __rxor__ = _operator(_xor, None)

    @property
    def python_type(self) -> type:
        return bool if self.is_condition else int

    def __bool__(self) -> bool:
        trace = current()
        trace.count_operation()
        return trace.decide(is_nonzero(self.expression))

    def __index__(self) -> int:
        shadows.notice(sys._getframe(1), "range")
        return int(value_of(self, "a count, a position or a number for other code"))

    def __hash__(self) -> int:
        keys = call_sites.keys_looked_among(sys._getframe(1))
        if keys is None:
            return hash(value_of(self, "a key of a dict, a set or a cache"))
        return next((hash(key) for key in keys if self == key), hash(self.expression))

    def __abs__(self) -> Any:
        return integer(maximum(self.expression, -self.expression))

    def __invert__(self) -> Any:
        return -self - 1

    def __round__(self, digits: int | None = None) -> Any:
        return self if digits is None or digits >= 0 else round(value_of(self), digits)

    __floor__ = __ceil__ = __trunc__ = _Number.__pos__

    def bit_length(self) -> Any:
        size = self.expression
        # As with `next_power_of_2`, a size of 0 in `(n - 1).bit_length()` counts as 1.
        return integer(
            rounded("exponent", (size if size.lower >= -1 else abs(self).expression) + 1)
        )

    def __repr__(self) -> str:
        trace = running.get()
        return trace.show(self.expression) if trace else "a size"


class Float(_Number):
    """A float that the launcher works out from sizes and scalars."""

    def __init__(
        self, real: Real, ratio: _Ratio | None = None, data_type: DataType | None = None
    ) -> None:
        self.real = real
        self.ratio = ratio
        """Its exact value, if it follows from sizes. Conditions on it then tell of those."""
        self.data_type = data_type
        """What `premake` declared, if this is a scalar parameter as it came."""

    def __hash__(self) -> int:
        return hash(value_of(self, "a key of a dict, a set or a cache"))

    def __abs__(self) -> Float:
        ratio = self.ratio and (maximum(self.ratio[0], -self.ratio[0]), self.ratio[1])
        return Float(Real("absolute", (self.real,)), ratio)

    def __floor__(self) -> Any:
        if self.ratio:
            return integer(self.ratio[0] // self.ratio[1])
        if (size := self._logarithm_of()) is not None:
            return integer(rounded("exponent", size + 1) - 1)
        return integer(reals.floor(self.real))

    def __ceil__(self) -> Any:
        if self.ratio:
            return integer((self.ratio[0] + self.ratio[1] - 1) // self.ratio[1])
        if (size := self._logarithm_of()) is not None:
            return integer(rounded("exponent", size))
        return integer(-reals.floor(Real("negate", (self.real,))))

    def __trunc__(self) -> Any:
        return math.ceil(self) if self._logarithm_of() is None and self < 0 else math.floor(self)

    def __round__(self, digits: int | None = None) -> Any:
        if digits is not None:
            return round(value_of(self, "`round`"), digits)
        nearest = math.floor(self + 0.5)
        # A half goes to the even neighbour.
        return nearest - (nearest == self + 0.5) * (nearest % 2)

    def _logarithm_of(self) -> Expression | None:
        if self.real.operation != "log2" or self.real.operands[0].operation != "integer":
            return None
        size = self.real.operands[0].value
        assert isinstance(size, Expression)
        current().require(less(0, size), "math domain error")
        return size

    def __repr__(self) -> str:
        trace = running.get()
        return f"`{trace.setting.names[self.real]}`" if trace and self.data_type else "a float"


def _as_float(value: Any) -> Float:
    if type(value) is Float:
        return value
    if is_integer(value):
        whole = expression_of(value)
        real = (
            Real("constant", (), float(value)) if whole.is_constant else Real("integer", (), whole)
        )
        return Float(real, (whole, constant(1)))
    ratio = None
    # 0.1 is not a tenth, and a product with it may round either way.
    if abs(value) < 2**40 and (exact := Fraction(float(value))).denominator <= 2**16:
        ratio = constant(exact.numerator), constant(exact.denominator)
    return Float(Real("constant", (), float(value)), ratio)


def to_float(value: Any) -> Any:
    """What `float(value)` means."""
    return _as_float(value) if type(value) in (Integer, Float) else float(value)


def real_of(value: Any) -> Real:
    return _as_float(value).real


def apply(operation: str, *operands: Any) -> Float:
    """One of the operations of `Real`."""
    return Float(Real(operation, tuple(map(real_of, operands))))
