"""Handing kernels to the tuner. Only the variant that the launcher asks for is compiled."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ninetoothed._calling.operators import just_in_time
from ninetoothed._compile.compile import host_library_job, run_jobs
from ninetoothed._compile.jobs import CudaJob, Job
from ninetoothed._compile.progress import ProgressLine
from ninetoothed._errors import KernelError, UserError
from ninetoothed._launch.launch import Parameter, Specialization, Variant
from ninetoothed._targets import cuda
from ninetoothed._tuning.arguments import TrialArguments
from ninetoothed._tuning.timed_variant import suits_architecture
from ninetoothed._tuning.tuner import Trial, Tuner


def try_kernels(
    tuner: Tuner,
    kernels: Sequence[tuple[str, Specialization | UserError]],
    arguments_for: Callable[[int], TrialArguments],
    progress: ProgressLine | None = None,
) -> list[Trial]:
    """A finished trial for each named kernel. An error stands for one that could not be made.

    Kernels that have the same parameters share the `arguments_for` the position of the first.
    """
    trials = [Trial(name) for name, _ in kernels]
    groups: dict[tuple[Parameter, ...], dict[Trial, Specialization]] = defaultdict(dict)
    by_code: dict[object, Trial] = {}
    for trial, (_, kernel) in zip(trials, kernels, strict=True):
        if isinstance(kernel, UserError):
            trial.failure = str(kernel)
            continue
        # On the CPU, for one, the number of warps makes no difference.
        code = replace(kernel, variants=()), *((x.kernel.digest, x.grid) for x in kernel.variants)
        if (same := by_code.setdefault(code, trial)) is trial:
            groups[kernel.parameters][trial] = kernel
        else:
            trial.failure = f"It has the same code as {same.name}."
    for group in groups.values():
        arguments = arguments_for(trials.index(next(iter(group))))
        _compile(tuner.name, group, arguments.values, progress)
        ready = (trial for trial in group if not trial.failure)
        tuner.run({trial: just_in_time(tuner.name, group[trial]) for trial in ready}, arguments)
    return trials


class _Wanted(Exception):
    """Stops the launcher when it asks for a variant's code."""


def variant_taken(
    name: str, kernel: Specialization, values: Sequence[Any]
) -> tuple[Variant, int] | None:
    """The launcher's choice for a call and the GPU's architecture, if it has anything to launch."""

    def interrupt(variant: Variant, architecture: int) -> tuple[()]:
        if suits_architecture(variant, architecture):
            raise _Wanted(variant, architecture)
        return ()

    try:
        just_in_time(name, kernel, interrupt)(*values)
    except _Wanted as wanted:
        return wanted.args[0], wanted.args[1]
    return None


def job_for(variant: Variant, architecture: int) -> Job[Any]:
    """One whose failure, as for want of shared memory, is a result and not an error."""
    if variant.device == "cpu":
        return host_library_job(variant.kernel, optional=True)
    return CudaJob(variant.kernel, cuda.target_for_gpu(architecture), optional=True)


def _compile(
    name: str, kernels: dict[Trial, Specialization], values: list[Any], line: ProgressLine | None
) -> None:
    taken: list[tuple[Trial, Variant, int]] = []
    for trial, kernel in kernels.items():
        try:
            if choice := variant_taken(name, kernel, values):
                taken.append((trial, *choice))
        except (RuntimeError, ValueError) as error:
            trial.failure = f"The shapes are refused: {error}"

    def report(done: int, total: int, position: int) -> None:
        if line is not None:
            line.show(done, total, f"compiled {taken[position][0].name}")

    jobs = [job_for(variant, architecture) for _, variant, architecture in taken]
    for (trial, variant, _), result in zip(taken, run_jobs(jobs, progress=report), strict=True):
        trial.variant = variant.name
        # In place of an optional variant, the launcher compiles the next.
        if isinstance(result, KernelError) and not variant.optional:
            trial.failure = result.message
