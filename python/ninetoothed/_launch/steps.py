"""An operator function, as data: the paths that a call may take, and the steps of each.

Expressions here are over the function's own parameters, as those of a kernel are over the
kernel's. A step runs a whole `Specialization`, whose expressions are over the step's arguments.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from ninetoothed._dtypes import DataType
from ninetoothed._symbolic.expression import Expression

if TYPE_CHECKING:
    from ninetoothed._launch.launch import Check, Device, Guard, Specialization


@dataclass(frozen=True)
class Processors:
    """A variable: the GPU's number of multiprocessors, or the CPU's of threads."""


@dataclass(frozen=True)
class Apart:
    """A variable: 1 if this array parameter shares no memory with any other, or has no address.

    A returned array is written in place only then, as the function takes it for new memory.
    """

    parameter: int


@dataclass(frozen=True)
class SameAddress:
    """A variable: 1 if these array parameters start at one address.

    It spares the copy when a function returns an input, and the caller passes that input again.
    """

    parameter: int
    other: int


@dataclass(frozen=True)
class Substitute:
    """Memory of a parameter, which takes the place of a scratch array if the condition holds."""

    condition: Expression
    parameter: int
    """Past the parameters, it is an earlier scratch array, as for `View.base`."""
    offset: Expression
    """In bytes, from the parameter's address."""


@dataclass(frozen=True)
class Scratch:
    """An array that lives only during a call. It is aligned to 256 bytes."""

    name: str
    size: Expression
    """In bytes."""
    substitute: Substitute | None = None
    """`x.contiguous()` is `x` itself if that is contiguous, and a result is the caller's array if
    that has its layout. With this and `Step.condition`, neither doubles the number of paths."""


@dataclass(frozen=True)
class View:
    """An array that a step takes."""

    base: int
    """A parameter of the function, or past those, one of the path's scratch arrays."""
    dtype: DataType
    offset: Expression
    """In bytes, from the base's address."""
    shape: tuple[Expression, ...]
    strides: tuple[Expression, ...]
    """In elements."""


@dataclass(frozen=True)
class Real:
    """A float that the launcher works out, in float64, from sizes and scalars."""

    operation: str
    """With no operands, "constant", "scalar" or "integer". Otherwise one of add, subtract,
    multiply, divide, power, minimum, maximum, negate, absolute, sqrt, exp, log and log2."""
    operands: tuple[Real, ...] = ()
    value: float | Expression | None = None
    """The constant, the position of the scalar parameter, or the integer to convert."""


@dataclass(frozen=True)
class FromReal:
    """A variable: the floor of a float, or whether one is less than or equal to another."""

    operation: Literal["floor", "less", "equal"]
    operands: tuple[Real, ...]


@dataclass(frozen=True)
class Step:
    """One launch. A copy, a fill or a sum is a kernel like any other."""

    name: str
    specialization: Specialization
    arguments: tuple[View | Expression | Real | None, ...]
    """One for each of its parameters: None for a constant. A number is converted to its dtype."""
    checks_shapes: bool = True
    """False skips the checks that compare shapes, as a just-in-time call does."""
    condition: Expression | None = None
    """If it is 0, the step is passed over, with its checks."""


@dataclass(frozen=True)
class Path:
    """What the function does for the calls that meet these guards."""

    device: Device
    guards: tuple[Guard, ...]
    scratch: tuple[Scratch, ...] = ()
    steps: tuple[Step, ...] = ()
    refusal: Check | None = None
    """If the function raises here, the call fails with this, whose condition is 0."""
    architectures: frozenset[int] | None = None
    """The GPUs that it was traced for, if the function asked which it runs on."""
    checks: tuple[Check, ...] = ()
    """Made in order once the path is chosen, before its refusal and before its steps are worked
    out: that its views can be taken, and that the results have the right shapes."""
    result_shapes: tuple[tuple[Expression, ...], ...] = ()
    """Of the arrays that it returns, for a caller that must make them. The launcher has checks."""
    candidate: int = 0
    """Which setting of the tuned parameters it was traced with. As with a kernel's variants, a call
    tries the paths of each candidate that the function's nearest `TunedEntry` lists, else of 0."""
