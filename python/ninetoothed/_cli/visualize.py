"""Save a picture of a kernel's arrangement: what one program gets of each tensor."""

from __future__ import annotations

import inspect
import math
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from ninetoothed import naming
from ninetoothed._cli.kernel_module import find_premake, import_file_or_module
from ninetoothed._errors import UserError
from ninetoothed._layout.concrete import arrange
from ninetoothed._layout.tensor import Tensor
from ninetoothed._package import user_code
from ninetoothed._package.grid import make_grid
from ninetoothed._package.grid_text import parse_grid
from ninetoothed._package.string_uses import StringUses
from ninetoothed._package.sweep import kernel_of, parameters_taken
from ninetoothed._symbolic.symbol import Symbol

_DEFAULT_SIZES = (6, 10, 20, 40, 80, 160, 320, 640, 1280, 2560, 5120)
_ENOUGH_PROGRAMS = 3
_ENOUGH_ELEMENTS = 2**15


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="KERNEL", help="a Python file, or a module's dotted name")
    parser.add_argument("-o", "--output", type=Path, help="PNG, SVG or PDF (default: KERNEL.png)")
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
        help="a parameter's shape or a symbol's value, as in x=6x8 BLOCK=4 "
        "(default: large enough for a few programs)",
    )
    parser.add_argument("--program", type=int, default=0, metavar="ID", help="(default: 0)")


def run(arguments: Namespace) -> None:
    try:
        from ninetoothed._visualization import figures
    except ModuleNotFoundError as error:
        raise UserError(str(error)) from None

    module = import_file_or_module(arguments.source)
    with user_code.blamed_on_user():
        listed = parse_grid(" ".join(arguments.grid), StringUses.of_module(module))
        symbolic = _arranged(module, arguments.premake, listed)
    arranged = _with_sizes(symbolic, dict(arguments.sizes))
    count = _program_count(arranged)
    if not 0 <= arguments.program < count:
        raise UserError(f"There is no program {arguments.program}: these sizes give {count}.")
    file = Path(arguments.source)
    stem = file.stem if file.suffix == ".py" else file.name.rpartition(".")[2]
    output = arguments.output or Path(f"{stem}.png")
    figure = figures.of_program(arranged, arguments.program)
    try:
        figures.save(figure, output)
    except ValueError as error:
        raise UserError(f"{output} cannot be written. {error}.") from None
    print(f"{output}: program {arguments.program} of {count}")


def _arranged(module: ModuleType, function: str, listed: Mapping[str, Any]) -> dict[str, Tensor]:
    """Each parameter that is not a scalar. A file without a premake may name the three parts."""
    parts: Any = [getattr(module, name, None) for name in ("arrangement", "application", "tensors")]
    if function != "premake" or hasattr(module, function) or None in parts:
        premake = find_premake(module, function)
        # The picture is the same for any dtype.
        needs_dtype = "dtype" in inspect.signature(premake).parameters
        default = {"dtype": "fp32"} if needs_dtype else {}
        grid = make_grid({**default, **getattr(module, "constexpr_param_grid", {}), **listed})
        point = {parameter.name: parameter.values[0].value for parameter in grid}
        parts = premake(**{name: point[name] for name in parameters_taken(premake, list(point))})
    if isinstance(parts, tuple | list) and len(parts) == 3:
        # They may be an iterator, and are arranged twice.
        parts = [*parts[:2], parts[2] if isinstance(parts[2], Tensor) else tuple(parts[2] or ())]
    kernel = kernel_of("picture", parts)
    tensors = zip(kernel.parameters, arrange(parts[0], parts[2]).values(), strict=True)
    arranged = {name: tensor for name, tensor in tensors if tensor.ndim or tensor.source.ndim}
    if not arranged:
        raise UserError("The kernel has only scalars, so there is nothing to draw.")
    return arranged


def _with_sizes(
    arranged: Mapping[str, Tensor], given: Mapping[str, tuple[int, ...]]
) -> dict[str, Tensor]:
    symbols = sorted({symbol for tensor in arranged.values() for symbol in tensor.names()}, key=str)
    values = _given_values(arranged, symbols, given)
    in_shapes = {size for tensor in arranged.values() for size in tensor.source.shape}
    for symbol in symbols:
        if naming.is_meta(str(symbol)):
            values.setdefault(symbol, symbol.lower_bound)
        elif symbol not in values and symbol not in in_shapes:
            raise UserError(f"{_bare(symbol)} has no value. Add --sizes {_bare(symbol)}=<number>.")
    for size in _DEFAULT_SIZES:
        result = {x: t.subs(dict.fromkeys(symbols, size) | values) for x, t in arranged.items()}
        largest = max(math.prod(tensor.source.shape) for tensor in result.values())
        if _program_count(result) >= _ENOUGH_PROGRAMS or largest >= _ENOUGH_ELEMENTS:
            break
    return result


def _given_values(
    arranged: Mapping[str, Tensor], symbols: list[Symbol], given: Mapping[str, tuple[int, ...]]
) -> dict[Symbol, int]:
    named = {_bare(symbol): symbol for symbol in symbols}
    values: dict[Symbol, int] = {}
    for name, sizes in given.items():
        if name not in arranged and name not in named:
            own = (other for other in named if not other.startswith(naming.auto_generate("")))
            raise UserError(f"--sizes has {name}, but takes {', '.join([*arranged, *own])}.")
        if 0 in sizes:
            raise UserError(f"The sizes of {name} must be positive.")
        shape = arranged[name].source.shape if name in arranged else (named[name],)
        if len(shape) != len(sizes):
            raise UserError(f"{name} needs {len(shape)} sizes, and has {len(sizes)} in --sizes.")
        for declared, size in zip(shape, sizes, strict=True):
            expected = values.setdefault(declared, size) if Symbol.is_name(declared) else declared
            if isinstance(expected, int) and expected != size:
                raise UserError(f"{name} has the size {size} where {expected} is needed.")
    return values


def _program_count(arranged: Mapping[str, Tensor]) -> int:
    return int(math.prod(next(iter(arranged.values())).shape))


def _bare(symbol: Symbol) -> str:
    return naming.remove_prefixes(str(symbol))


def _sizes(text: str) -> tuple[str, tuple[int, ...]]:
    match = re.fullmatch(r"(\w+)=(\d+(?:[x,]\d+)*)", text.strip())
    if match is None:
        raise ArgumentTypeError(f"{text!r} is not a name with sizes, such as x=6x8 or BLOCK=4")
    return match[1], tuple(map(int, re.split("[x,]", match[2])))
