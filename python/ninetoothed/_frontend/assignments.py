"""Translates assignments: to variables, to parameters, and to the items of lists."""

from __future__ import annotations

import ast
import operator
from collections.abc import Sequence

from ninetoothed._frontend import builtins, operators
from ninetoothed._frontend.expressions import ExpressionTranslator
from ninetoothed._frontend.meanings import (
    Items,
    Meaning,
    Precise,
    Static,
    Variable,
    View,
    held,
    number_in,
    settled,
)
from ninetoothed._ir.nodes import Value

_LIST_METHODS = ("append", "extend", "insert", "pop", "reverse")


class AssignmentTranslator(ExpressionTranslator):
    def declare(self, name: str, meaning: Meaning) -> Variable:
        variable = self.scope.variables[name] = Variable(name)
        self.path.meanings[variable] = meaning
        return variable

    def assign(
        self, targets: Sequence[ast.expr], node: ast.expr, is_constexpr: bool = False
    ) -> None:
        meaning = self.read(node)
        for target in targets:
            self._assign(target, meaning, is_constexpr)
            self._look_for_traps(target, node)

    def update(self, node: ast.AugAssign) -> None:
        name = operators.NAMES[type(node.op)]
        if isinstance(node.target, ast.Name):
            current, operand = self.in_order([node.target, node.value], load=True)
            place: Meaning | None = None
        else:
            place = self.evaluate(node.target)
            current, operand = self.loaded(place), self.read(node.value)
        result = operators.binary(self, name, current, operand)
        if isinstance(place, View):
            self._store(place, result)
        elif isinstance(current, Items) and current.place and isinstance(result, Items):
            self._change_list(current, result.items)
        else:
            self._assign(node.target, result)

    def bind(self, target: ast.expr, meaning: Meaning) -> None:
        """Give a loop's variables their values. A constant stays one, and nothing is stored."""
        if isinstance(target, ast.Name):
            variable = self.scope.variables.get(target.id)
            if variable is None or variable.is_parameter or variable in self.scope.borrowed:
                variable = self.declare(target.id, meaning)
            self.path.meanings[variable] = meaning
            self.traps_if_read.pop(variable, None)
        elif isinstance(target, ast.Tuple | ast.List):
            for part, item in self._unpack(target.elts, meaning):
                self.bind(part, item)
        else:
            raise self.error("a loop's variable must be a plain name")

    def comprehension(self, node: ast.ListComp | ast.GeneratorExp) -> Meaning:
        results: list[Meaning] = []

        def run(loops: Sequence[ast.comprehension]) -> None:
            if not loops:
                return results.append(self.read(node.elt))
            items, outer = (
                builtins.items_of(self, self.evaluate(loops[0].iter)),
                self.scope.variables,
            )
            own = {each.id for each in ast.walk(loops[0].target) if isinstance(each, ast.Name)}
            self.scope.variables = {name: x for name, x in outer.items() if name not in own}
            try:
                for item in items:
                    self.count_step()
                    self.bind(loops[0].target, item)
                    if all(map(self.key, loops[0].ifs)):
                        run(loops[1:])
            finally:
                self.scope.variables = outer

        run(node.generators)
        return self.new_list(results)

    def call_list_method(self, owner: Items, name: str, arguments: list[Meaning]) -> Meaning:
        if name not in _LIST_METHODS:
            raise self.error(f"in a kernel, a list has only {', '.join(_LIST_METHODS)}")
        given: list[object] = [self.loaded(each) for each in arguments]
        if name == "extend" and arguments:
            given[0] = map(self.loaded, builtins.items_of(self, arguments[0]))
        elif name in ("insert", "pop") and arguments:
            given[0] = self.constant(arguments[0], "a position in a list")
        items = list(self._items(owner))
        try:
            result: Meaning | None = getattr(items, name)(*given)
        except (IndexError, TypeError) as error:
            raise self.error(f"{type(error).__name__}: {error}") from None
        self._change_list(owner, items)
        return result or Static(None)

    def _items(self, owner: Items) -> tuple[Meaning, ...]:
        return builtins.items_of(self, self.path.current(owner))

    def _change_list(self, owner: Items, items: Sequence[Meaning]) -> None:
        if owner.place is None:
            raise self.error("only a list that the kernel made can be changed: write `list(...)`")
        if owner.place in self.merged_lists:
            raise self.error(
                "only the running kernel knows whether another variable holds this list, so it "
                "cannot be changed: copy it with `list(...)` before the branch or the loop"
            )
        self.changes_lists = True
        self.path.meanings[owner.place] = Items(tuple(items), owner.place)

    def _assign(self, target: ast.expr, meaning: Meaning, is_constexpr: bool = False) -> None:
        match target:
            case ast.Name(name):
                variable = self.scope.variables.get(name) or self.declare(name, meaning)
                if variable.is_unread_scalar:
                    raise self.error(
                        f"`{name}` is a scalar that is passed by value, so this result would be "
                        "lost: to write to a 0-dim array, `unsqueeze(0)` it in the arrangement"
                    )
                if variable.is_parameter and isinstance(view := self.path.meanings[variable], View):
                    return self._store(view, meaning)
                self._set(variable, settled(meaning) if is_constexpr else held(meaning))
            case ast.Tuple(targets) | ast.List(targets):
                for part, item in self._unpack(targets, meaning):
                    self._assign(part, item)
            case _:
                self._assign_part(target, meaning)

    def _assign_part(self, target: ast.expr, meaning: Meaning) -> None:
        whole = self.evaluate(target.value) if isinstance(target, ast.Subscript) else None
        if isinstance(target, ast.Subscript) and isinstance(whole, Items):
            items = list(whole.items)
            self.compute(operator.setitem, items, self.key(target.slice), meaning)
            return self._change_list(whole, items)
        if isinstance(target, ast.Subscript) and isinstance(whole, View):
            part = self.subscript(whole, target.slice)
            if isinstance(part, View):
                return self._store(part, meaning)
        raise self.error(
            f"`{ast.unparse(target)}` cannot be assigned: only variables and "
            "parameters can. To change part of a block, use `ntl.where`"
        )

    def _set(self, variable: Variable, meaning: Meaning) -> None:
        self.path.meanings[variable] = meaning
        self.assignments.append(variable)
        self.traps_if_read.pop(variable, None)
        if isinstance(meaning, Items) and meaning.place:
            self.path.meanings[meaning.place] = meaning
        elif isinstance(meaning, Value | Precise):
            (meaning if isinstance(meaning, Value) else meaning.value).named(variable.name)

    def _unpack(self, targets: list[ast.expr], meaning: Meaning) -> list[tuple[ast.expr, Meaning]]:
        items = list(builtins.items_of(self, meaning))
        for position, target in enumerate(targets):
            if isinstance(target, ast.Starred) and len(items) >= len(targets) - 1:
                rest = slice(position, len(items) - (len(targets) - position - 1))
                items[rest] = [self.new_list(items[rest])]
        if len(items) != len(targets):
            raise self.error(f"{len(items)} values cannot be unpacked into {len(targets)}")
        plain = (each.value if isinstance(each, ast.Starred) else each for each in targets)
        return list(zip(plain, items, strict=True))

    def _store(self, view: View, meaning: Meaning) -> None:
        if isinstance(meaning, Static | Items) and number_in(meaning) is None:
            raise self.error("only a number or a block can be stored in a parameter")
        self.parameters.write(view, self.converted(meaning, self.parameters.element_type(view)))

    def _look_for_traps(self, target: ast.expr, source: ast.expr) -> None:
        """After `target = source`."""
        if isinstance(target, ast.Tuple) and isinstance(source, ast.Tuple):
            for pair in zip(target.elts, source.elts, strict=False):
                self._look_for_traps(*pair)
        if not isinstance(target, ast.Name):
            return
        name, variable = target.id, self.scope.variables[target.id]
        if variable in self.scope.read and self.builder.origin:
            self.scope.overwritten.setdefault(variable, self.builder.origin)
        if not variable.is_parameter:
            return
        nodes, variables = list(ast.walk(source)), self.scope.variables
        arrays = {x.id for x in nodes if isinstance(x, ast.Name) and x.id in variables}
        arrays = {each for each in arrays if variables[each].is_parameter}
        knows_dtype = any(isinstance(x, ast.Attribute) and x.attr == "dtype" for x in nodes)
        if arrays == {name} and not knows_dtype and any(_is_cast_of(each, name) for each in nodes):
            self.traps_if_read[variable] = self.trap(
                f"`{name}` is a parameter, so this stores to its array, and `{name}` keeps the "
                f"array's dtype. For a converted copy, use a new name: `value = {name}.to(...)`."
            )


def _is_cast_of(node: ast.AST, name: str) -> bool:
    match node:
        case ast.Call(ast.Attribute(ast.Name(owner), "to" | "cast")) if owner == name:
            return True
        case ast.Call(ast.Attribute(_, "cast") | ast.Name("cast"), [ast.Name(first), *_]):
            return first == name
    return False
