"""The configs of `@triton.autotune`, which are an operator's candidates for tuning."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Configs:
    """Kernels go by their names, and configs by their descriptions."""

    chosen: Mapping[str, Any] = field(default_factory=dict)
    found: dict[str, list[str]] = field(default_factory=dict)
    """All those of each kernel that has been launched."""
    parameters: set[str] = field(default_factory=set)
    """The constexprs and options that they set."""


_active: ContextVar[Configs | None] = ContextVar("configs", default=None)


@contextlib.contextmanager
def choosing_configs(chosen: Mapping[str, Any]) -> Iterator[Configs]:
    """While functions are traced, these kernels prefer these configs, and all are noted."""
    token = _active.set(configs := Configs(chosen))
    try:
        yield configs
    finally:
        _active.reset(token)


def in_order_of_preference(kernel: str, every: Sequence[Any], pruned: Sequence[Any]) -> list[Any]:
    """`pruned` are those that suit this path."""
    configs = _active.get() or Configs()
    if len(every) > 1:
        known = configs.found.get(kernel, [])
        configs.found[kernel] = list(dict.fromkeys([*known, *map(describe, every)]))
        configs.parameters.update(name for each in every for name in each.all_kwargs())
    return sorted(pruned, key=lambda each: describe(each) != configs.chosen.get(kernel))


def describe(config: Any) -> str:
    """As a tuning file holds it. It does not change if the configs are put in another order."""
    values = {**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}
    if config.maxnreg:
        values["maxnreg"] = config.maxnreg
    if config.num_ctas != 1:
        values["num_ctas"] = config.num_ctas
    return " ".join(f"{name}={getattr(x, '__name__', x)}" for name, x in values.items())
