"""A kernel: an application, and the arranged tensor that each of its parameters stands for."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ninetoothed import naming
from ninetoothed._errors import KernelError
from ninetoothed._frontend.function import Function, is_inlined
from ninetoothed._frontend.snapshot import Snapshot
from ninetoothed._layout.layout import Layout
from ninetoothed._layout.tensor import Tensor
from ninetoothed._shortcuts import take_apart
from ninetoothed._symbolic.symbol import Amount, Symbol, names_in_order, spelling


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    application: Function
    parameters: tuple[str, ...]
    layouts: tuple[Layout, ...]
    snapshot: Snapshot
    shortcuts: tuple[Callable[..., Any], ...] = ()
    """Operator functions that a call tries first."""
    sources: tuple[Tensor, ...] = ()
    """For each parameter, the tensor before it was arranged."""

    @cached_property
    def symbols(self) -> tuple[Symbol, ...]:
        """The named symbols of the arrangement and the body, in order of appearance."""
        arranged = (symbol for layout in self.layouts for symbol in layout.symbols)
        return tuple(
            dict.fromkeys((*arranged, *_symbols_in(self.application, self.snapshot, set())))
        )

    @cached_property
    def meta_symbols(self) -> tuple[Symbol, ...]:
        return tuple(symbol for symbol in self.symbols if naming.is_meta(str(symbol)))

    @cached_property
    def constexpr_sizes(self) -> dict[str, tuple[int, int]]:
        """The parameter and dimension of each size that `shape_options` made constexpr."""
        sizes: dict[str, tuple[int, int]] = {}
        for parameter, layout in enumerate(self.layouts):
            for dimension, axis in enumerate(layout.source):
                own_name = naming.auto_generate(f"{layout.name}_size_{dimension}")
                if Symbol.is_name(axis.size) and str(axis.size) == naming.make_constexpr(own_name):
                    sizes.setdefault(str(axis.size), (parameter, dimension))
        return sizes

    @cached_property
    def keywords(self) -> dict[str, Symbol]:
        """The constexpr symbols that the caller passes, by bare name and in name order."""
        found = {
            naming.remove_prefixes(name): symbol
            for symbol in self.symbols
            if naming.is_constexpr(name := str(symbol))
            and not naming.is_meta(name)
            and name not in self.constexpr_sizes
        }
        return dict(sorted(found.items()))

    def spell(self, amount: Amount) -> str:
        """An amount for a message, in the user's names."""
        shapes = ([axis.size for axis in layout.source] for layout in self.layouts)
        return spelling(amount, dict(zip(self.parameters, shapes, strict=True)))


def make_kernel(
    arrangement: Callable[..., Any] | None,
    application: Callable[..., Any],
    tensors: Iterable[Any] | None,
    *,
    name: str | None = None,
) -> Kernel:
    """Arrange the tensors. With no arrangement, the application's annotations hold them."""
    function = Function(application)
    for bound in function.bound:
        if bound not in function.signature.parameters:
            raise KernelError(
                f"`partial` sets `{bound}`, which is not a parameter of `{function.name}`",
                function.origin,
            )
    parameters = tuple(x for x in function.signature.parameters if x not in function.bound)
    for parameter in function.signature.parameters.values():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise KernelError(
                f"an application cannot take `{parameter}`: name each parameter", function.origin
            )
    shortcuts: tuple[Callable[..., Any], ...] = ()
    if arrangement is None:
        annotations = inspect.get_annotations(function.python, eval_str=True)
        arranged = tuple(annotations.get(parameter) for parameter in parameters)
    else:
        tensors = (tensors,) if isinstance(tensors, Tensor) else tuple(tensors or ())
        if tensors and all(hasattr(tensor, "__dlpack__") for tensor in tensors):
            raise KernelError(
                "`tensors` only describes the arguments: put `Tensor(array.ndim)` there, "
                "and pass the arrays when you call the kernel",
                function.origin,
            )
        arrangement, shortcuts = take_apart(arrangement, application, tensors)
        result = arrangement(*tensors)
        if result is None:
            raise KernelError(
                "the arrangement returns nothing: end it with `return` and the arranged tensors. "
                "It comes before the application in `make(arrangement, application, tensors)`",
                function.origin,
            )
        arranged = tuple(result) if isinstance(result, Iterable) else (result,)
    if len(arranged) != len(parameters):
        raise KernelError(
            f"the arrangement returns {len(arranged)} tensors, but `{function.name}` takes "
            f"{len(parameters)}: return one for each of {', '.join(parameters)}",
            function.origin,
        )
    layouts = []
    for parameter_name, tensor in zip(parameters, arranged, strict=True):
        if not isinstance(tensor, Tensor):
            cure = "annotate it with one" if arrangement is None else "return one for it"
            raise KernelError(
                f"`{parameter_name}` needs an arranged Tensor, not {tensor!r}: {cure}",
                function.origin,
            )
        try:
            layouts.append(Layout.of(tensor))
        except KernelError as error:
            raise KernelError(f"`{parameter_name}`: {error.message}", function.origin) from None
    sources = tuple(tensor.source for tensor in arranged)  # type: ignore[union-attr]
    name = name or function.name
    return Kernel(
        name, function, parameters, tuple(layouts), Snapshot(function), shortcuts, sources
    )


def _symbols_in(function: Function, snapshot: Snapshot, seen: set[Any]) -> Iterator[Symbol]:
    seen.add(function.python)
    defaults = (parameter.default for parameter in function.signature.parameters.values())
    for reference in (*function.references(), *defaults, *function.bound.values()):
        for value in reference if isinstance(reference, tuple | list) else (reference,):
            if isinstance(value, Symbol):
                yield from names_in_order(value)
            elif is_inlined(value) and value not in seen:
                try:
                    yield from _symbols_in(snapshot.function(value), snapshot, seen)
                except KernelError:
                    continue  # It is reported with the calling line, if the call is ever compiled.
