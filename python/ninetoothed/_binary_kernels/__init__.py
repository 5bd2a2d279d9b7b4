"""The GPU kernels of the binary operators, which are built into libninetoothed.

Building them is part of every installation, so they are few: the operator and the dtypes are
run-time arguments, and a family of kernels serves all the calls whose elements have its sizes.
csrc/binary/cuda/device.cpp chooses the family, and passes the arguments.
"""

from __future__ import annotations

import functools
from dataclasses import replace

from ninetoothed._binary_kernels.application import application_for
from ninetoothed._binary_kernels.families import COSTLY, FAMILIES, UNIVERSAL, Family
from ninetoothed._dtypes import unsigned
from ninetoothed._frontend.kernel import make_kernel
from ninetoothed._launch.launch import ScalarValue, Variant
from ninetoothed._layout.tensor import Tensor
from ninetoothed._package.operator import GridParameter, GridValue, Operator, Point
from ninetoothed._package.record import RUNTIME_OPERATOR
from ninetoothed._symbolic.expression import variable
from ninetoothed._variants.elementwise import gpu_ladder, linear, specialization_of, tilings
from ninetoothed._variants.elementwise.application import Application
from ninetoothed._variants.specialize import settle_ahead_of_time

_ARRAYS = 3
_INTEGER_ARGUMENTS = 9


def binary_operator() -> Operator:
    values = [GridValue(family.name, family.key, family.name) for family in FAMILIES]
    points = (
        Point((value,), specialization_of(_application(family), _variants(family)))
        for value, family in zip(values, FAMILIES, strict=True)
    )
    return Operator(RUNTIME_OPERATOR, (GridParameter("family", tuple(values)),), tuple(points))


@functools.cache
def _variants(family: Family) -> tuple[Variant, ...]:
    """Those that a family lacks are the very kernels of one that has code for more."""
    application = _application(family)
    if family == UNIVERSAL:
        return linear.gathered(application, vectors=1), tilings.general(application, "cuda")
    general = _variants(UNIVERSAL)[-1]
    # The costly operators are limited by arithmetic, and long to compile, so they have few tilings.
    if family == COSTLY:
        return linear.gathered(application, vectors=1), general
    if family.kind in ("dividing", "powers"):
        warps, vectors = {2: (2, 2), 8: (4, 2)}.get(family.size, (4, 1))
        if family == Family("dividing", 2):
            # It has little time for each element, and a lone warp agrees on a way at no barrier.
            warps = 1
        flat = linear.flat(application, warps, vectors)
        return flat, *_variants(UNIVERSAL if family.size == 8 else COSTLY)
    return *gpu_ladder(application), general


@functools.cache
def _application(family: Family) -> Application:
    arrays = (family.output, family.register, family.register)
    tensors = [Tensor(1, dtype=dtype.short_name).tile((1,)) for dtype in arrays]
    tensors += (Tensor(0, dtype="i32") for _ in range(_INTEGER_ARGUMENTS))
    tensors.append(Tensor(0, dtype="u64"))
    name = f"binary_{family.name}"
    kernel = make_kernel(lambda *given: given, application_for(family), tensors, name=name)
    application = replace(Application.of(settle_ahead_of_time(kernel)), exact_arithmetic=True)
    if not family.is_mixed:
        return application
    storages = tuple(unsigned(size) for size in (8, 4, 2, 1) if size <= family.size)
    operands = (
        replace(x, storages=storages, size=variable(ScalarValue(_ARRAYS + x.parameter), 1))
        for x in application.operands
    )
    return replace(application, operands=tuple(operands))
