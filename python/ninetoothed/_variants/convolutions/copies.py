"""Copies a convolution's arrays to scratch that has the channels last, and its output back.

A convolution reads each element many times, so one more pass costs little beside what it gains. On
a GPU, the copies also get channels of zeros, up to a whole number of vectors.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ninetoothed._dtypes import DataType
from ninetoothed._frontend.kernel import make_kernel
from ninetoothed._launch.launch import Address, Device, Guard, Specialization, size_of
from ninetoothed._launch.steps import Path, Scratch, Step, Substitute, View
from ninetoothed._layout.tensor import Tensor
from ninetoothed._passes.alignment import VECTOR_BYTES
from ninetoothed._passes.assumptions import Assumptions
from ninetoothed._passes.program import Program
from ninetoothed._symbolic.expression import (
    Expression,
    at_most,
    constant,
    equal,
    less,
    maximum,
    multiply,
    variable,
)
from ninetoothed._variants.render import render
from ninetoothed._variants.steps import as_given

# Pixels and channels. Triton would give a square's unaligned load the threads of its store.
_TILE, _ALIGNED_TILE, _FOR_FEW_CHANNELS = (32, 64), (64, 64), (256, 8)
_WARPS = 4


def with_copies(path: Path, program: Program, whole: Specialization, outputs: bool = True) -> Path:
    """The path on copies of its images. One that already lies as its copy would is not copied."""
    inputs = sorted(program.images - program.written)
    results = [x for x in sorted(program.images - program.read) if outputs and _is_filled(whole, x)]
    channels = _padded_channels(program) if path.device == "cuda" else {}
    scratch, copies = list(path.scratch), {}
    before: list[Step] = []
    after: list[Step] = []
    for parameter in *inputs, *results:
        name, order = program.kernel.parameters[parameter], program.channels_last[parameter]
        given = _permuted(as_given(program, parameter), order)
        shape = *given.shape[:-1], channels.get(parameter, given.shape[-1])
        strides = tuple(multiply(*shape[place + 1 :]) for place in range(len(shape)))
        copy = View(len(whole.parameters) + len(scratch), given.dtype, constant(0), shape, strides)
        copies[parameter] = _permuted(copy, [order.index(each) for each in range(len(order))])
        is_there = _lies_as(given, copy)
        size = multiply(*shape, given.dtype.size)
        scratch.append(Scratch(name, size, Substitute(is_there, parameter, constant(0))))
        copier = _copier(len(shape), given.dtype, path.device, is_back=parameter in results)
        step = Step(f"copy of {name}", copier, (given, copy), condition=equal(is_there, 0))
        (after if parameter in results else before).append(step)

    def on_copies(argument: Any) -> Any:
        return copies.get(argument.base, argument) if isinstance(argument, View) else argument

    steps = (replace(x, arguments=tuple(map(on_copies, x.arguments))) for x in path.steps)
    guards = list(path.guards)
    if channels:
        same = equal(*(_channels_of(program, each) for each in channels))
        guards.append(Guard(same, "each filter has all the channels"))
    return replace(
        path, guards=tuple(guards), scratch=tuple(scratch), steps=(*before, *steps, *after)
    )


def _is_filled(whole: Specialization, parameter: int) -> bool:
    footprint = whole.parameters[parameter].footprint
    return footprint is not None and footprint.filled


def _padded_channels(program: Program) -> dict[int, Expression]:
    convolution = program.convolution
    if convolution is None or not convolution.may_pad:
        return {}
    parameters = convolution.image, convolution.filters
    lanes = VECTOR_BYTES // min(program.element_type(each).size for each in parameters)
    return {x: (_channels_of(program, x) + lanes - 1) // lanes * lanes for x in parameters}


def _channels_of(program: Program, image: int) -> Expression:
    return size_of(image, program.channels_last[image][-1])


def _permuted(view: View, order: Sequence[int]) -> View:
    shape, strides = (tuple(each[x] for x in order) for each in (view.shape, view.strides))
    return replace(view, shape=shape, strides=strides)


def _lies_as(given: View, copy: View) -> Expression:
    places = zip(given.shape, given.strides, copy.strides, strict=True)
    return multiply(
        equal(variable(Address(given.base)) % VECTOR_BYTES, 0),
        equal(given.shape[-1], copy.shape[-1]),
        *(maximum(equal(stride, wanted), less(size, 2)) for size, stride, wanted in places),
    )


@functools.cache
def _copier(rank: int, dtype: DataType, device: Device, is_back: bool) -> Specialization:
    """Its parameters have the shape (..., channels): an image, and its contiguous copy."""
    # That module imports this one.
    from ninetoothed._variants.specialize import settle_ahead_of_time, specialize

    def settled(sides: tuple[int, int]) -> Program:
        tensors = [Tensor(rank, dtype=dtype.short_name) for _ in range(2)]
        arrangement = functools.partial(_arrange, sides=sides)
        application = _copy_back if is_back else _copy
        return settle_ahead_of_time(make_kernel(arrangement, application, tensors))

    program, on_gpu = settled(_TILE), device == "cuda"
    channels_first = 0, rank - 1, *range(1, rank - 1)
    aligned = Assumptions("aligned", unit_stride=True, gaps=0, orders=((0, channels_first),))
    aligned = replace(aligned, shared_grid=True, aligned=on_gpu, bits=32 if on_gpu else 64)
    strided = replace(aligned, name="strided", odd=frozenset({0}))
    ladder: list[tuple[Program, Assumptions, tuple[Guard, ...]]] = [(program, strided, ())]
    if on_gpu and not is_back:
        few = Guard(at_most(size_of(1, rank - 1), _FOR_FEW_CHANNELS[1]), "the channels are few")
        ladder[:0] = (
            (settled(_FOR_FEW_CHANNELS), replace(strided, name="few channels"), (few,)),
            (settled(_ALIGNED_TILE), aligned, ()),
        )
    variants = [
        replace(variant, guards=(*guards, *variant.guards), programs=each.count)
        for each, assumptions, guards in ladder
        if (variant := render(each, assumptions, device, _WARPS))
    ]
    return replace(specialize(program, [device], only=()), checks=(), variants=tuple(variants))


def _arrange(image: Tensor, copy: Tensor, sides: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Each block runs along what is contiguous, if the image has its channels first."""
    image, copy = (each.flatten(end_dim=-1).tile(sides) for each in (image, copy))
    image.dtype = image.dtype.permute((1, 0))
    return image, copy


def _copy(image: Any, copy: Any) -> None:
    copy = image.T  # noqa: F841


def _copy_back(image: Any, copy: Any) -> None:
    image = copy.T  # noqa: F841
