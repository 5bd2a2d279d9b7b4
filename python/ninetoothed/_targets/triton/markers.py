"""Library functions that stay whole in the portable IR. Importing this imports Triton.

Triton expands a sort into a network of shuffles, which suits only a GPU and is slow to compile.
"""

from __future__ import annotations

from typing import Any

from triton.language import core, standard

from ninetoothed._targets.triton.mlir import SORT_MARKER


def _sort(
    x: Any, k: Any = None, dim: Any = None, descending: Any = False, _semantic: Any = None
) -> Any:
    k, dim, descending = map(core._unwrap_if_constexpr, (k, dim, descending))
    shape = [int(size) for size in x.type.shape]
    last = len(shape) - 1
    if dim not in (None, last, -1):
        raise ValueError("only the last dimension can be sorted")

    signed = "signed" if x.dtype.is_int_signed() else "unsigned"
    symbol = f"{SORT_MARKER} {signed} {'descending' if descending else 'ascending'}"
    builder = _semantic.builder
    # Were it pure, Triton could move it across a broadcast.
    handle = builder.create_extern_elementwise(
        "", "", symbol, [x.handle], x.type.to_ir(builder), False
    )
    result = core.tensor(handle, x.type)
    if k is None or k == shape[last]:
        return result
    if k > shape[last]:
        raise ValueError(f"k is {k}, but the last dimension has only {shape[last]} elements")
    first = _semantic.arange(0, k)
    for _ in range(last):
        first = _semantic.expand_dims(first, 0)
    return _semantic.gather(result, _semantic.broadcast_impl_shape(first, [*shape[:-1], k]), last)


class _Standard:
    sort_impl = staticmethod(core.builtin(_sort))

    def __getattr__(self, name: str) -> Any:
        return getattr(standard, name)


MODULES = {standard.__name__: _Standard()}
