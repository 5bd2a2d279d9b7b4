"""The variants that copy an input aside when it overlaps an output."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ninetoothed._dtypes import unsigned
from ninetoothed._ir.builder import Builder
from ninetoothed._ir.nodes import Access
from ninetoothed._ir.types import Type
from ninetoothed._launch.launch import Device, Guard, Parameter, Variant, WalkCopies
from ninetoothed._symbolic.expression import constant, equal, substitute, variable
from ninetoothed._variants.elementwise import tilings
from ninetoothed._variants.elementwise.application import Application, Operand
from ninetoothed._variants.elementwise.tiling import MAX_RANK, address, stride

_COPIED_BYTES = variable(WalkCopies(), 0)


def with_copies(
    application: Application, device: Device, variants: Iterable[Variant]
) -> Iterator[Variant]:
    """The variants, and then one for each size of element that may need copying."""
    computes = Guard(equal(_COPIED_BYTES, 0), "the launch is not the copy of an overlapping input")
    yield from (replace(variant, guards=(*variant.guards, computes)) for variant in variants)

    inputs = [operand for operand in application.inputs if not operand.is_stored]
    for size in sorted({operand.dtype.size for operand in inputs}):
        # The kernel knows nothing of the operator, so all operators share it.
        copier = _copier(size)
        variant = tilings.general(copier, device)
        renamed = {}
        for own, actual in zip(copier.operands, (application.outputs[0], inputs[0]), strict=True):
            renamed[address(own).value] = address(actual)
            renamed |= {stride(own, i).value: stride(actual, i) for i in range(MAX_RANK)}
        yield replace(
            variant,
            name=f"copy of {8 * size}-bit elements",
            arguments=tuple(substitute(argument, renamed) for argument in variant.arguments),
            guards=(Guard(equal(_COPIED_BYTES, size), "an input of that size overlaps an output"),),
        )


def _copier(size: int) -> Application:
    dtype = unsigned(size)
    with (builder := Builder()).inside() as body:
        value = builder.emit("read", [], [Type(dtype)], {"access": Access(1, ()), "indices": ()})
        builder.emit("write", value, [], {"access": Access(0, ()), "indices": ()})
    return Application(
        f"copy{8 * size}",
        body,
        (Parameter("target", "array", dtype), Parameter("source", "array", dtype)),
        tuple(Operand(i, dtype, i == 1, i == 0, (dtype,), constant(size)) for i in (0, 1)),
    )
