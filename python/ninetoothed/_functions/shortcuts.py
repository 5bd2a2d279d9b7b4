"""Tracing the operator functions that `with_shortcut` gave to a kernel."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ninetoothed._errors import KernelError
from ninetoothed._functions.operator_function import OperatorFunction, name_tensors
from ninetoothed._launch.launch import Guard, Specialization, Variant, size_of
from ninetoothed._launch.steps import Path
from ninetoothed._layout.tensor import Tensor
from ninetoothed._passes.program import Program
from ninetoothed._symbolic.expression import constant, less

_CONTIGUOUS = "contiguous"


def add_shortcuts(
    kernel: Specialization, program: Program, architectures: Sequence[int]
) -> Specialization:
    """They come before any that the compiler made, and are for the devices of the variants."""
    if not program.kernel.shortcuts:
        return kernel
    # Other kernels need not wait for the tracer to be imported.
    from ninetoothed._functions.paths import specialize_function

    devices = list(dict.fromkeys(variant.device for variant in kernel.variants))
    paths: list[Path] = []
    variants = kernel.variants
    for function in program.kernel.shortcuts:
        tensors = name_tensors(function, list(_settled_tensors(program)))
        operator = OperatorFunction(function, tensors, is_shortcut=True)
        traced = specialize_function(operator, devices, architectures, {})
        _compare_uses(function, traced, kernel, program)
        paths += _as_shortcuts(traced)
        variants = _without_forestalled(variants, traced)
    return replace(kernel, variants=variants, shortcuts=(*paths, *kernel.shortcuts))


def identity_of(function: Callable[..., Any]) -> object:
    """Equal for the `partial`s that two calls of one `premake` make."""
    if not isinstance(function, functools.partial):
        return function
    identity = function.func, function.args, tuple(function.keywords.items())
    try:
        hash(identity)
    except TypeError:
        return function
    # 1, 1.0 and True are equal, but give other kernels.
    return identity, repr(identity)


def _settled_tensors(program: Program) -> Iterator[Tensor]:
    """With the dtypes and the constants that a just-in-time call has supplied."""
    for position, source in enumerate(program.kernel.sources):
        tensor = copy.deepcopy(source)
        if (dtype := program.dtypes[position]) is None:
            tensor.value = program.constants[position]
        else:
            tensor.dtype = dtype.short_name
        yield tensor


def _compare_uses(
    function: Callable[..., Any], traced: Specialization, kernel: Specialization, program: Program
) -> None:
    """The launcher goes by what the kernel reads and writes, so a shortcut must do no more."""
    mistake = None
    for ours, kernels in zip(traced.parameters, kernel.parameters, strict=False):
        if ours.written and not kernels.written:
            mistake = f"writes `{kernels.name}`, which its kernel does not"
        elif ours.read and not (kernels.read or kernels.written):
            mistake = f"reads `{kernels.name}`, which its kernel does not"
    if any(path.refusal is None and not path.steps for path in traced.paths):
        mistake = "has a path that launches nothing: return NotImplemented there"
    if len(traced.parameters) > len(kernel.parameters):
        mistake = "returns an array: it must write to the kernel's outputs, and return nothing"
    if mistake:
        name = getattr(getattr(function, "func", function), "__name__", "")
        raise KernelError(f"the shortcut `{name}` {mistake}", program.kernel.application.origin)


def _without_forestalled(
    variants: tuple[Variant, ...], traced: Specialization
) -> tuple[Variant, ...]:
    """A shortcut that takes every contiguous call leaves the kernel's variant for those no work.

    That holds only on the CPU, since a GPU may have no room for the shortcut's code.
    """
    from ninetoothed._functions.facts import Facts

    # The general variant is quick enough with empty arrays.
    facts = Facts()
    for position, parameter in enumerate(traced.parameters):
        for dimension in range(len(parameter.shape)):
            facts = facts.given(less(0, size_of(position, dimension)))

    def is_taken(path: Path) -> bool:
        if path.refusal is not None:
            return not all(facts.allow(guard.condition) for guard in path.guards)
        names = ({each.name for each in step.specialization.variants} for step in path.steps)
        return all(_CONTIGUOUS in each for each in names)

    if not all(is_taken(path) for path in traced.paths if path.device == "cpu"):
        return variants
    return tuple(x for x in variants if (x.device, x.name) != ("cpu", _CONTIGUOUS))


def _as_shortcuts(traced: Specialization) -> Iterator[Path]:
    """The paths that do the work. Each makes the function's checks, as the kernel's may be off."""
    working = [path for path in traced.paths if path.refusal is None]
    for path in working:
        yield replace(path, checks=(*traced.checks, *path.checks))
    # A GPU that no path names would take those of an earlier one, though the function declined it.
    named = frozenset().union(*(path.architectures or () for path in working))
    declined = frozenset().union(*(path.architectures or () for path in traced.paths)) - named
    if named and declined:
        yield Path("cuda", (Guard(constant(0), "another GPU"),), architectures=declined)
