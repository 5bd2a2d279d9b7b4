"""The `ninetoothed` command.

Each command is a module with `add_arguments(parser)` and `run(arguments)`, imported only when it
is used. Those whose names start with an underscore are how CMake reaches Python.
"""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Sequence

from ninetoothed._errors import UserError
from ninetoothed._installation import refuse_original
from ninetoothed._version import __version__

_COMMANDS = {
    "cmake-dir": "print the folder of the CMake package",
    "cflags": "print the flags for compiling against the runtime",
    "libs": "print the flags for linking the runtime",
    "inspect": "show the operators and the kernels in a built library",
    "tune": "time an operator's candidates, and save the winners",
    "visualize": "save a picture of a kernel's arrangement",
    "lower": "print a kernel's IR, and the Triton source of its variants",
    "cache": "show, prune or clear the cache of compiled kernels",
    "_sweep": None,
    "_compile": None,
    "_module": None,
    "_test": None,
    "_binary-kernels": None,
}


def main(words: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if words is None else words
    parser = argparse.ArgumentParser("ninetoothed", description="NineToothed for CMake.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        if name in words[:1]:
            module = importlib.import_module(f"{__name__}.{name.strip('_').replace('-', '_')}")
            command = commands.add_parser(name, description=module.__doc__)
            module.add_arguments(command)
            command.set_defaults(run=module.run)
        elif summary:
            commands.add_parser(name, help=summary)
    arguments = parser.parse_args(words)
    try:
        refuse_original()
    except ImportError as error:
        print(error, file=sys.stderr)
        return 1
    try:
        arguments.run(arguments)
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
