"""Turns a loop that only gathers totals into a `fold`, whose totals can stay in registers.

`total += w[i] * x[i]` would load and store all of `total` in each turn. As a fold, the loop is one
more axis of a nest. If `total` is then summed, the fold gives that sum, and the block never exists.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ninetoothed._targets.cpu.ir import ELEMENTWISE, Block, Cloner, Operation, Type, Value, constant
from ninetoothed._targets.cpu.ir.elementwise import MATHS
from ninetoothed._targets.cpu.passes.carried_offsets import steps_between
from ninetoothed._targets.cpu.passes.dead_code import remove_dead_code
from ninetoothed._targets.cpu.passes.fusion import COMBINERS, combiner_of, identity_of
from ninetoothed._targets.cpu.passes.remarks import Remark
from ninetoothed._targets.cpu.passes.terms import Terms, memory_axis

_LANES = 16
_MOST_KEPT = 256
"""Elements, which fill half of AVX-512's registers."""
_MOST_ROWS = 8
_LONGEST_UNROLLED = 32
_LONGEST_BODY = 400
_COSTLY = 8


def find_folds(kernel: Block, *, may_reorder: bool) -> tuple[Block, list[Remark]]:
    """Without `may_reorder`, the floats of a loop are added in the order that it gives."""
    folder = _Folder(kernel, may_reorder)
    return remove_dead_code(folder.clone(kernel)), folder.remarks


class _NoFoldError(Exception):
    """Its message says why the totals stay in memory."""


@dataclass
class _Total:
    """A value that a loop carries, and combines with something in each turn."""

    position: int
    combiner: str
    updates: list[tuple[Operation, list[Value]]]
    """Each operation that adds to it, with its other operands."""


@dataclass(frozen=True)
class Term:
    """What a fold does with one of the values that its region yields."""

    result: int
    rank: int
    """Of the result. The term's further axes are combined."""
    combiner: str
    lane_axis: int | None
    """The axis of the result that vectors lie along. None if they lie along the combined axes."""


class _Folder(Cloner):
    def __init__(self, kernel: Block, may_reorder: bool) -> None:
        super().__init__()
        self.may_reorder = may_reorder
        self.remarks: list[Remark] = []
        self.absorbed: set[Operation] = set()
        self.scope: set[Operation] = set()
        self.users: dict[Value, list[Operation]] = defaultdict(list)
        for operation in kernel.walk():
            for operand in operation.operands:
                self.users[operand].append(operation)

    def clone(self, block: Block) -> Block:
        outer, self.scope = self.scope, set(block.operations)
        copy = super().clone(block)
        self.scope = outer
        return copy

    def visit(self, operation: Operation) -> None:
        self.builder.lines = operation.lines
        totals = self.totals_of(operation) if operation.name == "for" else []
        try:
            if totals:
                return self.fold_loop(operation, totals)
            if operation.name in ("for", "while"):
                raise _NoFoldError("it is no `for` that only adds to them, in 32 bits or more")
            if operation in self.absorbed or self.fold_reductions(operation):
                return None
        except _NoFoldError as error:
            if _is_slowed_by_totals(operation):
                what = "a loop loads and stores its totals in each turn"
                self.remarks.append(Remark(operation.lines, what, str(error)))
        return super().visit(operation)

    def reorders(self, combiner: str, value: Value) -> bool:
        return self.may_reorder or not value.type.is_float or combiner not in ("add", "mul")

    def totals_of(self, loop: Operation) -> list[_Total]:
        """A loop with a `dot` has none: its micro-kernel holds them."""
        body, totals = loop.regions[0], []
        if any(each.name == "dot" for each in loop.walk()):
            return []
        for position, value in enumerate(body.arguments[1:]):
            updates, names = [], set()
            while len(self.users[value]) == 1 and self.users[value][0] in body.operations[:-1]:
                (update,) = self.users[value]
                is_fused = update.name == "fma" and self.may_reorder and update.operands[2] is value
                names.add("add" if is_fused else update.name)
                updates.append((update, [each for each in update.operands if each is not value]))
                value = update.results[0] if update.results else constant(0)
            is_total = value is body.yielded[position] and len(self.users[value]) == 1
            if is_total and len(names) == 1 and names <= COMBINERS and value.element != "bool":
                totals.append(_Total(position, names.pop(), updates))
        return totals

    def fold_loop(self, loop: Operation, totals: list[_Total]) -> None:
        builder, body = self.builder, loop.regions[0]
        _check_body(loop)
        for total in totals:
            result = loop.results[total.position]
            if not result.shape and not self.reorders(total.combiner, result):
                raise _NoFoldError("exact arithmetic keeps the order of a sum")
        start, stop, step = (builder.apply("convert", self[x], to="i64") for x in loop.operands[:3])
        span = builder.apply("add", builder.apply("sub", stop, start), step.literal - 1)
        turns = builder.apply("smax", builder.apply("sdiv", span, step), 0)

        def carried_at(turn: Value) -> list[Value]:
            return [self.counted(loop, position, turn, totals) for position in range(count)]

        count, ends = len(loop.results), []
        places: list[tuple[Value, Term]] = []
        with builder.region([Type("i64")]) as region:
            (turn,) = region.arguments
            wide = builder.apply("add", start, builder.apply("mul", turn, step))
            counter = builder.apply("convert", wide, to=body.arguments[0].element)
            self.values.update(zip(body.arguments, [counter, *carried_at(turn)], strict=True))
            for operation in body.operations[:-1]:
                if operation.name == "convert" and operation.operands == body.arguments[:1]:
                    # Widened from 32 bits, the counter would have to be checked for wrapping.
                    self.values[operation.result] = builder.apply(
                        "convert", wide, to=operation.result.element
                    )
                else:
                    Cloner.visit(self, operation)
            for number, total in enumerate(totals):
                terms = Terms(self, self.users, total.combiner, set(body.operations))
                chain, found = self.terms_of(loop.results[total.position], total, terms)
                ends.append(chain)
                end = chain[-1].result if chain else loop.results[total.position]
                places += (_place(terms, term, end, number) for term in found)
            builder.finish([term for term, _ in places])
        _check_terms(remove_dead_code(region), [place for _, place in places])

        initial = [
            self.start_of(total, loop.operands[3 + total.position], chain)
            for total, chain in zip(totals, ends, strict=True)
        ]
        builder.lines = loop.lines
        results = self.emit_fold(turns, initial, region, [place for _, place in places])
        self.values.update(zip(loop.results, carried_at(turns), strict=True))
        for total, chain, result in zip(totals, ends, results, strict=True):
            self.values[chain[-1].result if chain else loop.results[total.position]] = result
            self.absorbed.update(chain)
            self.scope.difference_update(chain)

    def counted(self, loop: Operation, position: int, turn: Value, totals: list[_Total]) -> Value:
        """What the loop carries into a turn, if it is a counter. For a total, any value."""
        body, apply, value = loop.regions[0], self.builder.apply, self[loop.operands[3 + position]]
        steps = steps_between(body.yielded[position], body.arguments[1 + position])
        own = {*body.arguments, *(x for each in body.operations for x in each.results)}
        if any(total.position == position for total in totals):
            return value
        if steps is None or not value.type.is_integer or any(x in own for _, x in steps):
            raise _NoFoldError("a turn needs a result of the turn before it")
        for name, step in steps:
            value = apply(
                name, value, apply("mul", apply("convert", turn, to=step.element), self[step])
            )
        return value

    def terms_of(
        self, value: Value, total: _Total, terms: Terms
    ) -> tuple[list[Operation], list[Value]]:
        """The operations after the loop that reduce a total further, and the terms of the last."""
        reorders, found = self.reorders(total.combiner, value), []
        for update, others in total.updates:
            if update.name == "fma":
                found.append(self.builder.apply("mul", *(self[each] for each in others)))
            else:
                found += terms.of(others[0]) if reorders else [self[others[0]]]
        chain: list[Operation] = []
        while reorders and len(self.users[value]) == 1:
            (user,) = self.users[value]
            if user not in self.scope or not terms.is_linear(user):
                break
            chain.append(user)
            found, value = [terms.through(user, term) for term in found], user.result
        is_cut_short = chain and chain[-1].name == "take"
        return chain[:-1] if is_cut_short else chain, found

    def start_of(self, total: _Total, initial: Value, chain: list[Operation]) -> Value:
        builder, value = self.builder, self[initial]
        scalar = value.repeated
        is_unchanged = total.combiner not in ("add", "mul", "xor") or (
            value.number == 0 and total.combiner == "add"
        )
        if chain and scalar and is_unchanged:
            return builder.repeat(scalar, chain[-1].result.shape)
        copier = Cloner(builder)
        for operation in chain:
            positions = [_fixed(copier, each) for each in operation.operands[1:]]
            (value,) = copier.rewrite(operation, [value, *positions])
        return value

    def fold_reductions(self, operation: Operation) -> bool:
        """A reduction of reductions, with no loop, is a fold of one turn."""
        combiner = operation.name == "reduce" and combiner_of(operation)
        if not combiner or operation.results[0].element == "bool":
            return False
        terms, result = Terms(self, self.users, combiner, self.scope), operation.results[0]
        if not self.reorders(combiner, result) or not terms.has_reduction(operation.operands[0]):
            return False
        places = [_place(terms, term, result, 0) for term in terms.of_result(operation)]
        with self.builder.region([Type("i64")]) as region:
            self.builder.finish([term for term, _ in places])
        _check_terms(region, [place for _, place in places])
        start = self.builder.repeat(identity_of(combiner, result.element), result.shape)
        (self.values[result],) = self.emit_fold(
            constant(1), [start], region, [place for _, place in places]
        )
        return True

    def emit_fold(
        self, turns: Value, initial: list[Value], region: Block, terms: list[Term]
    ) -> Sequence[Value]:
        own = {value for each in region.walk() for value in each.results}
        mentioned = (value for each in region.walk() for value in each.operands)
        inputs = dict.fromkeys(value for value in mentioned if value.shape and value not in own)
        types = [value.type for value in initial]
        operands = [turns, *initial, *inputs]
        return self.builder.emit("fold", operands, types, [region], terms=tuple(terms)).results


def _fixed(copier: Cloner, position: Value) -> Value:
    """The positions of a reshape, which depend on nothing, made again where the builder is."""
    if position.source is None:
        return position
    operands = [_fixed(copier, each) for each in position.source.operands]
    return copier.rewrite(position.source, operands)[0]


def _is_slowed_by_totals(loop: Operation) -> bool:
    """Beside a product of matrices or a costly function, to load and store them hardly counts."""
    return (
        loop.name in ("for", "while")
        and any(result.type.count >= _LANES for result in loop.results)
        and not any(each.name == "dot" or each.name in MATHS for each in loop.walk())
    )


def _check_body(loop: Operation) -> None:
    step, operations = loop.operands[2].literal, loop.regions[0].operations[:-1]
    if loop.writes:
        raise _NoFoldError("it also writes to memory")
    if step is None or step <= 0:
        raise _NoFoldError("its step is not a positive constant")
    if len(operations) > _LONGEST_BODY:
        raise _NoFoldError("its body is very long")
    for each in operations:
        is_plain = each.name in (*ELEMENTWISE, "iota", "view", "take", "load", "program_id")
        if not is_plain and not (each.name == "reduce" and combiner_of(each)):
            raise _NoFoldError(f"it has a `{each.name}` inside")


def _place(terms: Terms, term: Value, total: Value, result: int) -> tuple[Value, Term]:
    """Choose the axis for a term's vectors: the one along which its loads are contiguous."""
    axis, rank, last = memory_axis(term), len(total.shape), len(term.shape) - 1
    if axis is None:
        axis = last
    if 0 <= axis < rank:
        return term, Term(result, rank, terms.combiner, axis)
    if 0 <= axis < last:
        term = terms.moved(term, [*range(axis), last, *range(axis, last)])
    return term, Term(result, rank, terms.combiner, None)


def _check_terms(region: Block, terms: list[Term]) -> None:
    """Refuse a fold that would be slower than its loop."""
    pairs = list(zip(region.yielded, terms, strict=True))
    largest = max(value.type.count for value, _ in pairs)
    for value, term in pairs:
        axis = term.lane_axis
        lanes = math.prod(value.shape[term.rank :]) if axis is None else value.shape[axis]
        if lanes < _LANES and (axis is not None or value.type.count == largest):
            raise _NoFoldError(f"fewer than {_LANES} of a block's elements are side by side")
    kept = {
        term.result: (math.prod(value.shape[: term.rank]), value.shape[term.lane_axis])
        for value, term in pairs
        if term.lane_axis is not None
    }
    if sum(count for count, _ in kept.values()) > _MOST_KEPT:
        raise _NoFoldError(f"they have more than {_MOST_KEPT} elements, and are not just summed")
    if any(count > _MOST_ROWS * lanes for count, lanes in kept.values()):
        raise _NoFoldError(f"they have more than {_MOST_ROWS} rows, and are not just summed")
    for each in region.operations[:-1]:
        count = each.results[0].type.count
        if each.name == "reduce" and not (
            count >= largest
            and each.operands[0].type.count <= largest * _LONGEST_UNROLLED
            and all(memory_axis(value) is not None for value, _ in pairs)
        ):
            raise _NoFoldError("it has a reduction inside that is not just added to them")
        cost = ELEMENTWISE[each.name].cost if each.name in ELEMENTWISE else 0
        if cost >= _COSTLY and each.results[0].type.is_float and _LANES <= count < largest:
            raise _NoFoldError("its rows share a costly function, which each would have to repeat")
