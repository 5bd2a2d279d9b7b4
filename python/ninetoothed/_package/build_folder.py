"""The folder that CMake keeps for an operator: what configuring and building each write in it."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from ninetoothed._compile.jobs import label_of
from ninetoothed._errors import UserError
from ninetoothed._files import write_atomically, write_if_changed
from ninetoothed._package import cmake_text
from ninetoothed._package.compiled import CompiledOperator
from ninetoothed._package.manifest import Manifest
from ninetoothed._package.sweep_inputs import SweepInputs, digest_of
from ninetoothed._targets.cpu import Toolchain

_VERSION = 2


@dataclass(frozen=True)
class BuildFolder:
    """cmake/NineToothedAddOperator.cmake knows these names too."""

    path: Path

    @property
    def manifest(self) -> Path:
        return self.path / "manifest.json"

    def write_sweep(
        self,
        manifest: Manifest,
        header: str,
        warnings: str,
        variables: Mapping[str, Sequence[str]],
        sources: Mapping[Path, str | None],
        inputs: SweepInputs,
    ) -> None:
        """`variables` are for CMake, and `sources` has the digests that `check_inputs` expects."""
        assignments = cmake_text.assignments(variables)
        # The digests vouch for the other files, so they go first and come back last.
        self._digests.unlink(missing_ok=True)
        write_if_changed(self._header(manifest.name), header)
        self._replace_kernels(
            ".py", {label_of(kernel.source): kernel.source.text for kernel in manifest.kernels}
        )
        write_if_changed(self.manifest, manifest.to_json())
        write_if_changed(self._variables, assignments)
        write_if_changed(self._warnings, warnings)
        outputs = (self._header(manifest.name), self.manifest, self._variables, self._warnings)
        digests = {
            "version": _VERSION,
            "sources": {str(file): digest for file, digest in sources.items()},
            "outputs": {str(file): digest_of(file) for file in outputs},
        }
        write_atomically(self._digests, json.dumps(digests, sort_keys=True))
        # With the outputs among the inputs, one that is deleted or overwritten is written again.
        inputs.set_digests({**sources, **{x: digest_of(x) for x in (*outputs, self._digests)}})
        inputs.write(self.path)

    def check_inputs(self) -> None:
        """Catch an edit made during configuring, which is older than the build files it spoils."""
        try:
            digests = json.loads(self._digests.read_bytes())
            damaged, edited = _changed(digests["outputs"]), _changed(digests["sources"])
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            damaged, edited = [str(self._digests)], []
        for file in damaged:
            self._configure_again(f"{file} is missing or damaged.")
        for file in edited:
            self._configure_again(f"{file} changed while CMake was configuring.")

    def write_code(self, compiled: CompiledOperator) -> None:
        manifest = compiled.manifest
        self._replace_kernels(
            ".cpp",
            {
                label_of(kernel.source): compiled.cpu_code[kernel.source.digest].text
                for kernel in manifest.kernels
                if kernel.device == "cpu" and kernel.source.digest in compiled.cpu_code
            },
        )
        write_if_changed(self.path / "notes.txt", "".join(f"{n}\n\n" for n in compiled.notes))
        write_if_changed(self.path / f"{manifest.name}.c", compiled.source_text())
        if objects := compiled.cpu_objects():
            merged = _merge(objects, Toolchain(manifest.compiler))
            write_if_changed(self.path / f"{manifest.name}.cpu.o", merged)

    @property
    def _digests(self) -> Path:
        return self.path / "inputs.json"

    @property
    def _variables(self) -> Path:
        return self.path / "sweep.cmake"

    @property
    def _warnings(self) -> Path:
        return self.path / "warnings.txt"

    def _header(self, name: str) -> Path:
        return self.path / "include" / f"{name}.h"

    def _configure_again(self, reason: str) -> NoReturn:
        # CMake includes this file, and so configures again when it is newer.
        self._variables.touch()
        raise UserError(f"{reason} Build again.")

    def _replace_kernels(self, suffix: str, texts: Mapping[str, str]) -> None:
        folder = self.path / "kernels"
        for path in folder.glob(f"*{suffix}"):
            if path.stem not in texts:
                path.unlink()
        for label, text in texts.items():
            write_if_changed(folder / f"{label}{suffix}", text)


def _changed(digests: Mapping[str, str | None]) -> list[str]:
    return [file for file, digest in digests.items() if digest_of(Path(file)) != digest]


def _merge(objects: Sequence[bytes], toolchain: Toolchain) -> bytes:
    """One object file out of many, since CMake must know a rule's outputs before it runs."""
    with tempfile.TemporaryDirectory(prefix="ninetoothed-") as folder:
        files = [Path(folder, f"{index}.o") for index in range(len(objects))]
        for file, content in zip(files, objects, strict=True):
            file.write_bytes(content)
        merged = Path(folder, "merged.o")
        toolchain.run("-r", "-nostdlib", "-o", str(merged), *map(str, files))
        return merged.read_bytes()
