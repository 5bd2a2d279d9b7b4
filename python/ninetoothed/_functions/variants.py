"""The variants of a plain kernel: what Triton would specialise on at each call, as guards."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ninetoothed._errors import KernelError
from ninetoothed._functions.plain.copying import Module
from ninetoothed._functions.tracing import Launch
from ninetoothed._functions.values import Array, Integer, Scalar, expression_of
from ninetoothed._launch.launch import (
    Address,
    Check,
    Device,
    Guard,
    Parameter,
    ScalarValue,
    Size,
    Specialization,
    Stride,
    Variant,
    stride_of,
)
from ninetoothed._launch.source import KernelArgument, KernelSource
from ninetoothed._symbolic.expression import (
    Expression,
    add,
    equal,
    less,
    maximum,
    multiply,
    variable,
)
from ninetoothed._targets import triton

_ALIGNMENT = 16
_MAX_CONDITIONS = 3
# The last block of a kernel reaches past the end, and its offsets must not wrap either.
_MAX_NARROW = 2**31 - 2**24


@dataclass(frozen=True)
class _Assumptions:
    name: str
    unit_stride: bool = False
    """The last stride of each array is 1."""
    aligned: bool = False
    """Addresses, other strides and the sizes of last dimensions are multiples of 16."""
    wide: bool = False


_GENERAL, _WIDE = _Assumptions("general"), _Assumptions("64-bit", wide=True)
_UNIT_STRIDE = _Assumptions("unit stride", unit_stride=True)
_ALIGNED = _Assumptions("aligned", unit_stride=True, aligned=True)
_LADDERS = {
    "cpu": (_UNIT_STRIDE, _GENERAL, _WIDE),
    "cuda": (_ALIGNED, _UNIT_STRIDE, _GENERAL, _WIDE),
}


def specialize_launch(
    launch: Launch, devices: Iterable[Device], options: Mapping[str, Any]
) -> Specialization:
    """`options` are `num_warps` and `num_stages`, where they are chosen."""
    try:
        return _specialize(launch, devices, options)
    except KernelError as error:
        raise KernelError(error.message, error.origin or launch.call.origin) from None


def _specialize(
    launch: Launch, devices: Iterable[Device], options: Mapping[str, Any]
) -> Specialization:
    needs = [*launch.assertions, *_implied_strides(launch)]
    variants: list[Variant] = []
    read: set[int] = set()
    written: set[int] = set()
    branches = list(_branches(launch))
    for arguments, _, _ in branches:
        # This also finds the kernel's mistakes, while the project is being configured.
        general = _Writer(launch, arguments, _GENERAL).variant("cuda", [])
        used = triton.accesses(general.kernel)
        for found, positions in ((read, used.read), (written, used.written)):
            found.update(general.arguments[position].value.parameter for position in positions)

    for device in devices:
        for assumptions, (arguments, guards, label) in itertools.product(
            _LADDERS[device], branches
        ):
            variant = _Writer(launch, arguments, assumptions).variant(device, [*needs, *guards])
            if assumptions.wide and not _compiles(variant.kernel):
                continue
            # The CPU has neither option, so points that differ only in them share their code.
            chosen = options if device == "cuda" else {"num_warps": 1, "num_stages": 1}
            kernel = dataclasses.replace(variant.kernel, **chosen)
            if not any(x.device == device and x.kernel == kernel for x in variants):
                variants.append(
                    dataclasses.replace(variant, name=variant.name + label, kernel=kernel)
                )

    parameters = tuple(_parameter(*each, read, written) for each in launch.parameters.items())
    checks = (*launch.checks, *map(_as_check, needs))
    programs = multiply(*(maximum(axis, 0) for axis in launch.call.grid))
    return Specialization(parameters, checks, programs, tuple(variants))


def _compiles(source: KernelSource) -> bool:
    try:
        triton.accesses(source)
    except KernelError:
        return False
    return True


def _as_check(guard: Guard) -> Check:
    """So that a checked call fails with a result that says whether shapes or strides are bad."""
    return Check(guard.condition, f"the kernel needs {guard.description}")


def _parameter(name: str, value: Any, read: set[int], written: set[int]) -> Parameter:
    if isinstance(value, Array):
        uses = (value.position in read, value.position in written)
        return Parameter(name, "array", value.data_type, value.fixed, *uses)
    if isinstance(value, Scalar):
        return Parameter(name, "scalar", value.dtype)
    return Parameter(name, "constant", None)


def _implied_strides(launch: Launch) -> Iterator[Guard]:
    """A kernel that is not told a stride takes it for that of a row-major array."""
    arguments = launch.call.arguments.values()
    known = [each.expression for each in arguments if isinstance(each, Integer)]
    known += [each.condition for each in launch.assertions]
    strides = {key for each in known for key in each.variables if isinstance(key, Stride)}
    for array in {id(each): each for each in arguments if isinstance(each, Array)}.values():
        free = frozenset(key.dimension for key in strides if key.parameter == array.position)
        for axis, condition in array.row_major_conditions(free).items():
            text = f"`{array.name}` to be contiguous along dimension {axis}"
            yield Guard(condition, f"{text}, since it is not given that stride")


def _branches(launch: Launch) -> Iterator[tuple[dict[str, Any], list[Guard], str]]:
    """The kernel's arguments, for each outcome of the conditions that are passed as constexprs."""
    conditions = {}
    for name in launch.kernel.constexprs:
        value = launch.call.arguments[name]
        if isinstance(value, Integer) and value.is_condition:
            conditions[name] = value.expression
        elif isinstance(value, Integer | Scalar | Array):
            raise KernelError(
                f"the constexpr {name} is not known until the operator is called. List its values "
                "in the grid, and `assert` what the kernel needs of it."
            )
    if len(conditions) > _MAX_CONDITIONS:
        raise KernelError(
            f"the constexprs {', '.join(conditions)} are conditions on sizes, and each doubles the "
            f"code. The limit is {_MAX_CONDITIONS}."
        )
    for outcomes in itertools.product((True, False), repeat=len(conditions)):
        chosen = dict(zip(conditions, outcomes, strict=True))
        guards = [Guard(equal(conditions[x], int(y)), f"{x} to be {y}") for x, y in chosen.items()]
        label = "".join(f", {name}={outcome}" for name, outcome in chosen.items())
        yield {**launch.call.arguments, **chosen}, guards, label


class _Writer:
    """Writes an entry function, which calls the user's with all that is constant filled in."""

    def __init__(
        self, launch: Launch, arguments: Mapping[str, Any], assumptions: _Assumptions
    ) -> None:
        self._launch, self._arguments, self._assumptions = launch, arguments, assumptions
        self._arrays = [each for each in launch.parameters.values() if isinstance(each, Array)]
        self._module = Module([launch.kernel.name, *arguments], assumptions.wide)
        self._passed: list[tuple[KernelArgument, Expression]] = []
        self._guards: list[Guard] = []

    def variant(self, device: Device, guards: Sequence[Guard]) -> Variant:
        kernel, origin = self._launch.kernel, self._launch.call.origin
        words = [f"{name}={self._spell(name, value)}" for name, value in self._arguments.items()]
        body = self._module.name_for(kernel.function, f"{kernel.name}_body")
        arguments = tuple(argument for argument, _ in self._passed)
        lines = [
            *self._module.lines,
            ("@triton.jit", origin),
            (f"def {kernel.name}({', '.join(each.name for each in arguments)}):", origin),
            (f"    {body}({', '.join(words)})", origin),
        ]
        text = "".join(f"{line}\n" for line, _ in lines)
        source = KernelSource(kernel.name, text, arguments, origins=tuple(x for _, x in lines))
        needed = {each.condition: each for each in (*self._guards, *guards) if each.condition != 1}
        values = tuple(value for _, value in self._passed)
        name, grid = self._assumptions.name, self._launch.call.grid
        return Variant(name, device, source, values, tuple(needed.values()), grid=grid)

    def _spell(self, name: str, value: Any) -> str:
        if isinstance(value, Array):
            return self._pointer(name, value)
        if isinstance(value, Scalar):
            return self._pass(name, value.dtype.short_name, variable(ScalarValue(value.position)))
        if name in self._launch.kernel.constexprs or value is None:
            return self._module.literal(value)
        if isinstance(value, bool | float):
            dtype = "int1" if isinstance(value, bool) else "float32"
            return f"tl.full((), {self._module.literal(value)}, tl.{dtype})"
        if isinstance(value, Integer | int):
            return self._integer(name, expression_of(value))
        raise KernelError(
            f"{name} is given {value!r}. A kernel takes arrays, scalars, sizes, strides and "
            "numbers; anything else must be a `tl.constexpr`."
        )

    def _pointer(self, name: str, array: Array) -> str:
        if not self._assumptions.wide:
            strides = (stride_of(array.position, axis) for axis in range(array.ndim))
            pairs = zip(array.shape, strides, strict=True)
            reach = add(*(expression_of(size) * maximum(x, -x) for size, x in pairs))
            self._guards.append(Guard(less(reach, _MAX_NARROW), f"32-bit offsets in {array.name}"))
        address = variable(Address(array.position))
        return self._pass(
            name, f"*{array.data_type.short_name}", address, self._assumptions.aligned
        )

    def _integer(self, name: str, value: Expression) -> str:
        is_wide = self._assumptions.wide or name in self._launch.kernel.wide_parameters
        bits = 64 if is_wide or (value.is_constant and abs(value.value) >= 2**31) else 32
        if value.is_constant:
            return f"tl.full((), {value.value}, tl.int{bits})"
        last = [(array.position, array.ndim - 1) for array in self._arrays]
        if self._assumptions.unit_stride and any(value == stride_of(*each) for each in last):
            self._guards.append(Guard(equal(value, 1), f"{name} to be 1"))
            return f"tl.full((), 1, tl.int{bits})"
        if bits == 32:
            self._guards.append(Guard(less(maximum(value, -value), 2**31), f"a 32-bit {name}"))
        bears_on_alignment = any(
            isinstance(key, Stride) or key in [Size(*each) for each in last]
            for key in value.variables
        )
        return self._pass(name, f"i{bits}", value, self._assumptions.aligned and bears_on_alignment)

    def _pass(self, name: str, kind: str, value: Expression, is_aligned: bool = False) -> str:
        if is_aligned:
            text = f"{name} to be a multiple of {_ALIGNMENT}"
            self._guards.insert(0, Guard(equal(value % _ALIGNMENT, 0), text))
        self._passed.append((KernelArgument(name, kind, _ALIGNMENT if is_aligned else 1), value))
        return name
