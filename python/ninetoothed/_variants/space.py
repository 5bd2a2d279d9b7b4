"""The values that a kernel's meta symbols may take together."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator, Mapping
from typing import Any

from ninetoothed import naming
from ninetoothed._errors import KernelError
from ninetoothed._frontend.kernel import Kernel
from ninetoothed._ir.types import MAX_BLOCK_SIZE
from ninetoothed._symbolic.conversion import Converter
from ninetoothed._symbolic.expression import Expression, constant, multiply, variable
from ninetoothed._symbolic.symbol import Symbol, names_in_order

LARGEST_TUNED_BLOCK = 32768
"""Half the registers that one program can have, which is the same on every NVIDIA GPU."""

MAX_COMBINATIONS = 1_000_000


def values_of(symbol: Symbol) -> list[int]:
    """The values that a meta symbol may take."""
    lower, upper = max(symbol.lower_bound, 1), symbol.upper_bound
    if symbol.power_of_two:
        values = [1 << i for i in range(max(upper, 1).bit_length()) if lower <= 1 << i <= upper]
    elif upper > MAX_BLOCK_SIZE:
        raise KernelError(
            f"a meta symbol may be any integer up to {upper}, and the limit is {MAX_BLOCK_SIZE}: "
            "lower its `upper_bound`, or use `power_of_two=True`"
        )
    else:
        values = list(range(lower, upper + 1))
    if not values:
        kind = "power of two" if symbol.power_of_two else "integer"
        raise KernelError(f"a meta symbol has no {kind} from {lower} to {upper}: widen its bounds")
    return values


def fits(kernel: Kernel, values: Mapping[str, int]) -> bool:
    return all(size.value <= LARGEST_TUNED_BLOCK for size in _block_sizes(kernel, values))


def refuse_empty_space(kernel: Kernel) -> None:
    """Cheap when the smallest values fit, as they nearly always do."""
    smallest = {str(symbol): values_of(symbol)[0] for symbol in kernel.meta_symbols}
    if smallest and not fits(kernel, smallest) and not combinations(kernel):
        raise KernelError(
            f"even the smallest block sizes give a block of over {LARGEST_TUNED_BLOCK} elements, "
            "counting each constexpr symbol at its `upper_bound`: lower the bounds",
            kernel.application.origin,
        )


def combinations(kernel: Kernel) -> list[tuple[int, ...]]:
    """The values of `kernel.meta_symbols`, in order, for which every block fits."""
    if not kernel.meta_symbols:
        return [()]
    import sympy

    names = [str(symbol) for symbol in kernel.meta_symbols]
    unknowns = sympy.symbols(f"size:{len(names)}", positive=True)
    sizes = [
        _to_sympy(x, dict(zip(names, unknowns, strict=True))) for x in _block_sizes(kernel, {})
    ]
    domains = [values_of(symbol) for symbol in kernel.meta_symbols]
    least = {unknown: domain[0] for unknown, domain in zip(unknowns, domains, strict=True)}
    for size, (position, unknown) in itertools.product(sizes, enumerate(unknowns)):
        # Where a block only grows with its symbols, the others' least values bound this one.
        if size.has(unknown) and size.is_polynomial() and min(size.as_poly(*unknowns).coeffs()) > 0:
            alone = size.subs({**least, unknown: unknown})
            solutions = sympy.solveset(alone <= LARGEST_TUNED_BLOCK, unknown, sympy.S.Reals)
            largest = 0 if solutions.is_empty else int(solutions.sup)
            domains[position] = [value for value in domains[position] if value <= largest]
    if (count := math.prod(map(len, domains))) > MAX_COMBINATIONS:
        raise KernelError(
            f"the meta symbols have {count} combinations, and the limit is {MAX_COMBINATIONS}: "
            "narrow their bounds, or use `power_of_two=True`",
            kernel.application.origin,
        )
    evaluate = sympy.lambdify(unknowns, sizes, "math")
    return [
        values
        for values in itertools.product(*domains)
        if max(evaluate(*values), default=0) <= LARGEST_TUNED_BLOCK
    ]


def _block_sizes(kernel: Kernel, values: Mapping[str, int]) -> Iterator[Expression]:
    """The elements of each block. Meta symbols with no value stay, and others count at most."""
    symbols = {str(symbol): symbol for symbol in kernel.symbols}

    def lookup(name: str) -> Expression:
        if name in values:
            return constant(values[name])
        return variable(name, 1) if naming.is_meta(name) else constant(symbols[name].upper_bound)

    convert = Converter(lookup)
    for layout in kernel.layouts:
        sides = [axis.size for axis in layout.levels[-1]] if layout.block_rank else []
        # A run-time size is an error of its own, which names the line that loads the block.
        if all(naming.is_constexpr(str(name)) for x in sides for name in names_in_order(x)):
            yield multiply(*map(convert, sides))


def _to_sympy(expression: Expression, unknowns: Mapping[str, Any]) -> Any:
    import sympy

    if not expression.operands:
        is_constant = expression.is_constant
        return sympy.Integer(expression.value) if is_constant else unknowns[expression.value]
    functions: dict[str, Any] = {
        "add": sympy.Add,
        "multiply": sympy.Mul,
        "floor_divide": operator.floordiv,
        "modulo": sympy.Mod,
        "minimum": sympy.Min,
        "maximum": sympy.Max,
        "less": lambda left, right: sympy.Piecewise((1, left < right), (0, True)),
    }
    return functions[expression.operation](*(_to_sympy(x, unknowns) for x in expression.operands))
