"""Which elements of each array a program reaches, and in what order.

The launcher needs this only when the arrays of a call share memory: see `csrc/core/overlap.cpp`.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator

from ninetoothed._ir.nodes import Block, Index, Lanes, Operation, walk
from ninetoothed._launch.launch import Footprint, Size, size_of
from ninetoothed._layout.axes import Affine, Axis, Split
from ninetoothed._passes import effects
from ninetoothed._passes.program import Program
from ninetoothed._passes.rows.geometry import row_of
from ninetoothed._symbolic.expression import Expression, constant, substitute, variable
from ninetoothed._symbolic.symbol import Amount


def footprint_of(program: Program, parameter: int) -> Footprint | None:
    """None for an array that is not used, or that is used through a raw pointer."""
    if parameter in program.jagged:
        return Footprint("jagged")
    if parameter not in program.touched or parameter in program.pointers:
        return None
    outputs = sorted(program.written)
    others = [x for x in outputs if x != parameter]
    is_indexed = _is_indexed(program, parameter)
    return Footprint(
        "indexed" if is_indexed else "arranged",
        filled=not is_indexed and _is_filled(program, parameter),
        alike=tuple(x for x in others if _are_alike(program, parameter, x)),
        after=tuple(x for x in outputs if _is_loaded_after(program, parameter, x)),
        looped=tuple(x for x in others if _is_looped_with(program, parameter, x)),
        stepped=tuple(sorted(set(_stepped_dimensions(program, parameter)))),
    )


def _is_indexed(program: Program, parameter: int) -> bool:
    return any(access.in_source for access in program.accesses(parameter))


def _is_loaded_after(program: Program, parameter: int, output: int) -> bool:
    if output in program.pointers:
        return True
    transfers = [(each.name, each.access.parameter) for each in program.transfers]
    return ("read", parameter) in itertools.dropwhile(lambda x: x != ("write", output), transfers)


def _is_looped_with(program: Program, parameter: int, output: int) -> bool:
    # Each turn of a loop along a row has elements of its own.
    if (row := row_of(program)) and row.analysis.merges_turns:
        return False
    return any(
        parameter in effects.parameters_in(walk([loop]), "read")
        and output in effects.parameters_in(walk([loop]), "write")
        for loop in program.loops
    )


def _is_filled(program: Program, parameter: int) -> bool:
    """Whether each call stores to all of the array, but perhaps for a ragged edge, lane by lane."""
    for definition in program.layouts[parameter].definitions:
        if isinstance(definition, Affine) and _leaves_elements_out(program, parameter, definition):
            return False
    stores = list(_certain_stores(program.body, parameter))
    if all(x.access.shape and x.operands[0].is_single for x in stores):
        return False  # Every lane stores one value, so the array may be stretched along them.
    subscripts = {store.access.subscripts for store in stores}
    # A subscript such as the position in a cache picks one block of many.
    swept = {x for x in subscripts if not any(isinstance(y, Index) and y.below is None for y in x)}
    axes = program.layouts[parameter].inner_axes
    for position, axis in enumerate(axes):
        taken = {each[position] for each in swept}
        size = program.sizes(parameter, axis.size)
        # A size that only the call knows may be that of a pair, as in a rotary embedding.
        needed = size.value if size.is_constant else 2
        if all(isinstance(x, int) for x in taken) and len(taken) < needed:
            return False
    return bool(swept)


def _leaves_elements_out(program: Program, parameter: int, definition: Affine) -> bool:
    size = functools.partial(program.sizes, parameter)
    match definition.terms:
        case ():
            return size(definition.axis.size) != 1
        case ((_, step), (inner, gap)):
            return size(gap) != 1 or size(step) != size(inner.size)
    return True


def _certain_stores(block: Block, parameter: int) -> Iterator[Operation]:
    """The stores to the parameter, less those that a condition may skip."""
    for operation in block.operations:
        if operation.name == "write" and operation.access.parameter == parameter:
            yield operation
        elif operation.blocks and all(any(_certain_stores(x, parameter)) for x in operation.blocks):
            yield from _certain_stores(operation.blocks[0], parameter)


def _are_alike(program: Program, first: int, second: int) -> bool:
    """Whether, if they have one shape, each program has the same elements of both, to itself."""
    for parameter in (first, second):
        if parameter in program.jagged or parameter in program.pointers:
            return False
        if _is_indexed(program, parameter):
            return False
    if len(program.layouts[first].source) != len(program.layouts[second].source):
        return False
    ours, theirs = (_index_map(program, x, first, second) for x in (first, second))
    return ours == theirs and not _programs_share(program, first)


def _index_map(program: Program, parameter: int, first: int, second: int) -> list[Expression]:
    """The sizes of the levels and the index on each dimension, with `second` sized as `first`."""
    layout = program.layouts[parameter]
    renamed = {Size(second, i): size_of(first, i) for i in range(len(layout.source))}

    def size(amount: Amount) -> Expression:
        return substitute(program.sizes(parameter, amount), renamed)

    sizes: list[Expression] = []
    position = {axis: constant(0) for level in layout.levels for axis in level}
    for is_inner, axes in enumerate((layout.levels[0], layout.inner_axes)):
        for axis in (x for x in axes if size(x.size) != 1):
            position[axis] = variable(("position", is_inner, len(sizes)), 0)
            sizes.append(size(axis.size))
    indices = layout.trace(position, size).indices
    return [*sizes, *(indices[axis] for axis in layout.source)]


def _programs_share(program: Program, parameter: int) -> bool:
    """Whether two programs may reach one element, as after `expand` or with sliding windows."""
    layout = program.layouts[parameter]
    size = functools.partial(program.sizes, parameter)
    used: set[Axis] = set(layout.source)
    for definition in layout.definitions:
        if isinstance(definition, Split):
            used.add(definition.flat)
            continue
        used.update(axis for axis, _ in definition.terms)
        if len(definition.terms) == 2:
            (outer, step), (inner, gap) = definition.terms
            if size(outer.size) != 1 and size(step) != size(inner.size) * size(gap):
                return True
    made = (axis for definition in layout.definitions for axis in definition.defined)
    unused = (x for x in (*layout.levels[0], *made) if x not in used)
    return any(size(axis.size) != 1 for axis in unused)


def _stepped_dimensions(program: Program, parameter: int) -> Iterator[int]:
    """The dimensions whose index comes from the body's subscripts alone, and not from lanes."""
    layout = program.layouts[parameter]
    size = functools.partial(program.sizes, parameter)
    for access in program.accesses(parameter):
        if access.in_source:
            yield from (i for i, x in enumerate(access.subscripts) if not isinstance(x, Lanes))
            continue
        roles = dict.fromkeys(layout.levels[0], "spread")
        for axis, subscript in zip(layout.inner_axes, access.subscripts, strict=True):
            roles[axis] = "spread" if isinstance(subscript, Lanes) else "stepped"
        position = {
            axis: constant(0) if size(axis.size) == 1 else variable(role, 0)
            for axis, role in roles.items()
        }
        indices = layout.trace(position, size).indices
        for dimension, axis in enumerate(layout.source):
            if indices[axis].variables & {"spread", "stepped"} == {"stepped"}:
                yield dimension
