"""Show the operators, variants and kernels in a built library, without loading it."""

from __future__ import annotations

import json
import os
import sys
import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from ninetoothed._compile.progress import counted
from ninetoothed._package.record import Record
from ninetoothed._package.report import report_on

_WIDTH = 100
_COLUMNS = {
    "target": "target",
    "bytes": "bytes",
    "threads": "threads",
    "registers": "registers",
    "spills": "spills",
    "shared_memory": "shared memory",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("library", type=Path, help="a library, a program or a Python module")
    parser.add_argument("--json", action="store_true", help="print JSON in place of text")


def run(arguments: Namespace) -> None:
    report = report_on(arguments.library)
    if arguments.json:
        text = json.dumps(report, indent=2)
    else:
        operators = report["operators"]
        summary = f"{counted(len(operators), 'operator')}, {report['bytes']:,} bytes"
        lines = (line for operator in operators for line in _operator(operator))
        text = "\n".join([f"{arguments.library}: {summary}", *lines])
    try:
        print(text, flush=True)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would try again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _operator(operator: Record) -> Iterator[str]:
    yield f"\n{operator['name']}"
    yield _wrapped(operator["signature"], 2)
    yield _wrapped(f"targets: {', '.join(operator['targets']) or 'none'}", 2)
    for parameter in operator["grid"]:
        role = " (a key of the call)" if parameter["is_run_key"] else ""
        yield _wrapped(f"{parameter['name']}{role}: {', '.join(parameter['keys'])}", 2)
    for point in operator["points"]:
        yield from _point(operator, point)
    yield ""
    rows = [["kernel", *_COLUMNS.values(), "source"]]
    for number, kernel in enumerate(operator["kernels"]):
        for position, code in enumerate(kernel["code"] or [{"target": "no code"}]):
            figures = ["" if code.get(key) is None else str(code[key]) for key in _COLUMNS]
            label, source = ("", "") if position else (str(number), kernel["name"])
            rows.append([label, *figures, source])
    yield from _table(rows)


def _point(operator: Record, point: Record) -> Iterator[str]:
    values = ", ".join(f"{name}={value}" for name, value in point["values"].items())
    yield f"\n  {operator['name']}({values})"
    yield _wrapped("; ".join(map(_parameter, point["parameters"])), 4)
    yield from _choices(point, 4)
    for number, path in enumerate(point["paths"], 1):
        yield from _path(f"path {number}", path, 4)


def _path(name: str, path: Record, indent: int) -> Iterator[str]:
    targets = ", ".join(f"sm_{each}" for each in path["architectures"] or ()) or path["device"]
    candidate = f" (candidate {path['candidate']})" if path["candidate"] else ""
    yield f"{' ' * indent}{targets}: {name}{candidate}"
    if path["guards"]:
        yield _wrapped(f"needs: {'; '.join(path['guards'])}", indent + 2)
    if path["refusal"] is not None:
        yield _wrapped(f"refuses: {path['refusal']}", indent + 2)
    if path["scratch"]:
        yield _wrapped(f"scratch: {', '.join(path['scratch'])}", indent + 2)
    for position, step in enumerate(path["steps"], 1):
        uses = (f"{use} {', '.join(step[use])}" for use in ("reads", "writes") if step[use])
        label = f"step {position}{', if needed' if step['is_conditional'] else ''}"
        yield _wrapped("; ".join([f"{label}: {step['name']}", *uses]), indent + 2)
        yield from _choices(step, indent + 4)


def _choices(owner: Record, indent: int) -> Iterator[str]:
    """The tuned sizes, the shortcuts and the variants of a point or a step."""
    for entry in owner["tuned"]:
        winner = f"candidate {entry['candidates'][0]}: {entry['description']}"
        yield _wrapped(f"on {entry['device']}, {winner}", indent)
    for number, path in enumerate(owner["shortcuts"], 1):
        yield from _path(f"shortcut {number}", path, indent)
    for variant in owner["variants"]:
        candidate = f", candidate {variant['candidate']}" if owner["tuned"] else ""
        kernel = f"kernel {variant['kernel']}{candidate}"
        yield f"{' ' * indent}{variant['device']}: {variant['name']} ({kernel})"
        if variant["guards"]:
            yield _wrapped(f"needs: {'; '.join(dict.fromkeys(variant['guards']))}", indent + 2)


def _parameter(parameter: Record) -> str:
    name, shape = parameter["name"], parameter["shape"]
    if parameter["kind"] != "array":
        return f"{name}: {parameter['dtype'] or 'constant'}"
    sizes = "..." if shape is None else ", ".join("?" if x is None else str(x) for x in shape)
    uses = " and ".join(use for use in ("read", "written") if parameter[use])
    return f"{name}: {parameter['dtype']}[{sizes}], {uses or 'only measured'}"


def _wrapped(text: str, indent: int) -> str:
    first, later = " " * indent, " " * (indent + 2)
    return textwrap.TextWrapper(_WIDTH, first, later, break_on_hyphens=False).fill(text)


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Numbers stand to the right, and the target and the source to the left."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for number, target, *figures, source in rows:
        cells = [number.rjust(widths[0]), target.ljust(widths[1])]
        cells += (figure.rjust(width) for figure, width in zip(figures, widths[2:-1], strict=True))
        yield "  ".join(["", *cells, source]).rstrip()
