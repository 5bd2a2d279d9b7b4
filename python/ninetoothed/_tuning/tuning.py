"""Finds the fastest candidate of a just-in-time kernel on a GPU."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ninetoothed._calling import operators
from ninetoothed._calling.devices import ArrayDescription, gpu_properties
from ninetoothed._compile.compile import run_jobs
from ninetoothed._compile.jobs import CudaJob
from ninetoothed._errors import KernelError
from ninetoothed._specialize.fingerprint import fingerprint_of
from ninetoothed._specialize.launch import Specialization, Variant
from ninetoothed._specialize.program import Program
from ninetoothed._specialize.specialize import specialize
from ninetoothed._targets import cuda
from ninetoothed._tuning import choices, trial_arrays, trials
from ninetoothed._tuning.candidates import Candidate, Candidates


def fastest(
    candidates: Candidates,
    default: Candidate,
    settle: Callable[[Candidate], Program],
    values: Sequence[Any],
    arrays: Mapping[int, ArrayDescription],
) -> Candidate:
    """Trials run on copies of what the kernel writes. Where none can be timed, `default` stands."""
    program = settle(default)
    gpu = gpu_properties(max(array.device_index for array in arrays.values()))
    layouts = [(array.shape, array.strides) for array in arrays.values()]
    question = (program.kernel.name, layouts, gpu, candidates.description, fingerprint_of(program))
    with contextlib.suppress(TypeError, ValueError):
        meta_values, *options = choices.recall(question)
        if len(meta_values) == len(default.meta_values):
            return Candidate(tuple(map(int, meta_values)), *options)

    written = [values[position] for position in program.written]
    can_copy = written and all(map(trial_arrays.library_of, written))
    if not can_copy or len(candidates.all) == 1 or trials.is_capturing(values):
        return default
    scratch = [
        trial_arrays.scratch_copy(value) if position in program.written else value
        for position, value in enumerate(values)
    ]
    variant = _variant_taken(program, default, scratch)
    if variant is None:
        return default

    timings: dict[Candidate, float] = {}
    for candidate, each in _compile(candidates.all, settle, variant, gpu.architecture).items():
        operator = operators.just_in_time(program.kernel.name, each)
        # A candidate that cannot be launched counts as infinitely slow.
        with contextlib.suppress(RuntimeError):
            call = functools.partial(operator, *scratch)
            timings[candidate] = trials.seconds_per_call(call, scratch)
    if not timings:
        return default
    best = min(timings, key=timings.__getitem__)
    choices.remember(question, best)
    return best


class _Taken(Exception):
    pass


def _variant_taken(program: Program, candidate: Candidate, values: Sequence[Any]) -> str | None:
    """Ask the launcher which variant it wants, and stop it there.

    None if it launches nothing, or a planned variant, which is the same for every candidate.
    """

    def interrupt(variant: Variant, architecture: int) -> int:
        raise _Taken(variant)

    options = (candidate.num_warps, candidate.num_stages)
    specialization = specialize(program, ("cuda",), *options, on_demand=True)
    try:
        operators.just_in_time(program.kernel.name, specialization, interrupt)(*values)
    except _Taken as taken:
        (variant,) = taken.args
        return None if variant.planned else str(variant.name)
    return None


def _compile(
    candidates: Sequence[Candidate],
    settle: Callable[[Candidate], Program],
    variant: str,
    architecture: int,
) -> dict[Candidate, Specialization]:
    """The candidates that compile, and that fit the GPU's shared memory."""
    written = {}
    for candidate in candidates:
        options = (candidate.num_warps, candidate.num_stages)
        with contextlib.suppress(KernelError):
            each = specialize(settle(candidate), ("cuda",), *options, on_demand=True, only=variant)
            if each.variants:
                written[candidate] = each
    target = cuda.target_for_gpu(architecture)
    jobs = [CudaJob(each.variants[0].kernel, target, optional=True) for each in written.values()]
    outcomes = zip(written.items(), run_jobs(jobs), strict=True)
    return dict(item for item, outcome in outcomes if not isinstance(outcome, KernelError))
