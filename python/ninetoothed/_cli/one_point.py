"""The options of the commands that look at one point of a kernel's grid."""

from __future__ import annotations

import inspect
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from ninetoothed._cli.kernel_module import find_premake, import_file_or_module
from ninetoothed._layout.tensor import Tensor
from ninetoothed._package.grid import make_grid
from ninetoothed._package.grid_text import parse_grid
from ninetoothed._package.string_uses import StringUses
from ninetoothed._package.sweep import parameters_taken
from ninetoothed._package.user_code import blamed_on_user


def add_arguments(parser: ArgumentParser, sizes: str) -> None:
    """`sizes` says what the command makes of that option."""
    parser.add_argument("source", metavar="KERNEL", help="a Python file, or a module's dotted name")
    parser.add_argument("--premake", default="premake", metavar="FUNCTION")
    parser.add_argument(
        "--grid",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME=VALUE",
        help="the arguments of premake (default: the first point of the module's grid)",
    )
    parser.add_argument(
        "--sizes",
        nargs="+",
        action="extend",
        default=[],
        type=_sizes,
        metavar="NAME=SIZES",
        help=f"a parameter's shape or a symbol's value, as in x=6x8 BLOCK=4 ({sizes})",
    )


def parts_of(arguments: Namespace) -> Any:
    """What `premake` returns. A file without one may name the three parts."""
    module, function = import_file_or_module(arguments.source), arguments.premake
    parts: Any = [getattr(module, name, None) for name in ("arrangement", "application", "tensors")]
    with blamed_on_user():
        listed = parse_grid(" ".join(arguments.grid), StringUses.of_module(module))
        if function != "premake" or hasattr(module, function) or None in parts:
            premake = find_premake(module, function)
            needs_dtype = "dtype" in inspect.signature(premake).parameters
            default = {"dtype": "fp32"} if needs_dtype else {}
            grid = make_grid({**default, **getattr(module, "constexpr_param_grid", {}), **listed})
            point = {parameter.name: parameter.values[0].value for parameter in grid}
            parts = premake(
                **{name: point[name] for name in parameters_taken(premake, list(point))}
            )
        if isinstance(parts, tuple | list) and len(parts) == 3:
            # They may be an iterator, and may be arranged twice.
            parts = [
                *parts[:2],
                parts[2] if isinstance(parts[2], Tensor) else tuple(parts[2] or ()),
            ]
    return parts


def _sizes(text: str) -> tuple[str, tuple[int, ...]]:
    match = re.fullmatch(r"(\w+)=(\d+(?:[x,]\d+)*)", text.strip())
    if match is None:
        raise ArgumentTypeError(f"{text!r} is not a name with sizes, such as x=6x8 or BLOCK=4")
    return match[1], tuple(map(int, re.split("[x,]", match[2])))
