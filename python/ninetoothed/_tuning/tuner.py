"""The tuner: it runs each candidate once to see that they agree, and then times them."""

from __future__ import annotations

import contextlib
import math
import statistics
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ninetoothed._errors import UserError
from ninetoothed._tuning import timing
from ninetoothed._tuning.agreement import disagreement, tolerance_of
from ninetoothed._tuning.arguments import TrialArguments, copy_of

# After the quick rounds, one that is this many times slower than the best is timed no further.
_HOPELESS = 1.3
_QUICK_ROUNDS, _THOROUGH_ROUNDS = 3, 9
# A later candidate must be faster by this factor, so that noise adds no code to a build.
_MARGIN = 1.01


@dataclass(eq=False)
class Trial:
    """One candidate, and how it fared."""

    name: str
    variant: str | None = None
    failure: str | None = None
    samples: list[float] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return statistics.median(self.samples) if self.samples and not self.failure else math.inf

    @contextlib.contextmanager
    def losing_on_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failure = str(error) or repr(error)

    def __str__(self) -> str:
        if self.failure:
            return f"{self.name}: left out. {' '.join(self.failure.split())}"
        time = f"{self.seconds * 1e6:.1f} us" if self.samples else "not timed"
        return f"{self.name}: {time}" + (f" ({self.variant})" if self.variant else "")


Functions = Mapping[Trial, Callable[..., object]]


@dataclass(frozen=True)
class Tuner:
    name: str
    thorough: bool = False
    """More rounds, and CUDA graphs, which would disturb a program that is using the GPU."""
    must_agree: bool = False
    """Whether different results are an error, and not just a warning."""

    def run(self, functions: Functions, arguments: TrialArguments) -> None:
        """Give each trial its time, or its failure."""
        if difference := self._first_difference(functions, arguments):
            cure = "Tuning must not change the result, so correct or remove the wrong candidate."
            if self.must_agree:
                raise UserError(f"The candidate {difference}. {cure}")
            warnings.warn(f"{self.name}: the candidate {difference}. {cure}", stacklevel=2)
        samplers = {}
        for trial in (each for each in functions if not each.failure):
            with trial.losing_on_error():
                arguments.restore()
                samplers[trial] = timing.sampler(functions[trial], arguments.values, self.thorough)
        # They take turns, so that a change of clock or load falls on all.
        for number in range(_THOROUGH_ROUNDS if self.thorough else _QUICK_ROUNDS):
            limit = min((trial.seconds for trial in samplers), default=0) * _HOPELESS
            for trial, sample in samplers.items():
                if number < _QUICK_ROUNDS or trial.seconds <= limit:
                    with trial.losing_on_error():
                        arguments.restore()
                        trial.samples.append(sample())

    def _first_difference(self, functions: Functions, arguments: TrialArguments) -> str | None:
        """Each starts from the same data, as it may work in place."""
        expected: dict[str, Any] = {}
        first = difference = None
        for trial, function in functions.items():
            with trial.losing_on_error():
                arguments.restore()
                results = {**arguments.outputs, "the result": function(*arguments.values)}
            if trial.failure or difference:
                continue
            # A program's own call goes on even if there is no memory left to compare in.
            with contextlib.suppress(*(() if self.must_agree else (MemoryError, RuntimeError))):
                if first is None:
                    first, expected = trial.name, {key: copy_of(x) for key, x in results.items()}
                    continue
                tolerance = tolerance_of([*arguments.values, *expected.values()])
                for key, value in expected.items():
                    if found := disagreement(results[key], value, tolerance):
                        difference = f"{trial.name} does not agree with {first}: in {key}, {found}"
        return difference


def fastest(seconds: Sequence[float]) -> int:
    """The position of the winner. If none ran, that is the first."""
    limit = min(seconds) * _MARGIN
    return next(position for position, each in enumerate(seconds) if each <= limit)
