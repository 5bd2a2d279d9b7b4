"""Finds the loads whose block repeats along an axis, as `expand` makes it, to do each only once."""

from __future__ import annotations

from dataclasses import dataclass

from ninetoothed._passes.addressing import Place
from ninetoothed._passes.variables import Lane, lanes_of
from ninetoothed._symbolic.expression import Expression, substitute


@dataclass(frozen=True)
class Stretch:
    first: tuple[Expression, ...]
    """The mask of the first repeat, which is the one that is loaded."""
    later: tuple[Expression, ...]
    """What else the later repeats need, or they read as padding."""


def stretch_of(place: Place, shape: tuple[int, ...]) -> Stretch | None:
    """None unless the block repeats along its last axis, and no repeat outlasts the first.

    A repeated row is left alone. Its wide loads hit the cache, and sharing it between threads would
    take more instructions than it saves.
    """
    own = lanes_of(place.offset)
    last = max((axis for axis, count in enumerate(shape) if count > 1), default=None)
    if last is None or any(lane.axis == last for lane in own):
        return None
    first, later = [], []
    for condition in place.conditions:
        repeats = [lane for lane in lanes_of(condition) if lane not in own]
        if not all(_only_fails_later(condition, lane) for lane in repeats):
            return None
        first.append(substitute(condition, dict.fromkeys(repeats, 0)))
        later += [condition] if repeats else []
    return Stretch(tuple(x for x in first if x != 1), tuple(later))


def _only_fails_later(condition: Expression, lane: Lane) -> bool:
    """Whether the room that the condition leaves shrinks in step with the lane."""
    left, right = condition.operands
    room = right - left
    terms = room.operands if room.operation == "add" else (room,)
    return all(
        term.operation == "multiply"
        and term.upper <= 0
        and all(x.is_constant or x.value == lane for x in term.operands)
        for term in terms
        if lane in lanes_of(term)
    )
