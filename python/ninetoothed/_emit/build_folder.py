"""The folder that CMake keeps for an operator: what configuring and building each write in it."""

from __future__ import annotations

import hashlib
import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ninetoothed._backends.cpu import Toolchain
from ninetoothed._emit.compiled import CompiledOperator
from ninetoothed._emit.jobs import label_of
from ninetoothed._emit.manifest import VERSION, Manifest
from ninetoothed._errors import UserError
from ninetoothed._files import write_atomically, write_if_changed


@dataclass(frozen=True)
class BuildFolder:
    """cmake/NineToothedAddOperator.cmake knows these names too."""

    path: Path

    @property
    def manifest(self) -> Path:
        return self.path / "manifest.json"

    def write_sweep(
        self, manifest: Manifest, header: str, variables: Mapping[str, Sequence[str]]
    ) -> None:
        """`variables` are for CMake."""
        write_if_changed(self.path / "include" / f"{manifest.name}.h", header)
        self._replace_kernels(
            ".py", {label_of(kernel.source): kernel.source.text for kernel in manifest.kernels}
        )
        write_if_changed(self.manifest, manifest.to_json())
        lines = (f"set({name} {' '.join(map(_quote, words))})" for name, words in variables.items())
        write_if_changed(self.path / "sweep.cmake", "\n".join(lines) + "\n")

    def write_inputs(self, files: Mapping[str, str], tools: Sequence[str]) -> None:
        """The digests of the user's files as the sweep read them, and the compilers' fingerprints.

        The compile rule depends on these, and so runs again if any changes.
        """
        inputs = {"version": VERSION, "files": files, "tools": tools}
        write_if_changed(self.path / "inputs.json", json.dumps(inputs, sort_keys=True))

    def check_inputs(self) -> None:
        """Catch an edit made during configuring, which is older than the build files it spoils."""
        inputs = json.loads((self.path / "inputs.json").read_bytes())
        for file, digest in inputs["files"].items():
            if not Path(file).is_file() or digest_of(Path(file)) != digest:
                # CMake includes this file, and so configures again when it is newer.
                (self.path / "sweep.cmake").touch()
                raise UserError(f"{file} changed while CMake was configuring. Build again.")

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
        # Last, so that a build that is killed before this point runs again.
        write_atomically(self.path / "compiled.stamp", "")

    def _replace_kernels(self, suffix: str, texts: Mapping[str, str]) -> None:
        folder = self.path / "kernels"
        for path in folder.glob(f"*{suffix}"):
            if path.stem not in texts:
                path.unlink()
        for label, text in texts.items():
            write_if_changed(folder / f"{label}{suffix}", text)


def digest_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _quote(text: str) -> str:
    if ";" in text or "\n" in text or text.count("[") != text.count("]"):
        raise UserError(
            f"CMake cannot keep track of {text!r}, as it has a semicolon, a line break or an "
            "unpaired bracket in it. Rename it."
        )
    return '"' + text.translate({ord(letter): f"\\{letter}" for letter in '\\"$'}) + '"'


def _merge(objects: Sequence[bytes], toolchain: Toolchain) -> bytes:
    """One object file out of many, since CMake must know a rule's outputs before it runs."""
    with tempfile.TemporaryDirectory(prefix="ninetoothed-") as folder:
        files = [Path(folder, f"{index}.o") for index in range(len(objects))]
        for file, content in zip(files, objects, strict=True):
            file.write_bytes(content)
        merged = Path(folder, "merged.o")
        toolchain.run("-r", "-nostdlib", "-o", str(merged), *map(str, files))
        return merged.read_bytes()
