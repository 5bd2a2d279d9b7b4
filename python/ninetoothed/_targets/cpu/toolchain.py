"""Running the C++ compiler."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ninetoothed._errors import UserError
from ninetoothed._targets.cpu.instruction_sets import level_flags
from ninetoothed._targets.cpu.translation import Translation
from ninetoothed._targets.triton import triton_fingerprint

SUPPORT_DIRECTORY = Path(__file__).parent / "support"

# These follow the user's flags, and so override them.
_FLAGS = (
    *("-std=gnu++17", "-O2", "-g0", "-pipe", "-fPIC", "-fno-lto", "-fvisibility=hidden"),
    *("-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics"),
    # Integers wrap, as on a GPU, and memory has no type.
    *("-fwrapv", "-fno-strict-aliasing"),
    # A library that was built with fast maths makes the whole process flush subnormals.
    *("-fno-fast-math", "-fno-unsafe-math-optimizations", "-fno-math-errno", "-fno-trapping-math"),
    *("-w", "-Wno-psabi"),
)


class ToolchainError(UserError):
    """The compiler is missing, or failed. The kernel is not at fault."""


@dataclass(frozen=True)
class Toolchain:
    command: tuple[str, ...]
    """A driver of GCC or Clang, for C or for C++, with any flags of its own."""

    @staticmethod
    def default() -> Toolchain:
        if command := shlex.split(os.environ.get("CXX", "")):
            return Toolchain(tuple(command))
        return Toolchain((next(filter(shutil.which, ("c++", "g++", "clang++")), "c++"),))

    @property
    def machine(self) -> str:
        """The processor family that it compiles for."""
        return _ask(self, "-dumpmachine").partition("-")[0].strip()

    @property
    def fingerprint(self) -> str:
        identity = (self.command, _ask(self, "--version"), _ask(self, "-dumpmachine"))
        return hashlib.sha256(repr(identity).encode()).hexdigest()

    def run(self, *arguments: str, text: str = "") -> str:
        try:
            done = subprocess.run(
                [*self.command, *arguments],
                input=text,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                env=os.environ | {"LC_ALL": "C"},
            )
        except OSError as error:
            raise ToolchainError(
                f"Kernels for the CPU need a C++ compiler, and `{self.command[0]}` cannot be run: "
                f"{error.strerror}. Install GCC or Clang, or name one in the variable CXX."
            ) from None
        if done.returncode != 0:
            excerpt = "\n".join(done.stderr.splitlines()[:20])
            raise ToolchainError(
                f"`{shlex.join(self.command)}` failed with status {done.returncode}. Kernels for "
                f"the CPU need GCC 11, Clang 14 or a later one, with C++ support.\n{excerpt}"
            )
        return done.stdout


@functools.cache
def _ask(toolchain: Toolchain, question: str) -> str:
    return toolchain.run(question)


@functools.cache
def backend_fingerprint() -> str:
    """Changes whenever the same kernel might be translated differently."""
    digest = hashlib.sha256(triton_fingerprint().encode())
    for path in sorted(Path(__file__).parent.rglob("*")):
        if path.suffix in (".py", ".hpp"):
            digest.update(path.read_bytes())
    return digest.hexdigest()


Store = Callable[[str, Callable[[], bytes]], bytes]
"""Gives what it has kept under a key, and otherwise makes that and keeps it."""


def compile_object(
    translation: Translation,
    level: str,
    symbol: str,
    toolchain: Toolchain,
    store: Store | None = None,
    *,
    in_haste: bool = False,
) -> bytes:
    """An object file that defines `symbol`, weak and hidden, and needs only libc and libm.

    With a `store`, each shared routine is compiled once for all kernels, and linked in.
    `in_haste` optimises less, which takes a third off the time.
    """
    compiler = _Compiler(toolchain, translation, level, *["-O1"] * in_haste)
    names = _names(symbol, "hidden")
    if store and translation.routines:
        # Nothing else needs a linker, which a cross-compiler may lack.
        with contextlib.suppress(ToolchainError):
            return compiler.with_routines(store, *names, "-r", "-nostdlib")
    return compiler.run(translation.text, (*names, "-c"))


def compile_library(
    translation: Translation,
    level: str,
    symbol: str,
    toolchain: Toolchain,
    store: Store | None = None,
) -> bytes:
    """A shared library that exports `symbol`."""
    compiler = _Compiler(toolchain, translation, level)
    options = (*_names(symbol, "default"), "-shared", "-Wl,--as-needed", "-lm")
    if store:
        return compiler.with_routines(store, *options)
    return compiler.run(translation.text, options)


def _names(symbol: str, visibility: str) -> tuple[str, str]:
    return f"-DNINETOOTHED_SYMBOL={symbol}", f'-DNINETOOTHED_VISIBILITY="{visibility}"'


class _Compiler:
    def __init__(
        self, toolchain: Toolchain, translation: Translation, level: str, *flags: str
    ) -> None:
        self._toolchain, self._translation = toolchain, translation
        self._flags = (
            *_FLAGS,
            *level_flags(toolchain.machine, level),
            f"-ffp-contract={'off' if translation.exact_arithmetic else 'fast'}",
            *flags,
        )

    def with_routines(self, store: Store, *options: str) -> bytes:
        start, objects = "", []
        for header, routine in self._translation.routines:
            identity = routine, self._flags, self._toolchain.fingerprint, backend_fingerprint()
            key = hashlib.sha256(repr(identity).encode()).hexdigest()
            include, arguments = f'#include "{header}.hpp"', f"ninetoothed_{key[:32]}, {routine}"
            text = f"{include}\nNINETOOTHED_DEFINE_ROUTINE({arguments})\n"
            objects.append(store(key, functools.partial(self.run, text, ["-c"])))
            start += f"{include}\nNINETOOTHED_USE_ROUTINE({arguments})\n"
        return self.run(start + self._translation.text, options, objects)

    def run(self, text: str, options: Sequence[str], objects: Sequence[bytes] = ()) -> bytes:
        with tempfile.TemporaryDirectory(prefix="ninetoothed-") as folder:
            output = Path(folder, "kernel")
            # From the standard input, the source has no path to leave in the output.
            inputs = ["-iquote", str(SUPPORT_DIRECTORY), "-x", "c++", "-"]
            for number, content in enumerate(objects):
                (file := Path(folder, f"{number}.o")).write_bytes(content)
                inputs += ["-x", "none", str(file)]
            self._toolchain.run(*self._flags, *inputs, "-o", str(output), *options, text=text)
            return output.read_bytes()
