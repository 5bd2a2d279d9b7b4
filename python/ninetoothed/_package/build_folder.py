"""The folder that CMake keeps for an operator: what configuring and building each write in it."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from ninetoothed._compile.jobs import label_of
from ninetoothed._errors import UserError
from ninetoothed._files import write_if_changed
from ninetoothed._package.compiled import CompiledOperator
from ninetoothed._package.manifest import Manifest
from ninetoothed._package.sweep_inputs import SweepInputs, digest_of
from ninetoothed._targets.cpu import Toolchain

# What no escape gets through CMake's lists and build files. The range is bytes that are not UTF-8.
_UNTRACKABLE = re.compile(r"[;|\\\r\n\udc80-\udcff]|\$<")


@dataclass(frozen=True)
class BuildFolder:
    """cmake/NineToothedAddOperator.cmake knows these names too."""

    path: Path

    @property
    def manifest(self) -> Path:
        return self.path / "manifest.json"

    def is_swept(self, request: str) -> bool:
        """Whether the last sweep was of the same request, and would come out the same now."""
        inputs = SweepInputs.read(self._inputs)
        return inputs is not None and inputs.still_hold(request)

    def write_sweep(
        self,
        manifest: Manifest,
        header: str,
        variables: Mapping[str, Sequence[str]],
        inputs: SweepInputs,
    ) -> None:
        """`variables` are for CMake."""
        # The inputs vouch for the other files, so they go first and come back last.
        self._inputs.unlink(missing_ok=True)
        write_if_changed(self._header(manifest.name), header)
        self._replace_kernels(
            ".py", {label_of(kernel.source): kernel.source.text for kernel in manifest.kernels}
        )
        write_if_changed(self.manifest, manifest.to_json())
        lines = (f"set({name} {' '.join(map(_quote, words))})" for name, words in variables.items())
        write_if_changed(self._variables, "\n".join(lines) + "\n")
        outputs = (self._header(manifest.name), self.manifest, self._variables)
        inputs.outputs = {str(file): digest_of(file) for file in outputs}
        inputs.write(self._inputs)

    def check_inputs(self) -> None:
        """Catch an edit made during configuring, which is older than the build files it spoils."""
        inputs = SweepInputs.read(self._inputs)
        for file in inputs.damaged_outputs() if inputs else [self._inputs]:
            self._configure_again(f"{file} is missing or damaged.")
        for file in inputs.edited_sources() if inputs else ():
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
    def _inputs(self) -> Path:
        return self.path / "inputs.json"

    @property
    def _variables(self) -> Path:
        return self.path / "sweep.cmake"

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


def _quote(text: str) -> str:
    if found := _UNTRACKABLE.search(text):
        raise UserError(f"CMake cannot keep track of {text!r}, as it has {found[0]!r}. Rename it.")
    if text.count("[") != text.count("]"):
        raise UserError(f"CMake cannot keep track of {text!r}, with its lone bracket. Rename it.")
    return '"' + text.translate({ord(letter): f"\\{letter}" for letter in '"$'}) + '"'


def _merge(objects: Sequence[bytes], toolchain: Toolchain) -> bytes:
    """One object file out of many, since CMake must know a rule's outputs before it runs."""
    with tempfile.TemporaryDirectory(prefix="ninetoothed-") as folder:
        files = [Path(folder, f"{index}.o") for index in range(len(objects))]
        for file, content in zip(files, objects, strict=True):
            file.write_bytes(content)
        merged = Path(folder, "merged.o")
        toolchain.run("-r", "-nostdlib", "-o", str(merged), *map(str, files))
        return merged.read_bytes()
