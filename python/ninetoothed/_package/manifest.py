"""The manifest: all that compiling an operator needs, with none of the user's code run again."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ninetoothed._errors import Origin, UserError
from ninetoothed._launch.launch import Device, Variant
from ninetoothed._launch.source import KernelArgument, KernelSource
from ninetoothed._package.grid import show_point
from ninetoothed._package.operator import Operator
from ninetoothed._package.record import Record, describe
from ninetoothed._targets.cuda import Target

VERSION = 1


@dataclass(frozen=True)
class ManifestKernel:
    device: Device
    source: KernelSource
    optional: bool
    point: str
    """One of the grid points that use it, for messages."""
    variant: str
    targets: tuple[Target, ...]
    """What a GPU kernel is compiled for."""


@dataclass(frozen=True)
class Manifest:
    record: Record
    kernels: tuple[ManifestKernel, ...]
    """Each distinct kernel once."""
    targets: tuple[Target, ...]
    compiler: tuple[str, ...]
    """The command that compiles C++."""
    cpu_level: str | None = None
    """The only one to compile for."""

    @classmethod
    def of(cls, operator: Operator, targets: Sequence[Target], compiler: Sequence[str]) -> Manifest:
        kernels: dict[tuple[Device, str], ManifestKernel] = {}
        for point in operator.points:
            shown = show_point(operator.grid, point.values)
            for variant in point.specialization.all_variants():
                key = (variant.device, variant.kernel.digest)
                known = kernels.get(key)
                wanted = _targets_of(variant, targets, known.targets if known else ())
                if known is None or (known.optional and not variant.optional):
                    known = ManifestKernel(
                        variant.device, variant.kernel, variant.optional, shown, variant.name, ()
                    )
                kernels[key] = dataclasses.replace(known, targets=wanted)
        return cls(describe(operator), tuple(kernels.values()), tuple(targets), tuple(compiler))

    @property
    def name(self) -> str:
        return str(self.record["name"])

    def to_json(self) -> str:
        return json.dumps({"version": VERSION, **vars(self)}, default=_fields)

    @classmethod
    def read(cls, path: Path) -> Manifest:
        try:
            data = json.loads(path.read_bytes())
            if data["version"] != VERSION:
                raise ValueError(f"its version is {data['version']}, not {VERSION}")
            kernels = map(_read_kernel, data["kernels"])
            targets = (Target(**target) for target in data["targets"])
            compiler, level = tuple(data["compiler"]), data.get("cpu_level")
            return cls(data["record"], tuple(kernels), tuple(targets), compiler, level)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path} cannot be read ({error}). Run CMake again.") from None


def _targets_of(
    variant: Variant, targets: Sequence[Target], wanted: Sequence[Target]
) -> tuple[Target, ...]:
    """`wanted` are those of other variants with the same kernel."""
    chosen = {target.architecture: target for target in wanted}
    for target in targets if variant.device == "cuda" else ():
        if variant.architectures is None or target.architecture in variant.architectures:
            # A winner runs only on the architecture that it won on, and so needs no PTX.
            if variant.candidate:
                chosen.setdefault(target.architecture, dataclasses.replace(target, ptx=False))
            else:
                chosen[target.architecture] = target
    return tuple(target for _, target in sorted(chosen.items()))


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _read_kernel(fields: dict[str, Any]) -> ManifestKernel:
    fields["source"] = _read_source(fields["source"])
    fields["targets"] = tuple(Target(**target) for target in fields["targets"])
    return ManifestKernel(**fields)


def _read_source(fields: dict[str, Any]) -> KernelSource:
    fields["arguments"] = tuple(KernelArgument(**argument) for argument in fields["arguments"])
    fields["origins"] = tuple(origin and Origin(**origin) for origin in fields["origins"])
    return KernelSource(**fields)
