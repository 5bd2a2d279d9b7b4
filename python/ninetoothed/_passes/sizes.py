"""Where each symbol of a kernel gets its value."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from ninetoothed import naming
from ninetoothed._errors import KernelError
from ninetoothed._frontend.kernel import Kernel
from ninetoothed._launch.launch import size_of
from ninetoothed._passes.variables import JaggedLength
from ninetoothed._symbolic.conversion import Converter
from ninetoothed._symbolic.expression import Expression, as_expression, variable
from ninetoothed._symbolic.symbol import Amount, Symbol


class Sizes:
    """Converts amounts to expressions over the sizes of the arguments."""

    def __init__(self, kernel: Kernel, values: Mapping[str, int | Expression]) -> None:
        """`values` holds the compile-time symbols, by their full names."""
        self._kernel = kernel
        self._values = values
        self._converters: dict[int | None, Converter] = {}
        self.places: dict[str, list[tuple[int, int]]] = {}
        """The parameters and dimensions whose size each name is."""
        for parameter, layout in enumerate(kernel.layouts):
            for dimension, axis in enumerate(layout.source):
                if Symbol.is_name(axis.size):
                    self.places.setdefault(str(axis.size), []).append((parameter, dimension))

    def __call__(self, parameter: int | None, amount: Amount) -> Expression:
        if parameter not in self._converters:
            converter = Converter(functools.partial(self._lookup, parameter))
            self._converters[parameter] = converter
            if parameter is not None:
                self._define_compound_sizes(parameter, converter)
        return self._converters[parameter](amount)

    def _define_compound_sizes(self, parameter: int, converter: Converter) -> None:
        # A size such as `2 * n` is masked by what the argument has, not by what it should have.
        for dimension, axis in enumerate(self._kernel.layouts[parameter].source):
            size = axis.size
            is_compound = isinstance(size, Symbol) and not Symbol.is_name(size)
            if isinstance(size, Symbol) and is_compound and not self._is_constant(size):
                converter.define(size, size_of(parameter, dimension))

    def _is_constant(self, size: Symbol) -> bool:
        return all(str(name) in self._values for name in size.names())

    def _lookup(self, user: int | None, name: str) -> Expression:
        if name in self._values:
            return as_expression(self._values[name])
        if name not in self.places:
            cure = (
                "ahead of time, make it a grid parameter and use its integer value"
                if naming.is_constexpr(name)
                else "make it `constexpr=True`, or put it in the shape of a tensor that the "
                "arrangement returns"
            )
            raise KernelError(f"the symbol `{naming.remove_prefixes(name)}` has no value: {cure}")
        # A parameter's own size comes first, so that no mask trusts another argument.
        places = self.places[name]
        parameter, dimension = next((x for x in places if x[0] == user), places[0])
        if dimension == self._kernel.layouts[parameter].jagged_dimension:
            return variable(JaggedLength(parameter, dimension), 0)
        return size_of(parameter, dimension)
