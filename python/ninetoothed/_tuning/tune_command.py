"""The work of `ninetoothed tune`: find the sizes that lack a winner, and tune one at a time."""

from __future__ import annotations

import contextlib
import functools
import platform
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from ninetoothed._calling.devices import gpu_properties
from ninetoothed._compile.compile import run_jobs, worker_count
from ninetoothed._compile.pool import run_in_workers
from ninetoothed._compile.progress import ProgressLine
from ninetoothed._errors import KernelError, UserError
from ninetoothed._launch.launch import Device, Specialization
from ninetoothed._targets.cuda import target_for_gpu
from ninetoothed._tuning import shapes as sizes
from ninetoothed._tuning.arguments import TrialArguments
from ninetoothed._tuning.hashes import hash_candidates, is_same_kernel
from ninetoothed._tuning.kernel_trials import job_for, try_kernels
from ninetoothed._tuning.space import Space
from ninetoothed._tuning.store.tuning_file import Entry, Values, read_entries, save_entry, shown
from ninetoothed._tuning.timed_variant import result_shapes
from ninetoothed._tuning.tuner import Trial, Tuner, fastest
from ninetoothed._tuning.winners import check_signature, describe_candidate
from ninetoothed._variants.cpu_tiles import keeping_tiles

_SPECIALIZING_TIMEOUT = 900

_Kernels = list[Specialization | UserError]
"""For each candidate, its kernel or the reason that it has none."""


@dataclass
class _Task:
    entry: Entry
    """With no winner yet."""
    point: Values
    scalars: dict[str, float]
    trials: Sequence[Trial] = ()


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

    def run(self, requests: Sequence[sizes.Request], force: bool) -> bool:
        """Returns whether there was anything to choose between.

        Each result is saved as soon as it is known. One failure stops none of the others.
        """
        planned = list(self._plan(requests))
        tasks = [task for task, is_current in planned if force or not is_current]
        if kept := len(planned) - len(tasks):
            print(f"{self._space.kernel}: {kept} of {len(planned)} already tuned, in {self._path}")
        points = {id(task.point): task.point for task in tasks}
        kernels = {key: self._specialize(point) for key, point in points.items()}
        failures = []
        for done, task in enumerate(tasks, start=1):
            try:
                entry = self._tune(task, kernels[id(task.point)])
            except UserError as error:
                failures.append(f"{task.entry}:\n{error}")
                outcome = "failed"
            else:
                save_entry(self._path, entry)
                outcome = f"{describe_candidate(entry.winner)}, {entry.microseconds:g} us"
                if entry.untuned_microseconds:
                    outcome += f" (untuned {entry.untuned_microseconds:g})"
            print(f"[{done}/{len(tasks)}] {task.entry}: {outcome}", flush=True)
            for trial in task.trials if self._verbose else ():
                print(f"    {trial}")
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

    def _specialize(self, point: Values) -> _Kernels:
        candidates = self._space.candidates(point, self._device)
        steps = [functools.partial(self._kernel, point, each) for each in candidates]
        made = dict(run_in_workers(steps, worker_count(), _SPECIALIZING_TIMEOUT))
        for result in made.values():
            if not isinstance(result, Specialization | UserError):
                raise result
        return [cast(Specialization | UserError, made[position]) for position in sorted(made)]

    def _kernel(self, point: Values, candidate: Values) -> Specialization:
        """It refuses the shapes that `<op>_run` would, and has only code that would ship."""
        targets = [target_for_gpu(self._architecture)] if self._device == "cuda" else []
        # The first is what ships if nothing is tuned.
        with keeping_tiles(candidate != self._space.candidates(point, self._device)[0]):
            kernel = self._space.specialize(
                self._name, {**point, **candidate}, self._device, targets
            )
        if not self._unchecked_shapes:
            checks = tuple(replace(each, compares_shapes=False) for each in kernel.checks)
            kernel = replace(kernel, checks=checks)
        if self._space.listed or not candidate:
            return kernel
        # A module's winner ships as the one variant that it takes, so no other may stand in.
        return replace(kernel, variants=tuple(replace(x, optional=False) for x in kernel.variants))

    def _tune(self, task: _Task, kernels: _Kernels) -> Entry:
        candidates = self._space.candidates(task.point, self._device)
        pairs = list(zip(candidates, kernels, strict=True))
        made = [(each, kernel) for each, kernel in pairs if isinstance(kernel, Specialization)]
        for candidate, kernel in made:
            check_signature(made[0][1].parameters, candidate, kernel)

        def arguments_for(_: int) -> TrialArguments:
            parameters = made[0][1].parameters
            shapes = {**task.entry.shapes, **result_shapes(made[0][1], task.entry.shapes)}
            return TrialArguments.random(parameters, shapes, task.scalars, self._device)

        named = [(describe_candidate(each), kernel) for each, kernel in pairs]
        progress = ProgressLine(self._space.kernel)
        tuner = Tuner(self._name, thorough=True, must_agree=True)
        try:
            trials = task.trials = try_kernels(tuner, named, arguments_for, progress)
        except (MemoryError, RuntimeError, ValueError) as error:  # As for arrays that do not fit.
            raise UserError(f"{type(error).__name__}: {error}") from None
        finally:
            progress.clear()
        while not trials[position := fastest([each.seconds for each in trials])].failure:
            trials[position].failure = self._problem_in_build(kernels[position])
            if not trials[position].failure:
                return replace(
                    task.entry,
                    winner=candidates[position],
                    microseconds=_microseconds(trials[position]),
                    untuned_microseconds=_microseconds(trials[0]),
                    hardware=_hardware(self._device),
                )
        raise UserError(f"No candidate runs. With {trials[0].name}:\n{trials[0].failure}")

    def _problem_in_build(self, kernel: Specialization | UserError) -> str | None:
        """Under `TUNE` a build needs the winner's other variants too, which may not fit the GPU."""
        if self._device == "cpu" or isinstance(kernel, UserError):
            return None
        needed = kernel.all_variants() if self._space.listed or kernel.paths else ()
        jobs = [job_for(each, self._architecture) for each in needed if not each.optional]
        return next((x.message for x in run_jobs(jobs) if isinstance(x, KernelError)), None)


def _microseconds(trial: Trial) -> float | None:
    return float(f"{trial.seconds * 1e6:.4g}") if trial.failure is None else None


def _hardware(device: Device) -> str:
    if device == "cuda":
        return str(sys.modules["torch"].cuda.get_device_name())
    description = Path("/proc/cpuinfo")
    text = description.read_text() if description.exists() else ""
    model = re.search(r"^model name\s*: (.+)", text, re.MULTILINE)
    return " ".join(model[1].split()) if model else platform.machine()
