"""Choices that the user left to us, made without measuring."""

from __future__ import annotations

import math
from collections.abc import Mapping

from ninetoothed._frontend.kernel import Kernel
from ninetoothed._specialize.assumptions import Assumptions
from ninetoothed._specialize.program import Program
from ninetoothed._specialize.sizes import Sizes
from ninetoothed._specialize.space import fits, values_of
from ninetoothed._symbolic.symbol import Symbol

_STAGES = 3
_WARP_SIZE = 32
_ELEMENTS_PER_THREAD = 16
_DIVIDING_ELEMENTS_PER_THREAD = 2
_ROW_ELEMENTS_PER_THREAD = 32
_PREFERRED_ROW = 1024
_PREFERRED_SIDE = 64
_PREFERRED_CPU_SIDE = 128


def default_stages(program: Program, assumptions: Assumptions) -> int:
    """At most: a GPU with too little shared memory gets fewer."""
    return _STAGES


def default_warps(program: Program, assumptions: Assumptions) -> int:
    if assumptions.pieces is not None:
        widest = assumptions.pieces.widths[0]
        return min(max(widest // (_WARP_SIZE * _ROW_ELEMENTS_PER_THREAD), 1), 16)
    elements = max((math.prod(x.access.shape) for x in program.transfers), default=_PREFERRED_ROW)
    if program.has_dot:
        return 8 if elements >= 128 * 128 else 4
    if elements < 4 * _WARP_SIZE:
        return max(elements // _WARP_SIZE, 1)
    # Each element's division is code of its own, so few for each thread compile and run faster.
    divides = assumptions.gaps is None and program.flattens
    per_thread = _DIVIDING_ELEMENTS_PER_THREAD if divides else _ELEMENTS_PER_THREAD
    return min(max(elements // (_WARP_SIZE * per_thread), 4), 16)


def default_meta_values(
    kernel: Kernel, known: Mapping[str, int], *, cpu_only: bool = False
) -> dict[str, int]:
    """Long rows for a symbol that is the only side of its blocks, else squares that fit a cache."""
    if not kernel.meta_symbols:
        return {}
    shared: set[Symbol] = set()
    sizes = Sizes(kernel, {**known, **{str(x): _PREFERRED_SIDE for x in kernel.meta_symbols}})
    for parameter, layout in enumerate(kernel.layouts):
        block = layout.levels[-1] if layout.block_rank else ()
        sides = [axis.size for axis in block if sizes(parameter, axis.size) != 1]
        if len(sides) > 1:
            shared.update(x for side in sides if isinstance(side, Symbol) for x in side.names())

    def choose(symbol: Symbol) -> int:
        side = _PREFERRED_CPU_SIDE if cpu_only else _PREFERRED_SIDE
        preferred = side if symbol in shared else _PREFERRED_ROW
        return min(values_of(symbol), key=lambda value: abs(value - preferred))

    values = {str(symbol): choose(symbol) for symbol in kernel.meta_symbols}
    while not fits(kernel, {**known, **values}):
        smaller = {
            str(symbol): below[-1]
            for symbol in kernel.meta_symbols
            if (below := [x for x in values_of(symbol) if x <= values[str(symbol)] // 2])
        }
        if not smaller:
            break
        name = max(smaller, key=smaller.__getitem__)
        values[name] = smaller[name]
    return values
