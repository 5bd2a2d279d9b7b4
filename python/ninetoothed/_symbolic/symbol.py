"""Symbol: a size or an amount that is settled later, as users write it."""

from __future__ import annotations

import ast
import copy
import itertools
import numbers
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

from ninetoothed import naming

_SETTINGS = ("lower_bound", "upper_bound", "power_of_two")
_CONSTEXPR_DEFAULTS = (1, 2**20, False)
_META_DEFAULTS = (32, 1024, True)


class Symbol:
    """A name, or an expression over names.

    A plain symbol gets its value from the shape of an argument, a `constexpr` one from the
    caller's keyword, and a `meta` one from auto-tuning. The bounds only steer tuning.
    """

    lower_bound: int
    upper_bound: int
    power_of_two: bool

    # Makes NumPy integers leave their arithmetic with us to our reflected operators.
    __array_ufunc__ = None
    # Subscripting never fails, so iteration would never end.
    __iter__ = None

    def __init__(
        self,
        expr: Any,
        constexpr: bool | None = None,
        meta: bool | None = None,
        lower_bound: int | None = None,
        upper_bound: int | None = None,
        power_of_two: bool | None = None,
    ) -> None:
        node = _parse(expr)
        if meta and constexpr is False:
            raise ValueError("a meta symbol is always constexpr: leave out `constexpr=False`")
        if constexpr or meta:
            if not isinstance(node, ast.Name):
                raise ValueError(
                    f"`constexpr` and `meta` apply to a bare name, not to `{ast.unparse(node)}`"
                )
            if meta and not naming.is_meta(node.id):
                node = ast.Name(naming.make_meta(node.id), ast.Load())
            elif not naming.is_constexpr(node.id):
                node = ast.Name(naming.make_constexpr(node.id), ast.Load())
        self._node: ast.expr = node
        self._names: dict[str, Symbol]

        settings: dict[str, Any] = {}
        if isinstance(node, ast.Name):
            self._names = {node.id: self}
            if naming.is_constexpr(node.id):
                defaults = _META_DEFAULTS if naming.is_meta(node.id) else _CONSTEXPR_DEFAULTS
                settings.update(zip(_SETTINGS, defaults, strict=True))
        elif isinstance(expr, Symbol):
            self._names = expr._names
        else:
            self._names = {name.id: Symbol(name) for name in _names_in(node)}
        settings.update({key: getattr(expr, key) for key in _SETTINGS if hasattr(expr, key)})
        given = zip(_SETTINGS, (lower_bound, upper_bound, power_of_two), strict=True)
        settings.update({key: value for key, value in given if value is not None})
        vars(self).update(settings)

    @property
    def node(self) -> ast.expr:
        return self._node

    def names(self) -> set[Symbol]:
        """The named symbols that this one was built from."""
        return set(self._names.values())

    def find_and_replace(self, target: Symbol | Iterable[Symbol], replacement: Any) -> Symbol:
        """A copy with each occurrence of `target`, or of any of several, replaced."""
        targets = {str(item) for item in ((target,) if isinstance(target, Symbol) else target)}
        new = _as_symbol(replacement)

        class Replacer(ast.NodeTransformer):
            def visit(self, node: ast.AST) -> ast.AST:
                if isinstance(node, ast.expr) and ast.unparse(node) in targets:
                    return new.node
                return self.generic_visit(node)

        node = cast(ast.expr, Replacer().visit(copy.deepcopy(self._node)))
        known = self._names | new._names
        if isinstance(node, ast.Name):
            return known[node.id]
        return _compose(node, *(known[name.id] for name in _names_in(node)))

    @staticmethod
    def is_name(value: object) -> bool:
        return isinstance(value, Symbol) and isinstance(value.node, ast.Name)

    def __repr__(self) -> str:
        return ast.unparse(self._node)

    def __eq__(self, other: object) -> bool:
        node = self._node
        if isinstance(node, ast.Constant):
            if isinstance(other, Symbol):
                return isinstance(other.node, ast.Constant) and node.value == other.node.value
            return bool(node.value == other)
        if isinstance(node, ast.Name) and isinstance(other, Symbol):
            return isinstance(other.node, ast.Name) and node.id == other.node.id
        return False

    def __hash__(self) -> int:
        node = self._node
        if isinstance(node, ast.Constant):
            return hash(node.value)
        return hash(node.id) if isinstance(node, ast.Name) else id(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Symbol:
        return self

    def __neg__(self) -> Symbol:
        return _compose(ast.UnaryOp(ast.USub(), self._node), self)

    def __add__(self, other: Any) -> Symbol:
        return _binary(self, ast.Add(), other, identity=0)

    def __radd__(self, other: Any) -> Symbol:
        return self.__add__(other)

    def __sub__(self, other: Any) -> Symbol:
        return _binary(self, ast.Sub(), other, identity=0)

    def __rsub__(self, other: Any) -> Symbol:
        return -self if other == 0 else _as_symbol(other) - self

    def __mul__(self, other: Any) -> Symbol:
        return _binary(self, ast.Mult(), other, identity=1)

    def __rmul__(self, other: Any) -> Symbol:
        return self.__mul__(other)

    def __floordiv__(self, other: Any) -> Symbol:
        return _binary(self, ast.FloorDiv(), other, identity=1)

    def __rfloordiv__(self, other: Any) -> Symbol:
        return _as_symbol(other) // self

    def __mod__(self, other: Any) -> Symbol:
        return _binary(self, ast.Mod(), other)

    def __rmod__(self, other: Any) -> Symbol:
        return _as_symbol(other) % self

    def __and__(self, other: Any) -> Symbol:
        return _binary(self, ast.BitAnd(), other)

    def __rand__(self, other: Any) -> Symbol:
        return self.__and__(other)

    def __lt__(self, other: Any) -> Symbol:
        return _compare(self, ast.Lt(), other)

    def __le__(self, other: Any) -> Symbol:
        return _compare(self, ast.LtE(), other)

    def __gt__(self, other: Any) -> Symbol:
        return _compare(self, ast.Gt(), other)

    def __ge__(self, other: Any) -> Symbol:
        return _compare(self, ast.GtE(), other)

    def __getitem__(self, key: Any) -> Symbol:
        parts: list[Symbol] = []

        def convert(item: Any) -> ast.expr:
            if isinstance(item, tuple):
                return ast.Tuple([convert(part) for part in item], ast.Load())
            if isinstance(item, slice):
                bounds = (item.start, item.stop, item.step)
                return ast.Slice(*(None if bound is None else convert(bound) for bound in bounds))
            if item is None or item is Ellipsis:
                return ast.Constant(item)
            parts.append(_as_symbol(item))
            return parts[-1].node

        return _compose(ast.Subscript(self._node, convert(key), ast.Load()), self, *parts)


Amount = int | Symbol

_block_sizes = itertools.count()


def block_size(lower_bound: int | None = None, upper_bound: int | None = None) -> Symbol:
    """A new meta symbol: a block size that auto-tuning chooses."""
    name = naming.auto_generate(f"block_size_{next(_block_sizes)}")
    return Symbol(name, meta=True, lower_bound=lower_bound, upper_bound=upper_bound)


def as_amount(value: Any, role: str) -> Amount:
    """Accept any integer or Symbol. `role` says what the value is for, in case it is neither."""
    if isinstance(value, Symbol):
        if not isinstance(value.node, ast.Constant):
            return value
        value = value.node.value
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{role} must be an integer or a Symbol, not {value!r}") from None


def names_in_order(amount: Amount) -> tuple[Symbol, ...]:
    """The named symbols in order of appearance, which does not depend on how they hash."""
    return tuple(amount._names.values()) if isinstance(amount, Symbol) else ()


def spelling(amount: Amount, shapes: Mapping[str, Sequence[Amount]]) -> str:
    """An amount for a message. A size that nobody named is found in `shapes`: `x.shape[0]`."""
    places: dict[str, str] = {}
    for owner, shape in shapes.items():
        for dimension, size in enumerate(shape):
            places.setdefault(str(size), f"{owner}.shape[{dimension}]")
    generated = naming.auto_generate("")
    for symbol in names_in_order(amount):
        name = naming.remove_prefixes(str(symbol))
        if name.startswith(generated):
            name = places.get(str(symbol), name.replace(generated, ""))
        amount = _as_symbol(amount).find_and_replace(symbol, ast.Name(name, ast.Load()))
    return str(amount)


def smaller(left: Amount, right: Amount) -> Amount:
    return _extreme("min", left, right)


def larger(left: Amount, right: Amount) -> Amount:
    return _extreme("max", left, right)


def _extreme(function: str, left: Amount, right: Amount) -> Amount:
    if isinstance(left, int) and isinstance(right, int):
        return min(left, right) if function == "min" else max(left, right)
    a, b = _as_symbol(left), _as_symbol(right)
    return _compose(ast.Call(ast.Name(function, ast.Load()), [a.node, b.node], []), a, b)


def _parse(expr: Any) -> ast.expr:
    if isinstance(expr, Symbol):
        return expr.node
    if isinstance(expr, ast.expr):
        return expr
    if isinstance(expr, numbers.Real):
        return ast.Constant(int(expr) if isinstance(expr, numbers.Integral) else float(expr))
    if not isinstance(expr, str):
        raise TypeError(f"a Symbol is made from a name, an expression or a number, not {expr!r}")
    if expr.isidentifier():
        return ast.Name(expr, ast.Load())
    return ast.parse(expr.strip(), mode="eval").body


def _names_in(node: ast.expr) -> list[ast.Name]:
    functions = {id(call.func) for call in ast.walk(node) if isinstance(call, ast.Call)}
    return [x for x in ast.walk(node) if isinstance(x, ast.Name) and id(x) not in functions]


def _as_symbol(value: Any) -> Symbol:
    return value if isinstance(value, Symbol) else Symbol(value)


def _compose(node: ast.expr, *parts: Symbol) -> Symbol:
    symbol = Symbol.__new__(Symbol)
    symbol._node = node
    symbol._names = {name: leaf for part in parts for name, leaf in part._names.items()}
    return symbol


def _binary(left: Symbol, operation: ast.operator, other: Any, identity: Any = None) -> Symbol:
    right = _as_symbol(other)
    if identity is not None and right == identity:
        return left
    if isinstance(operation, ast.Add | ast.Mult) and left == identity:
        return right
    return _compose(ast.BinOp(left.node, operation, right.node), left, right)


def _compare(left: Symbol, operation: ast.cmpop, other: Any) -> Symbol:
    right = _as_symbol(other)
    return _compose(ast.Compare(left.node, [operation], [right.node]), left, right)
