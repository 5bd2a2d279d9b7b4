"""Subscripts of parameters, which pick elements, and of blocks, which only add axes."""

from __future__ import annotations

from ninetoothed._frontend.context import Context
from ninetoothed._frontend.meanings import Meaning, Static, View, from_python, is_constant, settled
from ninetoothed._ir.nodes import Value
from ninetoothed._ir.types import BOOL, is_integer

WHOLE = Static(slice(None))


def subscript(context: Context, owner: Meaning, parts: list[Meaning]) -> Meaning:
    parameters = context.parameters
    is_view = isinstance(owner, View)
    if dots := [i for i, part in enumerate(parts) if is_constant(part, ...)]:
        rank = parameters.open_subscripts(owner) if isinstance(owner, View) else None
        rank = len(context.value(owner).shape) if rank is None else rank
        given = sum(not is_constant(part, None) for part in parts) - 1
        is_last = dots[0] == len(parts) - 1
        parts[dots[0] : dots[0] + 1] = [] if is_last else [WHOLE] * (rank - given)
    axes = [part for part in parts if part is WHOLE or is_constant(part, None)]
    if not is_view and len(axes) < len(parts):
        raise context.error(
            "a block in a variable only takes `:`, `...` and `None`. Subscript the parameter, "
            "or use `ntl.gather`"
        )
    adds_axes = any(part is not WHOLE for part in axes)
    if isinstance(owner, View) and (len(axes) < len(parts) or not adds_axes):
        chosen = [part for part in parts if not is_constant(part, None)]
        indices = [None if part is WHOLE else _index(context, part) for part in chosen]
        owner = parameters.subscript(owner, indices)
        first = next((i for i, part in enumerate(parts) if isinstance(part, Value)), len(parts))
        if parameters.is_gather(owner) and any(is_constant(x, None) for x in parts[first:]):
            raise context.error(
                "`None` cannot follow a block of indices: add the axis after, as in x[i][:, None]"
            )
    return _with_new_axes(context, context.loaded(owner), axes) if adds_axes else owner


def _with_new_axes(context: Context, block: Meaning, axes: list[Meaning]) -> Meaning:
    """As in Triton, a `:` too many is ignored, so that `v[:, None]` also takes a scalar."""
    is_new = [False] * len(context.value(block).shape)
    for position, part in enumerate(axes):
        if part is not WHOLE:
            is_new.insert(position, True)
    new = [position for position, each in enumerate(is_new) if each]
    return context.apply("expand_dims", block, from_python(new))


def _index(context: Context, meaning: Meaning) -> int | Value:
    match settled(meaning):
        case Static(int(position)):
            return int(position)
        case Static(other):
            raise context.error(f"a subscript must be an integer, not {other!r}")
    index = context.value(meaning)
    if not is_integer(index.dtype):
        raise context.error(
            "a subscript must be an integer: convert it with `.to(ntl.int32)`, or divide with `//`"
        )
    if index.dtype == BOOL:
        raise context.error(
            "a condition cannot be a subscript: to choose element by element, use `ntl.where`"
        )
    return index
