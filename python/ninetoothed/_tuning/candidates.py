"""The configurations that a just-in-time kernel chooses from."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from ninetoothed._frontend.kernel import Kernel
from ninetoothed._package.options import check_option
from ninetoothed._specialize.defaults import default_meta_values
from ninetoothed._specialize.launch import Device
from ninetoothed._specialize.space import combinations, refuse_empty_space, values_of

Option = int | Iterable[int] | None


class Candidate(NamedTuple):
    meta_values: tuple[int, ...]
    num_warps: int | None
    num_stages: int | None


class Candidates:
    def __init__(
        self, kernel: Kernel, num_warps: Option, num_stages: Option, max_num_configs: int | None
    ) -> None:
        if max_num_configs is not None and max_num_configs < 1:
            raise ValueError(f"`max_num_configs` must be at least 1, not {max_num_configs}")
        refuse_empty_space(kernel)
        self._kernel = kernel
        self._options = (
            _alternatives("num_warps", num_warps),
            _alternatives("num_stages", num_stages),
        )
        self._limit = max_num_configs
        domains = [*map(values_of, kernel.meta_symbols), *self._options]
        self.may_be_several = max_num_configs != 1 and math.prod(map(len, domains)) > 1
        self.description = (domains, max_num_configs)

    @cached_property
    def all(self) -> list[Candidate]:
        every = [
            Candidate(*x) for x in itertools.product(combinations(self._kernel), *self._options)
        ]
        count = min(self._limit or len(every), len(every))
        return [every[position * len(every) // count] for position in range(count)]

    def without_timing(self, known: Mapping[str, int], device: Device) -> Candidate:
        defaults = default_meta_values(self._kernel, known, cpu_only=device == "cpu")
        preferred = tuple(defaults.values())
        if self._limit is None:
            return Candidate(preferred, self._options[0][0], self._options[1][0])

        def distance(candidate: Candidate) -> float:
            ratios = map(operator.truediv, candidate.meta_values, preferred)
            return sum(abs(math.log(ratio)) for ratio in ratios)

        return min(self.all, key=distance)


def _alternatives(name: str, option: Option) -> tuple[int | None, ...]:
    listed = option if isinstance(option, Iterable) else (option,)
    values = [check_option(name, value) for value in listed]
    if not values:
        raise ValueError(f"`{name}` is empty: give it a number, or leave it out")
    return tuple(dict.fromkeys(values))
