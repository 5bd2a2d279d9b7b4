"""The arguments of a kernel whose compile-time values are settled, whatever its body does."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

from ninetoothed._dtypes import DataType
from ninetoothed._errors import KernelError
from ninetoothed._frontend.kernel import Kernel
from ninetoothed._launch.launch import Group
from ninetoothed._layout.axes import Split
from ninetoothed._layout.layout import Layout
from ninetoothed._passes.sizes import Sizes
from ninetoothed._passes.variables import at_longest
from ninetoothed._symbolic.expression import Expression, constant, multiply


class Arguments:
    def __init__(
        self, kernel: Kernel, dtypes: Sequence[DataType | None], values: Mapping[str, int]
    ) -> None:
        self.kernel = kernel
        self.layouts = kernel.layouts
        self.dtypes = dtypes
        self.sizes = Sizes(kernel, values)
        self.arrays = [i for i, layout in enumerate(kernel.layouts) if not layout.is_scalar]

    def element_type(self, parameter: int) -> DataType:
        data_type = self.dtypes[parameter]
        assert data_type is not None
        return data_type

    def outer_shape(self, parameter: int) -> list[Expression]:
        axes = self.layouts[parameter].levels[0]
        return [at_longest(self.sizes(parameter, axis.size)) for axis in axes]

    @cached_property
    def count(self) -> Expression:
        """How many programs there are."""
        return multiply(*self.outer_shape(self.arrays[0])) if self.arrays else constant(1)

    @cached_property
    def jagged(self) -> dict[int, int]:
        """For each jagged parameter, the extra one that holds where its batches start and end."""
        parameters = [i for i in self.arrays if self.layouts[i].jagged_dimension is not None]
        for parameter in parameters:
            layout = self.layouts[parameter]
            if not 0 < (layout.jagged_dimension or 0) < len(layout.source):
                raise KernelError(
                    f"`jagged_dim` of `{self.kernel.parameters[parameter]}` must be from 1 to "
                    f"{len(layout.source) - 1}: dimension 0 is the batch"
                )
        return {parameter: len(self.layouts) + i for i, parameter in enumerate(parameters)}

    def groups(self, parameter: int, layout: Layout | None = None) -> dict[Split, Group]:
        """The flattenings that merge dimensions of the source directly."""
        layout = layout or self.layouts[parameter]
        if parameter in self.jagged:
            return {}
        return {
            split: Group(parameter, tuple(map(layout.source.index, split.defined)))
            for split in layout.definitions
            if isinstance(split, Split) and set(split.defined) <= set(layout.source)
        }
