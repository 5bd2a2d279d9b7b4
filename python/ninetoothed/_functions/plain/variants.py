"""The variants of a plain kernel: what Triton's JIT would specialise on at each call, as guards."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ninetoothed._errors import KernelError
from ninetoothed._functions.plain.entry import ALIGNMENT, Assumptions, Entry, KernelCall
from ninetoothed._functions.plain.known_accesses import accesses_of
from ninetoothed._functions.trace import current
from ninetoothed._launch.launch import Address, Device, Guard, Specialization, Variant, stride_of
from ninetoothed._symbolic.expression import add, equal, maximum, multiply, variable


@dataclass(frozen=True)
class Usage:
    """What the kernel does with its step's parameters. See `Accesses` for the first five."""

    read: frozenset[int]
    written: frozenset[int]
    offsets: Mapping[int, frozenset[int]]
    in_blocks: frozenset[int]
    product_bytes: int
    least: Assumptions
    """The fewest assumptions that it compiles with."""


def usage_of(call: KernelCall, ones: frozenset[int]) -> Usage:
    """`ones` are the parameters that are usually 1. This raises the kernel's mistakes."""
    least = Assumptions("general")
    entry = Entry(call, least)
    try:
        found = accesses_of(entry.source)
    except KernelError as error:
        # The last stride of a tensor descriptor, for one, must be a constant.
        least = Assumptions("unit stride", ones, constant_ones=True)
        entry = Entry(call, least)
        try:
            found = accesses_of(entry.source)
        except KernelError:
            raise error from None

    def of_step(arguments: Iterable[int]) -> frozenset[int]:
        return frozenset(entry.positions[each] for each in arguments)

    offsets: dict[int, frozenset[int]] = {}
    for pointer, sources in found.offsets.items():
        array = entry.positions[pointer]
        offsets[array] = offsets.get(array, frozenset()) | of_step(sources)
    for array, numbers in entry.described.items():
        offsets[array] |= numbers
    read, written, in_blocks = map(of_step, (found.read, found.written, found.in_blocks))
    return Usage(read, written, offsets, in_blocks, found.product_bytes, least)


def specialize(
    call: KernelCall, device: Device, usage: Usage, hopes: Sequence[Assumptions]
) -> Specialization:
    """`hopes` are what is worth a variant, fastest first. Those that take any call follow."""
    least = usage.least
    last = [least]
    # Gluon takes only 32-bit indices in many places, and its kernels are slow to compile.
    if "gluon_architecture" not in dict(call.options):
        last.append(dataclasses.replace(least, name="64-bit", wide=True))
    # The rare calls that need these are left to a shortcut's kernel, which spares the build.
    if current().setting.is_shortcut and any(each.ones >= least.ones for each in hopes):
        last = []
        hopes = hopes[:1] if "gluon_architecture" in dict(call.options) else hopes
    ladder = [
        dataclasses.replace(each, constant_ones=least.constant_ones)
        for each in (*hopes, *last)
        if each.ones >= least.ones
    ]
    variants: dict[str, Variant] = {}
    for assumptions in ladder:
        variant = _variant(call, device, assumptions)
        # Of two with the same code, the one that assumes less has the truer name.
        variants[variant.kernel.digest] = variant
    programs = multiply(*(maximum(axis, 0) for axis in call.grid))
    return Specialization(call.parameters, (), programs, tuple(variants.values()))


def _variant(call: KernelCall, device: Device, assumptions: Assumptions) -> Variant:
    entry, options = Entry(call, assumptions), dict(call.options)
    if device == "cpu":
        # It has no other option, so launches that differ only in those share their code.
        exact = options.get("exact_arithmetic", False)
        options = {"num_warps": 1, "num_stages": 1, "exact_arithmetic": exact}
    elif entry.source.gluon_architecture:
        options["num_stages"] = 1  # Such a kernel has stages of its own.
    elif "make_tensor_descriptor" in entry.source.text:
        options["descriptors_as_pointers"] = not assumptions.aligned
        entry.guards += _copy_engine_guards(call, assumptions)
    guards = {each.condition: each for each in entry.guards if each.condition != 1}
    return Variant(
        assumptions.name,
        device,
        dataclasses.replace(entry.source, **options),
        tuple(entry.values),
        tuple(guards.values()),
        optional=assumptions.wide or assumptions.is_rare,
        grid=call.grid,
    )


def _copy_engine_guards(call: KernelCall, assumptions: Assumptions) -> Iterator[Guard]:
    """It faults on rows that are not aligned, even if the kernel has their stride as a constant."""
    for position in sorted(assumptions.aligned):
        array = call.parameters[position]
        if array.kind == "array" and array.dtype:
            strides = [stride_of(position, axis) for axis in range(len(array.shape))]
            steps = [equal(equal(each, 1), 0) * each * array.dtype.size for each in strides]
            remainders = (each % ALIGNMENT for each in (variable(Address(position)), *steps))
            yield Guard(equal(add(*remainders), 0), f"the rows of {array.name} to be aligned")
