"""A fold as nests, in which the turns of its loop are an axis."""

from __future__ import annotations

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

from ninetoothed._targets.cpu.ir import Cloner, Operation, Value, constant
from ninetoothed._targets.cpu.ir.elementwise import MATHS
from ninetoothed._targets.cpu.lowering.elements import Buffer, Elements, Index
from ninetoothed._targets.cpu.passes.dead_code import remove_dead_code
from ninetoothed._targets.cpu.passes.folds import Term
from ninetoothed._targets.cpu.passes.merged_turns import merge_turns
from ninetoothed._targets.cpu.passes.terms import loads_of

_Member = tuple[Value, Term]


def lower_fold(code: Elements, fold: Operation) -> None:
    builder, turns = code.builder, code[fold.operands[0]]
    groups: dict[object, list[_Member]] = defaultdict(list)
    for value, term in zip(fold.regions[0].yielded, fold.attributes["terms"], strict=True):
        groups[value.shape, term.rank, term.lane_axis].append((value, term))

    lane_axes = {term.result: term.lane_axis for term in fold.attributes["terms"]}
    totals = [
        code.fill(code.allocate(result.type, lane_axes[position]), fold.operands[1 + position])
        for position, result in enumerate(fold.results)
    ]
    # What is the same in all turns is loaded before them, which must not happen if there are none.
    with builder.region() as some:
        for members in groups.values():
            _nest(code, fold, members, totals)
    with builder.region() as none:
        pass
    builder.emit("if", [builder.apply("lt", 0, turns)], [], [some, none])
    for result, total in zip(fold.results, totals, strict=True):
        code.define(result, total)
        if not total.is_row_major:
            code.define(result, code.copy_of(result))


def _nest(code: Elements, fold: Operation, members: list[_Member], totals: list[Buffer]) -> None:
    """Its axes are (rows..., turn, place) if it sums its lanes, or (turn, place, lane) if not.

    A place is a position in all the combined axes. In the second kind, the rows are unrolled.
    """
    builder, turns, (first, term) = code.builder, code[fold.operands[0]], members[0]
    kept, combined, axis = first.shape[: term.rank], first.shape[term.rank :], term.lane_axis
    places = math.prod(combined)
    in_pairs = axis is None and bool(kept) and _rows_share_a_load(fold, first, term.rank - 1)
    extents: list[int | Value]
    if axis is None:
        extents, kind = [*kept, turns, places], "summed"
        if in_pairs:
            extents[len(kept) - 1] = kept[-1] // 2
    else:
        extents, kind = [turns, places, kept[axis]], "kept" if combined else "in order"
    turn_axis = len(kept) if axis is None else 0

    with code.nest(extents, fold=kind) as index:
        turn, place = index[turn_axis : turn_axis + 2]
        _enter_turn(code, fold, constant(0) if turns.literal == 1 else turn)
        choices: list[Sequence[Value]] = [[part] for part in index[: len(kept)]]
        if in_pairs:
            even = builder.apply("mul", index[len(kept) - 1], 2)
            choices[-1] = [even, builder.apply("add", even, 1)]
        if axis is not None:
            choices = [[constant(i) for i in range(size)] for size in kept]
            choices[axis] = [index[-1]]
        inner = _unflattened(code, place, combined)
        for row in itertools.product(*choices):
            for (result, combiner), own in itertools.groupby(members, _total_of):
                values = [code.element(value, (*row, *inner)) for value, _ in own]
                # Terms that cancel should do so before they meet a large total.
                if kind != "in order":
                    values = [functools.reduce(functools.partial(builder.apply, combiner), values)]
                for value in values:
                    operands = [code.locate(totals[result], row), value]
                    builder.emit("accumulate", operands, combiner=combiner, scratch=True, kind=kind)
    nest = builder.block.operations.pop()
    remove_dead_code(nest.regions[0])
    merge_turns(builder, nest, turn_axis)


def _rows_share_a_load(fold: Operation, term: Value, axis: int) -> bool:
    """If so they go in pairs, unless that would repeat a costly function."""
    is_cheap = not any(each.name in MATHS for each in fold.walk())
    return is_cheap and any(axis not in axes for _, axes in loads_of(term))


def _total_of(member: _Member) -> tuple[int, str]:
    return member[1].result, member[1].combiner


def _enter_turn(code: Elements, fold: Operation, turn: Value) -> None:
    """Compute the scalars of the region. Its blocks are computed on demand."""
    region = fold.regions[0]
    code.values[region.arguments[0]] = turn
    for operation in region.operations[:-1]:
        if operation.results[0].shape:
            continue
        if any(operand.shape for operand in operation.operands):
            (code.values[operation.result],) = code.compute(operation, ())
        else:
            Cloner.visit(code, operation)


def _unflattened(code: Elements, place: Value, shape: tuple[int, ...]) -> Index:
    index = []
    for size in reversed(shape[1:]):
        index.append(code.builder.apply("urem", place, size))
        place = code.builder.apply("udiv", place, size)
    return (place, *reversed(index)) if shape else ()
