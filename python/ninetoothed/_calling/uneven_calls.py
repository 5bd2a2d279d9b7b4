"""Warns of a just-in-time call whose parameters are cut into different numbers of tiles.

Such a call has a meaning, so it runs. The launcher finds it at no cost to other calls: it takes a
variant that has no code, whose guard is the mistake. Asked for that code, we warn and give none.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ninetoothed._calling import operators
from ninetoothed._errors import Trap
from ninetoothed._launch.launch import Guard, Specialization, Variant
from ninetoothed._passes.program import Program
from ninetoothed._symbolic.expression import equal
from ninetoothed._targets.image import Image
from ninetoothed._variants.checks import tile_counts


def watched(
    program: Program, specialization: Specialization
) -> tuple[Specialization, operators.Compiler]:
    """The specialization with a watching variant for each parameter, and what compiles it."""
    names, model = program.kernel.parameters, specialization.variants[-1]
    traps: dict[str, Trap] = {}
    watchers = []
    for parameter, count in tile_counts(program).items():
        if (differs := equal(equal(count, program.count), 0)) == 0:
            continue
        first, name = names[program.arrays[0]], f"uneven_{parameter}"
        traps[name] = Trap(
            f"`{names[parameter]}` and `{first}` are cut into different numbers of tiles. There is "
            f"one program for each tile of `{first}`, so part of an array is never visited, or "
            "reads as `other`. Give them matching sizes, or `expand` the smaller.",
            program.kernel.application.origin,
        )
        kernel, guard = replace(model.kernel, name=name), Guard(differs, "the tiles are uneven")
        watchers.append(replace(model, name=name, kernel=kernel, guards=(guard,), optional=True))

    def compile(variant: Variant, architecture: int) -> int | Sequence[Image]:
        if variant.name not in traps:
            return operators.compile_variant(variant, architecture)
        traps[variant.name].warn()
        return ()

    return replace(specialization, variants=(*watchers, *specialization.variants)), compile
