"""Works out once the indices that a tile of windows divides for each of its rows.

In a convolution both axes of a tile are flattened: one counts (image, y, x), and the other
(channel, y, x) within a window. Vectors go along one of them, and divide once for each run. The
divisions of the other axis would be repeated for every run, and in every turn of the loop around
the load. Kept in a table, they are made once, where the kernel makes them.
"""

from __future__ import annotations

from collections import defaultdict

from ninetoothed._targets.cpu.ir import ELEMENTWISE, Block, Operation, Value
from ninetoothed._targets.cpu.passes.layouts import DIVISIONS, contiguous_axis, is_windowed

_ACROSS, _UNKNOWN = -1, -2
"""How vectors meet a value, if not along one of its axes: they repeat it, or we cannot say."""


def tabulated(kernel: Block) -> set[Operation]:
    """The divisions of which no vector ever needs more than one element."""
    axes: dict[Value, set[int]] = defaultdict(set)
    tables = set()
    for operation in reversed(list(kernel.walk())):
        name, operands = operation.name, operation.operands
        if name == "load" and is_windowed(operands[0]):
            axis = contiguous_axis(operands[0], operation.result.element)
            wanted = {_UNKNOWN if axis is None else axis}
        elif name == "view":
            own = operation.attributes["axes"]
            outer = axes[operation.result]
            wanted = {own.index(x) if x in own else min(x, _ACROSS) for x in outer}
        elif name in ELEMENTWISE:
            wanted = axes[operation.result]
            if name in DIVISIONS and operation.result.shape and wanted == {_ACROSS}:
                tables.add(operation)
        else:
            wanted = {_UNKNOWN}
        for operand in operands:
            axes[operand] |= wanted
    return tables
