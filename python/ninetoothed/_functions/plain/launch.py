"""Doing what Triton does between `kernel[grid](...)` and the launch: configs, heuristics, hooks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ninetoothed._errors import KernelError, Origin, TooLargeError, Trap
from ninetoothed._functions import shadows
from ninetoothed._functions.plain.configs import in_order_of_preference
from ninetoothed._functions.plain.implied_strides import require_implied_strides
from ninetoothed._functions.plain.options import OPTIONS, source_options
from ninetoothed._functions.plain.step import CompiledLaunch, UnsuitedSizeError
from ninetoothed._functions.sizes import is_integer, value_of
from ninetoothed._functions.trace import RefusalError, current
from ninetoothed._launch.steps import Step
from ninetoothed._targets.cuda.architectures import SHARED_MEMORY
from ninetoothed._targets.triton import gluon, jit

Keywords = Mapping[str, Any]


def launch_step(
    kernel: Any, grid: Any, arguments: Sequence[Any], keywords: Keywords, origin: Origin | None
) -> Step:
    """The steps of any hooks are added to the trace. The launch's own is left to the caller."""
    inner = jit.read_kernel(kernel)
    assert inner is not None
    if len(arguments) > len(inner.signature.parameters):
        raise KernelError(
            f"{inner.name} takes {len(inner.signature.parameters)} arguments, and is given "
            f"{len(arguments)}",
            origin,
        )
    layers = jit.layers_of(kernel)
    positional = dict(zip(inner.signature.parameters, arguments, strict=False))
    has_choice = any(len(getattr(each, "configs", ())) > 1 for each in layers)
    try:
        compiled = _Launch(inner, grid, positional, origin, has_choice).through(layers, keywords)
    except UnsuitedSizeError as error:
        # Under Triton too, only the calls with such sizes would fail.
        if place := error.origin or origin:
            advice = "Calls that lead to this are refused. Bound the sizes to leave them out."
            Trap(f"{error.message}\n{advice}", place).warn()
        raise RefusalError(error.message) from None
    except KernelError as error:
        # Gluon changes between releases, which must not stop a build that has another kernel.
        setting, place = current().setting, error.origin or origin
        is_optional = setting.is_shortcut and setting.device == "cuda"
        if place and is_optional and gluon.is_gluon(inner.function):
            advice = f"The shortcut is left out where it launches {inner.name}."
            Trap(f"{error.message}\n{advice}", place).warn()
            raise RefusalError(error.message) from None
        raise type(error)(error.message, place) from None
    for hook in inner.function.pre_run_hooks:
        _call(hook, *arguments, **keywords)
    require_implied_strides(compiled.operands.values, compiled.usage)
    return compiled.step()


@dataclass(frozen=True)
class _Launch:
    kernel: jit.JitKernel
    grid: Any
    positional: Keywords
    origin: Origin | None
    has_choice: bool
    """Whether it has several configs."""

    def through(self, layers: Sequence[Any], keywords: Keywords) -> CompiledLaunch:
        if not layers:
            return self._compile(keywords)
        if hasattr(layers[0], "configs"):
            return self._autotune(layers[0], layers[1:], keywords)
        keywords = dict(keywords)
        for name, heuristic in layers[0].values.items():
            # With `KERNEL`, a constexpr from the grid comes as a keyword, and takes precedence.
            if not (name in {**self.positional, **keywords} and current().setting.is_lone_kernel):
                keywords[name] = _call(heuristic, self._named(keywords))
        return self.through(layers[1:], keywords)

    def _autotune(self, tuner: Any, layers: Sequence[Any], keywords: Keywords) -> CompiledLaunch:
        """With the first config that compiles."""
        configs = tuner.configs
        if len(configs) > 1 and tuner.early_config_prune:
            configs = _call(tuner.early_config_prune, configs, dict(self.positional), **keywords)
        errors = []
        # A hook may set the blocks of descriptors, which the kernel cannot be compiled without.
        hook_first = any(map(jit.is_descriptor, self._named(keywords).values()))
        for config in in_order_of_preference(self.kernel.name, tuner.configs, configs):
            configured = {x: y for x, y in config.all_kwargs().items() if x not in self.positional}
            configured |= keywords
            named = self._named(configured)
            if config.pre_hook and hook_first:
                _call(config.pre_hook, named)
            try:
                compiled = self.through(layers, configured)
                if self.has_choice:
                    _check_shared_memory(compiled.usage.product_bytes)
            except KernelError as error:
                errors.append(error)
                continue
            # Triton does this, which is what `reset_to_zero` means, after it has timed the configs.
            if len(tuner.configs) > 1:
                _call(tuner.pre_hook, named, reset_only=True)
            if config.pre_hook and not hook_first:
                _call(config.pre_hook, named)
            tuner.best_config = config
            return compiled
        if not errors:
            raise KernelError(f"`early_config_prune` leaves {self.kernel.name} no config")
        if len(errors) == 1:
            raise errors[0]
        message = f"no config of {self.kernel.name} compiles. With the first:\n{errors[0].message}"
        raise type(errors[0])(message, errors[0].origin)

    def _named(self, keywords: Keywords) -> dict[str, Any]:
        parameters = self.kernel.signature.parameters
        defaults = {name: x.default for name, x in parameters.items() if x.default is not x.empty}
        return {**defaults, **keywords, **self.positional}

    def _compile(self, keywords: Keywords) -> CompiledLaunch:
        parameters, named = self.kernel.signature.parameters, self._named(keywords)
        for name in keywords:
            if name not in parameters and name not in OPTIONS:
                raise KernelError(
                    f"{self.kernel.name} got an unexpected keyword argument {name!r}, which is "
                    "neither its parameter nor an option of Triton's for NVIDIA GPUs"
                )
            if name in self.positional and name not in OPTIONS:
                raise KernelError(f"{self.kernel.name} got multiple values for {name!r}")
        if missing := [name for name in parameters if name not in named]:
            raise KernelError(
                f"the kernel needs {', '.join(missing)}. Pass each in the launch, or with KERNEL, "
                "list the values of a constexpr in the grid."
            )
        options = source_options({x: value_of(y, x) for x, y in keywords.items() if x in OPTIONS})
        # Triton would pass over a config that needs too much shared memory. It gets fewer stages.
        options["flexible_stages"] = self.has_choice
        if gluon.is_gluon(self.kernel.function):
            options["gluon_architecture"] = _gluon_architecture(self.kernel.name)
        grid = _call(self.grid, named) if callable(self.grid) else self.grid
        if not (
            isinstance(grid, tuple | list) and 1 <= len(grid) <= 3 and all(map(is_integer, grid))
        ):
            raise KernelError(f"a launch grid is a tuple of 1 to 3 integers or sizes, not {grid!r}")
        values = {name: named[name] for name in parameters}
        return CompiledLaunch(self.kernel, values, grid, options, self.origin)


def _gluon_architecture(name: str) -> int:
    """From here on, the path is that of one architecture."""
    if current().setting.device != "cuda":
        raise KernelError(
            f"{name} is a Gluon kernel, which the CPU cannot run. Launch it only where "
            "`ninetoothed.device_properties().architecture` is the one that it is written for."
        )
    return current().choose_architecture()


def _check_shared_memory(need: int) -> None:
    """Only compiling would tell the whole need. This is the need with one stage."""
    setting = current().setting
    limits = [SHARED_MEMORY.get(each, need) for each in setting.architectures]
    # Asking for the architecture gives each its own paths, so it waits until one has no room.
    if setting.device == "cuda" and need > min(limits, default=need):
        architecture = current().choose_architecture()
        if need > (limit := SHARED_MEMORY.get(architecture, need)):
            raise TooLargeError(
                f"The kernel needs {need} bytes of shared memory, and sm_{architecture} has "
                f"{limit}. Use smaller tiles, or leave that architecture out."
            )


def _call(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Run a function of the user's, as the operator function itself is run."""
    with shadows.conversions(True):
        return function(*arguments, **keywords)
