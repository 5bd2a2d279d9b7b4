"""Makes a kernel safe to start while the one before it still runs (programmatic dependent launch).

The kernel waits for that one to finish before it touches global memory. What it does until then,
such as working out addresses or prefetching, costs no time.
"""

from __future__ import annotations

import re

from ninetoothed._errors import KernelError
from ninetoothed._targets.triton.jumps import LABEL, PREDICATE, jumps_in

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
# An address, a label, or a way out of the straight line. Inline assembly may hold any of them.
_EFFECT = re.compile(r"\[|(?<!:):(?!:)|(?<![\w$])(bra|brx|call|ret|exit|trap|griddepcontrol)\b")
# Shared memory is the kernel's own. A prefetch into L2 is safe at any time, since all stores go
# through that cache.
_HARMLESS = re.compile(
    rf"{PREDICATE}?(ld\.param|(ld|st|mbarrier)[\w.:]*\.shared|prefetch\.global\.L2"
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
    jumps = jumps_in(statements)
    closed = _closed_loops(statements, jumps)
    places, seen, pending = set(), set(), [0]
    while pending:
        if (position := pending.pop()) in seen:
            continue
        seen.add(position)
        if position in jumps and closed.isdisjoint(jumps[position]):
            pending += jumps[position]
        elif position not in closed and _is_harmless(statements[position]):
            pending.append(position + 1)
        else:
            places.add(position)
    return places


def _closed_loops(statements: list[str], jumps: dict[int, list[int]]) -> set[int]:
    """The first lines of the loops that a wait goes before, and not into."""
    loops = [(first, last) for last, targets in jumps.items() for first in targets if first < last]
    if not any(each.startswith("setmaxnreg") for each in statements):
        return {first for first, _ in loops}

    # With `setmaxnreg` the warps have different jobs, and Triton puts all of those in one loop.
    # Setting a job up is slow, and needs no wait. So that goes as far in as it can.
    def has_effects(first: int, last: int) -> bool:
        return not all(x in jumps or _is_harmless(statements[x]) for x in range(first, last))

    loops = [each for each in loops if has_effects(*each)]
    return {first for first, last in loops if not any(first < x and y < last for x, y in loops)}


def _is_harmless(statement: str) -> bool:
    is_known = LABEL.fullmatch(statement) or _HARMLESS.fullmatch(statement)
    return bool(is_known) or not _EFFECT.search(statement)
