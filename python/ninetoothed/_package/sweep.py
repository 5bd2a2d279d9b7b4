"""Calling `premake` at each point of a grid, and specialising what it returns."""

from __future__ import annotations

import contextlib
import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ninetoothed._errors import UserError
from ninetoothed._frontend.kernel import Kernel, make_kernel
from ninetoothed._functions.operator_function import OperatorFunction
from ninetoothed._functions.shortcuts import add_shortcuts
from ninetoothed._launch.launch import Device, Specialization
from ninetoothed._launch.options import COMPILER_OPTIONS, check_options
from ninetoothed._package.grid import (
    all_points,
    by_name,
    make_grid,
    show_values,
    with_point,
)
from ninetoothed._package.operator import GridParameter, GridValue, Operator, Point
from ninetoothed._package.user_code import blamed_on_user, origin_of_function
from ninetoothed._targets.cuda.architectures import DEFAULT, Target
from ninetoothed._variants.elementwise import specialize_with_broadcasting
from ninetoothed._variants.specialize import (
    settle_ahead_of_time,
    settle_for_broadcasting,
    specialize_ahead_of_time,
)

Premake = Callable[..., Any]

DEVICES: tuple[Device, ...] = ("cpu", "cuda")

_MOST_CHOICES = 64


def sweep(
    name: str,
    premake: Premake,
    grid: Sequence[GridParameter],
    devices: Sequence[Device],
    unchecked_shapes: bool = False,
    broadcast: bool = False,
    targets: Sequence[Target] = (),
) -> Operator:
    """An operator with every point of the grid. With no targets, the default ones are meant."""
    taken = parameters_taken(premake, [parameter.name for parameter in grid])

    def make_point(values: tuple[GridValue, ...]) -> Point:
        given = by_name(grid, values)
        with at_point(premake, show_values(given)):
            options = check_options(
                {key: given[key] for key in COMPILER_OPTIONS if given.get(key) is not None}
            )
            premade = premake(**{key: given[key] for key in taken})
            if broadcast:
                return Point(values, _specialize_with_broadcasting(name, premade, devices))
            if function := OperatorFunction.of(premade):
                from ninetoothed._functions.paths import specialize_function

                settings = devices, _architectures(targets), options, unchecked_shapes
                traced = specialize_function(function, *settings)
                return Point(values, function.require_effect(traced))
            return Point(values, specialize(kernel_of(name, premade), devices, options, targets))

    return Operator(name, tuple(grid), tuple(map(make_point, all_points(grid))), unchecked_shapes)


def choose_readings(
    premake: Premake, readings: Mapping[str, Sequence[list[object]]]
) -> dict[str, list[object]]:
    """The likeliest reading of a grid's text that the kernel accepts, else the likeliest of all."""
    in_doubt = [name for name, each in readings.items() if len(each) > 1]
    choices = [
        dict(zip(readings, choice, strict=True))
        for choice in itertools.islice(itertools.product(*readings.values()), _MOST_CHOICES)
    ]
    for choice in choices if in_doubt else ():
        # It is enough to try each doubtful value once, beside the first of the other parameters.
        firsts = {name: values[:1] for name, values in choice.items()}
        with contextlib.suppress(Exception):
            for name in in_doubt:
                sweep("trial", premake, make_grid(firsts | {name: choice[name]}), ["cpu"])
            return choice
    return choices[0]


def _specialize_with_broadcasting(
    name: str, premade: object, devices: Sequence[Device]
) -> Specialization:
    if function := OperatorFunction.of(premade):
        kind = "A plain Triton KERNEL" if function.is_lone_kernel else "An operator function"
        raise UserError(f"{kind} finds its own elements, so it cannot BROADCAST.")
    return specialize_with_broadcasting(settle_for_broadcasting(kernel_of(name, premade)), devices)


def kernel_of(name: str | None, premade: object) -> Kernel:
    """`premade` is what `premake` returned."""
    if OperatorFunction.of(premade):
        raise UserError(
            "`premake` returns an operator function, and this needs a single kernel: "
            "(arrangement, application, tensors)."
        )
    if not isinstance(premade, tuple | list) or len(premade) != 3:
        raise UserError(
            f"`premake` must return (arrangement, application, tensors). It returned {premade!r}."
        )
    return make_kernel(*premade, name=name)


def specialize(
    kernel: Kernel,
    devices: Sequence[Device],
    options: Mapping[str, Any],
    targets: Sequence[Target] = (),
) -> Specialization:
    """`options` may hold the compiler's; None stands for the default."""
    own = specialize_ahead_of_time(kernel, devices=tuple(devices), **check_options(options))
    if not kernel.shortcuts:
        return own
    return add_shortcuts(own, settle_ahead_of_time(kernel), _architectures(targets))


def _architectures(targets: Sequence[Target]) -> list[int]:
    return [each.architecture for each in targets] or list(map(int, DEFAULT))


@contextlib.contextmanager
def at_point(premake: Premake, point: str) -> Iterator[None]:
    """Add the grid point, and the user's line, to whatever goes wrong."""
    try:
        with blamed_on_user(origin_of_function(premake)):
            yield
    except UserError as error:
        error.message = with_point(point, error.message)
        raise


def parse_devices(words: Iterable[str]) -> tuple[Device, ...]:
    """With no words, every device."""
    chosen = [word.strip().lower() for word in words]
    for word in chosen:
        if word not in DEVICES:
            raise UserError(f"{word!r} is not a back end. Choose from {', '.join(DEVICES)}.")
    return tuple(device for device in DEVICES if device in chosen or not chosen)


def parameters_taken(premake: Premake, names: Sequence[str]) -> list[str]:
    """Those of the grid's parameters that `premake` is given."""
    origin = origin_of_function(premake)
    parameters = inspect.signature(premake).parameters.values()
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
    named = {
        each.name: each
        for each in parameters
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    }
    allowed = list(dict.fromkeys([*named, *COMPILER_OPTIONS]))
    for name in names:
        if name not in allowed and not takes_any:
            raise UserError(
                f"The grid has {name}, which `premake` does not take. "
                f"A grid may have {', '.join(allowed)}.",
                origin,
            )
    needed = [
        each.name
        for each in parameters
        if each.default is each.empty and each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    ]
    if missing := [name for name in needed if name not in names]:
        raise UserError(
            f"`premake` needs {', '.join(missing)}, which the grid lacks. Give the values in GRID "
            "or, with no GRID, in a dict named `constexpr_param_grid` in the module.",
            origin,
        )
    return [name for name in names if name in named or name not in COMPILER_OPTIONS]
