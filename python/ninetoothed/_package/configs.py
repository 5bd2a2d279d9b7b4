"""An operator whose points are listed one by one, as `build` takes them."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ninetoothed._errors import KernelError, UserError
from ninetoothed._frontend.kernel import Kernel
from ninetoothed._launch.launch import Device, Specialization
from ninetoothed._package.grid import identity_of, make_parameter, own_key, show_values
from ninetoothed._package.operator import Operator, Point
from ninetoothed._package.sweep import Premake, at_point, kernel_of, specialize
from ninetoothed._package.user_code import origin_of_function

Config = tuple[Sequence[Any], Mapping[str, Any], Mapping[str, Any]]
"""The arguments and keywords for `premake`, and the compiler's options."""


@dataclass(frozen=True)
class Candidate:
    values: dict[str, Any]
    """Each parameter of `premake` in order, then each option that any config has."""
    kernel: Kernel
    outcome: Specialization | KernelError
    """Tuning passes over a config that does not compile, so its error waits until it is needed."""

    @property
    def specialization(self) -> Specialization:
        if isinstance(self.outcome, KernelError):
            raise self.outcome
        return self.outcome


def make_candidates(
    name: str | None, premake: Premake, configs: Iterable[Config], device: Device
) -> list[Candidate]:
    """One for each distinct config."""
    configs = list(configs)
    if not configs:
        raise UserError("`build` needs at least one config.", origin_of_function(premake))
    arguments = [_bind(premake, config) for config in configs]
    columns = [
        *dict.fromkeys(key for each in arguments for key in each),
        *dict.fromkeys(key for _, _, options in configs for key in options),
    ]
    candidates: dict[object, Candidate] = {}
    for bound, (args, kwargs, options) in zip(arguments, configs, strict=True):
        values = {column: {**bound, **options}.get(column) for column in columns}
        point = tuple(map(identity_of, values.values()))
        if point not in candidates:
            with at_point(premake, show_values(values)):
                kernel = kernel_of(name, premake(*args, **kwargs))
            try:
                with at_point(premake, show_values(values)):
                    candidates[point] = Candidate(
                        values, kernel, specialize(kernel, [device], options)
                    )
            except KernelError as error:
                candidates[point] = Candidate(values, kernel, error)
    return list(candidates.values())


def make_operator(name: str, candidates: Sequence[Candidate], keys: Sequence[str]) -> Operator:
    """An operator with a point for each candidate, chosen by the values that `keys` names."""
    grid, lookups = [], []
    for key in keys:
        distinct = {choice_of(each.values[key]): each.values[key] for each in candidates}
        grid.append(make_parameter(key, list(distinct.values())))
        lookups.append({choice_of(value.value): value for value in grid[-1].values})
    points = (
        Point(
            tuple(
                lookup[choice_of(each.values[key])]
                for key, lookup in zip(keys, lookups, strict=True)
            ),
            each.specialization,
        )
        for each in candidates
    )
    return Operator(name, tuple(grid), tuple(points))


def choice_of(value: object) -> object:
    """Equal for values that a C caller cannot tell apart, such as `False` and `None`."""
    key = own_key(value)
    return identity_of(value) if key is None else key


def _bind(premake: Premake, config: Config) -> dict[str, Any]:
    origin = origin_of_function(premake)
    if not isinstance(config, tuple | list) or len(config) != 3:
        raise UserError(f"A config is (args, kwargs, options), not {config!r}.", origin)
    signature = inspect.signature(premake)
    try:
        bound = signature.bind(*config[0], **config[1])
    except TypeError as error:
        raise UserError(f"The config {config!r} does not fit `premake`: {error}.", origin) from None
    bound.apply_defaults()
    values: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        match signature.parameters[name].kind:
            case inspect.Parameter.VAR_POSITIONAL:
                values |= {f"{name}_{index}": each for index, each in enumerate(value)}
            case inspect.Parameter.VAR_KEYWORD:
                values |= value
            case _:
                values[name] = value
    return values
