"""All of an operator's kernels, compiled."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ninetoothed._compile.cache import Cache
from ninetoothed._compile.compile import run_jobs
from ninetoothed._compile.jobs import CpuObjects, CpuObjectsJob, CudaJob, Job, label_of
from ninetoothed._compile.progress import ProgressLine
from ninetoothed._errors import KernelError
from ninetoothed._package.grid import with_point
from ninetoothed._package.manifest import Manifest, ManifestKernel
from ninetoothed._package.resources import with_resources
from ninetoothed._package.tables import KernelCode, source_text
from ninetoothed._targets import cpu
from ninetoothed._targets.image import Image


@dataclass
class CompiledOperator:
    manifest: Manifest
    images: dict[str, list[Image]] = field(default_factory=dict)
    """By the digest of the kernel, as is the next."""
    cpu_code: dict[str, CpuObjects] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What was left out or took a slow path, and why."""

    def source_text(self) -> str:
        """`<op>.c`, which refers to the symbols of `cpu_objects`."""
        compiled: dict[tuple[str, str], KernelCode] = {}
        compiled |= {("cuda", digest): images for digest, images in self.images.items()}
        compiled |= {("cpu", digest): code.symbols for digest, code in self.cpu_code.items()}
        return source_text(
            with_resources(self.manifest.record, self.images, self.cpu_code), compiled
        )

    def cpu_objects(self) -> list[bytes]:
        return [each for code in self.cpu_code.values() for each in code.objects]


def compile_operator(
    manifest: Manifest, cache: Cache | None = None, progress: ProgressLine | None = None
) -> CompiledOperator:
    # Required kernels go first, so that a mistake shows at once; then the CPU's, which are slowest.
    work = sorted(_jobs(manifest), key=lambda pair: (pair[1].optional, pair[0].device != "cpu"))
    jobs = [job for _, job in work]

    def report(done: int, total: int, position: int) -> None:
        if progress is not None:
            progress.show(done, total, _describe(*work[position]))

    def explain(position: int, message: str) -> str:
        kernel, job = work[position]
        note = f"(compiling the variant {kernel.variant!r} for {job.target})"
        return with_point(kernel.point, f"{message}\n{note}")

    results = run_jobs(jobs, cache, progress=report, explain=explain, isolate=True)
    compiled = CompiledOperator(manifest)
    for (kernel, job), result in zip(work, results, strict=True):
        digest = kernel.source.digest
        if isinstance(result, KernelError):
            compiled.notes.append(f"{_describe(kernel, job)} is left out:\n{result.message}")
        elif isinstance(result, CpuObjects):
            compiled.cpu_code[digest] = result
            if result.report:
                compiled.notes.append(f"{_describe(kernel, job)}:\n{result.report}")
        else:
            compiled.images.setdefault(digest, []).extend(result)
    return compiled


def _jobs(manifest: Manifest) -> Iterator[tuple[ManifestKernel, Job[Any]]]:
    toolchain = cpu.Toolchain(manifest.compiler)
    for kernel in manifest.kernels:
        if kernel.device == "cpu":
            yield kernel, CpuObjectsJob(kernel.source, toolchain, kernel.optional)
        else:
            for target in kernel.targets:
                yield kernel, CudaJob(kernel.source, target, kernel.optional or target.optional)


def _describe(kernel: ManifestKernel, job: Job[Any]) -> str:
    point = f" ({kernel.point})" if kernel.point else ""
    return f"{label_of(kernel.source)} for {job.target}: {kernel.variant}{point}"
