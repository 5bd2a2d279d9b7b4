"""The candidates of a just-in-time kernel, and the choice among them for a call."""

from __future__ import annotations

import contextlib
import itertools
import math
import operator
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from ninetoothed._calling.devices import gpu_properties
from ninetoothed._calling.just_in_time import Call, Candidate
from ninetoothed._errors import KernelError
from ninetoothed._frontend.kernel import Kernel
from ninetoothed._launch.launch import Device, Specialization
from ninetoothed._launch.options import check_option
from ninetoothed._passes.program import Program
from ninetoothed._tuning.arguments import TrialArguments, library_of
from ninetoothed._tuning.kernel_trials import try_kernels, variant_taken
from ninetoothed._tuning.store import cache
from ninetoothed._tuning.timing import is_capturing
from ninetoothed._tuning.tuner import Tuner, fastest
from ninetoothed._variants.defaults import default_meta_values
from ninetoothed._variants.fingerprint import fingerprint_of
from ninetoothed._variants.space import combinations, refuse_empty_space, values_of
from ninetoothed._variants.specialize import specialize

Option = int | Iterable[int] | None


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
        self._description = (domains, max_num_configs)

    @cached_property
    def all(self) -> list[Candidate]:
        every = [
            Candidate(*x) for x in itertools.product(combinations(self._kernel), *self._options)
        ]
        count = min(self._limit or len(every), len(every))
        return [every[position * len(every) // count] for position in range(count)]

    def choose(self, call: Call) -> Candidate:
        default = self._without_timing(call.known, call.device)
        if call.device == "cpu" or not self.may_be_several:
            return default
        gpu = gpu_properties(max(array.device_index for array in call.arrays.values()))
        return self.by_timing(call, default, gpu)

    def by_timing(self, call: Call, default: Candidate, hardware: object) -> Candidate:
        """From the cache, or else by trials. Where nothing can be timed, `default` stands."""
        default, program = self._first_that_compiles(call, default)
        if program.convolution:
            return default  # Its shortcuts choose the tiles by rule.
        name = program.kernel.name
        layouts = [(array.shape, array.strides) for array in call.arrays.values()]
        question = (name, layouts, hardware, self._description, fingerprint_of(program))
        with contextlib.suppress(TypeError, ValueError):
            meta_values, *options = cache.recall(question)
            if len(meta_values) == len(default.meta_values):
                return Candidate(tuple(map(int, meta_values)), *options)

        # The view of a jagged tensor does not span its memory, so a copy would be too short.
        copied = [x not in program.jagged and library_of(call.values[x]) for x in program.written]
        if not (copied and all(copied)) or len(self.all) == 1 or is_capturing(call.values):
            return default
        whole = specialize(program, (call.device,), *default[1:], on_demand=True)
        taken = variant_taken(name, whole, call.values)
        # A planned variant is the same for every candidate, and so are the steps of a shortcut.
        if (
            taken is None
            or taken[0].planned
            or all(x.name != taken[0].name for x in whole.variants)
        ):
            return default
        # Writing every variant of every candidate would take longer than timing them.
        kernels = [(self._describe(x), _only_variant(call, x, taken[0].name)) for x in self.all]
        arguments = TrialArguments.for_kernel(whole.parameters, call.values)
        trials = try_kernels(Tuner(name), kernels, lambda _: arguments)
        winner = fastest([trial.seconds for trial in trials])
        if trials[winner].failure:
            return default
        cache.remember(question, self.all[winner])
        return self.all[winner]

    def _first_that_compiles(self, call: Call, default: Candidate) -> tuple[Candidate, Program]:
        try:
            return default, call.settle(default)
        except KernelError:
            for candidate in {each.meta_values: each for each in reversed(self.all)}.values():
                with contextlib.suppress(KernelError):
                    return candidate, call.settle(candidate)
            raise

    def _describe(self, candidate: Candidate) -> str:
        names = (*map(self._kernel.spell, self._kernel.meta_symbols), "num_warps", "num_stages")
        values = zip(names, (*candidate.meta_values, *candidate[1:]), strict=True)
        return " ".join(f"{name}={value}" for name, value in values if value is not None)

    def defaults(self, known: Mapping[str, int], device: Device) -> Mapping[str, int]:
        values = self._without_timing(known, device).meta_values
        return dict(zip(map(str, self._kernel.meta_symbols), values, strict=True))

    def for_step(self, program: Program, device: Device) -> Specialization:
        return specialize(program, (device,), self._options[0][0], self._options[1][0])

    def _without_timing(self, known: Mapping[str, int], device: Device) -> Candidate:
        defaults = default_meta_values(self._kernel, known, cpu_only=device == "cpu")
        preferred = tuple(defaults.values())
        if self._limit is None:
            return Candidate(preferred, self._options[0][0], self._options[1][0])

        def distance(candidate: Candidate) -> float:
            ratios = map(operator.truediv, candidate.meta_values, preferred)
            return sum(abs(math.log(ratio)) for ratio in ratios)

        return min(self.all, key=distance)


class FewVariants(Candidates):
    """For a step that is built only in the named variants, or else in that for the usual call."""

    def __init__(
        self, kernel: Kernel, num_warps: Option, num_stages: Option, names: Collection[str]
    ) -> None:
        super().__init__(kernel, num_warps, num_stages, None)
        self._names = names

    def for_step(self, program: Program, device: Device) -> Specialization:
        names = self._names or ["aligned" if device == "cuda" else "contiguous"]
        return specialize(program, (device,), self._options[0][0], self._options[1][0], only=names)


def _only_variant(call: Call, candidate: Candidate, name: str) -> Specialization | KernelError:
    try:
        program = call.settle(candidate)
        return specialize(
            program, (call.device,), *candidate[1:], on_demand=True, only=[name] if name else None
        )
    except KernelError as error:
        return error


def _alternatives(name: str, option: Option) -> tuple[int | None, ...]:
    listed = option if isinstance(option, Iterable) else (option,)
    values = [check_option(name, value) for value in listed]
    if not values:
        raise ValueError(f"`{name}` is empty: give it a number, or leave it out")
    return tuple(dict.fromkeys(values))
