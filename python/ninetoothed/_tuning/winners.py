"""An operator that holds the winners of its tuning files.

Under `TUNE`, a winner has all its variants, and replaces the first candidate on its architecture.
A module's own candidates only refine an operator that is complete without them, so there a winner
adds just the variant that was timed, and other calls run as if untuned.
"""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ninetoothed._compile.progress import counted
from ninetoothed._errors import UserError
from ninetoothed._launch import steps
from ninetoothed._launch.launch import Device, Parameter, Specialization, TunedEntry, Variant
from ninetoothed._package.grid import show_values
from ninetoothed._package.operator import Operator, Point
from ninetoothed._package.sweep import sweep
from ninetoothed._package.sweep_inputs import digest_of
from ninetoothed._package.user_code import is_editable
from ninetoothed._targets.cuda import Target
from ninetoothed._targets.cuda.architectures import serves_others
from ninetoothed._tuning.hashes import is_same_kernel
from ninetoothed._tuning.space import Space
from ninetoothed._tuning.store.tuning_file import Entry, Values, read_entries, show_shapes, shown
from ninetoothed._tuning.timed_variant import timed_variant
from ninetoothed._variants.cpu_tiles import has_chosen_tiles, keeping_tiles

_REMOVE = "Remove the entry, and tune again."
# Where a kernel has rules of its own, an entry holds until one size of two arrays is doubled.
_REACH = 4


@dataclass
class Findings:
    used: int = 0
    """How many entries the operator holds."""
    unused: int = 0
    """How many of the user's are for points that the grid lacks."""
    problems: list[str] = field(default_factory=list)
    """They are only warnings, since tuning again needs a project that configures."""
    files: dict[Path, str | None] = field(default_factory=dict)
    """The digest of each tuning file, or None for one that does not exist yet."""

    def __str__(self) -> str:
        parts = [counted(self.used, "tuned size")]
        if self.unused:
            parts.append(f"{self.unused} more for points outside the grid")
        parts += (f"no {path.name} yet" for path, digest in self.files.items() if not digest)
        return ", ".join(parts)


def sweep_tuned(
    name: str,
    space: Space,
    devices: Sequence[Device],
    targets: Sequence[Target],
    unchecked_shapes: bool,
    file: Path | None,
) -> tuple[Operator, Findings]:
    firsts = [replace(parameter, values=parameter.values[:1]) for parameter in space.listed]
    untuned = sweep(
        name, space.premake, [*space.grid, *firsts], devices, unchecked_shapes, targets=targets
    )
    findings = Findings()
    built = {f"sm_{target.architecture}" for target in targets if target.cubin}
    entries = _entries_by_point(space, file, built | set(devices), findings)

    points = []
    for values, point in zip(space.points(), untuned.points, strict=True):
        merger = _Merger(name, space, values, point.specialization)
        for entry, is_users in entries.pop(space.point_key(values), ()):
            if (reason := merger.add(entry)) is not None:
                findings.problems.append(_outdated(entry, reason))
            elif is_users and not (
                entry.kernel_hash is None or is_same_kernel(entry.kernel_hash, space.kernel_hash)
            ):
                findings.problems.append(
                    f"{entry.place} ({entry}) is outdated: the kernel has been edited since. "
                    "Its winner is still used. Tune again."
                )
        specialization = merger.result(targets)
        findings.used += len(specialization.tuned)
        points.append(Point(point.values[: len(space.grid)], specialization))
    findings.unused = sum(is_users for each in entries.values() for _, is_users in each)
    return replace(untuned, grid=space.grid, points=tuple(points)), findings


def _entries_by_point(
    space: Space, file: Path | None, built: set[str], findings: Findings
) -> defaultdict[object, list[tuple[Entry, bool]]]:
    """The user's entries come after the module's, and so replace those of the same size."""
    by_point: defaultdict[object, list[tuple[Entry, bool]]] = defaultdict(list)
    for path in dict.fromkeys(filter(None, (space.own_file, file))):
        if path == file or is_editable(path) or path.exists():
            findings.files[path] = digest_of(path)
        entries = read_entries(path)
        kernels = sorted({entry.kernel for entry in entries})
        if path == file and kernels and space.kernel not in kernels:
            findings.problems.append(
                f"{path} has no entry for the kernel {space.kernel}, only for {', '.join(kernels)}."
            )
        for entry in entries:
            if _letters(entry.kernel) != _letters(space.kernel) or entry.device not in built:
                continue
            if entry.kernel != space.kernel:
                reason = f"the kernel's name is {space.kernel}"
            elif name := space.foreign_parameter(entry):
                reason = f"{name} is not a parameter of the grid"
            elif name := space.missing_parameter(entry):
                reason = f"its point lacks {name}"
            else:
                is_users = path == file or is_editable(path)
                by_point[space.point_key(entry.point)].append((entry, is_users))
                continue
            findings.problems.append(_outdated(entry, f"{reason}. {_REMOVE}"))
    return by_point


def _letters(name: str) -> str:
    """Equal for a name and a slip in typing it, which must not pass for another kernel's."""
    return re.sub(r"\W", "", unicodedata.normalize("NFKC", name)).casefold()


def _outdated(entry: Entry, reason: str) -> str:
    return f"{entry.place} ({entry}) is outdated, and is not used: {reason}"


def check_signature(
    parameters: Sequence[Parameter], candidate: Values, specialization: Specialization
) -> None:
    for ours, theirs in itertools.zip_longest(parameters, specialization.parameters):
        # A function's use of an array adds up over its paths, which differ between devices.
        if specialization.paths and ours and theirs:
            theirs = replace(theirs, read=ours.read, written=ours.written)
        if ours != theirs:
            raise UserError(
                f"The candidate {show_values(candidate)} changes the parameter "
                f"{(ours or theirs).name}: its dtype, rank, fixed sizes or use. Only what changes "
                "nothing but speed can be tuned."
            )


def _is_given(parameter: Parameter) -> bool:
    """Whether an entry has its shape. Those of a function's results follow from the others."""
    return parameter.kind == "array" and not parameter.returned


def describe_candidate(candidate: Values) -> str:
    return show_values(candidate) or "the defaults"


def _as_winners(
    paths: Sequence[steps.Path], number: int, entries: Sequence[Entry]
) -> Iterator[steps.Path]:
    """A candidate may change anything in a function, so it has every path."""
    won_on = frozenset(entry.architecture for entry in entries)
    for path in paths:
        architectures = path.architectures or (won_on if path.device == "cuda" else None)
        yield replace(path, candidate=number, architectures=architectures)


class _Merger:
    """Gathers the winners of one point into one specialization."""

    def __init__(self, name: str, space: Space, point: Values, untuned: Specialization) -> None:
        self._name, self._space, self._point, self._untuned = name, space, point, untuned
        self._entries: dict[tuple[int, tuple[tuple[int, ...], ...]], tuple[Entry, int]] = {}

    def add(self, entry: Entry) -> str | None:
        """Returns why the entry cannot be used, if so."""
        parameters = self._untuned.parameters
        arrays = {each.name: each.shape for each in parameters if _is_given(each)}
        if arrays.keys() != entry.shapes.keys():
            return f"the kernel's arrays are {', '.join(arrays)}. {_REMOVE}"
        for name, shape in entry.shapes.items():
            pairs = zip(arrays[name], shape, strict=False)
            if len(shape) != len(arrays[name]) or any(a not in (None, b) for a, b in pairs):
                return f"{name} cannot have that shape. {_REMOVE}"
        candidates = [shown(each) for each in self._space.candidates(self._point, entry.backend)]
        if shown(entry.winner) not in candidates:
            return (
                f"its winner, {describe_candidate(entry.winner)}, is not a candidate. Tune again."
            )
        shapes = tuple(
            entry.shapes.get(x.name, ()) if x.read or x.written else () for x in parameters
        )
        self._entries[entry.architecture, shapes] = entry, candidates.index(shown(entry.winner))
        return None

    def result(self, targets: Sequence[Target]) -> Specialization:
        winners: defaultdict[tuple[Device, int], list[Entry]] = defaultdict(list)
        tuned = []
        for (architecture, shapes), (entry, number) in sorted(self._entries.items()):
            winners[entry.backend, number].append(entry)
            winner = self._space.candidates(self._point, entry.backend)[number]
            in_order = {
                x.name: entry.shapes[x.name] for x in filter(_is_given, self._untuned.parameters)
            }
            description = f"{describe_candidate(winner)}, tuned {show_shapes(in_order)}"
            tried = (number,) if self._space.listed or not number else (number, 0)
            reach = _REACH if self._has_rules(entry.backend) else 0
            tuned.append(TunedEntry(entry.backend, architecture, shapes, tried, description, reach))
        if self._untuned.paths:
            paths = [
                path
                for (device, number), entries in sorted(winners.items())
                if number
                for path in _as_winners(
                    self._candidate(device, number, entries, targets).paths, number, entries
                )
            ]
            return replace(self._untuned, paths=(*paths, *self._untuned.paths), tuned=tuple(tuned))
        variants: list[Variant] = []
        shortcuts: list[steps.Path] = []
        for (device, number), entries in sorted(winners.items()):
            if number:
                made = self._candidate(device, number, entries, targets)
                variants += self._winning_variants(made, number, entries)
                shortcuts += _as_winners(made.shortcuts, number, entries)
        return replace(
            self._untuned,
            variants=(*variants, *self._untuned_variants(tuned, targets)),
            shortcuts=(*shortcuts, *self._untuned.shortcuts),
            tuned=tuple(tuned),
        )

    def _has_rules(self, device: Device) -> bool:
        """Whether the untuned kernel chooses by the call's sizes, and so suits those far away."""
        devices = {each.device for each in self._untuned.shortcuts}
        devices.update(each.device for each in self._untuned.variants if has_chosen_tiles(each))
        return not self._space.listed and device in devices

    def _candidate(
        self, device: Device, number: int, entries: Sequence[Entry], targets: Sequence[Target]
    ) -> Specialization:
        candidate = self._space.candidates(self._point, device)[number]
        won_on = {entry.architecture for entry in entries}
        targets = [each for each in targets if each.architecture in won_on]
        with keeping_tiles():
            made = self._space.specialize(self._name, {**self._point, **candidate}, device, targets)
        check_signature(self._untuned.parameters, candidate, made)
        return made

    def _winning_variants(
        self, made: Specialization, number: int, entries: Sequence[Entry]
    ) -> Iterator[Variant]:
        timed = [timed_variant(made, x.shapes, x.architecture) for x in entries]
        for variant in made.variants:
            architectures = frozenset(
                entry.architecture
                for entry, taken in zip(entries, timed, strict=True)
                if self._space.listed or taken is variant
            )
            if architectures:
                yield replace(
                    variant,
                    optional=variant.optional or not self._space.listed,
                    programs=variant.programs or made.programs,
                    candidate=number,
                    architectures=architectures,
                )

    def _untuned_variants(
        self, tuned: Sequence[TunedEntry], targets: Sequence[Target]
    ) -> Iterator[Variant]:
        """They are left out only where no call, on any GPU, could reach them."""
        replaced = {entry.architecture for entry in tuned}
        replaced -= {entry.architecture for entry in tuned if 0 in entry.candidates}
        built = {target.architecture for target in targets}
        needed = frozenset(each for each in built if each not in replaced or serves_others(each))
        for variant in self._untuned.variants:
            if variant.device == "cpu":
                if 0 not in replaced:
                    yield variant
            elif needed:
                yield replace(variant, architectures=needed)
