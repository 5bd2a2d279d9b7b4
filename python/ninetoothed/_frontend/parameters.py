"""What an application can do with its parameters: subscript, query, load and store."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ninetoothed._dtypes import DataType
from ninetoothed._errors import KernelError
from ninetoothed._frontend.body import Access, Index, Lanes, Load, Offsets, SourceQuery, Store
from ninetoothed._frontend.builder import Builder
from ninetoothed._frontend.kernel import Kernel
from ninetoothed._frontend.values import (
    Code,
    Extent,
    Items,
    Level,
    Method,
    Static,
    Value,
    View,
    from_python,
    round_up_to_power_of_two,
    settled,
)
from ninetoothed._layout.axes import Axis
from ninetoothed._symbolic.expression import Expression
from ninetoothed._symbolic.symbol import Amount, names_in_order

MAX_BLOCK_SIZE = 2**20
"""Triton's limit on the elements of a block."""


@dataclass(frozen=True)
class Binding:
    """What is known about a kernel's arguments at compile time."""

    dtypes: Sequence[DataType | None]
    constants: Mapping[int, Any]
    """The value of each constexpr scalar, by parameter."""
    convert: Callable[[int | None, Amount], Expression]
    """An amount in a parameter's arrangement, or with None, in the body."""


class Parameters:
    def __init__(self, kernel: Kernel, binding: Binding, builder: Builder) -> None:
        self._kernel = kernel
        self._names = kernel.parameters
        self._layouts = kernel.layouts
        self._binding = binding
        self._builder = builder

    def initial_value(self, parameter: int) -> Value:
        if parameter in self._binding.constants:
            return from_python(self._binding.constants[parameter])
        if not self._layouts[parameter].is_scalar:
            return View(parameter)
        name = self._builder.names.fresh(self._names[parameter])
        self._builder.statements.append(SourceQuery(None, name, parameter, "scalar"))
        return Code(name)

    def amount(self, parameter: int | None, amount: Amount, of_source: bool = False) -> Value:
        size = self._binding.convert(parameter, amount)
        return Static(size.value) if size.is_constant else Extent(size, of_source)

    def element_type(self, view: View | Level) -> DataType:
        data_type = self._binding.dtypes[view.parameter]
        assert data_type is not None
        return data_type

    def is_block(self, view: View) -> bool:
        """Whether the view can be loaded: all levels above the innermost have their subscripts."""
        lanes = 0 if view.in_source else self._layouts[view.parameter].block_rank
        return len(view.subscripts) >= len(self._axes(view)) - lanes

    def subscript(self, view: View, subscripts: Sequence[int | Index | None]) -> View:
        """Add subscripts. They first fill the places that an earlier `:` left open."""
        for index in self._gathers(view).values() if any(x is not None for x in subscripts) else ():
            self._builder.require(
                f"{index}.numel == 1",
                "what a block of indices gathered cannot be subscripted: give all indices at once",
            )
        new = iter(subscripts)
        filled = [next(new, None) if old is None else old for old in view.subscripts]
        result = replace(view, subscripts=(*filled, *new))
        count = len(self._axes(view))
        if len(result.subscripts) > count:
            raise self._builder.error(
                f"`{self._describe(view)}` takes at most {count} subscripts, "
                f"but has {len(result.subscripts)} here"
            )
        lanes = 0 if view.in_source else self._layouts[view.parameter].block_rank
        if None in result.subscripts[: count - lanes]:
            raise self._builder.error(
                f"`:` only applies to the innermost level of an arranged tensor: "
                f"give `{self._describe(view)}` an index here, or loop over it"
            )
        return result

    def attribute(self, owner: View | Level, name: str) -> Value | None:
        """None for an attribute of the loaded value."""
        levels = self._layouts[owner.parameter].levels
        in_source = isinstance(owner, View) and owner.in_source
        if name == "source":
            return View(owner.parameter, in_source=True)
        if name in ("shape", "ndim"):
            if self._gathers(owner):
                return None
            shape = self._shape(owner)
            return Items(shape) if name == "shape" else Static(len(shape))
        if name == "dtype":
            depth = self._position(owner)[0] + 1
            if depth < len(levels) and not in_source:
                return Level(owner.parameter, depth)
            return Static(self.element_type(owner))
        if isinstance(owner, Level):
            raise self._builder.error(
                f"this is a level of `{self._describe(owner)}`, which has `shape`, `ndim` and "
                f"`dtype`, but no `{name}`"
            )
        if name in ("stride", "data_ptr") and not in_source:
            raise self._builder.error(
                f"`{name}` belongs to the unarranged tensor: "
                f"write `{self._describe(owner)}.source.{name}(...)`"
            )
        return Method(owner, name) if name in ("offsets", "stride", "data_ptr", "size") else None

    def call(self, view: View, method: str, dim: Value | None) -> Value:
        builder = self._builder
        if method == "size" and self._gathers(view):
            match dim and settled(dim):
                case Static(int(position)):
                    return Code(f"{self.load(view).text}.shape[{position}]", is_constexpr=True)
                case None:
                    return Code(f"{self.load(view).text}.shape", is_constexpr=True)
        if method == "size":
            shape = self._shape(view)
            return Items(shape) if dim is None else shape[self._dimension(dim, len(shape), method)]
        rank = len(self._layouts[view.parameter].source)
        name = builder.names.fresh(f"{self._names[view.parameter]}_{method}")
        if method == "offsets":
            dimension = None if dim is None else self._dimension(dim, rank, method)
            builder.statements.append(Offsets(builder.origin, name, self._access(view), dimension))
        elif method == "stride":
            dimension = self._dimension(dim, rank, method)
            query = SourceQuery(builder.origin, name, view.parameter, "stride", dimension)
            builder.statements.append(query)
        else:
            builder.statements.append(SourceQuery(builder.origin, name, view.parameter, "pointer"))
        return Code(name)

    def load(self, view: View) -> Code:
        name = self._builder.names.fresh(f"{self._names[view.parameter]}_value")
        access = self._checked_access(view)
        self._builder.statements.append(Load(self._builder.origin, name, access))
        return Code(name)

    def store(self, view: View, converted: Code) -> None:
        value = self._builder.keep(converted, f"{self._names[view.parameter]}_value")
        access = self._checked_access(view)
        self._builder.statements.append(Store(self._builder.origin, value.text, access))

    def lane_count(self, view: View) -> int:
        """How many elements the view has if all its subscripts are scalars."""
        return math.prod(self._access(view).shape)

    def unpadded_shape(self, view: View) -> Items | None:
        """None for a gather, whose shape depends on its indices."""
        if self._gathers(view):
            return None
        pairs = zip(self._axes(view), self._access(view).subscripts, strict=True)
        lanes = (axis for axis, subscript in pairs if isinstance(subscript, Lanes))
        return Items(tuple(self.amount(view.parameter, axis.size) for axis in lanes))

    def _gathers(self, view: View | Level) -> dict[int, str]:
        """The subscripts into a block that may be blocks themselves, by position."""
        if isinstance(view, Level) or not self.is_block(view):
            return {}
        layout = self._layouts[view.parameter]
        first = 0 if view.in_source else len(layout.inner_axes) - layout.block_rank
        return {
            position: subscript.name
            for position, subscript in enumerate(view.subscripts)
            if position >= first and isinstance(subscript, Index) and subscript.below is None
        }

    def _checked_access(self, view: View) -> Access:
        """A vector of indices would share an axis with a `:`, and give only a diagonal."""
        access = self._access(view)
        for position, index in self._gathers(view).items():
            has_later_lanes = any(isinstance(x, Lanes) for x in access.subscripts[position:])
            if has_later_lanes or math.prod(access.shape) > 1:
                self._builder.require(
                    f"{index}.numel == 1 or len({index}.shape) > {len(access.shape)}",
                    "these indices run along the same axis as a dimension that has none: write "
                    "`x[rows[:, None], :]`, or `x[ntl.arange(0, n)[:, None], columns[None, :]]`",
                )
        return access

    def _access(self, view: View) -> Access:
        axes = self._axes(view)
        if not self.is_block(view):
            name = self._describe(view)
            raise self._builder.error(
                f"`{name}` is not a block yet, so it cannot be read or written: "
                f"give it a subscript for each of its outer dimensions, as in `{name}[i]`"
            )
        subscripts: list[int | Index | Lanes] = []
        shape: list[int] = []
        for position, axis in enumerate(axes):
            given = view.subscripts[position] if position < len(view.subscripts) else None
            subscripts.append(Lanes(len(shape)) if given is None else given)
            if given is None:
                shape.append(self._lanes_along(view, axis))
        if math.prod(shape) > MAX_BLOCK_SIZE:
            raise self._too_large(view, math.prod(shape))
        return Access(view.parameter, tuple(subscripts), tuple(shape), view.in_source)

    def _lanes_along(self, view: View, axis: Axis) -> int:
        size = self._binding.convert(view.parameter, axis.size)
        if size.upper <= MAX_BLOCK_SIZE:
            return round_up_to_power_of_two(int(size.upper))
        name = self._describe(view)
        if size.is_constant:
            raise self._too_large(view, size.value)
        names = ", ".join(f"`{self._kernel.spell(x)}`" for x in names_in_order(axis.size))
        raise self._builder.error(
            f"the block of `{name}` has a size that is only known at run time (it depends on "
            f"{names}). Tile by an integer or a constexpr Symbol, give the tensor a fixed size, "
            'or, just in time, declare it with `shape_options={"constexpr": True}`'
        )

    def _too_large(self, view: View, size: int) -> KernelError:
        return self._builder.error(
            f"the block of `{self._describe(view)}` has a size of {size}, and the limit is "
            f"{MAX_BLOCK_SIZE}: tile it again, and loop over the smaller blocks"
        )

    def _axes(self, view: View) -> tuple[Axis, ...]:
        layout = self._layouts[view.parameter]
        return layout.source if view.in_source else layout.inner_axes

    def _position(self, owner: View | Level) -> tuple[int, int]:
        """The level that a view has reached, and how many of that level's axes it has used."""
        if isinstance(owner, Level):
            return owner.depth, 0
        levels = self._layouts[owner.parameter].levels
        depth, used = 1, len(owner.subscripts)
        while owner.subscripts and depth < len(levels) - 1 and used >= len(levels[depth]):
            depth, used = depth + 1, used - len(levels[depth])
        return depth, used

    def _shape(self, owner: View | Level) -> tuple[Value, ...]:
        layout = self._layouts[owner.parameter]
        if isinstance(owner, View) and owner.subscripts and self.is_block(owner):
            return tuple(map(Static, self._access(owner).shape))
        if isinstance(owner, View) and owner.in_source:
            axes = layout.source[len(owner.subscripts) :]
            return tuple(self.amount(owner.parameter, axis.size, True) for axis in axes)
        depth, used = self._position(owner)
        axes = layout.levels[depth][used:] if depth < len(layout.levels) else ()
        return tuple(self.amount(owner.parameter, axis.size) for axis in axes)

    def _dimension(self, dim: Value | None, rank: int, method: str) -> int:
        match dim and settled(dim):
            case Static(int(position)) if -rank <= position < rank:
                return position % rank
        raise self._builder.error(
            f"`{method}` needs a constant dimension from {-rank} to {rank - 1} here"
        )

    def _describe(self, owner: View | Level) -> str:
        in_source = isinstance(owner, View) and owner.in_source
        return self._names[owner.parameter] + (".source" if in_source else "")
