"""What the user's code is about to do with a stand-in, read from its bytecode.

Python lets an object say what it equals, but not what it `is`, and gives it a single hash. So
`x.dtype is torch.float16`, `TYPES[x.dtype]` and `n in {64, 128}` need a look at the caller.
"""

from __future__ import annotations

import dis
import functools
import itertools
from collections.abc import Iterator, Mapping, Set
from types import CodeType, FrameType
from typing import Any


def keys_looked_among(frame: FrameType) -> list[int] | None:
    """The integer keys of `table`, at `n in table`, `table[n]` or `table.get(n, default)`."""
    *before, last = (each for each in _instructions(frame.f_code) if each.offset <= frame.f_lasti)
    table = None
    if last.opname == "CONTAINS_OP":
        table = None if last.is_jump_target else _loaded(frame, before[-1])
    elif last.opname == "BINARY_SUBSCR" or last.argrepr == "[]":
        # Python 3.13 loads two locals in one instruction.
        if isinstance(pair := before[-1].argval, tuple) and "FAST" in before[-1].opname:
            table = frame.f_locals.get(pair[0])
        elif earlier := _without_operands(before, 1):
            table = _loaded(frame, earlier[-1])
    elif last.opname in ("CALL", "PRECALL", "CALL_METHOD"):
        earlier = _without_operands(
            before[: -1 if before[-1].opname == "PRECALL" else None], last.argval
        )
        if len(earlier) > 1 and earlier[-1].argval == "get":
            table = _loaded(frame, earlier[-2])
    if not isinstance(table, Mapping | Set):
        return None
    return sorted(key for key in table if isinstance(key, int))


def _without_operands(instructions: list[dis.Instruction], count: int) -> list[dis.Instruction]:
    """Less the last ones, which leave so many values on the stack. Empty if those branch."""
    pushed = 0
    while instructions and pushed < count and not instructions[-1].is_jump_target:
        *instructions, last = instructions
        pushed += dis.stack_effect(last.opcode, last.arg)
        if last.opcode in dis.hasjrel or last.opcode in dis.hasjabs:
            return []
    return instructions if pushed == count else []


def tables_in_reach(frame: FrameType) -> Iterator[Mapping[Any, Any] | Set[Any]]:
    """The dicts and sets that the frame's function names, those of other modules included."""
    code = frame.f_code
    named = [frame.f_globals.get(name) for name in code.co_names]
    named += frame.f_locals.values()
    members = [getattr(each, "__dict__", {}).get(name) for each in named for name in code.co_names]
    return (x for x in (*named, *members, *code.co_consts) if isinstance(x, dict | set | frozenset))


def compared_by_identity(frame: FrameType) -> Iterator[Any]:
    """Each `module.name` that the frame's function has on the right of `is`."""
    for module, name in _identities(frame.f_code):
        owner = frame.f_globals.get(module)
        yield getattr(owner, "__dict__", {}).get(name)


@functools.lru_cache(maxsize=256)
def _identities(code: CodeType) -> list[tuple[str, str]]:
    pairs = itertools.pairwise(itertools.pairwise(_instructions(code)))
    return [
        (first.argval, second.argval)
        for (first, second), (_, third) in pairs
        if (first.opname, second.opname, third.opname) == ("LOAD_GLOBAL", "LOAD_ATTR", "IS_OP")
    ]


@functools.lru_cache(maxsize=256)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]


def _loaded(frame: FrameType, instruction: dis.Instruction) -> object:
    if instruction.opname == "LOAD_CONST":
        return instruction.argval
    if instruction.opname == "LOAD_GLOBAL":
        return frame.f_globals.get(instruction.argval)
    if "LOAD_FAST" in instruction.opname or instruction.opname == "LOAD_DEREF":
        names = instruction.argval
        return frame.f_locals.get(names[-1] if isinstance(names, tuple) else names)
    return None
