"""Save a picture of a kernel's arrangement: what one program gets of each tensor."""

from __future__ import annotations

import math
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ninetoothed import naming
from ninetoothed._cli import one_point
from ninetoothed._errors import UserError
from ninetoothed._layout.concrete import arrange
from ninetoothed._layout.tensor import Tensor
from ninetoothed._package import user_code
from ninetoothed._package.sweep import kernel_of
from ninetoothed._symbolic.symbol import Symbol

_DEFAULT_SIZES = (6, 10, 20, 40, 80, 160, 320, 640, 1280, 2560, 5120)
_ENOUGH_PROGRAMS = 3
_ENOUGH_ELEMENTS = 2**15


def add_arguments(parser: ArgumentParser) -> None:
    one_point.add_arguments(parser, sizes="default: large enough for a few programs")
    parser.add_argument("-o", "--output", type=Path, help="PNG, SVG or PDF (default: KERNEL.png)")
    parser.add_argument("--program", type=int, default=0, metavar="ID", help="(default: 0)")


def run(arguments: Namespace) -> None:
    try:
        from ninetoothed._visualization import figures
    except ModuleNotFoundError as error:
        raise UserError(str(error)) from None

    parts = one_point.parts_of(arguments)
    with user_code.blamed_on_user():
        symbolic = _arranged(parts)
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


def _arranged(parts: Any) -> dict[str, Tensor]:
    """Each parameter that is not a scalar."""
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
