"""What an application can do with its parameters: subscript, query, read and write."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ninetoothed._dtypes import DataType
from ninetoothed._errors import KernelError
from ninetoothed._frontend.kernel import Kernel
from ninetoothed._frontend.meanings import (
    Extent,
    Items,
    Level,
    Meaning,
    Method,
    Precise,
    Static,
    View,
    from_python,
    settled,
)
from ninetoothed._ir.builder import Builder
from ninetoothed._ir.nodes import Access, Index, Lanes, Value
from ninetoothed._ir.types import (
    FLOAT64,
    INT32,
    MAX_BLOCK_SIZE,
    Pointer,
    Shape,
    Type,
    broadcast_shapes,
    round_up_to_power_of_two,
)
from ninetoothed._layout.axes import Axis
from ninetoothed._symbolic.expression import Expression, variable
from ninetoothed._symbolic.symbol import Amount, names_in_order


@dataclass(frozen=True)
class Binding:
    """What is known about a kernel's arguments at compile time."""

    dtypes: Sequence[DataType | None]
    constants: Mapping[int, Any]
    """The value of each constexpr scalar, by parameter."""
    precise: Collection[int]
    """The float64 scalars that a call gave as Python's floats: see `Precise`."""
    has_float64: bool
    """Whether any array is float64."""
    convert: Callable[[int | None, Amount], Expression]
    """An amount in a parameter's arrangement, or with None, in the body."""
    shape_of_offsets: Callable[[Access, int | None], Shape]
    index_type: DataType = INT32
    """Of the sizes, strides and offsets that the body sees."""
    hides_block_sizes: bool = False
    """Whether the sizes of blocks count as run-time values, so that any use of one shows."""
    ignores_block_shapes: bool = False
    """Whether each block of a parameter is typed as one lane, which fits any other."""


@dataclass(frozen=True)
class HiddenSide:
    """Stands for the size of a block, where `Binding.hides_block_sizes`."""

    size: int


class Parameters:
    def __init__(self, kernel: Kernel, binding: Binding, builder: Builder) -> None:
        self._kernel = kernel
        self._names = kernel.parameters
        self._layouts = kernel.layouts
        self._binding = binding
        self._builder = builder
        self.limits: dict[Value, Expression] = {}
        """For each loop's counter that is never negative, what it stays below."""
        self.shows_block_sizes = False
        """Whether the body has asked for the size of a block."""

    def initial_meaning(self, parameter: int) -> Meaning:
        if parameter in self._binding.constants:
            return from_python(self._binding.constants[parameter])
        if not self._layouts[parameter].is_scalar:
            return View(parameter)
        (value,) = self._builder.emit("scalar", [parameter], [Type(self._dtype(parameter))])
        is_precise = parameter in self._binding.precise and value.dtype == FLOAT64
        return Precise(value) if is_precise else value

    def amount(self, parameter: int | None, amount: Amount, of_source: bool = False) -> Meaning:
        size = self._binding.convert(parameter, amount)
        if not size.is_constant:
            return Extent(size, of_source)
        return Static(size.value) if of_source else self._side(size.value)

    def shape_of(self, shape: Shape) -> Items:
        """The shape of a value, as the body sees it."""
        return Items(tuple(self._side(size, self._rounded_sides.get(size)) for size in shape))

    def size(self, extent: Extent) -> Value:
        types, options = [Type(self._binding.index_type)], {"of_source": extent.of_source}
        return self._builder.emit("size", [extent.size], types, options)[0]

    def element_type(self, view: View | Level) -> DataType:
        return self._dtype(view.parameter)

    def is_block(self, view: View) -> bool:
        """Whether the view can be read: all levels above the innermost have their subscripts."""
        lanes = 0 if view.in_source else self._layouts[view.parameter].block_rank
        return len(view.subscripts) >= len(self._axes(view)) - lanes

    def subscript(self, view: View, subscripts: Sequence[int | Value | None]) -> View:
        """Add subscripts. They first fill the places that an earlier `:` left open."""
        if any(x is not None for x in subscripts) and self.is_gather(view):
            raise KernelError(
                "what a block of indices gathered cannot be subscripted: give all indices at once"
            )
        new = iter(subscripts)
        filled = [next(new, None) if old is None else old for old in view.subscripts]
        result = replace(view, subscripts=(*filled, *new))
        if len(result.subscripts) > (count := len(self._axes(view))):
            raise KernelError(
                f"`{self.describe(view)}` takes at most {count} subscripts, "
                f"but has {len(result.subscripts)} here"
            )
        if None in result.subscripts[: self._outer_count(view)]:
            raise KernelError(
                f"`:` only applies to the innermost level of an arranged tensor: "
                f"give `{self.describe(view)}` an index here, or loop over it"
            )
        return result

    def open_subscripts(self, view: View) -> int:
        """How many more it can take."""
        return len(self._axes(view)) - sum(each is not None for each in view.subscripts)

    def attribute(self, owner: View | Level, name: str) -> Meaning | None:
        """None for an attribute of the value that is read."""
        levels = self._layouts[owner.parameter].levels
        in_source = isinstance(owner, View) and owner.in_source
        if name == "source":
            return View(owner.parameter, in_source=True)
        if name in ("shape", "ndim"):
            shape = self._shape(owner)
            return shape if name == "shape" else Static(len(shape.items))
        if name == "dtype":
            depth = self._position(owner)[0] + 1
            if depth < len(levels) and not in_source:
                return Level(owner.parameter, depth)
            return Static(self.element_type(owner))
        if isinstance(owner, Level):
            raise KernelError(
                f"this is a level of `{self.describe(owner)}`, which has `shape`, `ndim` and "
                f"`dtype`, but no `{name}`"
            )
        if name in ("stride", "data_ptr") and not in_source:
            raise KernelError(
                f"`{name}` belongs to the unarranged tensor: "
                f"write `{self.describe(owner)}.source.{name}(...)`"
            )
        return Method(owner, name) if name in ("offsets", "stride", "data_ptr", "size") else None

    def call(self, view: View, method: str, dim: Meaning | None) -> Meaning:
        if method == "size":
            shape = self._shape(view)
            return shape if dim is None else shape.items[_dimension(dim, len(shape.items), method)]
        parameter, emit = view.parameter, self._builder.emit
        rank, index_type = len(self._layouts[parameter].source), self._binding.index_type
        if method == "data_ptr":
            return emit(method, [parameter], [Type(Pointer(self.element_type(view)))])[0]
        if method == "stride":
            return emit(method, [parameter, _dimension(dim, rank, method)], [Type(index_type)])[0]
        dimension = None if dim is None else _dimension(dim, rank, method)
        options = self._options(view)
        offsets = Type(index_type, self._binding.shape_of_offsets(options["access"], dimension))
        return emit(method, [dimension], [offsets], options)[0]

    def read(self, view: View) -> Value:
        options = self._checked_options(view)
        shape = (1,) if self._binding.ignores_block_shapes else options["access"].block_shape
        return self._builder.emit("read", [], [Type(self.element_type(view), shape)], options)[0]

    def write(self, view: View, value: Value) -> None:
        options = self._checked_options(view)
        shape = value.shape if self._binding.ignores_block_shapes else options["access"].block_shape
        if math.prod(broadcast_shapes(shape, value.shape)) > math.prod(shape):
            raise KernelError(
                f"this value, of shape {value.shape}, is larger than the block of "
                f"`{self._names[view.parameter]}`, {shape}: reduce it, or change the arrangement"
            )
        self._builder.emit("write", [value], [], options)

    def unpadded_shape(self, view: View) -> Items | None:
        """None for a gather, whose shape depends on its indices."""
        if self.is_gather(view):
            return None
        pairs = zip(self._axes(view), self._access(view).subscripts, strict=True)
        lanes = (axis for axis, subscript in pairs if isinstance(subscript, Lanes))
        return Items(tuple(self.amount(view.parameter, axis.size) for axis in lanes))

    def is_gather(self, view: View) -> bool:
        """Whether a block of indices picks among the elements of its innermost level."""
        indices = view.subscripts[self._outer_count(view) :]
        return any(isinstance(each, Value) and not each.is_single for each in indices)

    def describe(self, owner: View | Level) -> str:
        in_source = isinstance(owner, View) and owner.in_source
        return self._names[owner.parameter] + (".source" if in_source else "")

    def _dtype(self, parameter: int) -> DataType:
        data_type = self._binding.dtypes[parameter]
        assert data_type is not None
        return data_type

    def _side(self, size: int, rounded_from: int | None = None) -> Meaning:
        self.shows_block_sizes = True
        if self._binding.hides_block_sizes:
            return Extent(
                variable(HiddenSide(1 if self._binding.ignores_block_shapes else size), 0)
            )
        return Static(size, rounded_from=rounded_from)

    @functools.cached_property
    def _rounded_sides(self) -> dict[int, int]:
        """The sizes that blocks of parameters only have by rounding up, and from what."""
        sides = set()
        for parameter, layout in enumerate(self._layouts):
            for axis in layout.levels[-1] if layout.block_rank else ():
                if (size := self._binding.convert(parameter, axis.size)).is_constant:
                    sides.add(size.value)
        rounded = {round_up_to_power_of_two(side): side for side in sorted(sides)}
        return {size: side for size, side in rounded.items() if size not in sides}

    def _options(self, view: View) -> dict[str, Any]:
        indices = tuple(each for each in view.subscripts if isinstance(each, Value))
        return {"access": self._access(view), "indices": indices}

    def _checked_options(self, view: View) -> dict[str, Any]:
        """A vector of indices would share an axis with a `:`, and give only a diagonal."""
        options = self._options(view)
        access: Access = options["access"]
        for position, index in list(enumerate(access.subscripts))[self._outer_count(view) :]:
            if not isinstance(index, Index) or math.prod(index.shape) == 1:
                continue
            has_later_lanes = any(isinstance(x, Lanes) for x in access.subscripts[position:])
            has_lanes = has_later_lanes or math.prod(access.shape) > 1
            if has_lanes and len(index.shape) <= len(access.shape):
                raise KernelError(
                    "these indices run along the same axis as a dimension that has none: write "
                    "`x[rows[:, None], :]`, or `x[ntl.arange(0, n)[:, None], columns[None, :]]`"
                )
        return options

    def _access(self, view: View) -> Access:
        if not self.is_block(view):
            name = self.describe(view)
            raise KernelError(
                f"`{name}` is not a block yet, so it cannot be read or written: "
                f"give it a subscript for each of its outer dimensions, as in `{name}[i]`"
            )
        subscripts: list[int | Index | Lanes] = []
        shape: list[int] = []
        for position, axis in enumerate(self._axes(view)):
            given = view.subscripts[position] if position < len(view.subscripts) else None
            if isinstance(given, Value):
                number = sum(isinstance(each, Index) for each in subscripts)
                subscripts.append(Index(number, given.shape, self.limits.get(given)))
            elif given is None:
                subscripts.append(Lanes(len(shape)))
                shape.append(self._lanes_along(view, axis))
            else:
                subscripts.append(given)
        if math.prod(shape) > MAX_BLOCK_SIZE:
            raise self._too_large(view, math.prod(shape))
        return Access(view.parameter, tuple(subscripts), tuple(shape), view.in_source)

    def _lanes_along(self, view: View, axis: Axis) -> int:
        size = self._binding.convert(view.parameter, axis.size)
        if size.upper <= MAX_BLOCK_SIZE:
            return round_up_to_power_of_two(int(size.upper))
        name = self.describe(view)
        if size.is_constant:
            raise self._too_large(view, size.value)
        names = ", ".join(f"`{self._kernel.spell(x)}`" for x in names_in_order(axis.size))
        raise KernelError(
            f"the block of `{name}` has a size that is only known at run time (it depends on "
            f"{names}). Tile by an integer or a constexpr Symbol, give the tensor a fixed size, "
            'or, just in time, declare it with `shape_options={"constexpr": True}`'
        )

    def _too_large(self, view: View, size: int) -> KernelError:
        return KernelError(
            f"the block of `{self.describe(view)}` has a size of {size}, and the limit is "
            f"{MAX_BLOCK_SIZE}: tile it again, and loop over the smaller blocks"
        )

    def _axes(self, view: View) -> tuple[Axis, ...]:
        layout = self._layouts[view.parameter]
        return layout.source if view.in_source else layout.inner_axes

    def _outer_count(self, view: View) -> int:
        """How many of its subscripts belong to levels above the innermost."""
        layout = self._layouts[view.parameter]
        return 0 if view.in_source else len(layout.inner_axes) - layout.block_rank

    def _position(self, owner: View | Level) -> tuple[int, int]:
        """The level that a view has reached, and how many of that level's axes it has used."""
        if isinstance(owner, Level):
            return owner.depth, 0
        levels = self._layouts[owner.parameter].levels
        depth, used = 1, len(owner.subscripts)
        while owner.subscripts and depth < len(levels) - 1 and used >= len(levels[depth]):
            depth, used = depth + 1, used - len(levels[depth])
        return depth, used

    def _shape(self, owner: View | Level) -> Items:
        layout = self._layouts[owner.parameter]
        if isinstance(owner, View) and owner.subscripts and self.is_block(owner):
            access = self._access(owner)
            indices = owner.subscripts[self._outer_count(owner) :]
            has_indices = any(isinstance(each, Value) for each in indices)
            return self.shape_of(access.block_shape if has_indices else access.shape)
        if isinstance(owner, View) and owner.in_source:
            axes = layout.source[len(owner.subscripts) :]
            return Items(tuple(self.amount(owner.parameter, axis.size, True) for axis in axes))
        depth, used = self._position(owner)
        axes = layout.levels[depth][used:] if depth < len(layout.levels) else ()
        return Items(tuple(self.amount(owner.parameter, axis.size) for axis in axes))


def _dimension(dim: Meaning | None, rank: int, method: str) -> int:
    match dim and settled(dim):
        case Static(int(position)) if -rank <= position < rank:
            return position % rank
    raise KernelError(f"`{method}` needs a constant dimension from {-rank} to {rank - 1} here")
