"""Print a kernel's IR, and the guards and the Triton source of each of its variants."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ninetoothed import naming
from ninetoothed._cli import one_point
from ninetoothed._dtypes import find_data_type
from ninetoothed._errors import UserError
from ninetoothed._frontend.kernel import Kernel
from ninetoothed._ir.dump import dump
from ninetoothed._ir.types import FLOAT32
from ninetoothed._package.sweep import DEVICES, kernel_of
from ninetoothed._package.user_code import blamed_on_user
from ninetoothed._passes.program import Program
from ninetoothed._symbolic.symbol import Symbol
from ninetoothed._variants.defaults import default_meta_values
from ninetoothed._variants.specialize import settle, specialize


def add_arguments(parser: ArgumentParser) -> None:
    one_point.add_arguments(parser, sizes="only those that are known at compile time matter")
    parser.add_argument("-o", "--output", type=Path, help="a file (default: the standard output)")
    parser.add_argument("--program", type=int, metavar="ID", help="all programs have the same code")
    parser.add_argument("--backend", choices=DEVICES, help="only its variants")


def run(arguments: Namespace) -> None:
    parts = one_point.parts_of(arguments)
    with blamed_on_user():
        kernel = kernel_of(None, parts)
        program = _settle(kernel, dict(arguments.sizes))
        specialization = specialize(program, [arguments.backend] if arguments.backend else DEVICES)
    sections = [f"# The IR of {kernel.name}\n{dump(program.body, kernel.parameters)}"]
    for variant in specialization.all_variants():
        guards = dict.fromkeys(f"#   {guard.description}\n" for guard in variant.guards)
        title = f"# Variant {variant.name!r}, for {variant.device}{', if' * bool(guards)}\n"
        sections.append("".join((title, *guards, variant.kernel.text)))
    text = "\n".join(sections)
    if arguments.output:
        arguments.output.write_text(text)
    else:
        print(text, end="")


def _settle(kernel: Kernel, sizes: dict[str, tuple[int, ...]]) -> Program:
    """A tensor with no dtype, as a just-in-time kernel's may be, is taken for float32."""
    symbols = {naming.remove_prefixes(str(symbol)): str(symbol) for symbol in kernel.symbols}
    values: dict[str, int] = {}
    for name, given in sizes.items():
        if name in kernel.parameters:
            declared = [axis.size for axis in kernel.layouts[kernel.parameters.index(name)].source]
            names = [str(size) if Symbol.is_name(size) else "" for size in declared]
        elif name in symbols:
            names = [symbols[name]]
        else:
            raise UserError(f"--sizes has {name}, which is no parameter or symbol of the kernel.")
        if len(names) != len(given):
            raise UserError(f"{name} needs {len(names)} sizes, and has {len(given)} in --sizes.")
        values |= {x: size for x, size in zip(names, given, strict=True) if naming.is_constexpr(x)}
    needed = {name: str(symbol) for name, symbol in kernel.keywords.items()}
    needed |= {kernel.parameters[i]: name for name, (i, _) in kernel.constexpr_sizes.items()}
    for name in (name for name, symbol in needed.items() if symbol not in values):
        raise UserError(f"The code depends on {name}. Add --sizes {name}=...")
    layouts = list(enumerate(kernel.layouts))
    constants = {i: layout.value for i, layout in layouts if layout.constexpr and layout.is_scalar}
    dtypes = [None if i in constants else find_data_type(x.dtype) or FLOAT32 for i, x in layouts]
    return settle(kernel, dtypes, constants, default_meta_values(kernel, values) | values)
