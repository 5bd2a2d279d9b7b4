"""Running the C++ compiler."""

from __future__ import annotations

import functools
import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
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


def compile_object(
    translation: Translation, level: str, symbol: str, toolchain: Toolchain
) -> bytes:
    """An object file that defines `symbol`, weak and hidden, and needs only libc and libm."""
    return _compile(translation, level, symbol, toolchain, "hidden", ("-c",))


def compile_library(
    translation: Translation, level: str, symbol: str, toolchain: Toolchain
) -> bytes:
    """A shared library that exports `symbol`."""
    linking = ("-shared", "-Wl,--as-needed", "-lm")
    return _compile(translation, level, symbol, toolchain, "default", linking)


def _compile(
    translation: Translation,
    level: str,
    symbol: str,
    toolchain: Toolchain,
    visibility: str,
    ending: tuple[str, ...],
) -> bytes:
    flags = (
        *_FLAGS,
        *level_flags(toolchain.machine, level),
        f"-ffp-contract={'off' if translation.exact_arithmetic else 'fast'}",
        f"-DNINETOOTHED_SYMBOL={symbol}",
        f'-DNINETOOTHED_VISIBILITY="{visibility}"',
        *("-iquote", str(SUPPORT_DIRECTORY)),
    )
    with tempfile.TemporaryDirectory(prefix="ninetoothed-") as folder:
        output = Path(folder, "kernel")
        # From the standard input, the source has no path to leave in the output.
        toolchain.run(*flags, "-x", "c++", "-", "-o", str(output), *ending, text=translation.text)
        return output.read_bytes()
