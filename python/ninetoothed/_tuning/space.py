"""What may be tuned in an operator: by `TUNE`, or by its module's own declarations."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from ninetoothed._errors import UserError
from ninetoothed._functions.operator_function import OperatorFunction
from ninetoothed._functions.plain.configs import Configs, choosing_configs
from ninetoothed._launch.launch import Device, Specialization
from ninetoothed._launch.options import COMPILER_OPTIONS
from ninetoothed._package.grid import all_points, by_name, make_parameter, show, show_values
from ninetoothed._package.operator import GridParameter
from ninetoothed._package.sweep import DEVICES, Premake, at_point, parameters_taken, sweep
from ninetoothed._package.user_code import blamed_on_user, origin_of_function
from ninetoothed._targets.cuda import Target
from ninetoothed._tuning.autotune_configs import config_candidates, split_configs
from ninetoothed._tuning.hashes import hash_kernel
from ninetoothed._tuning.shapes import Declared, Request, as_request, declared_by
from ninetoothed._tuning.store.tuning_file import Entry, Values, shown


@dataclass(frozen=True, eq=False)
class Space:
    module: ModuleType
    premake: Premake
    functions: tuple[str, ...]
    """The names in the module that lead to all of the kernel's code."""
    kernel: str
    """What a tuning file calls it."""
    grid: tuple[GridParameter, ...]
    """Less the tuned parameters."""
    listed: tuple[GridParameter, ...]
    """Those that `TUNE` names. With none, the module has the candidates."""
    tunes_configs: bool = False
    """Whether the configs of `@triton.autotune` are candidates too."""
    _configs: dict[object, Configs] = field(default_factory=dict)

    @classmethod
    def find(
        cls,
        module: ModuleType,
        premake: Premake,
        grid: Sequence[GridParameter],
        tune: Sequence[str],
        premake_name: str = "premake",
        triton_kernel: str | None = None,
        is_asked_for: bool = False,
    ) -> Space | None:
        """None if there is nothing to tune. `PREMAKE` and `KERNEL` give the two names.

        Finding configs takes one more trace, so that is done only if tuning `is_asked_for`.
        """
        names = [parameter.name for parameter in grid]
        functions = [name for name in (premake_name, triton_kernel) if name]
        kernel = ":".join(
            [module.__name__.rpartition(".")[2], *(name for name in functions if name != "premake")]
        )
        kept = tuple(parameter for parameter in grid if parameter.name not in tune)
        listed = tuple(parameter for parameter in grid if parameter.name in tune)
        space = cls(module, premake, tuple(functions), kernel, kept, listed)
        parameters_taken(space.premake, names)
        has_own = hasattr(module, "tuning_candidates")
        unlisted = [name for name in tune if name not in names]
        if unlisted or (is_asked_for and not listed and not has_own):
            every = [space.configs(point, each) for point in space.points() for each in DEVICES]
            known = {name for each in every for name in (*each.found, *each.parameters)}
            if lacking := [name for name in unlisted if name not in known]:
                raise UserError(
                    f"TUNE names {lacking[0]}, which the grid lacks: it has "
                    f"{', '.join(names) or 'no parameters'}. List its candidates in the grid"
                    + (", or leave TUNE out to use the module's own." if has_own else ".")
                )
            if known:
                return replace(space, tunes_configs=True)
        # A grid that sets one of the module's tuned parameters leaves no candidate as it was timed.
        return space if listed or (space.tuned and set(space.tuned).isdisjoint(names)) else None

    @functools.cached_property
    def tuned(self) -> list[str]:
        """The names of the tuned parameters."""
        if self.listed:
            return [parameter.name for parameter in self.listed]
        if not hasattr(self.module, "tuning_candidates"):
            return []
        lists = (
            self._own_candidates(point, device) for point in self.points() for device in DEVICES
        )
        return list(dict.fromkeys(name for each in lists for values in each for name in values))

    @functools.cached_property
    def kernel_hash(self) -> str:
        return hash_kernel(*(getattr(self.module, name) for name in self.functions))

    @property
    def own_file(self) -> Path | None:
        """The tuning file that the module ships."""
        name = None if self.listed else getattr(self.module, "tuning_file", None)
        if not isinstance(name, str | Path | None):
            raise UserError(f"`tuning_file` in {self.module.__file__} is {name!r}, not a path.")
        return None if name is None else Path(self.module.__file__ or "").parent / name

    def points(self) -> Iterator[Values]:
        return (by_name(self.grid, values) for values in all_points(self.grid))

    def candidates(self, point: Values, device: Device) -> list[Values]:
        """The first is what runs untuned."""
        own = self._own_candidates(point, device)
        configs = config_candidates(self.configs(point, device).found) if self.tunes_configs else ()
        return [*own, *({**values, **each} for values in own for each in configs)]

    def configs(self, point: Values, device: Device) -> Configs:
        """Those of the Triton kernels that the operator launches."""
        key = self.point_key(point), device
        if key not in self._configs:
            values = {**point, **self._own_candidates(point, device)[0]}
            taken = parameters_taken(self.premake, list(values))
            with at_point(self.premake, show_values(values)):
                premade = self.premake(**{name: values[name] for name in taken})
            with choosing_configs({}) as self._configs[key]:
                if OperatorFunction.of(premade):
                    self._sweep("trial", values, device, ())
        return self._configs[key]

    def _own_candidates(self, point: Values, device: Device) -> list[Values]:
        if self.listed:
            return [by_name(self.listed, values) for values in all_points(self.listed)]
        declared = self._declared("tuning_candidates", point, device)
        if isinstance(declared, Mapping):
            grid = [make_parameter(name, values) for name, values in declared.items()]
            declared = [by_name(grid, values) for values in all_points(grid)]
        if not (isinstance(declared, list) and all(isinstance(x, Mapping) for x in declared)):
            raise UserError(
                f"`tuning_candidates` in {self.module.__file__} gives {declared!r}. "
                "It must give a list of dicts, or a dict of lists."
            )
        return [{}, *filter(None, declared)]

    def requests(self, point: Values, device: Device) -> list[Request]:
        declared = self._declared("tuning_shapes", point, device)
        return list(map(as_request, declared if isinstance(declared, list) else [declared]))

    def point_key(self, point: Values) -> tuple[tuple[str, str], ...]:
        """The same whether a point leaves a parameter out or gives its default."""
        values = shown(self._defaults) | shown(point)
        return tuple(sorted(item for item in values.items() if item[0] not in self.tuned))

    def foreign_parameter(self, entry: Entry) -> str | None:
        """One in the entry's point that no point of any grid could have now."""
        parameters = inspect.signature(self.premake).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        for name in entry.point:
            if name in self.tuned or not (takes_any or name in (*parameters, *COMPILER_OPTIONS)):
                return name
        return None

    def missing_parameter(self, entry: Entry) -> str | None:
        """One of the grid's that the entry's point lacks, and that has no default."""
        known = {*entry.point, *self._defaults}
        return next((each.name for each in self.grid if each.name not in known), None)

    def declared_shapes(self, values: Values) -> Declared:
        taken = parameters_taken(self.premake, list(values))
        with at_point(self.premake, show_values(values)):
            return declared_by(self.premake(**{key: values[key] for key in taken}))

    def specialize(
        self, name: str, values: Values, device: Device, targets: Sequence[Target] = ()
    ) -> Specialization:
        chosen, others = split_configs(values)
        with choosing_configs(chosen):
            return self._sweep(name, others, device, targets)

    def _sweep(
        self, name: str, values: Values, device: Device, targets: Sequence[Target]
    ) -> Specialization:
        grid = [make_parameter(key, [value]) for key, value in values.items()]
        return sweep(name, self.premake, grid, [device], targets=targets).points[0].specialization

    @functools.cached_property
    def _defaults(self) -> dict[str, Any]:
        defaults: dict[str, Any] = dict.fromkeys(COMPILER_OPTIONS)
        for name, parameter in inspect.signature(self.premake).parameters.items():
            # What cannot be shown cannot be in a grid either.
            with contextlib.suppress(UserError):
                if parameter.default is not parameter.empty and show(parameter.default):
                    defaults[name] = parameter.default
        return defaults

    def _declared(self, name: str, point: Values, device: Device) -> Any:
        """A function is given those of the point's values, and `device`, that it names."""
        declared = getattr(self.module, name, [])
        with blamed_on_user(origin_of_function(declared)):
            if callable(declared):
                known = {**self._defaults, **point, "device": device}
                wanted = inspect.signature(declared).parameters
                for key, parameter in wanted.items():
                    if key not in known and parameter.default is parameter.empty:
                        raise UserError(f"`{name}` takes {key}. It may take {', '.join(known)}.")
                declared = declared(**{key: known[key] for key in wanted if key in known})
            is_list = isinstance(declared, Iterable) and not isinstance(declared, Mapping | str)
            return list(declared) if is_list else declared
