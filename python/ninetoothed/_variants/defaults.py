"""Choices that the user left to us, made without measuring."""

from __future__ import annotations

import math
from collections.abc import Mapping

from ninetoothed._frontend.kernel import Kernel
from ninetoothed._passes.assumptions import Assumptions
from ninetoothed._passes.program import Program
from ninetoothed._passes.sizes import Sizes
from ninetoothed._symbolic.symbol import Symbol
from ninetoothed._variants.space import fits, values_of

_STAGES = 3
_ONE_WARP_GROUP_TILE = 128 * 128
_WARP_SIZE = 32
_ELEMENTS_PER_THREAD = 16
_DIVIDING_ELEMENTS_PER_THREAD = 2
_PREFERRED_ROW = 1024
_PREFERRED_SIDE = 64
_PREFERRED_CPU_SIDE = 128


def largest_block(program: Program) -> int:
    return max((math.prod(x.access.shape) for x in program.transfers), default=_PREFERRED_ROW)


def default_stages(program: Program, assumptions: Assumptions) -> int:
    """At most: a GPU with too little shared memory gets fewer."""
    # Such a tile has a multiprocessor to itself, so no other program covers for its loads.
    is_alone = program.dots and largest_block(program) > _ONE_WARP_GROUP_TILE
    return _STAGES + 1 if is_alone and not assumptions.persistent else _STAGES


def default_warps(program: Program, assumptions: Assumptions) -> int:
    if assumptions.pieces is not None:
        return assumptions.pieces.warps
    elements = largest_block(program)
    if program.dots:
        return (
            8 if elements * _register_pressure(program, assumptions) > _ONE_WARP_GROUP_TILE else 4
        )
    if elements < 4 * _WARP_SIZE:
        return max(elements // _WARP_SIZE, 1)
    # Each element's division is code of its own, so few for each thread compile and run faster.
    divides = assumptions.gaps is None and program.flattens
    per_thread = _DIVIDING_ELEMENTS_PER_THREAD if divides else _ELEMENTS_PER_THREAD
    return min(max(elements // (_WARP_SIZE * per_thread), 4), 16)


def _register_pressure(program: Program, assumptions: Assumptions) -> int:
    """2 unless one accumulator is all that registers must hold, beside a few addresses."""
    has_one_dot = len(program.dots) == 1
    is_narrow = all(program.element_type(parameter).size <= 2 for parameter in program.read)
    return 1 if has_one_dot and is_narrow and assumptions.aligned and not program.flattens else 2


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
