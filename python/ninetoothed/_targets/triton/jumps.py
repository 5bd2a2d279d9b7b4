"""Where the jumps in a kernel's PTX lead."""

from __future__ import annotations

import re
from collections import Counter

LABEL = re.compile(r"([\w$]+):(?: \.branchtargets)?")
PREDICATE = r"(@!?%?\w+\s+)"

_DEFINITION = re.compile(r"(?<![\w$])([\w$]+)\s*:(?!:)")
_BRANCH = re.compile(rf"{PREDICATE}?bra(?:\.uni)?\s+([\w$]+);")
_SWITCH = re.compile(r"brx\.idx\s+%\w+, ([\w$]+);")
_TABLE = re.compile(r"([\w$]+):\s+\.branchtargets\s([^;]+);")


def jumps_in(statements: list[str]) -> dict[int, list[int]]:
    """For each line that jumps, all the lines that may come next, unless one is in doubt."""
    scopes, text = _scopes_of(statements), "\n".join(statements)
    definitions = Counter(_DEFINITION.findall(text))
    labels: dict[str, list[int]] = {}
    for position, statement in enumerate(statements):
        if label := LABEL.fullmatch(statement):
            labels.setdefault(label[1], []).append(position)
    # A label that shares its line may be the one that is meant, and so may any table of one name.
    labels = {name: places for name, places in labels.items() if len(places) == definitions[name]}
    tables = {name: targets for name, targets in _TABLE.findall(text) if definitions[name] == 1}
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
