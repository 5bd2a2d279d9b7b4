"""The two steps that share a product's depth among programs. The pass `depth` writes them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ninetoothed._ir.types import FLOAT32
from ninetoothed._launch.launch import Guard, Parameter, Specialization, Variant
from ninetoothed._launch.steps import Path, Scratch, Step, View
from ninetoothed._passes.assumptions import Assumptions
from ninetoothed._passes.depth import count_of_parts, elements_of_sums
from ninetoothed._passes.program import Program
from ninetoothed._symbolic.expression import Expression, constant, less
from ninetoothed._variants.render import render
from ninetoothed._variants.steps import as_given, shapes_agree


def split_paths(
    program: Program,
    whole: Specialization,
    ladder: Sequence[Assumptions],
    parts: Expression,
    guards: Sequence[Guard],
    num_warps: int | None = None,
    num_stages: int | None = None,
    second: Variant | None = None,
) -> tuple[Path, ...]:
    """Shortcuts for `whole`: one for several parts, and one for a single part, which share code.

    The program must have `product_loops`. The assumptions may differ only in how the loops read.
    `second` adds the parts. By default it has the same tiles.
    """
    options = num_warps, num_stages
    firsts = [render(program, replace(each, depth="parts"), "cuda", *options) for each in ladder]
    plain = replace(ladder[0], name="sum of parts", depth="total", flipped=False, prefetched=())
    second = second or render(program, plain, "cuda", num_stages=1)
    if second is None or not any(firsts):
        return ()
    grid = program.count, count_of_parts(program)
    variants = tuple(fitting(replace(each, grid=grid)) for each in firsts if each)
    name, elements = program.kernel.name, constant(elements_of_sums(program.body))
    given = [as_given(program, each) for each in range(len(whole.parameters))]
    guards = (*guards, *shapes_agree(whole))

    def step(name: str, kernel: Specialization, parts: Expression, programs: Expression) -> Step:
        strides = programs * elements, elements, constant(1)
        sums = View(len(given), FLOAT32, constant(0), (parts, programs, elements), strides)
        return Step(name, kernel, (*given, sums))

    def kernel(parameters: Sequence[Parameter], *variants: Variant) -> Specialization:
        is_sum = variants == (second,)
        scratch = Parameter("parts", "array", FLOAT32, (None,) * 3, is_sum, not is_sum)
        return Specialization((*parameters, scratch), (), program.count, variants)

    # The launcher must know that the first step writes no output, since an input may be the same.
    unwritten = [replace(each, written=False, footprint=None) for each in whole.parameters]
    steps = (
        step(name, kernel(unwritten, *variants), parts, program.count),
        step(f"{name}, its parts", kernel(whole.parameters, second), parts, program.count),
    )
    sums = Scratch("parts", parts * program.count * elements * FLOAT32.size)
    alone = step(name, kernel(whole.parameters, *variants), constant(1), constant(0))
    return (
        Path("cuda", (*guards, Guard(less(1, parts), "there are few tiles")), (sums,), steps),
        Path("cuda", guards, (Scratch("parts", constant(0)),), (alone,)),
    )


def fitting(variant: Variant) -> Variant:
    """A GPU with too little shared memory gets fewer stages."""
    return replace(variant, kernel=replace(variant.kernel, flexible_stages=True))
