"""What the launcher needs to know to check a call, choose a variant and launch it.

Expressions here are over the variables below, which the launcher reads from the call.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from ninetoothed._dtypes import DataType
from ninetoothed._launch.source import KernelSource
from ninetoothed._launch.steps import Path
from ninetoothed._symbolic.expression import Expression, variable

Device = Literal["cpu", "cuda"]

MAX_PROGRAMS = 2**31 - 1
"""The most programs in one launch."""


@dataclass(frozen=True)
class Size:
    parameter: int
    dimension: int


@dataclass(frozen=True)
class Stride:
    parameter: int
    dimension: int


def size_of(parameter: int, dimension: int) -> Expression:
    return variable(Size(parameter, dimension), 0)


def stride_of(parameter: int, dimension: int) -> Expression:
    return variable(Stride(parameter, dimension))


@dataclass(frozen=True)
class Address:
    parameter: int


@dataclass(frozen=True)
class ScalarValue:
    """The bits of a scalar parameter, in its dtype. Only an integer may be an operand."""

    parameter: int


@dataclass(frozen=True)
class Group:
    """Dimensions of one array that the kernel only walks as a whole, in row-major order.

    The launcher collapses them: it drops those of size 1 and merges neighbours whose strides nest.
    An empty group, or one with nothing left, collapses to one dimension of stride 1.
    """

    parameter: int
    dimensions: tuple[int, ...]


@dataclass(frozen=True)
class GroupRank:
    """How many dimensions are left after collapsing: at least 1."""

    group: Group


@dataclass(frozen=True)
class GroupSize:
    """The size of a collapsed dimension. Position 0 is the innermost; past the rank it is 1."""

    group: Group
    position: int


@dataclass(frozen=True)
class GroupStride:
    """The stride of a collapsed dimension. Past the rank it is 0."""

    group: Group
    position: int


@dataclass(frozen=True)
class FirstProgram:
    """The id of this launch's first program. It is only ever a whole kernel argument.

    A variant that takes it may have more than `MAX_PROGRAMS` programs, and is then launched in
    several parts. Every other variant has a guard against that.
    """


@dataclass(frozen=True)
class WalkRank:
    """How many axes the walk has: at least 1.

    The walk is the planner's order for the elements, which a `planned` variant has, and every
    variant of a specialization that `broadcasts`. There, an `Address` is where an array's walk
    starts, and no count or offset exceeds 2^30: a larger call is cut into parts, or not planned.
    """


@dataclass(frozen=True)
class WalkCount:
    """How many elements the walk has."""


@dataclass(frozen=True)
class WalkCopies:
    """0, unless the walk is to copy an input that overlaps an output; then, its element's bytes.

    The first array that is only read then stands for that input, and the first output for the copy.
    """


@dataclass(frozen=True)
class WalkAxis:
    """Position 0 is the fastest, and past the rank the size is 1.

    For an index below 2^31, `index * multiplier >> 32 >> shift` is `index // size`, except that it
    is 0 if the size is 1.
    """

    quantity: str
    """One of size, multiplier and shift."""
    position: int


@dataclass(frozen=True)
class WalkStride:
    """It is 0 where the array is stretched, and past the rank."""

    parameter: int
    position: int


@dataclass(frozen=True)
class Footprint:
    """How a program uses an array. It tells the launcher what to do if arrays share memory."""

    reach: Literal["arranged", "indexed", "jagged"]
    """An indexed array is subscripted through `.source`. A jagged one reaches past its shape."""
    filled: bool = False
    """Every call stores to all of it."""
    alike: tuple[int, ...] = ()
    """The outputs of which, given one shape, each program has the same elements, to itself."""
    after: tuple[int, ...] = ()
    """The outputs, itself included, that are stored earlier in the body than it is loaded."""
    looped: tuple[int, ...] = ()
    """The outputs that are stored in a loop that loads this array."""
    stepped: tuple[int, ...] = ()
    """The dimensions that one program goes along an index at a time, as a scan does."""


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Literal["array", "scalar", "constant"]
    """A constant is a constexpr scalar: it is compiled in, and whatever is passed is ignored."""
    dtype: DataType | None
    """None for a constant."""
    shape: tuple[int | None, ...] = ()
    """The sizes that are fixed; None where the call decides."""
    read: bool = False
    written: bool = False
    footprint: Footprint | None = field(default=None, compare=False)
    """Without one, the launcher assumes that the kernel may do anything inside the array."""
    returned: bool = False
    """Whether it takes an array that an operator function returns. In Python that array has memory
    of its own, so the launcher copies an input that it would overwrite too early."""


@dataclass(frozen=True)
class Check:
    """What a checked call must satisfy, or fail with `BAD_TENSOR_SHAPE`.

    If the condition reads a stride, the result is `BAD_TENSOR_STRIDES`.
    """

    condition: Expression
    message: str
    """Each `{}` stands for one of the values. The launcher adds the shapes of the arrays."""
    values: tuple[Expression, ...] = ()
    compares_shapes: bool = False
    """Whether `UNCHECKED_SHAPES` turns it off. Just-in-time calls never make such a check."""


@dataclass(frozen=True)
class Guard:
    condition: Expression
    description: str
    """What must hold, in words: "x is 16-byte aligned"."""


@dataclass(frozen=True)
class Variant:
    name: str
    device: Device
    kernel: KernelSource
    arguments: tuple[Expression, ...]
    """One for each of the kernel's arguments, or for a descriptor, all that `TensorMap` lists."""
    guards: tuple[Guard, ...]
    """All that the kernel assumes, its arguments' ranges and divisibility included."""
    optional: bool = False
    """If the kernel does not compile, the variant is left out and the build goes on."""
    programs: Expression | None = None
    """How many programs to launch, if not as many as the specialization has."""
    grid: tuple[Expression, ...] = ()
    """The programs along each of up to three axes, if they do not all lie along axis 0."""
    candidate: int = 0
    """Which setting of the tuned parameters it has. Those with 0 run where nothing was tuned."""
    architectures: frozenset[int] | None = None
    """The only ones to compile it for."""
    planned: bool = False
    """It runs on the planner's walk. The launcher passes it over unless the arrays have one shape,
    and no output overlaps another array, but for an input that is the very same."""


@dataclass(frozen=True)
class TunedEntry:
    """What won on one architecture at one size. A call goes by the entry nearest to it."""

    device: Device
    architecture: int
    """0 for the CPU."""
    shapes: tuple[tuple[int, ...], ...]
    """For each parameter, its sizes; none if they do not count."""
    candidates: tuple[int, ...]
    """Those whose variants the call tries."""
    description: str
    reach: int = 0
    """If not 0, the factors by which a call's sizes differ may multiply to at most this."""


@dataclass(frozen=True)
class Specialization:
    """A kernel with its dtypes and compile-time values settled: one point of a grid."""

    parameters: tuple[Parameter, ...]
    checks: tuple[Check, ...]
    programs: Expression
    """How many programs to launch, along axis 0. With none, the call succeeds and does nothing."""
    variants: tuple[Variant, ...]
    """Fastest first: a call takes the first one for its device whose guards all hold."""
    tuned: tuple[TunedEntry, ...] = ()
    broadcasts: bool = False
    """Whether the kernels are element-wise, and run on the planner's walk at any rank."""
    paths: tuple[Path, ...] = ()
    """Of an operator function, which has no variants. A call takes the first whose guards hold."""
    shortcuts: tuple[Path, ...] = ()
    """Of a kernel: paths that a call tries before the variants. One is passed over if a guard or a
    check fails, if a step refuses its arguments or has no code, or if arrays overlap in a way that
    its steps cannot take. The kernel's shape checks may be off, so its guards must say all."""

    def all_variants(self) -> Iterator[Variant]:
        """Its own and those of its steps, each for the GPUs that can reach it."""
        yield from self.variants
        seen = set()
        for path in (*self.paths, *self.shortcuts):
            for step in path.steps:
                # Paths often share one object.
                key = (id(step.specialization), path.device, path.architectures)
                if key in seen:
                    continue
                seen.add(key)
                for variant in step.specialization.as_step(path.device).all_variants():
                    limits = [
                        x for x in (variant.architectures, path.architectures) if x is not None
                    ]
                    yield replace(
                        variant,
                        architectures=frozenset.intersection(*limits) if limits else None,
                        optional=variant.optional or not self.paths,
                    )

    def as_step(self, device: Device) -> Specialization:
        """With only what is for the device."""
        variants = tuple(each for each in self.variants if each.device == device)
        shortcuts = tuple(each for each in self.shortcuts if each.device == device)
        return replace(self, variants=variants, shortcuts=shortcuts)
