"""Choosing among the configs of `build` that share their keys, by timing them."""

from __future__ import annotations

import contextlib
import csv
import dataclasses
import functools
import io
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ninetoothed._calling.ahead_of_time import build_and_load, output_folder
from ninetoothed._compile.cache import make_key
from ninetoothed._errors import UserError
from ninetoothed._files import write_if_changed
from ninetoothed._package.configs import Candidate, choice_of, make_operator
from ninetoothed._package.grid import show
from ninetoothed._specialize.launch import Device
from ninetoothed._targets.cuda.driver import installed_architectures
from ninetoothed._tuning.trial_arrays import random_arguments
from ninetoothed._tuning.trials import race

_FINGERPRINT = "fingerprint_v1"
_SYMBOLIC_SIZE = 256
_MAX_ELEMENTS = 2**26


def choose_winners(
    candidates: Sequence[Candidate], keys: Sequence[str], device: Device, record: Path
) -> list[Candidate]:
    """The fastest for each tuple of keys. `record` keeps them for as long as the rivals stay."""
    groups: dict[object, list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        groups[tuple(choice_of(candidate.values[key]) for key in keys)].append(candidate)

    recorded = _read(record)
    winners, rows = [], []
    for rivals in groups.values():
        fingerprint = _fingerprint(rivals, device)
        known = (each for each in rivals if len(rivals) == 1 or _row(each, fingerprint) in recorded)
        winners.append(next(known, None) or _fastest(rivals, device))
        rows.append(_row(winners[-1], fingerprint))
        if rows[-1] not in recorded and len(rivals) > 1:
            # At once, so that an interrupted build loses no result.
            recorded.append(rows[-1])
            _write(record, [row for row in recorded if row.keys() == rows[-1].keys()])
    _write(record, rows)
    return winners


def _fingerprint(rivals: Sequence[Candidate], device: Device) -> str:
    kernels = [[each.kernel.digest for each in rival.specialization.variants] for rival in rivals]
    return make_key(device, kernels)[:16]


def _row(candidate: Candidate, fingerprint: str) -> dict[str, str]:
    return {key: show(value) for key, value in candidate.values.items()} | {
        _FINGERPRINT: fingerprint
    }


def _read(record: Path) -> list[dict[str, str]]:
    """A file that is missing or damaged only costs tuning again."""
    try:
        return list(csv.DictReader(record.read_text(encoding="utf-8-sig").splitlines()))
    except (OSError, ValueError, csv.Error):
        return []


def _write(record: Path, rows: Sequence[dict[str, str]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_if_changed(record, text.getvalue())


def _fastest(rivals: Sequence[Candidate], device: Device) -> Candidate:
    """If none can run, the first, whose own build then says why."""
    if device == "cuda" and not installed_architectures():
        raise UserError(
            "Tuning times each config on a GPU, and none was found. Build where there is one and "
            "keep the .csv file that it writes, or give one config for each tuple of keys."
        )
    trials = [_as_trial(rival, position) for position, rival in enumerate(rivals)]
    with output_folder(None) as folder:
        launcher = build_and_load(make_operator("trial", trials, ["position"]), device, folder)
    calls, scratch = {}, []
    for position, rival in enumerate(rivals):
        if (
            position == 0
            or rival.specialization.parameters != rivals[position - 1].specialization.parameters
        ):
            scratch = _scratch_arguments(rival, device)
        call = functools.partial(launcher, *scratch, position)
        with contextlib.suppress(RuntimeError):
            call()
            calls[position] = call
    seconds = dict(zip(calls, race(list(calls.values()), scratch), strict=True))
    return rivals[min(seconds, key=seconds.__getitem__, default=0)]


def _as_trial(candidate: Candidate, position: int) -> Candidate:
    """A config that does not compile, as for want of shared memory, only loses."""
    specialization = candidate.specialization
    variants = tuple(dataclasses.replace(each, optional=True) for each in specialization.variants)
    specialization = dataclasses.replace(specialization, variants=variants)
    return Candidate({"position": position}, candidate.kernel, specialization)


def _scratch_arguments(candidate: Candidate, device: Device) -> list[Any]:
    parameters = candidate.specialization.parameters
    size = _SYMBOLIC_SIZE
    while True:
        shapes = [
            [
                min(size, getattr(axis.size, "upper_bound", size)) if fixed is None else fixed
                for fixed, axis in zip(parameter.shape, layout.source, strict=True)
            ]
            for parameter, layout in zip(parameters, candidate.kernel.layouts, strict=True)
        ]
        if size == 1 or max(map(math.prod, shapes)) <= _MAX_ELEMENTS:
            break
        size //= 2
    named = {parameter.name: shape for parameter, shape in zip(parameters, shapes, strict=True)}
    return random_arguments(parameters, named, {}, device)
