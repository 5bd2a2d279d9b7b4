"""A kernel whose compile-time values are settled, and the facts that all its variants share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from ninetoothed._dtypes import DataType
from ninetoothed._errors import KernelError
from ninetoothed._frontend.body import Access, Load, Offsets, SizeQuery, SourceQuery, Store, Suite
from ninetoothed._frontend.kernel import Kernel
from ninetoothed._frontend.parameters import Binding
from ninetoothed._frontend.translator import translate
from ninetoothed._layout.axes import Split
from ninetoothed._specialize.launch import Group
from ninetoothed._specialize.sizes import Sizes
from ninetoothed._specialize.variables import at_longest
from ninetoothed._symbolic.expression import Expression, constant, multiply


class Program:
    def __init__(
        self,
        kernel: Kernel,
        dtypes: Sequence[DataType | None],
        constants: Mapping[int, Any],
        values: Mapping[str, int],
    ) -> None:
        self.kernel = kernel
        self.layouts = kernel.layouts
        self.dtypes = dtypes
        self.constants = constants
        self.sizes = Sizes(kernel, values)
        self.arrays = [i for i, layout in enumerate(kernel.layouts) if not layout.is_scalar]
        self.body = translate(kernel, Binding(dtypes, constants, self.sizes))
        statements = list(self.body.walk())

        self.transfers = [x for x in statements if isinstance(x, Load | Store)]
        # What the application does with a raw pointer is beyond our sight.
        pointers = {
            x.parameter for x in statements if isinstance(x, SourceQuery) and x.kind == "pointer"
        }
        self.read = pointers | {x.access.parameter for x in statements if isinstance(x, Load)}
        stored = {x.access.parameter for x in statements if isinstance(x, Store)}
        may_store = any(name.startswith(("store", "atomic")) for name in self.body.triton_calls)
        self.written = stored | pointers if may_store else stored
        self.touched = sorted(self.read | self.written)
        self.has_loop = any(isinstance(x, Suite) and x.is_loop for x in statements)
        self.has_dot = not self.body.triton_calls.isdisjoint(("dot", "dot_scaled"))
        self.sees_grid = not self.body.triton_calls.isdisjoint(("program_id", "num_programs"))
        self.sees_source = any(
            isinstance(x, Offsets)
            or (isinstance(x, SizeQuery) and x.of_source)
            or (isinstance(x, SourceQuery) and x.kind == "stride")
            for x in statements
        )
        """Whether the application holds sizes, strides or offsets that may need 64 bits."""
        self.sees_long_level = any(
            isinstance(x, SizeQuery) and not _counts_blocks(x.size) for x in statements
        )
        """Whether it holds the size of a level that may be about as long as its array."""

    def element_type(self, parameter: int) -> DataType:
        data_type = self.dtypes[parameter]
        assert data_type is not None
        return data_type

    def accesses(self, parameter: int) -> list[Access]:
        return list(
            dict.fromkeys(x.access for x in self.transfers if x.access.parameter == parameter)
        )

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

    @cached_property
    def flattens(self) -> bool:
        """Whether it merges dimensions, which the launcher may then collapse."""
        groups = (group for parameter in self.touched for group in self.groups(parameter).values())
        return any(len(group.dimensions) > 1 for group in groups)

    def groups(self, parameter: int) -> dict[Split, Group]:
        """The flattenings that merge dimensions of the source directly."""
        layout = self.layouts[parameter]
        if parameter in self.jagged:
            return {}
        return {
            split: Group(parameter, tuple(map(layout.source.index, split.defined)))
            for split in layout.definitions
            if isinstance(split, Split) and set(split.defined) <= set(layout.source)
        }


def _counts_blocks(size: Expression) -> bool:
    """Whether it takes 2^34 elements in one program's share to bring this size to 2^30."""
    return size.operation == "floor_divide" and size.operands[1].lower >= 16
