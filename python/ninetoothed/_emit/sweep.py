"""Calling `premake` at each point of a grid, and specialising what it returns."""

from __future__ import annotations

import contextlib
import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ninetoothed._emit.grid import all_points, show_point, with_point
from ninetoothed._emit.operator import GridParameter, GridValue, Operator, Point
from ninetoothed._emit.user_code import blamed_on_user, origin_of_function
from ninetoothed._errors import UserError
from ninetoothed._frontend.kernel import Kernel, make_kernel
from ninetoothed._plain_triton import Launch, specialize_launch
from ninetoothed._specialize.elementwise import specialize_with_broadcasting
from ninetoothed._specialize.launch import Device, Specialization
from ninetoothed._specialize.specialize import settle_ahead_of_time, specialize_ahead_of_time

Premake = Callable[..., Any]

COMPILER_OPTIONS = {
    "num_warps": ((1, 2, 4, 8, 16, 32), "1, 2, 4, 8, 16 or 32"),
    "num_stages": (range(65), "a whole number from 0 to 64"),
}
DEVICES: tuple[Device, ...] = ("cpu", "cuda")

_SYSTEM_HEADERS = """alloca assert complex ctype cuda dlfcn endian errno fcntl features fenv float
    inttypes limits locale malloc math omp pthread sched setjmp signal stdarg stdbool stddef stdint
    stdio stdlib string strings threads time unistd wchar wctype"""


def sweep(
    name: str,
    premake: Premake,
    grid: Sequence[GridParameter],
    devices: Sequence[Device],
    unchecked_shapes: bool = False,
    broadcast: bool = False,
) -> Operator:
    """An operator with every point of the grid."""
    taken = parameters_taken(premake, [parameter.name for parameter in grid])

    def make_point(values: tuple[GridValue, ...]) -> Point:
        given = {parameter.name: value.value for parameter, value in zip(grid, values, strict=True)}
        keywords = {key: given[key] for key in taken}
        options = {key: given[key] for key in COMPILER_OPTIONS if key in given}
        with at_point(premake, show_point(grid, values)):
            premade = premake(**keywords)
            if broadcast:
                return Point(values, _specialize_with_broadcasting(name, premade, devices))
            if isinstance(premade, Launch):
                options = premade.call.options | {k: v for k, v in options.items() if v is not None}
                return Point(values, specialize_launch(premade, devices, _checked(options)))
            kernel = kernel_of(name, premade)
            return Point(values, specialize(kernel, devices, options))

    return Operator(name, tuple(grid), tuple(map(make_point, all_points(grid))), unchecked_shapes)


def _specialize_with_broadcasting(
    name: str, premade: object, devices: Sequence[Device]
) -> Specialization:
    if isinstance(premade, Launch):
        raise UserError("A plain Triton KERNEL finds its own elements, so it cannot BROADCAST.")
    return specialize_with_broadcasting(settle_ahead_of_time(kernel_of(name, premade)), devices)


def kernel_of(name: str | None, premade: object) -> Kernel:
    """`premade` is what `premake` returned."""
    if not isinstance(premade, tuple | list) or len(premade) != 3:
        raise UserError(
            f"`premake` must return (arrangement, application, tensors). It returned {premade!r}."
        )
    return make_kernel(*premade, name=name)


def specialize(
    kernel: Kernel, devices: Sequence[Device], options: Mapping[str, Any]
) -> Specialization:
    """`options` may hold the compiler's; None stands for the default."""
    return specialize_ahead_of_time(kernel, devices=tuple(devices), **_checked(options))


def _checked(options: Mapping[str, Any]) -> Mapping[str, Any]:
    for option, value in options.items():
        if option not in COMPILER_OPTIONS:
            raise UserError(f"{option} is not one of the options num_warps and num_stages.")
        allowed, in_words = COMPILER_OPTIONS[option]
        if value is not None and (type(value) is not int or value not in allowed):
            raise UserError(f"{option} is {value!r}; it must be {in_words}.")
    return options


@contextlib.contextmanager
def at_point(premake: Premake, point: str) -> Iterator[None]:
    """Add the grid point, and the user's line, to whatever goes wrong."""
    try:
        with blamed_on_user(origin_of_function(premake)):
            yield
    except UserError as error:
        error.message = with_point(point, error.message)
        raise


def check_name(name: str) -> str:
    """Refuse a name that cannot prefix C names, or whose header would hide another."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise UserError(
            f"{name!r} cannot name an operator, since C names are made of it. "
            "Use ASCII letters, digits and underscores, and do not start with a digit."
        )
    if name in _SYSTEM_HEADERS.split() or name in ("ninetoothed", "ninetoothed_operator"):
        raise UserError(
            f"{name!r} cannot name an operator, since its header or its functions would hide "
            f"those of the C library or the runtime. Choose another name, such as {name}_op."
        )
    return name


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
