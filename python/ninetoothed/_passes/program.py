"""A kernel whose compile-time values are settled, and the facts that all its variants share."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from ninetoothed._dtypes import DataType
from ninetoothed._errors import Trap
from ninetoothed._frontend.kernel import Kernel
from ninetoothed._frontend.parameters import Binding
from ninetoothed._frontend.translator import translate
from ninetoothed._ir import table
from ninetoothed._ir.nodes import Access, Block, walk
from ninetoothed._ir.types import FLOAT64, INT64, Shape
from ninetoothed._passes import effects
from ninetoothed._passes.addressing import Addressing
from ninetoothed._passes.arguments import Arguments
from ninetoothed._passes.assumptions import Assumptions, Reordering
from ninetoothed._passes.pipeline import prepare
from ninetoothed._passes.plain_products import PlainProduct, find_plain_product
from ninetoothed._passes.sizes import Sizes
from ninetoothed._passes.traps import find_traps
from ninetoothed._passes.variables import shape_of
from ninetoothed._passes.windows.convolution import Convolution, convolution_in
from ninetoothed._passes.windows.geometry import images_of
from ninetoothed._passes.windows.order import channels_to_the_end, orders_with_channels_last
from ninetoothed._symbolic.expression import Expression


class Program(Arguments):
    def __init__(
        self,
        kernel: Kernel,
        dtypes: Sequence[DataType | None],
        constants: Mapping[int, Any],
        values: Mapping[str, int],
        *,
        python_floats: Collection[int] = (),
        ignores_block_shapes: bool = False,
    ) -> None:
        """`python_floats` holds the scalars that have no dtype but that of Python's floats."""
        has_float64 = any(
            dtype == FLOAT64 and not layout.is_scalar
            for dtype, layout in zip(dtypes, kernel.layouts, strict=True)
        )
        if has_float64:
            dtypes = [FLOAT64 if x and i in python_floats else x for i, x in enumerate(dtypes)]
        super().__init__(kernel, dtypes, values)
        self.constants, self.values, self._python_floats = constants, values, python_floats
        self.general = Addressing(self, Assumptions("general"))
        """For questions about accesses that do not depend on a variant."""
        self._binding = Binding(
            dtypes,
            constants,
            python_floats,
            has_float64,
            self.sizes,
            self._shape_of_offsets,
            hides_block_sizes=ignores_block_shapes,
            ignores_block_shapes=ignores_block_shapes,
        )
        self._translation = translate(kernel, self._binding)
        self.body = prepare(self._translation.body)
        self.operations = list(walk(self.body.operations))

        self.transfers = effects.transfers(self.operations)
        self.pointers = {x.operands[0] for x in self.operations if x.name == "data_ptr"}
        """The parameters whose pointers the body takes."""
        self.read = self.pointers | effects.parameters_in(self.operations, "read")
        self.written = effects.parameters_in(self.operations, "write")
        self.written |= effects.written_through_pointers(self.operations)
        self.touched = sorted(self.read | self.written)

        self.loops = effects.loops(self.operations)
        self.dots = [x for x in self.operations if x.name in ("dot", "dot_scaled")]
        self.sees_grid = any(table.SEES_GRID in x.definition.effects for x in self.operations)
        sizes = [x for x in self.operations if x.name == "size"]
        self.sees_source = any(x.options["of_source"] for x in sizes) or any(
            x.name in ("offsets", "stride") for x in self.operations
        )
        """Whether the application holds sizes, strides or offsets that may need 64 bits."""
        self.sees_long_level = not all(_counts_blocks(x.operands[0]) for x in sizes)
        """Whether it holds the size of a level that may be about as long as its array."""

    @cached_property
    def traps(self) -> tuple[Trap, ...]:
        found = (*self._translation.traps, *find_traps(self.body, self, self.general))
        return tuple(dict.fromkeys(found))

    @cached_property
    def huge_body(self) -> Block:
        """The body again, with 64 bits for the sizes, strides and offsets that it sees."""
        return prepare(translate(self.kernel, replace(self._binding, index_type=INT64)).body)

    @cached_property
    def body_for_any_block(self) -> Block:
        """The body again, with a `size` operation wherever it uses the size of a block."""
        if not self._translation.shows_block_sizes:
            return self.body
        return prepare(translate(self.kernel, replace(self._binding, hides_block_sizes=True)).body)

    @cached_property
    def flattens(self) -> bool:
        """Whether it merges dimensions, which the launcher may then collapse."""
        groups = (group for parameter in self.touched for group in self.groups(parameter).values())
        return any(len(group.dimensions) > 1 for group in groups)

    @cached_property
    def images(self) -> frozenset[int]:
        return images_of(self)

    @cached_property
    def plain_product(self) -> PlainProduct | None:
        return find_plain_product(self)

    def with_values(self, values: Mapping[str, int]) -> Program:
        """The same kernel, with other values for some of its compile-time symbols."""
        every, floats = {**self.values, **values}, self._python_floats
        if every == self.values:
            return self
        return Program(self.kernel, self.dtypes, self.constants, every, python_floats=floats)

    def accesses(self, parameter: int) -> list[Access]:
        return list(
            dict.fromkeys(x.access for x in self.transfers if x.access.parameter == parameter)
        )

    @cached_property
    def reordering(self) -> Reordering | None:
        return channels_to_the_end(self)

    @cached_property
    def channels_last(self) -> Mapping[int, tuple[int, ...]]:
        return orders_with_channels_last(self)

    @cached_property
    def convolution(self) -> Convolution | None:
        return convolution_in(self)

    def with_sizes(self, sizes: Mapping[str, int | Expression]) -> Program:
        """The same body on the same blocks, but addressed as if some symbols had these values."""
        other = copy.copy(self)
        other.sizes = Sizes(self.kernel, {**self.values, **sizes})
        vars(other).pop("count", None)
        return other

    def _shape_of_offsets(self, access: Access, dimension: int | None) -> Shape:
        return shape_of(self.general.offsets(access, dimension)[0], access)


def _counts_blocks(size: Expression) -> bool:
    """Whether this size counts blocks of 16 or more elements, and so fits in 32 bits."""
    return size.operation == "floor_divide" and size.operands[1].lower >= 16
