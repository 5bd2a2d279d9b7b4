"""The part of a sweep that concerns tuning."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from ninetoothed._errors import UserError
from ninetoothed._package.operator import GridParameter
from ninetoothed._package.sweep import Premake
from ninetoothed._tuning.shapes import parse_request
from ninetoothed._tuning.space import Space
from ninetoothed._tuning.winners import Findings

_MOST_PROBLEMS = 10


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--tune", action="extend", nargs="+", default=[], metavar="PARAMETER", help="as TUNE"
    )
    parser.add_argument("--tuning-file", type=Path, metavar="FILE", help="as TUNING_FILE")
    parser.add_argument(
        "--shape",
        "--tuning-shapes",
        action="append",
        default=[],
        help="such as 4096x4096, x=4096x128 or m=512,n=512,k=64; may be repeated",
    )


def find_space(
    arguments: Namespace,
    module: ModuleType,
    premake: Premake,
    grid: Sequence[GridParameter],
    required: bool = False,
) -> Space | None:
    for text in arguments.shape:
        parse_request(text)
    tuned = " ".join(arguments.tune).replace(",", " ").split()
    asked = required or tuned or arguments.tuning_file or arguments.shape
    if getattr(arguments, "broadcast", False):
        if asked:
            raise UserError("A BROADCAST operator chooses its own tiles, so it cannot be tuned.")
        return None
    space = Space.find(
        module, premake, grid, tuned, arguments.premake, arguments.kernel, bool(asked)
    )
    if space is None and asked:
        raise UserError(
            "There is nothing to tune. Name grid parameters in TUNE (or --tune), or give the "
            "module `tuning_candidates` and keep their parameters out of the grid, or launch a "
            "kernel that has `@triton.autotune`."
        )
    return space


def warn(name: str, findings: Findings) -> None:
    problems = findings.problems
    if len(problems) > _MOST_PROBLEMS:
        problems = [*problems[:_MOST_PROBLEMS], f"... and {len(problems) - _MOST_PROBLEMS} more."]
    for problem in problems:
        print(f"warning: {name}: {problem}", file=sys.stderr)
