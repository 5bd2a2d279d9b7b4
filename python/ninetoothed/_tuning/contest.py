"""Candidates at one size: run once to see that they agree, and then timed side by side."""

from __future__ import annotations

import functools
import math
import platform
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ninetoothed._calling.operators import just_in_time
from ninetoothed._errors import UserError
from ninetoothed._specialize.launch import Device, Parameter, Specialization, Variant
from ninetoothed._tuning import trial_arrays, trials
from ninetoothed._tuning.file import Shapes, Values
from ninetoothed._tuning.trial_arrays import disagreement, random_arguments, tolerance_of
from ninetoothed._tuning.winners import check_signature, describe_candidate


@dataclass
class Runner:
    candidate: Values
    specialization: Specialization | None
    variant: Variant | None = None
    """The one that the shapes should take."""
    failure: str | None = None
    """Why it is out of the contest."""
    seconds: float = math.inf

    def __str__(self) -> str:
        name = describe_candidate(self.candidate)
        if self.failure is not None:
            return f"{name}: left out. {' '.join(self.failure.split())}"
        time = f"{self.seconds * 1e6:.1f} us" if self.seconds < math.inf else "not timed"
        return f"{name}: {time}" + (f" ({self.variant.name})" if self.variant else "")


class Contest:
    def __init__(self, name: str, runners: Sequence[Runner], device: Device) -> None:
        self._name, self._runners, self._device = name, runners, device

    def finishers(self) -> list[Runner]:
        """Those that are still in, of which there must be one."""
        if remaining := [runner for runner in self._runners if runner.failure is None]:
            return remaining
        first = self._runners[0]
        raise UserError(
            f"No candidate runs. With {describe_candidate(first.candidate)}:\n{first.failure}"
        )

    def hardware(self) -> str:
        if self._device == "cuda":
            return str(sys.modules["torch"].cuda.get_device_name())
        description = Path("/proc/cpuinfo")
        text = description.read_text() if description.exists() else ""
        model = re.search(r"^model name\s*: (.+)", text, re.MULTILINE)
        return " ".join(model[1].split()) if model else platform.machine()

    def hold(self, shapes: Shapes, scalars: Mapping[str, float]) -> None:
        """Give each runner its time, or its failure."""
        first = self.finishers()[0].specialization
        assert first is not None
        parameters = first.parameters
        try:
            initial = random_arguments(parameters, shapes, scalars, self._device)
            written = [position for position, each in enumerate(parameters) if each.written]
            arguments = [
                trial_arrays.scratch_copy(value) if position in written else value
                for position, value in enumerate(initial)
            ]

            def restore() -> None:
                for position in written:
                    arguments[position][...] = initial[position]

            calls = self._compare(parameters, arguments, restore)
            seconds = trials.race(list(calls.values()), arguments, restore)
        except (MemoryError, RuntimeError, TypeError, ValueError) as error:
            if isinstance(error, UserError):
                raise
            raise UserError(f"{type(error).__name__}: {error}") from None
        times = dict(zip(calls, seconds, strict=True))
        for runner in self.finishers():
            runner.seconds = times[_code_of(runner)]

    def _compare(
        self, parameters: Sequence[Parameter], arguments: list[Any], restore: Callable[[], None]
    ) -> dict[object, Callable[[], None]]:
        """Each candidate runs once from the same data, as a kernel may work in place."""
        tolerance = tolerance_of(x.dtype for x in parameters if x.dtype and x.kind == "array")
        outputs = {x.name: arguments[at] for at, x in enumerate(parameters) if x.written}
        calls: dict[object, Callable[[], None]] = {}
        expected: dict[str, Any] = {}
        for runner in self.finishers():
            assert runner.specialization is not None
            check_signature(parameters, runner.candidate, runner.specialization)
            if _code_of(runner) in calls:
                continue
            call = functools.partial(just_in_time(self._name, runner.specialization), *arguments)
            restore()
            try:
                call()
            except (RuntimeError, UserError) as error:
                runner.failure = str(error)
                continue
            calls[_code_of(runner)] = call
            if not expected:
                expected = {
                    name: trial_arrays.scratch_copy(value) for name, value in outputs.items()
                }
                continue
            for name, value in outputs.items():
                if difference := disagreement(value, expected[name], tolerance):
                    raise UserError(
                        f"The candidate {describe_candidate(runner.candidate)} does not agree with "
                        f"{describe_candidate(self.finishers()[0].candidate)}: in {name}, "
                        f"{difference}. A tuned parameter must not change the result, so correct "
                        "the kernel or remove the wrong candidate."
                    )
        return calls


def _code_of(runner: Runner) -> object:
    """Equal for candidates that run alike, as those on the CPU that differ only in warps do."""
    assert runner.specialization is not None
    variants = runner.specialization.variants
    return runner.specialization.programs, *(variant.kernel.digest for variant in variants)
