"""The units of compiling. Each is plain data, so that any process or machine can run it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from ninetoothed._compile.cache import Cache, Entry, make_key
from ninetoothed._launch.source import KernelSource
from ninetoothed._targets import cpu, cuda
from ninetoothed._targets.image import Image

Result_co = TypeVar("Result_co", covariant=True)

LIBRARY_SYMBOL = "ninetoothed_cpu_kernel"
"""The `NineToothedCpuKernel` that the library of a `CpuLibraryJob` exports."""


class Job(Protocol[Result_co]):
    @property
    def target(self) -> object:
        """What it compiles for, as messages name it."""

    @property
    def optional(self) -> bool:
        """Whether a `KernelError` is an outcome to remember, rather than a reason to stop."""

    def key(self) -> str:
        """Covers all that `run` depends on, and starts no compiler's front end."""

    def run(self) -> Entry: ...

    def read(self, entry: Entry) -> Result_co: ...


@dataclass(frozen=True)
class CudaJob:
    source: KernelSource
    target: cuda.Target
    optional: bool = False
    shares: bool = False
    """Whether it is quicker in a process that has just run another such job for this source."""

    def key(self) -> str:
        borrows = self.shares and self.target.architecture != cuda.NEWEST_PORTABLE
        target = (self.target.architecture, self.target.cubin, self.target.ptx, borrows)
        return make_key("cuda", self.source.digest, target, cuda.cuda_fingerprint())

    def run(self) -> Entry:
        images = cuda.compile_images(self.source, self.target, self.shares)
        metadata = [{**vars(image), "data": None} for image in images]
        return Entry(metadata, tuple(image.data for image in images))

    def read(self, entry: Entry) -> tuple[Image, ...]:
        pairs = zip(entry.metadata, entry.parts, strict=True)
        return tuple(Image(**{**fields, "data": data}) for fields, data in pairs)


@dataclass(frozen=True)
class CpuObjects:
    symbols: dict[str, str]
    """For each instruction set, the name of its `NineToothedCpuKernel`."""
    objects: tuple[bytes, ...]
    text: str
    """The C++ that they were compiled from."""
    report: str
    """What in it took a slow path, and why."""


@dataclass(frozen=True)
class CpuObjectsJob:
    """An object file for each instruction set that is worth having."""

    source: KernelSource
    toolchain: cpu.Toolchain
    optional: bool = False
    only_for: str | None = None
    """A level. Only the object that a processor of that level would choose is then made."""
    is_rare: bool = False
    """Whether so few calls take it that the levels past the second are not worth building."""
    target = "the CPU"

    def key(self) -> str:
        tools = (cpu.backend_fingerprint(), self.toolchain.fingerprint)
        return make_key("cpu objects", self.source.digest, self.only_for, self.is_rare, tools)

    def run(self) -> Entry:
        translation = cpu.translate(self.source)
        levels = list(translation.levels(self.toolchain.machine))[: 2 if self.is_rare else None]
        if self.only_for:
            highest = cpu.level_position(self.only_for)
            levels = [each for each in levels if cpu.level_position(each) <= highest][-1:]
        symbols = {level: f"ninetoothed_{self.source.digest[:32]}_{level}" for level in levels}
        # Nearly every x86 processor in use has AVX2, so the level below it is a last resort.
        last_resort = "baseline" if "avx2" in levels else None
        objects = tuple(
            cpu.compile_object(
                translation, level, symbol, self.toolchain, _kept, in_haste=level == last_resort
            )
            for level, symbol in symbols.items()
        )
        metadata = {"symbols": symbols, "text": translation.text, "report": translation.report()}
        return Entry(metadata, objects)

    def read(self, entry: Entry) -> CpuObjects:
        return CpuObjects(objects=entry.parts, **entry.metadata)


@dataclass(frozen=True)
class CpuLibraryJob:
    """A shared library for one instruction set, to load into this process."""

    source: KernelSource
    toolchain: cpu.Toolchain
    level: str
    optional: bool = False
    target = "the CPU"

    def key(self) -> str:
        tools = (cpu.backend_fingerprint(), self.toolchain.fingerprint)
        return make_key("cpu library", self.source.digest, self.level, tools)

    def run(self) -> Entry:
        translation = cpu.translate(self.source)
        library = cpu.compile_library(
            translation, self.level, LIBRARY_SYMBOL, self.toolchain, _kept
        )
        return Entry(None, (library,))

    def read(self, entry: Entry) -> bytes:
        return entry.parts[0]


def _kept(key: str, make: Callable[[], bytes]) -> bytes:
    """What CPU kernels share goes in the cache of whichever machine runs the job."""
    cache, key = Cache.default(), make_key("cpu routine", key)
    if not (entry := cache.get(key)):
        cache.put(key, entry := Entry(None, (make(),)))
    return entry.parts[0]


def label_of(source: KernelSource) -> str:
    """Names a kernel in the files of a build folder."""
    return f"{source.name}-{source.digest[:12]}"
