"""Recognises a program that was seen before, though its tensors and symbols have new names."""

from __future__ import annotations

import hashlib
from typing import Any

from ninetoothed._errors import KernelError
from ninetoothed._ir.dump import dump
from ninetoothed._layout.axes import Affine, Axis
from ninetoothed._passes.program import Program
from ninetoothed._symbolic.symbol import Amount
from ninetoothed._variants.space import values_of


def fingerprint_of(program: Program) -> str:
    """Equal for two programs only if they have the same variants and checks."""
    kernel = program.kernel
    facts = (
        (kernel.name, kernel.parameters, program.dtypes, sorted(program.constants)),
        (dump(program.body, kernel.parameters), program.traps, list(program.sizes.places.values())),
        [_layout_facts(program, parameter) for parameter in program.arrays],
        # The compiler chooses a convolution's open block sizes for itself.
        [values_of(each) for each in program.convolution.sides] if program.convolution else (),
    )
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _layout_facts(program: Program, parameter: int) -> list[Any]:
    layout = program.layouts[parameter]
    numbers: dict[Axis, int] = {}

    def amount(value: Amount, user: int | None = parameter) -> Any:
        try:
            return program.sizes(user, value)
        except KernelError:
            return None  # It is reported if a variant needs it.

    def axis(value: Axis) -> Any:
        return numbers.setdefault(value, len(numbers)), amount(value.size)

    facts: list[Any] = [layout.other, layout.jagged_dimension]
    facts += ([axis(x) for x in level] for level in (layout.source, *layout.levels))
    facts += (amount(x.size, None) for x in layout.source)
    for definition in layout.definitions:
        facts.append([axis(x) for x in definition.defined])
        if isinstance(definition, Affine):
            terms = [(axis(new), amount(step)) for new, step in definition.terms]
            facts.append((terms, amount(definition.offset), definition.stays_inside))
        else:
            facts.append(axis(definition.flat))
    return facts
