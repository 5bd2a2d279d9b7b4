"""Translates statements: assignments, stores, branches, loops and returns."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import replace

from ninetoothed._dtypes import DataType
from ninetoothed._errors import Origin
from ninetoothed._frontend import library
from ninetoothed._frontend.body import Statement
from ninetoothed._frontend.expressions import ExpressionTranslator
from ninetoothed._frontend.scope import Variable, contains_return, loop_variables
from ninetoothed._frontend.values import (
    Code,
    Extent,
    Items,
    Static,
    Value,
    View,
    is_static,
    known_integer,
    literal,
    settled,
    typed_literal,
)
from ninetoothed._symbolic.expression import Expression, constant

_CURES: dict[type[ast.stmt], str] = {
    ast.Break: "put the condition in a `while`",
    ast.Continue: "put the rest of the loop's body under an `if`",
    ast.FunctionDef: "define the function outside the application",
    ast.Import: "import at the top of the file",
    ast.ImportFrom: "import at the top of the file",
    ast.Raise: "use `assert` or `ntl.static_assert`",
}


class StatementTranslator(ExpressionTranslator):
    def run(self, statements: Sequence[ast.stmt]) -> None:
        """Translate statements, up to the first `return` that is sure to be reached."""
        for position, node in enumerate(statements):
            self.builder.origin = Origin(self.scope.function.file, node.lineno)
            self.builder.count_step()
            if isinstance(node, ast.Return):
                return self._return(node)
            if isinstance(node, ast.If) and self.scope.is_inlined and contains_return([node]):
                return self._if_with_return(node, statements[position + 1 :])
            self._statement(node)

    def declare(self, name: str, value: Value | None = None) -> Variable:
        variable = self.scope.variables[name] = Variable(self.builder.names.fresh(name), value)
        return variable

    def frozen(self, value: Value, wish: str = "value") -> Value:
        """The value as it is now, whatever is assigned or stored afterwards."""
        if isinstance(value, Items):
            return Items(tuple(self.frozen(item, wish) for item in value.items))
        if isinstance(value, View) and self.parameters.is_block(value):
            return self.parameters.load(value)
        return self.builder.keep(value, wish) if isinstance(value, Code) else value

    def comprehension(self, node: ast.ListComp | ast.GeneratorExp) -> Value:
        loop, *others = node.generators
        iterable = self.evaluate(loop.iter)
        if others or not isinstance(iterable, Items):
            raise self.builder.error(
                "a comprehension needs one `for` over a compile-time sequence: write a loop"
            )
        outer = self.scope.variables
        results = []
        for item in iterable.items:
            self.builder.count_step()
            self.scope.variables = dict(outer)
            self._bind(loop.target, item)
            if all(self._static_key(test) for test in loop.ifs):
                results.append(self.operand(node.elt))
        self.scope.variables = outer
        return Items(tuple(results))

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Pass() | ast.AnnAssign(value=None):
                pass
            case ast.Expr(expression):
                self._discard(self.evaluate(expression))
            case ast.Assign(targets, expression):
                value = self.evaluate(expression)
                if len(targets) > 1 or isinstance(targets[0], ast.Tuple | ast.List):
                    value = self.frozen(value)
                for target in targets:
                    self._assign(target, value)
            case ast.AnnAssign(target, annotation, ast.expr() as expression):
                is_constexpr = "constexpr" in ast.unparse(annotation)
                self._assign(target, self.evaluate(expression), is_constexpr)
            case ast.AugAssign(target, operation, expression):
                current = self.evaluate(target)
                result = self.binary(operation, self.loaded(current), self.operand(expression))
                if isinstance(current, View):
                    self._store(current, result)
                else:
                    self._assign(target, result)
            case ast.If():
                self._if(node)
            case ast.For(orelse=[]):
                self._for(node)
            case ast.While(orelse=[]):
                self._while(node)
            case ast.Assert(test, message):
                self._assert(test, self._static_key(message) if message else ast.unparse(test))
            case _:
                word = ast.unparse(node).split()[0].rstrip(":")
                word += " ... else" if isinstance(node, ast.For | ast.While) else ""
                cure = _CURES.get(type(node), "use assignments, `if`, `for` and `while`")
                raise self.builder.error(f"`{word}` is not supported in a kernel: {cure}")

    def _discard(self, value: Value) -> None:
        """Keep only the effects of an expression."""
        if isinstance(value, Items):
            for item in value.items:
                self._discard(item)
        elif isinstance(value, Code) and not value.text.isidentifier():
            self.builder.line(value.text)

    def _assign(self, target: ast.expr, value: Value, is_constexpr: bool = False) -> None:
        match target:
            case ast.Name(name):
                variable = self.scope.variables.get(name) or self.declare(name)
                if variable.is_unread_scalar:
                    raise self.builder.error(
                        f"`{name}` is a scalar that is passed by value, so this result would be "
                        "lost: to write to a 0-dim array, `unsqueeze(0)` it in the arrangement"
                    )
                if variable.is_parameter and isinstance(variable.value, View):
                    self._store(variable.value, value)
                else:
                    self._set(variable, value, is_constexpr)
            case ast.Tuple(targets) | ast.List(targets):
                for part, item in zip(targets, self._unpack(value, len(targets)), strict=True):
                    self._assign(part, item)
            case _:
                value = self.loaded(value)
                view = self.evaluate(target) if isinstance(target, ast.Subscript) else None
                if not isinstance(view, View):
                    raise self.builder.error(
                        f"`{ast.unparse(target)}` cannot be assigned: only variables and "
                        "parameters can. To change part of a block, use `ntl.where`"
                    )
                self._store(view, value)

    def _bind(self, target: ast.expr, value: Value) -> None:
        """Give a compile-time loop's variables their values, which stay compile-time."""
        if isinstance(target, ast.Name):
            self.declare(target.id, value)
        elif isinstance(target, ast.Tuple | ast.List):
            for part, item in zip(target.elts, self._unpack(value, len(target.elts)), strict=True):
                self._bind(part, item)
        else:
            raise self.builder.error("a loop's variable must be a plain name")

    def _unpack(self, value: Value, count: int) -> Sequence[Value]:
        if not isinstance(value, Items):
            code = self.code(value)
            self.builder.require(f"len({code.text}) == {count}", f"expected {count} values here")
            return [Code(f"{code.text}[{i}]", code.is_constexpr) for i in range(count)]
        if len(value.items) != count:
            raise self.builder.error(f"{len(value.items)} values cannot be unpacked into {count}")
        return value.items

    def _set(self, variable: Variable, value: Value, is_constexpr: bool = False) -> None:
        variable.is_emitted = False
        if isinstance(value, Static) and (is_constexpr or not isinstance(value.value, int | float)):
            variable.value = value
            text = literal(value.value)
            is_plain = isinstance(value.value, DataType | None)
            # The branch may be one that Triton decides, and then Triton must carry the value out.
            if text is not None and (self.scope.depth or (is_plain and variable.is_carried)):
                annotation = "" if is_plain else ": tl.constexpr"
                self.builder.line(f"{variable.name}{annotation} = {text}")
                variable.is_emitted = True
        elif not self._needs_variable(value):
            variable.value = value
            if variable.is_carried and isinstance(value, Items):
                self.builder.line(f"{variable.name} = {self.code(value).text}")
                variable.is_emitted = True
        else:
            code = self.code(value)
            known = value.value if isinstance(value, Static) else code.known
            if is_constexpr and not self.scope.depth:
                variable.name = self.builder.names.fresh(variable.name)
            annotation = ": tl.constexpr" if is_constexpr else ""
            self.builder.line(f"{variable.name}{annotation} = {code.text}")
            known = known if isinstance(known, int | Expression) else None
            variable.value, variable.is_emitted = Code(variable.name, is_constexpr, known), True

    def _needs_variable(self, value: Value) -> bool:
        if isinstance(value, Items):
            return any(isinstance(x, Code | View | Items) and not is_static(x) for x in value.items)
        if isinstance(value, View):
            return self.parameters.is_block(value)
        return isinstance(value, Code | Extent | Static)

    def _store(self, view: View, value: Value) -> None:
        data_type = self.parameters.element_type(view)
        match value:
            case Static(int() | float() as number):
                converted = typed_literal(number, data_type)
            case Static() | Items():
                raise self.builder.error("only a number or a block can be stored in a parameter")
            case _:
                converted = f"tl.cast({self.code(value).text}, {literal(data_type)})"
        self.parameters.store(view, Code(converted))

    def _open(self, statements: Sequence[ast.stmt], *, forget: bool) -> None:
        """Before run-time control flow, put what it may assign into real variables.

        With `forget`, for a loop, what is known of their values goes too.
        """
        # An inner loop's variable is a new one, so it would not reach the next turn of this loop.
        lost = loop_variables(statements)
        for name in self.scope.assigned_in(statements):
            variable = self.scope.variables.get(name)
            if variable is None or variable.is_parameter or variable.value is None:
                continue
            value = variable.value
            is_plain = isinstance(value, Static) and isinstance(value.value, DataType | None)
            if is_plain and not variable.is_emitted:
                self.builder.line(f"{variable.name} = {self.code(value).text}")
                variable.is_emitted = True
            elif not variable.is_emitted:
                if isinstance(value, Items) and value.items:
                    value = self.code(value)
                self._set(variable, value)
            if forget:
                is_carried = variable.is_emitted and name not in lost
                variable.is_carried |= is_carried
                variable.value = Code(variable.name) if is_carried else None

    def _branch(self, statements: Sequence[ast.stmt]) -> list[Statement]:
        self.scope.depth += 1
        with self.builder.nested() as body:
            self.run(statements)
        self.scope.depth -= 1
        return body

    def _if(self, node: ast.If) -> None:
        test = self.condition(node.test)
        if isinstance(test, bool):
            return self.run(node.body if test else node.orelse)
        self._open([*node.body, *node.orelse], forget=False)
        before = self.scope.save()
        self.builder.suite(f"if {test.text}", self._branch(node.body))
        after_body = self.scope.save()
        self.scope.restore(before)
        if node.orelse:
            self.builder.suite("else", self._branch(node.orelse))
        self.scope.merge(after_body)

    def _if_with_return(self, node: ast.If, rest: Sequence[ast.stmt]) -> None:
        """Inlined code cannot jump, so what follows the `if` moves into its branches."""
        test = self.condition(node.test)
        if isinstance(test, bool):
            return self.run([*(node.body if test else node.orelse), *rest])
        scope = self.scope
        self._open([node, *rest], forget=False)
        variables, before, outcomes = scope.variables, scope.save(), []
        for header, branch in ((f"if {test.text}", node.body), ("else", node.orelse)):
            scope.variables = dict(variables)
            with self.builder.nested() as copies:
                # Nothing flows out of the branch, so its variables are free to change their types.
                for name in scope.assigned_in([*branch, *rest]):
                    old = variables.get(name)
                    if old is not None and not old.is_parameter and name not in scope.borrowed:
                        new = self.declare(name, old.value)
                        if isinstance(old.value, Code):
                            self._set(new, old.value)
            self.builder.suite(header, copies + self._branch([*branch, *rest]))
            scope.variables = variables
            outcomes.append(scope.save())
            scope.restore(before)
        scope.restore(outcomes[0])
        scope.merge(outcomes[1])

    def _return(self, node: ast.Return) -> None:
        scope = self.scope
        if scope.loops and scope.is_inlined:
            raise self.builder.error(
                "`return` cannot be inside a loop: keep the result in a variable, and return after"
            )
        value = self.evaluate(node.value) if node.value else Static(None)
        if not scope.is_inlined:
            self.builder.line("return" if node.value is None else f"return {self.code(value).text}")
        elif not scope.depth:
            scope.result = self.frozen(value, "result")
        elif value != Static(None):
            scope.result_name = scope.result_name or self.builder.names.fresh("result")
            self.builder.line(f"{scope.result_name} = {self.code(value).text}")
            scope.result = Code(scope.result_name)

    def _for(self, node: ast.For) -> None:
        iterable, below = self._iterable(node.iter)
        self.scope.loops += 1
        if isinstance(iterable, Items):
            for item in self._kept(iterable).items:
                self._bind(node.target, item)
                self.run(node.body)
        elif isinstance(iterable, Code) and isinstance(node.target, ast.Name):
            self._open(node.body, forget=True)
            counter = self.declare(node.target.id)
            if node.target.id in self.scope.assigned_in(node.body):
                below = None
            before = self.scope.save()
            is_constexpr = iterable.text.startswith("tl.static_range")
            name = self.builder.names.fresh(node.target.id)
            counter.value = Code(name, is_constexpr, below=below)
            self.builder.suite(
                f"for {name} in {iterable.text}", self._branch(node.body), is_loop=True
            )
            self.scope.merge(before)
            counter.value = None
        else:
            raise self.builder.error("a `for` loop needs a plain name, and a `range` or a tuple")
        self.scope.loops -= 1

    def _iterable(self, node: ast.expr) -> tuple[Value, Expression | None]:
        """What a loop runs over, and for a counter from 0 up, what it stays below."""
        if not isinstance(node, ast.Call):
            return self.evaluate(node), None
        callee = self.evaluate(node.func)
        name = library.spelling(callee) if isinstance(callee, Static) else None
        if callee != Static(range) and name not in ("tl.range", "tl.static_range"):
            return self.evaluate(node), None
        bounds = [self.loaded(bound) for bound in self.elements(node.args)]
        known = [settled(bound) for bound in bounds]
        if name == "tl.static_range" and all(map(is_static, known)) and not node.keywords:
            return self.compute(range, *(x.value for x in known if isinstance(x, Static))), None
        keywords = {str(keyword.arg): self.operand(keyword.value) for keyword in node.keywords}
        # Triton only counts down by a constant.
        bounds[2:3] = map(known_integer, bounds[2:3])
        if "step" in keywords:
            keywords["step"] = known_integer(keywords["step"])
        code = library.call(self.builder, self.code, name or "range", bounds, keywords)
        has_named_bounds = not keywords.keys().isdisjoint(("arg2", "step"))
        return code, None if has_named_bounds else _counter_limit(known)

    def _kept(self, sequence: Items) -> Items:
        """The items as they are now, whatever is assigned later. Parameters stay in memory."""

        def keep(item: Value) -> Value:
            if isinstance(item, Items):
                return self._kept(item)
            if isinstance(item, Code) and not item.is_constexpr:
                return self.builder.keep(item, "item")
            return item

        return Items(tuple(map(keep, sequence.items)))

    def _while(self, node: ast.While) -> None:
        self._open([node], forget=True)
        before = self.scope.save()
        with self.builder.nested() as preparation:
            test = self.condition(node.test)
        if test is True:
            raise self.builder.error("this loop never ends: its condition is always true")
        if test is False:
            return
        self.scope.loops += 1
        if preparation:
            # The condition reads memory or calls a function, which must happen before each turn.
            flag = Variable(self.builder.names.fresh("goes_on"))
            self.builder.statements += preparation
            self._set(flag, replace(test, known=None))
            body = self._branch(node.body)
            with self.builder.nested() as again:
                self._set(flag, self.code(self.operand(node.test)))
            self.builder.suite(f"while {flag.name}", body + again, is_loop=True)
        else:
            self.builder.suite(f"while {test.text}", self._branch(node.body), is_loop=True)
        self.scope.loops -= 1
        self.scope.merge(before)

    def _assert(self, node: ast.expr, message: object) -> None:
        test = self.condition(node)
        if test is False and not self.scope.depth:
            raise self.builder.error(f"assertion failed: {message}")
        if test is not True:
            code = Code("False", is_constexpr=True) if test is False else test
            function = "static_assert" if code.is_constexpr else "device_assert"
            self.builder.line(f"tl.{function}({code.text}, {literal(str(message))})")


def _counter_limit(bounds: Sequence[Value]) -> Expression | None:
    """What the counter of `range(*bounds)` stays below, if it is never negative."""
    match bounds:
        case [stop]:
            pass
        case [Static(int(start)), stop] if start >= 0:
            pass
        case [Static(int(start)), stop, Static(int(step)), *_] if start >= 0 and step > 0:
            pass
        case _:
            return None
    match stop:
        case Extent(size):
            return size
        case Static(int(count)):
            return constant(count)
    return None
