"""Translates loops.

What a loop carries from turn to turn, and in which types, is found by translating its body again
until nothing more changes. So it does not matter how a variable comes to be assigned.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Iterator, Sequence

from ninetoothed._frontend import builtins, joins, operators, ranges
from ninetoothed._frontend.context import MAX_STEPS, Exit, NeedsConstantError, Path
from ninetoothed._frontend.joins import Form, Slot
from ninetoothed._frontend.meanings import (
    Held,
    Items,
    Meaning,
    Range,
    Static,
    Unknown,
    Variable,
    are_same,
    held,
    number_in,
)
from ninetoothed._frontend.statements import GOES_ON, StatementTranslator
from ninetoothed._ir.builder import Operand, counter_type
from ninetoothed._ir.nodes import Block, Value, producers_in
from ninetoothed._ir.types import BOOL, INT32, INT64, Type


class LoopTranslator(StatementTranslator):
    looped_over: ast.expr | None = None
    """The expression in the header of the `for` that is being translated."""

    def loop(self, node: ast.For | ast.While) -> None:
        if isinstance(node, ast.While):
            return self._while(node, lambda: self.condition(node.test), lambda: self.run(node.body))
        self.looped_over = node.iter
        iterable = self.evaluate(node.iter)
        if not isinstance(iterable, Range):
            if not isinstance(iterable, Items | Static):
                raise self.error("a `for` loop needs a `range`, a tuple or a list")
            return self._unroll(node, builtins.items_of(self, iterable))
        if not isinstance(node.target, ast.Name):
            raise self.error("a `for` loop over a `range` needs a plain name")
        mark, scope, origin = self.mark(), self.scope, self.builder.origin
        try:
            self._for(node, iterable)
        except NeedsConstantError:
            turns = (
                number_in(ranges.count_turns(self, iterable)) if ranges.is_known(iterable) else None
            )
            if turns is None or turns > MAX_STEPS:
                raise
            self.rewind(mark)
            self.scope, self.builder.origin = scope, origin
            self._unroll(node, [held(each) for each in builtins.items_of(self, iterable)])
        # The counter ends with its loop, whether or not that was unrolled.
        if (counter := self.scope.variables.get(node.target.id)) and not counter.is_parameter:
            self.path.meanings.pop(counter, None)

    def _unroll(self, node: ast.For, items: Sequence[Meaning]) -> None:
        def turn(item: Meaning) -> None:
            self.bind(node.target, item)
            self.run(node.body)
            self.arrive(Exit.CONTINUE)

        for item in items:
            self.unless_exited(functools.partial(turn, item))
        self.arrive(Exit.BREAK)

    def _for(self, node: ast.For, span: Range) -> None:
        builder, bounds = self.builder, ranges.bounds_of(self, span)
        start, _, step = bounds
        dtype = counter_type(bounds)

        def turn(counter: Value) -> None:
            if span.below is not None:
                self.parameters.limits[counter] = span.below
            self.bind(node.target, counter.named(ast.unparse(node.target)))
            self.run(node.body)

        # Triton counts down only by a constant, and cannot stop early. So those count their turns.
        def numbered_turn(counter: Value) -> None:
            turn(builder.typed(start, dtype) + counter.to(dtype) * builder.typed(step, dtype))

        if any(_ways_out(node.body)):
            turns = self.value(ranges.count_turns(self, span))
            number = Variable("turn")
            self.path.meanings[number] = builder.constant(0, turns.dtype)

            def counted_turn() -> None:
                current = self.value(self.path.meanings[number])
                self.path.meanings[number] = current + 1
                numbered_turn(current)

            self._while(node, lambda: self.value(self.path.meanings[number]) < turns, counted_turn)
            del self.path.meanings[number]
            return
        run_turn = turn
        if isinstance(step, Value):
            bounds, run_turn = (0, self.value(ranges.count_turns(self, span)), 1), numbered_turn

        def body(block: Block) -> None:
            block.parameters.insert(0, builder.value(Type(counter_type(bounds))))
            run_turn(block.parameters[0])
            self.arrive(Exit.CONTINUE)

        options = {name: self.constant(each, f"`{name}`") for name, each in span.options.items()}
        self._carry("for", bounds, options, self._likely_forms(node), body)

    def _while(
        self, node: ast.For | ast.While, test: Callable[[], bool | Value], run: Callable[[], None]
    ) -> None:
        goes_on, never_ends = Variable("goes_on"), False

        def decide() -> None:
            known = test()
            meaning = Held(known, BOOL) if isinstance(known, bool) else operators.as_bool(known)
            self.path.meanings[goes_on] = meaning

        def body(block: Block) -> None:
            nonlocal never_ends
            self.path.meanings[goes_on] = Held(False, BOOL)
            self.leave(Exit.NONE)
            run()
            self.arrive(Exit.CONTINUE)
            self.unless_exited(decide)
            self.arrive(Exit.BREAK)
            never_ends = number_in(self.path.meanings[goes_on]) is True

        decide()
        if number_in(self.path.meanings[goes_on]) is not False:
            self._carry(
                "while", (), {}, {goes_on: Slot(Type(BOOL)), **self._likely_forms(node)}, body
            )
        if never_ends:
            raise self.error("this loop never ends: its condition is always true")
        del self.path.meanings[goes_on]

    def _likely_forms(self, node: ast.For | ast.While) -> dict[Variable, Form]:
        """A first guess, which spares most loops a second translation."""
        names = (x for each in node.body for x in ast.walk(each) if isinstance(x, ast.Name))
        assigned = (self.scope.variables.get(x.id) for x in names if isinstance(x.ctx, ast.Store))
        meanings = self.path.meanings
        slots = {x: joins.slot_for(self, meanings[x]) for x in assigned if x and x in meanings}
        return {variable: slot for variable, slot in slots.items() if slot is not None}

    def _carry(
        self,
        name: str,
        bounds: Sequence[Operand],
        options: dict[str, object],
        forms: dict[Variable, Form],
        body: Callable[[Block], None],
    ) -> None:
        """Add a loop. `forms` starts as a guess, and grows until it covers what a turn changes."""
        mark, is_guess = self.mark(), True
        before = {x: self.path.current(meaning) for x, meaning in self.path.meanings.items()}
        while True:
            with self.builder.inside() as block:
                types = (type for form in forms.values() for type in joins.slots_in(form))
                block.parameters = [self.builder.value(type) for type in types]
                self._take(forms, block.parameters)
                body(block)
                changes = dict(self._changes(forms, before, block, is_guess))
                for variable, form in () if changes else forms.items():
                    block.yields += joins.take_apart(self, form, self._now(variable))
            if not changes:
                break
            self.rewind(mark)
            forms, is_guess = forms | changes, False
        exits, self.path = self.path.exits, mark.path
        firsts = [x for each in forms for x in joins.take_apart(self, forms[each], before[each])]
        results = self.builder.emit(
            name, [*bounds, *firsts], [x.type for x in firsts], options, [block]
        )
        self._take(forms, results)
        self.path = Path(self.path.meanings, exits | GOES_ON)

    def _take(self, forms: dict[Variable, Form], values: Sequence[Value]) -> None:
        remaining = iter(values)
        for variable, form in forms.items():
            self.path.meanings[variable] = joins.put_together(form, remaining, variable.name)

    def _now(self, variable: Variable) -> Meaning:
        return self.path.current(self.path.meanings.get(variable, joins.UNUSED))

    def _changes(
        self,
        forms: dict[Variable, Form],
        before: dict[Variable, Meaning],
        block: Block,
        is_guess: bool,
    ) -> Iterator[tuple[Variable, Form]]:
        """The variables whose forms do not cover what the turn left in them, and better forms."""
        for variable, first in before.items():
            form, last = forms.get(variable, first), self._now(variable)
            if variable not in self.path.meanings:
                last = Unknown(
                    f"{variable.described} has no value here: a loop has reused its name"
                )
            if are_same(form, last):
                continue
            wider = joins.unify(self, variable.described, form, last)
            if is_guess and isinstance(form, Slot) and not are_same(form, wider):
                # The guess forgot the value of a number, which may fit the other type as it is.
                wider = joins.unify(self, variable.described, first, last)
            if self._counts_elements(first, last, block):
                wider = Slot(Type(INT64))
            if not are_same(form, wider):
                yield variable, wider

    def _counts_elements(self, first: Meaning, last: Meaning, block: Block) -> bool:
        """Whether this is a position, as in `start += 1024`, in an array too long for 32 bits."""
        if self.binding.index_type != INT64 or not isinstance(number_in(first), int):
            return False
        if not isinstance(last, Value) or last.type != Type(INT32):
            return False
        producers = producers_in(block)
        step = producers.get(last)
        return (
            step is not None
            and step.name in ("add", "subtract")
            and all(
                each in block.parameters or (each in producers and producers[each].name == "full")
                for each in step.inputs()
            )
        )


def _ways_out(statements: Sequence[ast.stmt], is_own: bool = True) -> Iterator[ast.stmt]:
    """The statements that would end a loop with this body early."""
    for node in statements:
        if isinstance(node, ast.Return) or (isinstance(node, ast.Break) and is_own):
            yield node
        elif isinstance(node, ast.If | ast.For | ast.While):
            yield from _ways_out([*node.body, *node.orelse], is_own and isinstance(node, ast.If))
