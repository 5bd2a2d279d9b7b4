"""What the two devices' shortcuts share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ninetoothed._errors import KernelError
from ninetoothed._launch.launch import Guard, Specialization, Variant
from ninetoothed._launch.steps import Path, Step
from ninetoothed._passes.program import Program
from ninetoothed._passes.windows.convolution import Convolution
from ninetoothed._variants.space import values_of
from ninetoothed._variants.split_depth import fitting
from ninetoothed._variants.steps import as_given, shapes_agree


def with_tile(program: Program, convolution: Convolution, sides: Sequence[int]) -> Program:
    """As near to these sides as its symbols allow. A kernel that has fixed its own keeps them."""
    values = {
        str(symbol): min(values_of(symbol), key=lambda x: max(x / wish, wish / x))
        for symbol, wish in zip(convolution.sides, sides, strict=False)
    }
    try:
        other = program.with_values(values)
    except KernelError:
        return program
    return other if other.convolution == convolution else program


def one_launch(
    program: Program, whole: Specialization, variant: Variant | None, guards: Iterable[Guard] = ()
) -> list[Path]:
    """A path that runs this variant of `program` in place of `whole`, if there is the variant."""
    if variant is None:
        return []
    kernel = Specialization(whole.parameters, (), program.count, (fitting(variant),))
    arguments = tuple(as_given(program, each) for each in range(len(whole.parameters)))
    step = Step(program.kernel.name, kernel, arguments)
    return [Path(variant.device, (*guards, *shapes_agree(whole)), steps=(step,))]
