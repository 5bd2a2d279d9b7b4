"""Translates statements and branches.

The IR has no jumps. `return`, `break` and `continue` set the scope's `exit`, and the statements
that they skip go under a branch.
"""

from __future__ import annotations

import abc
import ast
import collections
import functools
from collections.abc import Callable, Sequence

from ninetoothed._errors import Origin
from ninetoothed._frontend import joins, operators
from ninetoothed._frontend.assignments import AssignmentTranslator
from ninetoothed._frontend.context import Exit, Path
from ninetoothed._frontend.joins import UNUSED
from ninetoothed._frontend.meanings import Held, Meaning, Static, Variable, are_same, held
from ninetoothed._ir.nodes import Block, Value
from ninetoothed._ir.types import INT32

GOES_ON = frozenset({Exit.NONE})

_CURES: dict[type[ast.stmt], str] = {
    ast.FunctionDef: "define the function outside the application",
    ast.Import: "import at the top of the file",
    ast.ImportFrom: "import at the top of the file",
    ast.Raise: "use `assert` or `ntl.static_assert`",
}


class StatementTranslator(AssignmentTranslator):
    @abc.abstractmethod
    def loop(self, node: ast.For | ast.While) -> None: ...

    def run(self, statements: Sequence[ast.stmt]) -> None:
        waiting = collections.deque(statements)
        while waiting and Exit.NONE in self.path.exits:
            if self.path.exits != GOES_ON:
                return self.unless_exited(lambda: self.run(list(waiting)))
            node = waiting.popleft()
            self.builder.origin = Origin(self.scope.function.file, node.lineno)
            self.count_step()
            if not isinstance(node, ast.If):
                self._statement(node)
            elif isinstance(test := self.condition(node.test), bool):
                waiting.extendleft(reversed(node.body if test else node.orelse))
            else:
                self._if(test, node, waiting)

    def choose(
        self, condition: Value, then: Callable[[], Meaning], otherwise: Callable[[], Meaning]
    ) -> Meaning:
        chosen = Variable("chosen", "this expression")

        def side(evaluate: Callable[[], Meaning]) -> Callable[[], None]:
            def run() -> None:
                meaning = held(evaluate())
                self.path.meanings[chosen] = meaning

            return run

        self._meet(condition, [self._side(side(each)) for each in (then, otherwise)])
        return self.path.meanings.pop(chosen)

    def unless_exited(self, action: Callable[[], None]) -> None:
        """Translate something for the paths that have not jumped past it."""
        exits = self.path.exits
        if exits == GOES_ON:
            action()
        elif Exit.NONE in exits:
            has_exited = self.value(self.path.meanings[self.scope.exit]).differs_from(0)

            def skip() -> None:
                self.path.exits = exits - GOES_ON

            def go_on() -> None:
                self.leave(Exit.NONE)
                action()

            self._meet(has_exited, [self._side(skip), self._side(go_on)])

    def leave(self, how: Exit) -> None:
        self.path.exits = frozenset({how})
        self.path.meanings[self.scope.exit] = Held(int(how), INT32)

    def arrive(self, how: Exit) -> None:
        """This is where the paths that left in that way go on."""
        if how not in self.path.exits:
            return
        self.path.exits = self.path.exits - {how} | GOES_ON
        if self.path.exits == GOES_ON:
            return self.leave(Exit.NONE)
        taken = self.value(self.path.meanings[self.scope.exit])
        self.path.meanings[self.scope.exit] = self.builder.call(
            "where", taken.equals(int(how)), 0, taken
        )

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Pass() | ast.AnnAssign(value=None):
                pass
            case ast.Expr(expression):
                self.evaluate(expression, is_used=False)
            case ast.Assign(targets, expression):
                self.assign(targets, expression)
            case ast.AnnAssign(target, annotation, ast.expr() as expression):
                self.assign([target], expression, "constexpr" in ast.unparse(annotation))
            case ast.AugAssign():
                self.update(node)
            case ast.For(orelse=[]) | ast.While(orelse=[]):
                self.loop(node)
            case ast.Break() | ast.Continue():
                self.leave(Exit.BREAK if isinstance(node, ast.Break) else Exit.CONTINUE)
            case ast.Return(expression):
                result = self.evaluate(expression, is_used=False) if expression else Static(None)
                result = self.loaded(result)
                self.path.meanings[self.scope.result] = result
                self.leave(Exit.RETURN)
            case ast.Assert(test, message):
                self._assert(test, self.key(message) if message else ast.unparse(test))
            case _:
                word = ast.unparse(node).split()[0].rstrip(":")
                word += " ... else" if isinstance(node, ast.For | ast.While) else ""
                cure = _CURES.get(type(node), "use assignments, `if`, `for` and `while`")
                raise self.error(f"`{word}` is not supported in a kernel: {cure}")

    def _if(self, test: Value, node: ast.If, rest: collections.deque[ast.stmt]) -> None:
        sides = [self._side(functools.partial(self.run, x)) for x in (node.body, node.orelse)]
        going_on = [i for i, (_, path) in enumerate(sides) if Exit.NONE in path.exits]
        # If one side always jumps, the rest belongs in the other, and needs no test of its own.
        if len(going_on) == 1:
            sides[going_on[0]] = self._side(lambda: self.run(list(rest)), *sides[going_on[0]])
            rest.clear()
        self._meet(test, sides)

    def _side(
        self, action: Callable[[], None], block: Block | None = None, path: Path | None = None
    ) -> tuple[Block, Path]:
        """Translate one side of a branch, or more of it, and come back to before the branch."""
        before, self.path = self.path, path or self.path.copy()
        with self.builder.inside(block) as block:
            action()
        path, self.path = self.path, before
        return block, path

    def _meet(self, condition: Value, sides: Sequence[tuple[Block, Path]]) -> None:
        """Add the branch, and go on with what holds after either side."""
        before, paths = self.path.meanings, [path for _, path in sides]
        forms = {}
        for variable in {**paths[0].meanings, **paths[1].meanings}:
            a, b = (self._passed_on(variable, path) for path in paths)
            old = before.get(variable)
            if a is None or b is None:
                continue
            if old is not None and all(x is UNUSED or are_same(x, old) for x in (a, b)):
                forms[variable] = old
            else:
                forms[variable] = joins.unify(self, variable.described, a, b)
        for block, path in sides:
            with self.builder.inside(block):
                for variable, form in forms.items():
                    meaning = self._passed_on(variable, path) or UNUSED
                    block.yields += joins.take_apart(self, form, meaning)
        types = [value.type for value in sides[0][0].yields]
        results = iter(self.builder.emit("if", [condition], types, blocks=[x for x, _ in sides]))
        meanings = {x: joins.put_together(form, results, x.name) for x, form in forms.items()}
        self.path = Path(meanings, paths[0].exits | paths[1].exits)

    def _passed_on(self, variable: Variable, path: Path) -> Meaning | None:
        """What a path brings of a variable to where it meets another."""
        scope, meaning = self.scope, path.meanings.get(variable)
        is_local = variable not in scope.borrowed and scope.variables.get(variable.name) is variable
        if path.exits == {Exit.RETURN} and is_local:
            return UNUSED
        if meaning is None:
            return None if Exit.NONE in path.exits else UNUSED
        return path.current(meaning) if self.changes_lists else meaning

    def _assert(self, node: ast.expr, message: object) -> None:
        known = self.as_truth(node)
        test = operators.truth(self, known)
        if test is False and (isinstance(known, Static) or not self.is_conditional):
            raise self.error(f"assertion failed: {message}")
        if test is not True:
            self.builder.emit(
                "device_assert", [self.value(known).differs_from(0), str(message)], []
            )
