"""Makes a kernel safe to start while the one before it still runs (programmatic dependent launch).

The kernel waits for that one to finish before it touches memory. What it does until then, such as
working out addresses or prefetching, costs no time.
"""

from __future__ import annotations

import re

from ninetoothed._errors import KernelError

FIRST_ARCHITECTURE = 90

_WAIT = "\tgriddepcontrol.wait;"
# Some releases of Triton put a space before its semicolon.
_START_NEXT = "griddepcontrol.launch_dependents"
# Each program that says so costs the GPU's scheduler as much as starting it did.
_MOST_PROGRAMS = 1152
_START_NEXT_IF_FEW = (
    "\t{ .reg .b32 side; .reg .b64 programs; .reg .pred few; .reg .b32 others;"
    " mov.u32 others, %nctaid.y; mov.u32 side, %nctaid.z; mul.lo.u32 others, others, side;"
    " mov.u32 side, %nctaid.x; mul.wide.u32 programs, side, others;"
    f" setp.le.u64 few, programs, {_MOST_PROGRAMS}; @few {_START_NEXT}; }}"
)

_ENTRY_HEAD = re.compile(r"\.entry\s[^{]*\{")
_TENSOR_MAP = re.compile(r"\.param \.align \d+ \.b8 ([\w$]+)\[128\]")
_LABEL = re.compile(r"([\w$]+):")
_PREDICATE = r"(@!?%?\w+\s+)"
_BRANCH = re.compile(rf"{_PREDICATE}?bra(?:\.uni)?\s+([\w$]+);")
# Triton writes this where warps have different jobs, to send each to its own.
_SWITCH = re.compile(r"([\w$]+): \.branchtargets\s([^;]+);\s*brx\.idx\s+%\w+, \1;")
# An address, a label, or a way out of the straight line. Inline assembly may hold any of them.
_EFFECT = re.compile(r"\[|(?<!:):(?!:)|\b(bra|brx|call|ret|exit|trap|griddepcontrol)\b")
# Shared memory is the kernel's own. A prefetch into L2 is safe at any time, since all stores go
# through that cache.
_HARMLESS = re.compile(
    rf"{_PREDICATE}?(ld\.param|(ld|st|mbarrier)[\w.:]*\.shared|prefetch\.global\.L2"
    r"|cp\.async\.bulk\.prefetch\.L2)[^;]*;"
)


def with_wait(ptx: str) -> str:
    """Every thread waits before its first access to global memory, and before it ends.

    The next kernel may start once this one has waited, or if it has many programs, as they end.
    A kernel may also say when itself.
    """
    heads = list(_ENTRY_HEAD.finditer(ptx))
    if len(heads) != 1:
        raise KernelError(
            f"Triton's PTX has {len(heads)} entries, not one. "
            "Install a version of Triton that this release supports."
        )
    head, lines = ptx[: heads[0].end()], ptx[heads[0].end() :].split("\n")
    added = [_WAIT] if _START_NEXT in ptx else [_WAIT, _START_NEXT_IF_FEW]
    for position in sorted(_places_to_wait(lines), reverse=True):
        lines[position:position] = added
    # Otherwise the copy engine's first use of each would stall it, after the wait.
    for name in _TENSOR_MAP.findall(heads[0][0]):
        head += f"\n\t{{ .reg .b64 map; cvta.param.u64 map, {name}; prefetch.tensormap [map]; }}"
    # `ptxas` may move a load of memory that it takes for constant to before the wait.
    return re.sub(r"(\bld\.global\S*?)\.nc\b", r"\1", head + "\n".join(lines))


def _places_to_wait(lines: list[str]) -> set[int]:
    """On each way from the start, the first line that is not known to be harmless."""
    statements = [line.partition("//")[0].strip() for line in lines]
    jumps = _jumps(statements)
    # A wait goes before a loop, and not into it. But where warps have different jobs, all that
    # they do is in a loop, with a long start that is worth more than the repeated waits cost.
    is_specialized = any(".branchtargets" in statements[position] for position in jumps)
    heads = {x for position, targets in jumps.items() for x in targets if x < position}
    closed = set() if is_specialized else heads

    places, seen, pending = set(), set(), [0]
    while pending:
        if (position := pending.pop()) in seen:
            continue
        seen.add(position)
        statement = statements[position]
        if position in jumps and closed.isdisjoint(jumps[position]):
            pending += jumps[position]
        elif position not in closed and (_LABEL.fullmatch(statement) or _is_harmless(statement)):
            pending.append(position + 1)
        else:
            places.add(position)
    return places


def _jumps(statements: list[str]) -> dict[int, list[int]]:
    """For each line that jumps, all the lines that may come next."""
    # Inline assembly may use one label many times, and then any of them may be meant.
    labels: dict[str, list[int]] = {}
    for position, statement in enumerate(statements):
        if label := _LABEL.fullmatch(statement):
            labels.setdefault(label[1], []).append(position)
    jumps = {}
    for position, statement in enumerate(statements):
        if (branch := _BRANCH.fullmatch(statement)) and branch[2] in labels:
            jumps[position] = labels[branch[2]] + ([position + 1] if branch[1] else [])
    text = "\n".join(statements)
    for switch in _SWITCH.finditer(text):
        names = switch[2].replace(",", " ").split()
        if all(name in labels for name in names):
            jumps[text.count("\n", 0, switch.start())] = [x for name in names for x in labels[name]]
    return jumps


def _is_harmless(statement: str) -> bool:
    return not _EFFECT.search(statement) or bool(_HARMLESS.fullmatch(statement))
