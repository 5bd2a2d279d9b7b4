"""The configs of `@triton.autotune` as candidates. Each names a config for one or more kernels."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence

from ninetoothed._tuning.store.tuning_file import Values

_SUFFIX = ".config"
_MOST_COMBINATIONS = 128


def config_candidates(found: Mapping[str, Sequence[str]]) -> list[Values]:
    """Every combination of the kernels' configs. If those are too many, one kernel's at a time."""
    named = {f"{kernel}{_SUFFIX}": configs for kernel, configs in found.items()}
    if math.prod(map(len, named.values())) > _MOST_COMBINATIONS:
        return [{name: each} for name, configs in named.items() for each in configs]
    combinations = itertools.product(*named.values()) if named else ()
    return [dict(zip(named, each, strict=True)) for each in combinations]


def split_configs(values: Values) -> tuple[Values, Values]:
    """The config of each kernel that the values name one for, and the other values."""
    chosen = {x.removesuffix(_SUFFIX): y for x, y in values.items() if x.endswith(_SUFFIX)}
    return chosen, {x: y for x, y in values.items() if not x.endswith(_SUFFIX)}
