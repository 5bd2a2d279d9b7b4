"""What a launch function is given in place of a call's arguments."""

from __future__ import annotations

import ast
import functools
import linecache
import operator
import sys
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn

from ninetoothed._dtypes import DataType
from ninetoothed._errors import KernelError
from ninetoothed._launch.launch import Guard, size_of, stride_of
from ninetoothed._symbolic import expression
from ninetoothed._symbolic.expression import Expression, as_expression, constant

assertions: ContextVar[list[Guard]] = ContextVar("assertions")
"""Those that the launch function being traced has made."""

_UNKNOWN = "is not known until the operator is called"
_CURE = "make it a parameter of the grid, or a fixed size of a Tensor"


def _binary(
    build: Callable[..., Expression], *, reflected: bool = False, test: bool = False
) -> Any:
    """An operator of `Integer`. With `test`, its result is a condition."""

    def method(self: Integer, other: object) -> Integer | int:
        if not isinstance(other, Integer | int):
            _refuse()
        operands = (self.expression, expression_of(other))
        result = build(*(operands[::-1] if reflected else operands))
        if result.is_constant:
            return bool(result.value) if test else int(result.value)
        return Integer(result, is_condition=test)

    return method


def _refuse(*_: object) -> NoReturn:
    raise KernelError(
        f"a size or a stride {_UNKNOWN}, and takes only +, -, *, //, %, `triton.cdiv` and "
        f"comparisons, with integers. For anything else, {_CURE}."
    )


class Integer:
    """A value that the launcher works out from the arrays' sizes and strides."""

    def __init__(self, value: Expression, is_condition: bool = False) -> None:
        self.expression = value
        self.is_condition = is_condition

    __add__ = __radd__ = _binary(operator.add)
    __mul__ = __rmul__ = _binary(operator.mul)
    __sub__ = _binary(operator.sub)
    __rsub__ = _binary(operator.sub, reflected=True)
    __floordiv__ = _binary(operator.floordiv)
    __rfloordiv__ = _binary(operator.floordiv, reflected=True)
    __mod__ = _binary(operator.mod)
    __rmod__ = _binary(operator.mod, reflected=True)
    __lt__ = _binary(expression.less, test=True)
    __gt__ = _binary(expression.less, reflected=True, test=True)
    __le__ = _binary(expression.at_most, test=True)
    __ge__ = _binary(expression.at_most, reflected=True, test=True)
    __eq__ = _binary(expression.equal, test=True)
    __ne__ = _binary(lambda a, b: expression.equal(expression.equal(a, b), 0), test=True)
    __index__ = __float__ = __truediv__ = __rtruediv__ = __pow__ = __rpow__ = _refuse
    __lshift__ = __rlshift__ = __rshift__ = __and__ = __rand__ = __or__ = __ror__ = _refuse

    def __neg__(self) -> Integer:
        return Integer(-self.expression)

    def __bool__(self) -> bool:
        """True, in an `assert`, which then becomes a check of each call."""
        frame = sys._getframe(1)
        text = "".join(linecache.getlines(frame.f_code.co_filename))
        if (assertion := _assertions_in(text).get(frame.f_lineno)) is None:
            raise KernelError(
                f"this condition {_UNKNOWN}. It may be asserted, with no `or`, `not` or `if`, or "
                f"be a constexpr argument. To branch on a size, as `min` does too, {_CURE}."
            )
        holds = expression.equal(expression.equal(self.expression, 0), 0)
        assertions.get().append(Guard(self.expression if self.is_condition else holds, assertion))
        return True

    def __repr__(self) -> str:
        return "a size or a stride"


@dataclass(frozen=True, eq=False)
class Scalar:
    name: str
    position: int
    dtype: DataType

    def _refuse(self, *_: object) -> NoReturn:
        raise KernelError(
            f"the scalar `{self.name}` {_UNKNOWN}: pass it to the kernel as it is, and use it there"
        )

    __bool__ = __index__ = __float__ = __neg__ = __eq__ = __lt__ = __le__ = __gt__ = _refuse
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = __ge__ = _refuse
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = _refuse


class Array:
    """It is measured as a torch tensor is."""

    def __init__(
        self, name: str, position: int, dtype: DataType, fixed: tuple[int | None, ...]
    ) -> None:
        self.name, self.position, self.data_type, self.fixed = name, position, dtype, fixed
        self.ndim = len(fixed)
        self.shape = tuple(
            Integer(size_of(position, axis)) if size is None else size
            for axis, size in enumerate(fixed)
        )

    @property
    def dtype(self) -> Any:
        import triton.language as tl

        return getattr(tl, self.data_type.triton_name)

    def dim(self) -> int:
        return self.ndim

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def stride(self, dim: int | None = None) -> Any:
        strides = tuple(Integer(stride_of(self.position, axis)) for axis in range(self.ndim))
        return strides if dim is None else strides[dim]

    def numel(self) -> Any:
        return functools.reduce(operator.mul, self.shape, 1)

    def element_size(self) -> int:
        return self.data_type.size

    def is_contiguous(self) -> Integer:
        conditions = self.row_major_conditions(frozenset()).values()
        return Integer(functools.reduce(expression.minimum, conditions, constant(1)), True)

    def row_major_conditions(self, free: frozenset[int]) -> dict[int, Expression]:
        """For each dimension that is not free, that it follows on from the next with no gap."""
        is_empty = expression.equal(expression_of(self.numel()), 0)
        conditions, step = {}, constant(1)
        for axis in reversed(range(self.ndim)):
            size, stride = expression_of(self.shape[axis]), stride_of(self.position, axis)
            if axis not in free:
                is_unused = expression.maximum(is_empty, expression.less(size, 2))
                conditions[axis] = expression.maximum(is_unused, expression.equal(stride, step))
            step = size * (stride if axis in free else step)
        return conditions

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"`{self.name}` has no `{name}`. A launch is traced once, with no data, so an array "
            "has only shape, ndim, dtype, dim(), size(), stride(), numel(), element_size() and "
            "is_contiguous()"
        )


def expression_of(value: Integer | int) -> Expression:
    return value.expression if isinstance(value, Integer) else as_expression(value)


@functools.lru_cache(maxsize=16)
def _assertions_in(text: str) -> dict[int, str]:
    """By line, the tests that hold only if each of their parts does."""
    found: dict[int, str] = {}
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Assert) and not any(
            isinstance(part, ast.Or | ast.Not | ast.IfExp | ast.In | ast.NotIn)
            or (isinstance(part, ast.comprehension) and part.ifs)
            or (isinstance(part, ast.Name) and part.id in ("any", "min", "max"))
            for part in ast.walk(node.test)
        ):
            lines = range(node.lineno, (node.test.end_lineno or 0) + 1)
            found |= dict.fromkeys(lines, ast.unparse(node.test))
    return found
