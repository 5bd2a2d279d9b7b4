"""Cuts the rows of a tile of windows into runs in two steps, so that only the first divides.

Where a flattened index moves on to the next row of an image is the same for every row of the tile.
Where a window hangs over the image's edge is not, but finding that takes only comparisons.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager

from ninetoothed._targets.cpu.ir import (
    ELEMENTWISE,
    Block,
    Builder,
    Operation,
    Type,
    Value,
    constant,
)
from ninetoothed._targets.cpu.passes.affine import Affine, Run
from ninetoothed._targets.cpu.passes.layouts import DIVISIONS


def divisions_along(body: Block, axis: int) -> list[Operation]:
    """The arithmetic on indices that all rows of a nest share, if any of it divides."""
    shared = _indices_without(body, set(body.arguments) - {body.arguments[axis]})
    return shared if any(each.name in DIVISIONS for each in shared) else []


def _indices_without(body: Block, excluded: set[Value]) -> list[Operation]:
    """The arithmetic on indices that depends on none of these."""
    found, excluded = [], set(excluded)
    for operation in body.operations[:-1]:
        values = (*operation.operands, *operation.results)
        is_index = not any(x.type.is_float for x in values)
        if is_index and operation.name in ELEMENTWISE and excluded.isdisjoint(operation.operands):
            found.append(operation)
        else:
            excluded.update(operation.results)
    return found


def runs_within_runs(
    builder: Builder,
    body: Block,
    shared: list[Operation],
    axis: int,
    extent: Value,
    rows: AbstractContextManager[list[Value]],
    emit: Callable[[Run], None],
) -> None:
    """`rows` opens the loops over the other axes."""
    index = body.arguments[axis]
    of_rows = _indices_without(body, {index})
    hoisted = {*shared, *of_rows}
    others = [each for each in body.arguments if each is not index]
    with builder.region([Type("i64")]) as long_runs:
        (start,) = long_runs.arguments
        first = {index: Affine(start, constant(1))}
        whole = Run(builder, first, builder.apply("sub", extent, start))
        whole.analyse(shared)
        with rows as outer:
            row = Run(builder, dict(zip(others, map(Affine, outer), strict=True)), whole.length)
            row.analyse(of_rows)
            with builder.region([Type("i64")]) as short_runs:
                (skipped,) = short_runs.arguments
                forms = {x: _advanced(builder, form, skipped) for x, form in whole.forms.items()}
                forms.update(row.forms)
                part = Run(builder, forms, builder.apply("sub", whole.length, skipped))
                part.varying, part.causes = list(whole.varying), dict(whole.causes)
                part.analyse(each for each in body.operations[:-1] if each not in hoisted)
                emit(part)
                builder.finish([part.length])
            builder.emit("runs", [whole.length], [], [short_runs])
        builder.finish([whole.length])
    builder.emit("runs", [extent], [], [long_runs])


def _advanced(builder: Builder, form: Affine, count: Value) -> Affine:
    if form.step is None:
        return form
    steps = builder.apply("convert", count, to=form.first.element)
    return Affine(
        builder.apply("add", form.first, builder.apply("mul", steps, form.step)), form.step
    )
