"""The work of `ninetoothed tune`: plan, compile in parallel, and then time one size at a time."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ninetoothed._calling.devices import gpu_properties
from ninetoothed._compile.compile import host_library_job, run_jobs, worker_count
from ninetoothed._compile.jobs import CudaJob, Job
from ninetoothed._compile.pool import run_in_workers
from ninetoothed._compile.progress import ProgressLine
from ninetoothed._errors import KernelError, UserError
from ninetoothed._specialize.launch import Device, Specialization, Variant
from ninetoothed._targets import cuda
from ninetoothed._tuning import shapes as sizes
from ninetoothed._tuning.contest import Contest, Runner
from ninetoothed._tuning.dry_run import failed_check, variants_tried
from ninetoothed._tuning.file import Entry, Values, read_entries, save_entry, shown
from ninetoothed._tuning.hashes import hash_candidates, is_same_kernel
from ninetoothed._tuning.space import Space
from ninetoothed._tuning.winners import describe_candidate

_SPECIALIZING_TIMEOUT = 900
# A later candidate must be faster by this factor, so that noise adds no code to a build.
_MARGIN = 1.01


@dataclass
class _Task:
    entry: Entry
    """With no winner yet."""
    point: Values
    scalars: dict[str, float]
    runners: list[Runner] = field(default_factory=list)


class TuningRun:
    def __init__(
        self, space: Space, path: Path, device: Device, unchecked_shapes: bool, verbose: bool
    ) -> None:
        self._space, self._path, self._device = space, path, device
        self._unchecked_shapes, self._verbose = unchecked_shapes, verbose
        try:
            self._architecture = gpu_properties().architecture if device == "cuda" else 0
        except RuntimeError as error:
            raise UserError(f"There is no GPU to tune on ({error}).") from None
        self._device_name = f"sm_{self._architecture}" if device == "cuda" else "cpu"
        self._name = re.sub(r"\W|^\d", "_", space.kernel, flags=re.ASCII)
        self._progress = ProgressLine(space.kernel)

    def run(self, requests: Sequence[sizes.Request], force: bool) -> bool:
        """Returns whether there was anything to choose between.

        Each result is saved as soon as it is known. One failure stops none of the others.
        """
        planned = list(self._plan(requests))
        tasks = [task for task, is_current in planned if force or not is_current]
        if kept := len(planned) - len(tasks):
            print(f"{self._space.kernel}: {kept} of {len(planned)} already tuned, in {self._path}")
        try:
            self._specialize(tasks)
            self._compile(tasks)
        finally:
            self._progress.clear()
        failures = []
        for done, task in enumerate(tasks, start=1):
            try:
                entry = self._decide(task)
            except UserError as error:
                failures.append(f"{task.entry}:\n{error}")
                outcome = "failed"
            else:
                save_entry(self._path, entry)
                outcome = f"{describe_candidate(entry.winner)}, {entry.microseconds:g} us"
                if entry.untuned_microseconds:
                    outcome += f" (untuned {entry.untuned_microseconds:g})"
            print(f"[{done}/{len(tasks)}] {task.entry}: {outcome}", flush=True)
            for runner in task.runners if self._verbose else ():
                print(f"    {runner}")
        if failures:
            raise UserError("Nothing was saved for " + "\n\nNor for ".join(failures))
        return bool(planned)

    def _plan(self, requests: Sequence[sizes.Request]) -> Iterator[tuple[_Task, bool]]:
        """Each size of each point, and whether the file answers it already."""
        space = self._space
        saved = [
            entry
            for entry in read_entries(self._path)
            if (entry.kernel, entry.device) == (space.kernel, self._device_name)
        ]
        suited: dict[str, bool] = {}
        for point in space.points():
            candidates = space.candidates(point, self._device)
            declared = space.declared_shapes({**point, **candidates[0]})
            earlier = [x for x in saved if space.point_key(x.point) == space.point_key(point)]
            cases = []
            wanted = requests or space.requests(point, self._device)
            for request in wanted:
                case = sizes.resolve(declared, request)
                text = sizes.show_request(request)
                suited[text] = suited.get(text, False) or case is not None
                cases.append(case)
            for entry in earlier:
                # An entry whose arrays are gone is reported by the build.
                with contextlib.suppress(UserError):
                    cases.append(sizes.resolve(declared, entry.shapes))
            if not wanted and not any(cases):
                cases.append(sizes.default_case(declared, self._device))

            if len(candidates) > 1:
                yield from self._tasks(point, candidates, filter(None, cases), earlier)
        # A module's shapes serve every grid, but those that were asked for must serve this one.
        unsuited = [text for text, is_suited in suited.items() if not is_suited]
        if unsuited and (requests or len(unsuited) == len(suited)):
            raise UserError(
                f"The shape {unsuited[0]} suits no point of the grid: "
                "none has arrays of that rank and those fixed sizes."
            )

    def _tasks(
        self,
        point: Values,
        candidates: Sequence[Values],
        cases: Iterable[sizes.Case],
        earlier: Sequence[Entry],
    ) -> Iterator[tuple[_Task, bool]]:
        """Of cases with the same shapes, the first counts, since saved ones have no scalars."""
        distinct: dict[str, sizes.Case] = {}
        for case in cases:
            distinct.setdefault(str(case.shapes), case)
        for case in distinct.values():
            old = next((entry for entry in earlier if entry.shapes == case.shapes), None)
            entry = Entry(
                self._space.kernel,
                self._device_name,
                # The old entry may leave defaults out, and only the same point replaces it.
                old.point if old else point,
                case.shapes,
                winner={},
                kernel_hash=self._space.kernel_hash,
                candidates_hash=hash_candidates(candidates),
            )
            is_current = (
                old is not None
                and is_same_kernel(old.kernel_hash, self._space.kernel_hash)
                and old.candidates_hash == entry.candidates_hash
                and shown(old.winner) in map(shown, candidates)
            )
            yield _Task(entry, point, case.scalars), is_current

    def _specialize(self, tasks: Sequence[_Task]) -> None:
        points = {id(task.point): task.point for task in tasks}
        work = [
            (key, candidate)
            for key, point in points.items()
            for candidate in self._space.candidates(point, self._device)
        ]
        make = self._space.specialize
        steps = [
            functools.partial(make, self._name, {**points[key], **candidate}, self._device)
            for key, candidate in work
        ]
        made = dict(run_in_workers(steps, worker_count(), _SPECIALIZING_TIMEOUT))
        for task in tasks:
            task.runners = [
                self._runner(candidate, made[position], task.entry)
                for position, (key, candidate) in enumerate(work)
                if key == id(task.point)
            ]

    def _runner(self, candidate: Values, made: Specialization | Exception, entry: Entry) -> Runner:
        if isinstance(made, UserError):
            return Runner(candidate, None, failure=str(made))
        if isinstance(made, Exception):
            raise made
        if reason := failed_check(made, entry.shapes, self._unchecked_shapes):
            return Runner(candidate, None, failure=f"The shapes are refused: {reason}.")
        variant = next(variants_tried(made, entry.shapes, self._architecture), None)
        return Runner(candidate, made, variant)

    def _compile(self, tasks: Sequence[_Task]) -> None:
        """Only what the shapes will take. The launcher compiles another if that one fails."""
        pairs = [(x, x.variant) for task in tasks for x in task.runners if x.variant]

        def report(done: int, total: int, position: int) -> None:
            candidate = describe_candidate(pairs[position][0].candidate)
            self._progress.show(done, total, f"compiled {candidate}")

        results = run_jobs([self._job(variant) for _, variant in pairs], progress=report)
        for (runner, variant), result in zip(pairs, results, strict=True):
            # A module's winner ships as this one variant, so no other may stand in for it.
            may_fall_back = variant.optional and (self._space.listed or not runner.candidate)
            if isinstance(result, KernelError) and not may_fall_back:
                runner.failure = result.message

    def _job(self, variant: Variant) -> Job[Any]:
        if self._device == "cpu":
            return host_library_job(variant.kernel, optional=True)
        return CudaJob(variant.kernel, cuda.target_for_gpu(self._architecture), optional=True)

    def _decide(self, task: _Task) -> Entry:
        contest = Contest(self._name, task.runners, self._device)
        contest.hold(task.entry.shapes, task.scalars)
        while True:
            finishers = contest.finishers()
            fastest = min(runner.seconds for runner in finishers)
            winner = next(each for each in finishers if each.seconds <= fastest * _MARGIN)
            if self._builds(winner):
                break
        first = task.runners[0]
        return replace(
            task.entry,
            winner=winner.candidate,
            microseconds=_microseconds(winner.seconds),
            untuned_microseconds=None if first.failure else _microseconds(first.seconds),
            hardware=contest.hardware(),
        )

    def _builds(self, winner: Runner) -> bool:
        """Under `TUNE` a build needs the winner's other variants too, which may not fit the GPU."""
        if self._space.listed and self._device == "cuda" and winner.specialization:
            required = [each for each in winner.specialization.variants if not each.optional]
            for result in run_jobs(list(map(self._job, required))):
                if isinstance(result, KernelError):
                    winner.failure = result.message
        return winner.failure is None


def _microseconds(seconds: float) -> float:
    return float(f"{seconds * 1e6:.4g}")
