"""Where the jumps in a kernel's PTX lead."""

from __future__ import annotations

import re

LABEL = re.compile(r"([\w$]+):(?: \.branchtargets)?")
PREDICATE = r"(@!?%?\w+\s+)"

_BRANCH = re.compile(rf"{PREDICATE}?bra(?:\.uni)?\s+([\w$]+);")
_SWITCH = re.compile(r"brx\.idx\s+%\w+, ([\w$]+);")
_TABLE = re.compile(r"([\w$]+):\s+\.branchtargets\s([^;]+);")


def jumps_in(statements: list[str]) -> dict[int, list[int]]:
    """For each line that jumps, all the lines that may come next, unless one is unknown."""
    scopes = _scopes_of(statements)
    labels: dict[str, list[int]] = {}
    for position, statement in enumerate(statements):
        if label := LABEL.fullmatch(statement):
            labels.setdefault(label[1], []).append(position)
    tables = dict(_TABLE.findall("\n".join(statements)))
    jumps = {}
    for position, statement in enumerate(statements):
        if branch := _BRANCH.fullmatch(statement):
            names, following = [branch[2]], [position + 1] if branch[1] else []
        elif (switch := _SWITCH.fullmatch(statement)) and switch[1] in tables:
            names, following = tables[switch[1]].replace(",", " ").split(), []
        else:
            continue
        # Inline assembly may use one label many times, each between braces of its own.
        found = [[x for x in labels.get(y, ()) if scopes[x] <= scopes[position]] for y in names]
        if all(found):
            jumps[position] = [x for each in found for x in each] + following
    return jumps


def _scopes_of(statements: list[str]) -> list[frozenset[int]]:
    """For each line, the lines whose braces are still open."""
    scopes, opened = [], list[int]()
    for position, statement in enumerate(statements):
        scopes.append(frozenset(opened))
        for brace in re.findall("[{}]", statement):
            opened = [*opened, position] if brace == "{" else opened[:-1]
    return scopes
