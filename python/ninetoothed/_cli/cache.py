"""Show, prune or clear the cache of compiled kernels. It is safe to do so during a build."""

from __future__ import annotations

import math
import re
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from ninetoothed._compile.cache import Cache
from ninetoothed._files import cache_directory

_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
_DAY = 24 * 60 * 60


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("show", help="print the folder and its size (the default)")
    actions.add_parser("clear", help="remove every kernel")
    prune = actions.add_parser("prune", help="remove the kernels that were used least recently")
    prune.add_argument("--max-size", type=_size, metavar="SIZE", help="such as 500M or 2G")
    prune.add_argument(
        "--max-age", type=_days, metavar="DAYS", help="since last use; 30 if no limit is given"
    )


def run(arguments: Namespace) -> None:
    cache = Cache(cache_directory())
    if arguments.action == "clear":
        print(f"Removed {_summary(cache.prune(max_size=-1))}.")
    elif arguments.action == "prune":
        size, days = arguments.max_size, arguments.max_age
        if days is None:
            days = 30 if size is None else math.inf
        removed = cache.prune(math.inf if size is None else size, time.time() - days * _DAY)
        print(f"Removed {_summary(removed)}.")
    print(f"{cache.folders[0]}: {_summary([status.st_size for _, status in cache.files()])}")


def _summary(sizes: list[int]) -> str:
    return f"{len(sizes)} {'entry' if len(sizes) == 1 else 'entries'}, {sum(sizes) / 2**20:.1f} MiB"


def _size(text: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)(?:i?b)?", text.strip().lower())
    if match is None:
        raise ArgumentTypeError(f"{text!r} is not a size, such as 500M or 2G")
    return float(match[1]) * _UNITS[match[2]]


def _days(text: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)d?", text.strip())
    if match is None:
        raise ArgumentTypeError(f"{text!r} is not a number of days")
    return float(match[1])
