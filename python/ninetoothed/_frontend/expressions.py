"""Translates expressions. Whatever is known at compile time is worked out here, in Python."""

from __future__ import annotations

import abc
import ast
import difflib
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from ninetoothed._dtypes import DataType, find_data_type
from ninetoothed._errors import Origin
from ninetoothed._frontend import library
from ninetoothed._frontend.body import Index, SizeQuery, may_store
from ninetoothed._frontend.builder import MAX_STEPS, Builder
from ninetoothed._frontend.function import MISSING
from ninetoothed._frontend.parameters import Parameters
from ninetoothed._frontend.scope import Scope
from ninetoothed._frontend.values import (
    Code,
    Extent,
    Items,
    Level,
    Method,
    Static,
    Value,
    View,
    from_python,
    is_constexpr,
    is_static,
    known_integer,
    literal,
    settled,
    to_python,
)
from ninetoothed._symbolic.symbol import Symbol

T = TypeVar("T")

_OPERATORS: dict[type[ast.AST], tuple[str, Callable[..., Any]]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv),
    ast.FloorDiv: ("//", operator.floordiv),
    ast.Mod: ("%", operator.mod),
    ast.Pow: ("**", operator.pow),
    ast.LShift: ("<<", operator.lshift),
    ast.RShift: (">>", operator.rshift),
    ast.BitAnd: ("&", operator.and_),
    ast.BitOr: ("|", operator.or_),
    ast.BitXor: ("^", operator.xor),
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
    ast.Is: ("is", operator.is_),
    ast.IsNot: ("is not", operator.is_not),
    ast.In: ("in", lambda item, items: item in items),
    ast.NotIn: ("not in", lambda item, items: item not in items),
    ast.USub: ("-", operator.neg),
    ast.UAdd: ("+", operator.pos),
    ast.Invert: ("~", operator.invert),
    ast.Not: ("not ", operator.not_),
}
_BY_VALUE: dict[type[ast.AST], type[ast.AST]] = {ast.Is: ast.Eq, ast.IsNot: ast.NotEq}
_LARGEST_UNROLLED_POWER = 8


class ExpressionTranslator(abc.ABC):
    builder: Builder
    parameters: Parameters
    scope: Scope

    @abc.abstractmethod
    def call(self, node: ast.Call) -> Value: ...

    @abc.abstractmethod
    def comprehension(self, node: ast.ListComp | ast.GeneratorExp) -> Value: ...

    @abc.abstractmethod
    def function_name(self, function: Any) -> str | None:
        """The name of a user's function as a Triton function, which is defined if need be."""

    def evaluate(self, node: ast.expr) -> Value:
        outer = self.builder.origin
        self.builder.origin = Origin(self.scope.function.file, node.lineno)
        value = self._evaluate(node)
        self.builder.origin = outer
        return value

    def operand(self, node: ast.expr) -> Value:
        """Evaluate, and load at once, so that memory is read in the order of the source."""
        return self.loaded(self.evaluate(node))

    def loaded(self, value: Value) -> Value:
        if isinstance(value, Items):
            return Items(tuple(map(self.loaded, value.items)))
        return self.parameters.load(value) if isinstance(value, View) else value

    def code(self, value: Value) -> Code:
        match value:
            case Code():
                return value
            case View():
                return self.parameters.load(value)
            case Items(items):
                texts = "".join(f"{self.code(item).text}, " for item in items)
                return Code(f"({texts.rstrip()})", is_constexpr(value))
            case Extent(size, of_source):
                name = self.builder.names.fresh("size")
                self.builder.statements.append(
                    SizeQuery(self.builder.origin, name, size, of_source)
                )
                return Code(name, known=None if of_source else size)
            case Static(constant):
                text = literal(constant) or library.spelling(value) or self.function_name(constant)
                if text is None:
                    raise self.builder.error(
                        f"a kernel cannot use a value of type `{type(constant).__name__}`: pass "
                        "arrays as parameters, and keep constants to numbers, strings and dtypes"
                    )
                return Code(text, is_constexpr=True)
            case Level():
                raise self.builder.error(
                    "this `.dtype` is a deeper level, not an element type: add another `.dtype`"
                )
        raise self.builder.error("this method must be called: add `()`")

    def compute(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Value:
        """Run Python on compile-time values. Whatever it raises is the user's mistake."""
        try:
            result = function(*arguments, **keywords)
            if is_lazy := isinstance(result, zip | enumerate | reversed | range):
                result = tuple(itertools.islice(result, MAX_STEPS + 1))
        except Exception as error:
            raise self.builder.error(f"{type(error).__name__}: {error}") from None
        if is_lazy and len(result) > MAX_STEPS:
            raise self.builder.too_long()
        return self.wrap(result)

    def wrap(self, value: Any, path: str | None = None) -> Value:
        if isinstance(value, Symbol):
            return self.parameters.amount(None, value, of_source=True)
        if type(value) in (tuple, list):
            return Items(tuple(map(self.wrap, value)))
        return from_python(value, path)

    def in_order(self, operands: Iterator[T]) -> list[T | Code]:
        """Take operands as they are evaluated, and load a parameter before a later one stores."""
        statements = self.builder.statements
        placed = [(operand, len(statements)) for operand in operands]
        result: list[T | Code] = [operand for operand, _ in placed]
        for position, (operand, end) in reversed(list(enumerate(placed))):
            if not isinstance(operand, View) or not self.parameters.is_block(operand):
                continue
            if may_store(statements[end:]):
                with self.builder.nested() as load:
                    result[position] = self.parameters.load(operand)
                statements[end:end] = load
        return result

    def elements(self, nodes: Iterable[ast.expr]) -> tuple[Value, ...]:
        return tuple(self.in_order(self._unpacked(nodes)))

    def _unpacked(self, nodes: Iterable[ast.expr]) -> Iterator[Value]:
        for node in nodes:
            if not isinstance(node, ast.Starred):
                yield self.evaluate(node)
            elif isinstance(starred := self.evaluate(node.value), Items):
                yield from starred.items
            else:
                raise self.builder.error("`*` needs a tuple whose length is known: list its items")

    def binary(self, operation: ast.AST, left: Value, right: Value) -> Value:
        kind = type(operation)
        if kind is ast.MatMult:
            raise self.builder.error("`@` is not supported: write `ntl.dot(a, b)`")
        if any(isinstance(x, Static) and isinstance(x.value, DataType) for x in (left, right)):
            kind = _BY_VALUE.get(kind, kind)
            left, right = (_as_data_type(x) for x in (left, right))
        symbol, function = _OPERATORS[kind]
        if is_static(left) and is_static(right):
            return self.compute(function, to_python(left), to_python(right))
        if isinstance(left, Items) and isinstance(right, Items) and kind is ast.Add:
            return Items(left.items + right.items)
        if isinstance(right, Items) and kind in (ast.In, ast.NotIn):
            tests = [self.binary(ast.Eq(), left, item) for item in right.items]
            found = self._join("or", tests) if tests else Static(False)
            return found if kind is ast.In else self._unary(ast.Not(), found)
        a, b = self.code(left), self.code(right)
        constant = a.is_constexpr and b.is_constexpr
        if kind is ast.Pow and not constant:
            return self._power(a, right, b)
        known = None
        match settled(left), settled(right):
            # Only where Python and 32-bit arithmetic on a device are sure to agree.
            case Static(int(x)), Static(int(y)) if x >= 0 and 0 < y < 2**31 and symbol != "<<":
                result = function(x, y)
                known = result if isinstance(result, int) and abs(result) < 2**31 else None
        return Code(f"({a.text} {symbol} {b.text})", constant or symbol.startswith("is"), known)

    def subscript(self, owner: Value, key: ast.expr) -> Value:
        if isinstance(owner, View):
            return self._subscript_view(owner, key)
        if isinstance(owner, Items | Static):
            index = self._static_key(key)
            if isinstance(owner, Static):
                return self.compute(operator.getitem, owner.value, index)
            position = self.compute(operator.getitem, range(len(owner.items)), index)
            if isinstance(position, Items):
                return Items(tuple(owner.items[i] for i in to_python(position)))
            return owner.items[int(to_python(position))]
        code = self.code(owner)
        parts = key.elts if isinstance(key, ast.Tuple) else [key]
        return Code(f"{code.text}[{', '.join(map(self._key_text, parts))}]", code.is_constexpr)

    def condition(self, node: ast.expr) -> bool | Code:
        value = self.operand(node)
        if is_static(known := settled(value)):
            return bool(to_python(self.compute(bool, to_python(known))))
        return self.code(value)

    def _evaluate(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(constant):
                return Static(constant)
            case ast.Name(name):
                return self._name(name)
            case ast.Tuple(elements) | ast.List(elements):
                return Items(self.elements(elements))
            case ast.Attribute(owner, name):
                return self._attribute(self.evaluate(owner), name)
            case ast.Subscript(owner, key):
                return self.subscript(self.evaluate(owner), key)
            case ast.BinOp(left, operation, right):
                return self.binary(operation, self.operand(left), self.operand(right))
            case ast.UnaryOp(operation, operand):
                return self._unary(operation, self.operand(operand))
            case ast.Compare(first, operations, others):
                values = [self.operand(part) for part in (first, *others)]
                return self._join("and", map(self.binary, operations, values, values[1:]))
            case ast.BoolOp(operation, operands):
                word = "and" if isinstance(operation, ast.And) else "or"
                return self._join(word, (known_integer(self.operand(x)) for x in operands))
            case ast.IfExp():
                return self._choose(node)
            case ast.Call():
                return self.call(node)
            case ast.ListComp() | ast.GeneratorExp():
                return self.comprehension(node)
            case ast.JoinedStr(parts):
                return Static("".join(str(self._static_key(part)) for part in parts))
            case ast.FormattedValue(inner):
                return self.evaluate(inner)
        raise self.builder.error(
            f"`{ast.unparse(node)}` is not supported in a kernel: "
            "write it with variables, operators and calls"
        )

    def _name(self, name: str) -> Value:
        function = self.scope.function
        variable = self.scope.variables.get(name)
        if variable is not None and variable.value is not None:
            return variable.value
        if variable is not None or function.is_local(name):
            raise self.builder.error(
                f"`{name}` has no value here: assign it before any run-time branch or loop, and "
                "do not reuse its name for a loop's variable"
            )
        value = function.lookup(name)
        if value is MISSING:
            hint = _suggest(name, [*self.scope.variables, *function.python.__globals__])
            raise self.builder.error(f"`{name}` is not defined: {hint or 'define or import it'}")
        return self.wrap(value)

    def _attribute(self, owner: Value, name: str) -> Value:
        if isinstance(owner, View | Level):
            if (value := self.parameters.attribute(owner, name)) is not None:
                return value
        elif isinstance(owner, Static):
            target = owner.value
            if isinstance(target, int | float) and name == "to":
                return Method(owner, name)
            if isinstance(target, DataType):
                target = library.triton_data_type(target)
            if not hasattr(target, name):
                hint = _suggest(name, dir(target)) or "check the spelling"
                described = getattr(target, "__name__", None) or repr(target)
                raise self.builder.error(f"`{described}` has no attribute `{name}`: {hint}")
            attribute = getattr(target, name)
            return self.wrap(attribute, library.attribute_spelling(owner, name, attribute))
        code = self.code(owner)
        constant = code.is_constexpr or name in ("shape", "dtype", "type", "numel")
        if name == "ndim":
            return Code(f"len({code.text}.shape)", is_constexpr=True)
        return Code(f"{code.text}.{name}", constant)

    def _subscript_view(self, view: View, key: ast.expr) -> Value:
        subscripts: list[int | Index | None] = []
        reshape: list[str] = []
        follows_index = False
        if isinstance(key, ast.Constant) and key.value is Ellipsis:
            return view
        for node in key.elts if isinstance(key, ast.Tuple) else [key]:
            if isinstance(node, ast.Slice):
                if node.lower or node.upper or node.step:
                    raise self.builder.error(
                        "a block cannot be sliced: slice the tensor in the arrangement, "
                        "or subscript it with `ntl.arange`"
                    )
                subscripts.append(None)
                reshape.append(":")
                continue
            values = self.elements([node])
            for value in values[0].items if values and isinstance(values[0], Items) else values:
                if value == Static(None):
                    reshape.append("None")
                    follows_index |= any(isinstance(x, Index) for x in subscripts)
                else:
                    subscripts.append(self._index(value))
        if "None" not in reshape:
            return self.parameters.subscript(view, subscripts)
        if any(subscript is not None for subscript in subscripts):
            view = self.parameters.subscript(view, subscripts)
        loaded = self.parameters.load(view).text
        if follows_index:
            self.builder.require(
                f"{loaded}.numel == {self.parameters.lane_count(view)}",
                "`None` cannot follow a block of indices: add the axis after, as in x[i][:, None]",
            )
        return Code(f"{loaded}[{', '.join(reshape)}]")

    def _index(self, value: Value) -> int | Index:
        match settled(value):
            case Static(int(position)):
                return int(position)
            case Static(other):
                raise self.builder.error(f"a subscript must be an integer, not {other!r}")
        code = self.code(value)
        if code.below is not None:
            return Index(code.text, code.below)
        index = self.builder.keep(Code(code.text), "index")
        self.builder.require(
            f"{index.text}.dtype.is_int()",
            "a subscript must be an integer: convert it with `.to(ntl.int32)`, or divide with `//`",
        )
        self.builder.require(
            f"not {index.text}.dtype.is_bool()",
            "a condition cannot be a subscript: to choose element by element, use `ntl.where`",
        )
        return Index(index.text)

    def _static_key(self, key: ast.expr) -> Any:
        if isinstance(key, ast.Slice):
            return slice(*(x and self._static_key(x) for x in (key.lower, key.upper, key.step)))
        value = settled(self.evaluate(key))
        if not is_static(value):
            raise self.builder.error(
                f"`{ast.unparse(key)}` must be known at compile time here: use a constant"
            )
        return to_python(value)

    def _key_text(self, key: ast.expr) -> str:
        if isinstance(key, ast.Slice):
            bounds = (key.lower, key.upper, key.step) if key.step else (key.lower, key.upper)
            return ":".join(self._key_text(bound) if bound else "" for bound in bounds)
        return self.code(settled(self.evaluate(key))).text

    def _unary(self, operation: ast.unaryop, value: Value) -> Value:
        symbol, function = _OPERATORS[type(operation)]
        if is_static(value):
            return self.compute(function, to_python(value))
        code = self.code(value)
        if isinstance(operation, ast.UAdd):
            return code
        known = function(code.known) if symbol != "~" and isinstance(code.known, int) else None
        # In a function of Triton's own, an argument may be a constant that we do not know of.
        if symbol == "not " and not code.is_constexpr and self.scope.is_inlined:
            return Code(f"{library.negation(self.builder)}({code.text})", known=known)
        return Code(f"({symbol}{code.text})", code.is_constexpr, known)

    def _join(self, word: str, operands: Iterable[Value]) -> Value:
        """`and` or `or`. A compile-time operand that settles it hides the later ones."""
        remaining: list[Value] = []
        value: Value = Static(word == "and")
        start = len(self.builder.statements)
        for value in operands:
            if remaining and may_store(self.builder.statements[start:]):
                raise self.builder.error(
                    f"`{word}` works element by element, so it cannot skip this store: use an `if`"
                )
            start = len(self.builder.statements)
            if not is_static(value):
                remaining.append(value)
            elif bool(to_python(value)) == (word == "or"):
                break
        if not remaining:
            return value
        if is_static(value):
            constant = to_python(value)
            is_default = bool(constant) and constant is not True
            if is_default and all(map(is_constexpr, remaining)):
                remaining.append(value)
            elif bool(constant) == (word == "or"):
                self._require_conditions(remaining if is_default else ())
                return Static(word == "or")
        if len(remaining) == 1 and (word == "or" or remaining[0] is value):
            return remaining[0]
        codes = [self.code(value) for value in remaining]
        if all(code.is_constexpr for code in codes):
            return Code(f"({f' {word} '.join(code.text for code in codes)})", is_constexpr=True)
        # Triton has deprecated the words for blocks.
        symbol = " & " if word == "and" else " | "
        return Code(f"({symbol.join(f'({code.text} != 0)' for code in codes)})")

    def _require_conditions(self, values: Iterable[Value]) -> None:
        """`count or 1` means a default in Python, and would be just true here."""
        for code in (self.code(value) for value in values if not is_constexpr(value)):
            self.builder.require(
                f"{self.builder.keep(code).text}.dtype.is_bool()",
                "`or` gives true or false here: for a default, write `ntl.where(x != 0, x, 1)`",
            )

    def _choose(self, node: ast.IfExp) -> Value:
        test = self.condition(node.test)
        if isinstance(test, bool):
            return self.evaluate(node.body if test else node.orelse)
        branches = []
        for branch in (node.body, node.orelse):
            before = self.scope.save()
            with self.builder.nested() as statements:
                branches.append((statements, self.code(self.evaluate(branch))))
            self.scope.merge(before)
        (first, a), (second, b) = branches
        if not first and not second:
            constant = test.is_constexpr and a.is_constexpr and b.is_constexpr
            return Code(f"({a.text} if {test.text} else {b.text})", constant)
        name = self.builder.names.fresh("chosen")
        for header, (statements, code) in zip((f"if {test.text}", "else"), branches, strict=True):
            with self.builder.nested() as last:
                self.builder.line(f"{name} = {code.text}")
            self.builder.suite(header, statements + last)
        return Code(name)

    def _power(self, base: Code, exponent: Value, exponent_code: Code) -> Code:
        match known_integer(exponent):
            case Static(int(count)) if (
                1 <= count <= _LARGEST_UNROLLED_POWER and not base.is_constexpr
            ):
                # A variable widens a 16-bit float whether or not its value is known.
                if not is_static(exponent):
                    base = Code(f"{library.widen(self.builder)}({base.text})")
                return Code(f"({' * '.join([self.builder.keep(base).text] * count)})")
        return Code(f"{library.power(self.builder)}({base.text}, {exponent_code.text})")


def _as_data_type(value: Value) -> Value:
    if isinstance(value, Items):
        return Items(tuple(map(_as_data_type, value.items)))
    return (
        Static(find_data_type(value.value) or value.value) if isinstance(value, Static) else value
    )


def _suggest(name: str, candidates: Sequence[str]) -> str | None:
    matches = difflib.get_close_matches(name, candidates, n=1)
    return f"did you mean `{matches[0]}`?" if matches else None
