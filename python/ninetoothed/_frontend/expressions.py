"""Translates expressions, in the order in which Python would evaluate them."""

from __future__ import annotations

import abc
import ast
import difflib
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ninetoothed._dtypes import DataType
from ninetoothed._errors import Origin
from ninetoothed._frontend import builtins, library, operators, subscripts, triton_objects
from ninetoothed._frontend.context import Context
from ninetoothed._frontend.function import MISSING
from ninetoothed._frontend.meanings import (
    Held,
    Items,
    Level,
    Meaning,
    Method,
    Precise,
    Static,
    Unknown,
    Variable,
    View,
    held,
    number_in,
    settled,
)
from ninetoothed._ir import table
from ninetoothed._ir.nodes import Value
from ninetoothed._ir.rules import shape_of
from ninetoothed._ir.types import BOOL


@dataclass
class _Operand:
    node: ast.expr
    meaning: Meaning
    start: int
    end: int
    """Where its operations lie in the open block."""
    assignments: int
    """How many had been made before it."""


class ExpressionTranslator(Context):
    @abc.abstractmethod
    def call(self, node: ast.Call) -> Meaning: ...

    @abc.abstractmethod
    def comprehension(self, node: ast.ListComp | ast.GeneratorExp) -> Meaning: ...

    def evaluate(self, node: ast.expr, *, is_used: bool = True) -> Meaning:
        outer = self.builder.origin
        self.builder.origin = Origin(self.scope.function.file, node.lineno)
        meaning = self._evaluate(node)
        meaning = self.path.current(meaning) if self.changes_lists else meaning
        if isinstance(meaning, Unknown) and is_used:
            raise self.needs_constant(meaning.reason)
        self.builder.origin = outer
        return meaning

    def read(self, node: ast.expr) -> Meaning:
        """Evaluate, and load at once, so that memory is read in the order of the source."""
        return self.loaded(self.evaluate(node))

    def condition(self, node: ast.expr) -> bool | Value:
        """The test of an `if` or a `while`: a bool if it is known, and otherwise a scalar."""
        test = operators.truth(self, self.as_truth(node))
        if isinstance(test, bool) or not test.shape:
            return test
        if not test.is_single:
            raise self.error(
                "a condition must be a scalar. To choose element by element, use `ntl.where`"
            )
        return self.builder.call("item", test)

    def new_list(self, items: Iterable[Meaning]) -> Items:
        made = Items(tuple(items), Variable("item", "this list"))
        assert made.place is not None
        self.path.meanings[made.place] = made
        return made

    def in_order(self, nodes: Sequence[ast.expr], *, load: bool = False) -> list[Meaning]:
        """Evaluate operands. Without `load`, a parameter is only read if a later operand stores."""
        operands: list[_Operand] = []
        for node in nodes:
            self._add_operand(operands, node, self.read if load else self.evaluate)
        for operand in reversed(operands[:-1]):
            if isinstance(operand.meaning, View) and self.has_effect(table.WRITES, operand.end):
                operand.meaning = self.read_at(operand.end, operand.meaning)
        return [operand.meaning for operand in operands]

    def read_at(self, position: int, view: View) -> Meaning:
        """Read a parameter at an earlier position in the open block."""
        with self.builder.inside() as block:
            meaning = self.loaded(view)
        self.operations[position:position] = block.operations
        return meaning

    def elements(self, nodes: Sequence[ast.expr]) -> list[Meaning]:
        """Operands, of which those with a `*` are unpacked."""
        meanings = self.in_order([x.value if isinstance(x, ast.Starred) else x for x in nodes])
        return [
            item
            for node, each in zip(nodes, meanings, strict=True)
            for item in (builtins.items_of(self, each) if isinstance(node, ast.Starred) else [each])
        ]

    def _add_operand(
        self, operands: list[_Operand], node: ast.expr, evaluate: Callable[[ast.expr], Meaning]
    ) -> None:
        start, count = len(self.operations), len(self.assignments)
        operands.append(_Operand(node, evaluate(node), start, len(self.operations), count))
        # A helper that assigns to its caller's variable changes it for the whole expression, as
        # in `v + f(v)`. So what was computed from the variable is computed again.
        if not (changed := self._names_assigned(count)):
            return
        for earlier, following in itertools.pairwise(operands):
            names = {each.id for each in ast.walk(earlier.node) if isinstance(each, ast.Name)}
            has_effects = self._names_assigned(earlier.assignments, following.assignments) or (
                self.has_effect(table.WRITES, earlier.start)
                and any(self.has_effect(x, earlier.start, earlier.end) for x in table.Effect)
            )
            if names & changed and not has_effects:
                earlier.meaning = evaluate(earlier.node)

    def _names_assigned(self, start: int, end: int | None = None) -> set[str]:
        assigned = self.assignments[start:end]
        return (
            {name for name, x in self.scope.variables.items() if x in assigned}
            if assigned
            else set()
        )

    def _evaluate(self, node: ast.expr) -> Meaning:
        match node:
            case ast.Constant(constant):
                return Static(constant)
            case ast.Name(name):
                return self._name(name)
            case ast.Tuple(elements):
                return Items(tuple(self.elements(elements)))
            case ast.List(elements):
                return self.new_list(self.elements(elements))
            case ast.Attribute(owner, name):
                return self._attribute(self.evaluate(owner), name)
            case ast.Subscript(owner, key):
                return self.subscript(self.evaluate(owner), key)
            case ast.BinOp():
                return self._arithmetic(node)
            case ast.UnaryOp(operation, operand):
                meaning = (
                    self.as_truth(operand) if isinstance(operation, ast.Not) else self.read(operand)
                )
                return operators.unary(self, operators.NAMES[type(operation)], meaning)
            case ast.Compare():
                return self._compare(node)
            case ast.BoolOp():
                return self._join_operands(node, self.read, is_condition=False)
            case ast.IfExp(test, body, otherwise):
                if isinstance(known := self.condition(test), bool):
                    return self.evaluate(body if known else otherwise)
                return self.choose(known, lambda: self.read(body), lambda: self.read(otherwise))
            case ast.Call():
                return self.call(node)
            case ast.ListComp() | ast.GeneratorExp():
                return self.comprehension(node)
            case ast.JoinedStr(parts):
                texts = (self.constant(self.evaluate(x), f"`{ast.unparse(x)}`") for x in parts)
                return Static("".join(map(str, texts)))
            case ast.FormattedValue(inner, _, None):
                return self.evaluate(inner)
            case ast.FormattedValue(inner, _, ast.expr() as specification):
                return self.compute(format, self.key(inner), self.key(specification))
        raise self.error(
            f"`{ast.unparse(node)}` is not supported in a kernel: "
            "write it with variables, operators and calls"
        )

    def _name(self, name: str) -> Meaning:
        function, variable = self.scope.function, self.scope.variables.get(name)
        if variable is not None and variable in self.path.meanings:
            self.scope.read.add(variable)
            if variable in self.traps_if_read:
                self.traps[self.traps_if_read[variable]] = None
            return self.path.meanings[variable]
        if variable is not None or function.is_local(name):
            raise self.needs_constant(
                f"`{name}` has no value here: assign it before any run-time branch or loop, and "
                "do not reuse its name for a loop's variable"
            )
        value = function.lookup(name)
        if value is MISSING:
            hint = _suggest(name, [*self.scope.variables, *function.python.__globals__])
            raise self.error(f"`{name}` is not defined: {hint or 'define or import it'}")
        return self.wrap(value)

    def _attribute(self, owner: Meaning, name: str) -> Meaning:
        if isinstance(owner, View | Level) and (found := self.parameters.attribute(owner, name)):
            return found
        if isinstance(owner, Items):
            return Method(owner, name)
        if not isinstance(owner, Static) or (number_in(owner) is not None and name == "to"):
            return library.attribute(self, owner, name)
        target = owner.value
        target = triton_objects.as_triton(target) if isinstance(target, DataType) else target
        attribute = self.kernel.snapshot.attribute(target, name)
        if attribute is MISSING and name == "value":  # That of a `tl.constexpr`, which we unwrap.
            return owner
        if attribute is MISSING:
            hint = _suggest(name, dir(target)) or "check the spelling"
            described = getattr(target, "__name__", None) or repr(target)
            raise self.error(f"`{described}` has no attribute `{name}`: {hint}")
        return self.wrap(attribute, triton_objects.attribute_spelling(owner, name, attribute))

    def key(self, node: ast.expr) -> Any:
        """The subscript of a sequence or a dict."""
        if isinstance(node, ast.Slice):
            return slice(*(part and self.key(part) for part in (node.lower, node.upper, node.step)))
        return self.constant(self.evaluate(node), f"`{ast.unparse(node)}`")

    def subscript(self, owner: Meaning, key: ast.expr) -> Meaning:
        if isinstance(owner, Static):
            return self.compute(operator.getitem, owner.value, self.key(key))
        if isinstance(owner, Items):
            places = self.compute(operator.getitem, range(len(owner.items)), self.key(key))
            chosen = [
                owner.items[int(number_in(x) or 0)] for x in getattr(places, "items", [places])
            ]
            if not isinstance(places, Items):
                return chosen[0]
            return self.new_list(chosen) if owner.place else Items(tuple(chosen))
        parts: list[Meaning] = []
        for node in key.elts if isinstance(key, ast.Tuple) else [key]:
            if not isinstance(node, ast.Slice):
                for each in map(self.loaded, self.elements([node])):
                    parts += each.items if isinstance(each, Items) else [each]
            elif node.lower or node.upper or node.step:
                raise self.error(
                    "a block cannot be sliced: slice the tensor in the arrangement, "
                    "or subscript it with `ntl.arange`"
                )
            else:
                parts.append(subscripts.WHOLE)
            if isinstance(owner, View) and _is_negative_literal(node):
                self.warn(
                    "A negative subscript does not count from the end. It is out of range, so it "
                    "reads as `other` and is never written. For the last, write "
                    "`x[x.shape[0] - 1]`."
                )
        return subscripts.subscript(self, owner, parts)

    def _arithmetic(self, node: ast.BinOp) -> Meaning:
        """In a loop, since a long sum is a very deep tree."""
        chain = [node]
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        operands: list[_Operand] = []
        self._add_operand(operands, chain[-1].left, self.read)
        for link in reversed(chain):
            self._add_operand(operands, link.right, self.read)
            left, right = operands[0], operands.pop()
            name = operators.NAMES[type(link.op)]
            result = operators.binary(self, name, left.meaning, right.meaning)
            has_list = any(isinstance(x.meaning, Items) and x.meaning.place for x in (left, right))
            left.meaning = (
                self.new_list(result.items) if has_list and isinstance(result, Items) else result
            )
            left.node, left.end = link, len(self.operations)
        return operands[0].meaning

    def _compare(self, node: ast.Compare) -> Meaning:
        values = self.in_order([node.left, node.comparators[0]], load=True)

        def test(position: int) -> Meaning:
            if position:
                values[position + 1 :] = [self.read(node.comparators[position])]
            name = operators.NAMES[type(node.ops[position])]
            return operators.binary(self, name, *values[position : position + 2])

        return self._join("and", [functools.partial(test, i) for i in range(len(node.ops))], False)

    def as_truth(self, node: ast.expr) -> Meaning:
        """Evaluate where only truth matters."""
        if isinstance(node, ast.BoolOp):
            return self._join_operands(node, self.as_truth, is_condition=True)
        return self.read(node)

    def _join_operands(
        self, node: ast.BoolOp, evaluate: Callable[[ast.expr], Meaning], is_condition: bool
    ) -> Meaning:
        word = "and" if isinstance(node.op, ast.And) else "or"
        return self._join(word, [functools.partial(evaluate, x) for x in node.values], is_condition)

    def _join(
        self, word: str, operands: Sequence[Callable[[], Meaning]], is_condition: bool
    ) -> Meaning:
        """`and` or `or`. Run-time operands are all evaluated, unless that would show."""
        unknown: list[Meaning] = []
        for position, operand in enumerate(operands):
            mark, count = self.mark() if unknown else None, len(self.assignments)
            last = operand()
            if mark and (
                self.has_effect(table.WRITES, mark.position) or self._names_assigned(count)
            ):
                self.rewind(mark)
                return self._short_circuit(word, unknown, operands[position:])
            if not isinstance(last, Static | Held | Items):
                unknown.append(last)
            elif operators.truth(self, last) is (word == "or"):
                break
        if not unknown:
            return last if len(operands) == 1 else settled(last)
        if last is not unknown[-1] and operators.truth(self, last) is (word == "or"):
            is_default = word == "or" and number_in(last) is not True and not is_condition
            if is_default and any(self.value(each).dtype != BOOL for each in unknown):
                raise self.error(
                    "`or` gives true or false here: for a default, write `ntl.where(x != 0, x, 1)`"
                )
            # The answer is known, but a block still has it in each lane, as a `sum` would show.
            shape = shape_of(*(x.value if isinstance(x, Precise) else x for x in unknown))
            if math.prod(shape) > 1 and not is_condition:
                return self.builder.constant(word == "or", BOOL, shape)
            return Static(word == "or")
        if len(unknown) == 1 and (word == "or" or last is unknown[0]):
            return unknown[0]
        return operators.join(self, word, unknown)

    def _short_circuit(
        self, word: str, earlier: list[Meaning], rest: Sequence[Callable[[], Meaning]]
    ) -> Meaning:
        so_far = self.value(operators.join(self, word, earlier))
        if so_far.shape:
            raise self.error(
                f"`{word}` works element by element, so it cannot skip this store: use an `if`"
            )
        sides = (
            lambda: held(Static(word == "or")),
            lambda: held(operators.join(self, word, [self._join(word, rest, True)])),
        )
        return self.choose(so_far, *(sides if word == "or" else sides[::-1]))


def _is_negative_literal(node: ast.expr) -> bool:
    match node:
        case ast.UnaryOp(ast.USub(), ast.Constant(int(size))):
            return size > 0
    return False


def _suggest(name: str, candidates: Sequence[str]) -> str | None:
    matches = difflib.get_close_matches(name, candidates, n=1)
    return f"did you mean `{matches[0]}`?" if matches else None
