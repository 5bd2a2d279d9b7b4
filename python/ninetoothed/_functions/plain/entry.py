"""The entry function of a variant, which calls the user's kernel with its constants filled in."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ninetoothed._dtypes import DataType
from ninetoothed._errors import Origin
from ninetoothed._functions.plain.copying import Module
from ninetoothed._functions.trace import current
from ninetoothed._launch.launch import Address, Guard, Parameter, ScalarValue, size_of, stride_of
from ninetoothed._launch.source import KernelArgument, KernelSource
from ninetoothed._symbolic.expression import (
    Expression,
    add,
    as_expression,
    equal,
    less,
    maximum,
    variable,
)
from ninetoothed._targets.triton.jit import JitKernel

ALIGNMENT = 16
# The last block of a kernel reaches past the end, and its offsets must not wrap either.
_MAX_NARROW = 2**31 - 2**24
_LONGEST_STEP = 2**40
"""In bytes, between the rows of a descriptor."""


@dataclass(frozen=True)
class Passed:
    """An argument that is one of the step's parameters: an array or a number."""

    position: int
    dtype: DataType | None
    """What the kernel takes it for. An integer with none has 32 bits where that is enough."""
    specialized: bool = True
    """False if the kernel has `do_not_specialize` for it."""


@dataclass(frozen=True)
class Literal:
    """An argument that is known now."""

    value: Any = field(compare=False)
    identity: object
    """Equal only for values that give the same code."""
    dtype: DataType | None = None
    """None for a constexpr."""
    widens: bool = False
    """Whether it has 64 bits in the variant for huge arrays."""


@dataclass(frozen=True)
class Several:
    """A tuple of arguments."""

    kind: type
    items: tuple[Argument, ...]


@dataclass(frozen=True)
class Descriptor:
    """A `TensorDescriptor` from the host.

    The entry function makes Triton's again. The launcher encodes Gluon's, which has a layout.
    """

    base: Passed
    shape: Several
    strides: Several
    block_shape: tuple[int, ...]
    padding: str
    layout: str | None = None


Argument = Passed | Literal | Several | Descriptor


@dataclass(frozen=True)
class KernelCall:
    """A launch, in terms of its step's parameters. Paths that make equal ones share the work."""

    kernel: JitKernel
    parameters: tuple[Parameter, ...]
    arguments: tuple[tuple[str, Argument], ...]
    """One for each of the kernel's parameters, by name."""
    grid: tuple[Expression, ...]
    options: tuple[tuple[str, Any], ...]
    """Fields of `KernelSource`."""
    origin: Origin | None


@dataclass(frozen=True)
class Assumptions:
    name: str
    ones: frozenset[int] = frozenset()
    """The step's parameters that are 1."""
    aligned: frozenset[int] = frozenset()
    """Those that are multiples of 16, or whose addresses are."""
    wide: bool = False
    """Whether integers and program ids have 64 bits."""
    constant_ones: bool = False
    """Whether an argument that is 1 is a constexpr, as with Triton's JIT. A few kernels need it."""
    is_rare: bool = False
    """Whether a build can do without it, should it not compile."""


class Entry:
    """The source for one set of assumptions, with the guards that check them."""

    def __init__(self, call: KernelCall, assumptions: Assumptions) -> None:
        self._call, self._assumptions = call, assumptions
        self._module, self._body = _module_with_kernel(call, assumptions.wide)
        self._arguments: list[KernelArgument] = []
        self.positions: list[int] = []
        """For each value that is passed, the step's parameter that it is."""
        self.described: dict[int, set[int]] = {}
        """For each array behind one of Gluon's descriptors, the parameters that describe it."""
        self.values: list[Expression] = []
        self.guards: list[Guard] = []
        self.source = self._write()

    def _write(self) -> KernelSource:
        kernel, origin = self._call.kernel, self._call.origin
        words = [f"{name}={self._spell(name, value)}" for name, value in self._call.arguments]
        architecture = dict(self._call.options).get("gluon_architecture")
        decorator = self._module.gluon_decorator() if architecture else "triton.jit"
        lines = [
            *self._module.lines,
            (f"@{decorator}", origin),
            (f"def {kernel.name}({', '.join(each.name for each in self._arguments)}):", origin),
            (f"    {self._body}({', '.join(words)})", origin),
        ]
        text = "".join(f"{line}\n" for line, _ in lines)
        origins = tuple(origin for _, origin in lines)
        return KernelSource(
            kernel.name,
            text,
            tuple(self._arguments),
            gluon_architecture=architecture,
            origins=origins,
        )

    def _spell(self, name: str, argument: Argument) -> str:
        match argument:
            case Passed() if self._call.parameters[argument.position].kind == "array":
                return self._pointer(name, argument)
            case Passed():
                return self._number(name, argument)
            case Literal(value, _, dtype, widens):
                return self._literal(value, dtype.triton_name if dtype else None, widens)
            case Several(kind, items):
                return self._module.tuple_of(kind, list(self._spell_items(name, items)))
            case Descriptor(layout=str()):
                return self._tensor_map(name, argument)
        *outer, _ = self._spell_items(f"{name}_stride", argument.strides.items)
        shape = self._spell_items(f"{name}_size", argument.shape.items)
        return (
            f"tl.make_tensor_descriptor({self._spell(name, argument.base)}, [{', '.join(shape)}], "
            f"[{', '.join([*outer, '1'])}], {list(argument.block_shape)}, {argument.padding!r})"
        )

    def _tensor_map(self, name: str, descriptor: Descriptor) -> str:
        """It is passed as its address, sizes and strides, which the copy engine must accept."""
        array, dtype = descriptor.base.position, descriptor.base.dtype
        assert dtype is not None
        numbers = [*descriptor.shape.items, *descriptor.strides.items]
        self.positions += [array, *(getattr(each, "position", array) for each in numbers)]
        self.described.setdefault(array, set()).update(self.positions[-len(numbers) :])

        address, sizes = variable(Address(array)), list(map(_value_of, descriptor.shape.items))
        # The stride of a dimension of size 1 may be anything, and is never used.
        strides = [
            _value_of(stride) * less(1, size) + less(size, 2) * ALIGNMENT
            for size, stride in zip(sizes[:-1], descriptor.strides.items, strict=False)
        ]
        # A store writes whole pieces of 16 bytes, even at the end of a row.
        row = sizes[-1:] if self._call.parameters[array].written else []
        for value in (address, *(each * dtype.size for each in (*strides, *row))):
            text = f"the rows of {name} to be {ALIGNMENT}-byte aligned"
            self.guards.append(Guard(equal(value % ALIGNMENT, 0), text))
        for values, limit in (sizes, 2**31), (strides, _LONGEST_STEP // dtype.size):
            text = f"the sizes and strides of {name} to be positive, and fit a descriptor"
            self.guards += [Guard(less(0, each) * less(each, limit), text) for each in values]

        block = ",".join(map(str, descriptor.block_shape))
        kind = f"tensordesc<{dtype.short_name}[{block}],{descriptor.layout}>"
        self._arguments.append(KernelArgument(name, kind))
        self.values += [address, *sizes, *strides, as_expression(1)]
        return name

    def _spell_items(self, name: str, items: tuple[Argument, ...]) -> Iterator[str]:
        for number, item in enumerate(items):
            part = f"{name}_{number}"
            while not self._module.reserve(part):
                part += "_"
            yield self._spell(part, item)

    def _literal(self, value: Any, dtype: str | None, widens: bool) -> str:
        text = self._module.literal(value)
        if dtype is None or (widens and value == 1 and self._assumptions.constant_ones):
            return text
        dtype = "int64" if widens and self._assumptions.wide else dtype
        # Triton's own `full` does not work in a Gluon kernel.
        is_gluon = "gluon_architecture" in dict(self._call.options)
        language = self._module.gluon_language() if is_gluon else "tl"
        return f"{language}.full((), {text}, tl.{dtype})"

    def _pointer(self, name: str, argument: Passed) -> str:
        assert argument.dtype is not None
        position = argument.position
        if not self._assumptions.wide:
            axes = range(len(self._call.parameters[position].shape))
            pairs = ((size_of(position, axis), stride_of(position, axis)) for axis in axes)
            reach = add(*(size * maximum(stride, -stride) for size, stride in pairs))
            self.guards.append(Guard(less(reach, _MAX_NARROW), f"32-bit offsets in {name}"))
        address = variable(Address(position))
        return self._pass(name, f"*{argument.dtype.short_name}", address, argument)

    def _number(self, name: str, argument: Passed) -> str:
        dtype, value = argument.dtype, variable(ScalarValue(argument.position))
        if argument.specialized and argument.position in self._assumptions.ones:
            self.guards.append(Guard(equal(value, 1), f"{name} to be 1"))
            return self._literal(1, dtype.triton_name if dtype else "int32", widens=not dtype)
        if dtype or self._assumptions.wide:
            return self._pass(name, dtype.short_name if dtype else "i64", value, argument)
        self.guards.append(Guard(less(maximum(value, -value), 2**31), f"a 32-bit {name}"))
        return self._pass(name, "i32", value, argument)

    def _pass(self, name: str, kind: str, value: Expression, argument: Passed) -> str:
        is_aligned = argument.specialized and argument.position in self._assumptions.aligned
        if is_aligned:
            text = f"{name} to be a multiple of {ALIGNMENT}"
            self.guards.insert(0, Guard(equal(value % ALIGNMENT, 0), text))
        self._arguments.append(KernelArgument(name, kind, ALIGNMENT if is_aligned else 1))
        self.positions.append(argument.position)
        self.values.append(value)
        return name


def _module_with_kernel(call: KernelCall, wide_ids: bool) -> tuple[Module, str]:
    """With its name there. Copying a large kernel takes long, and is the same for each launch."""
    kernel, memory = call.kernel, current().setting.memory
    key = Module, kernel, wide_ids
    if key not in memory:
        module = Module(sorted({kernel.name, *(name for name, _ in call.arguments)}), wide_ids)
        memory[key] = module, module.name_for(kernel.function, f"{kernel.name}_body")
    module, name = memory[key]
    return module.fork(), name


def _value_of(number: Argument) -> Expression:
    if isinstance(number, Passed):
        return variable(ScalarValue(number.position))
    assert isinstance(number, Literal)
    return as_expression(number.value)
