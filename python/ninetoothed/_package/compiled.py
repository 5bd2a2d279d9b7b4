"""All of an operator's kernels, compiled."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ninetoothed._compile.cache import Cache
from ninetoothed._compile.compile import run_jobs
from ninetoothed._compile.jobs import CpuObjects, CpuObjectsJob, CudaJob, Job, label_of
from ninetoothed._compile.progress import ProgressLine
from ninetoothed._errors import KernelError
from ninetoothed._package.grid import with_point
from ninetoothed._package.manifest import Manifest, ManifestKernel
from ninetoothed._package.record import variant_rows
from ninetoothed._package.resources import with_resources
from ninetoothed._package.tables import KernelCode, source_text
from ninetoothed._targets import cpu, cuda
from ninetoothed._targets.cuda.architectures import SHARED_MEMORY, runs_on
from ninetoothed._targets.cuda.limits import gpus_too_small_for
from ninetoothed._targets.image import Image


@dataclass(frozen=True)
class TooLarge:
    kernel: ManifestKernel
    architecture: int
    reason: str


@dataclass
class CompiledOperator:
    manifest: Manifest
    images: dict[str, list[Image]] = field(default_factory=dict)
    """By the digest of the kernel, as is the next."""
    cpu_code: dict[str, CpuObjects] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What was left out or took a slow path, and why."""
    too_large: list[TooLarge] = field(default_factory=list)
    """What had to be left out, though it is not optional."""

    def source_text(self) -> str:
        """`<op>.c`, which refers to the symbols of `cpu_objects`."""
        compiled: dict[tuple[str, str], KernelCode] = {}
        compiled |= {("cuda", digest): images for digest, images in self.images.items()}
        compiled |= {("cpu", digest): code.symbols for digest, code in self.cpu_code.items()}
        record = with_resources(self.manifest.record, self.images, self.cpu_code)
        # The launcher quotes these to a call that is left with no variant.
        for each in sorted(self.too_large, key=lambda each: each.architecture):
            for row in record["kernels"]:
                if (row["device"], row["digest"]) == ("cuda", each.kernel.source.digest):
                    reason = {"architecture": each.architecture, "reason": each.reason}
                    row.setdefault("too_large", []).append(reason)
        return source_text(record, compiled)

    def cpu_objects(self) -> list[bytes]:
        return [each for code in self.cpu_code.values() for each in code.objects]


def compile_operator(
    manifest: Manifest,
    cache: Cache | None = None,
    progress: ProgressLine | None = None,
    *,
    may_be_too_large: bool = False,
) -> CompiledOperator:
    """With `may_be_too_large`, a kernel that a GPU has no room for is left out, and no error."""
    # Required kernels go first, so that a mistake shows at once; then the CPU's, which are slowest.
    work = sorted(_jobs(manifest), key=lambda pair: (pair[1].optional, pair[0].device != "cpu"))
    jobs = [job for _, job in work]

    def report(done: int, total: int, position: int) -> None:
        if progress is not None:
            kernel, job = work[position]
            progress.show(done, total, _describe(kernel, job.target))

    def explain(position: int, message: str) -> str:
        kernel, job = work[position]
        note = f"(compiling the variant {kernel.variant!r} for {job.target})"
        return with_point(kernel.point, f"{message}\n{note}")

    results = run_jobs(
        jobs,
        cache,
        progress=report,
        explain=explain,
        isolate=True,
        may_be_too_large=may_be_too_large,
    )
    compiled = CompiledOperator(manifest)
    for (kernel, job), result in zip(work, results, strict=True):
        digest = kernel.source.digest
        if isinstance(result, KernelError):
            compiled.notes.append(f"{_describe(kernel, job.target)} is left out:\n{result.message}")
            if isinstance(job, CudaJob) and not job.optional:
                architecture = job.target.architecture
                compiled.too_large.append(TooLarge(kernel, architecture, result.message))
        elif isinstance(result, CpuObjects):
            compiled.cpu_code[digest] = result
            if result.report:
                compiled.notes.append(f"{_describe(kernel, job.target)}:\n{result.report}")
        else:
            compiled.images.setdefault(digest, []).extend(result)
    compiled.notes += _notes_on_small_gpus(manifest, compiled.images)
    return compiled


def _notes_on_small_gpus(
    manifest: Manifest, images: Mapping[str, Sequence[Image]]
) -> Iterator[str]:
    """Code for one architecture also serves later ones, some of which have less shared memory."""
    record = manifest.record
    # A tuned winner is only ever chosen on the architecture that it won on.
    untuned = {
        record["kernels"][variant["kernel"]]["digest"]
        for variant in variant_rows(record)
        if not variant.get("candidate")
    }
    for kernel in manifest.kernels:
        if kernel.device != "cuda" or kernel.source.digest not in untuned:
            continue
        built = images.get(kernel.source.digest, ())
        if gpus := gpus_too_small_for(built):
            need = min(each.shared_memory for each in built if runs_on(each, gpus[-1]))
            small = ", ".join(f"sm_{gpu}" for gpu in gpus)
            yield (
                f"{_describe(kernel, small)} does not fit:\n"
                f"It was compiled for another GPU, and needs {need} bytes of shared memory where "
                f"sm_{gpus[-1]} has {SHARED_MEMORY[gpus[-1]]}. A call there takes a slower "
                "variant, or fails if none fits. List those architectures too, or use smaller "
                "tiles."
            )


def _jobs(manifest: Manifest) -> Iterator[tuple[ManifestKernel, Job[Any]]]:
    toolchain = cpu.Toolchain(manifest.compiler)
    for kernel in manifest.kernels:
        if kernel.device == "cpu":
            settings = kernel.optional, manifest.cpu_level, kernel.variant == "huge"
            yield kernel, CpuObjectsJob(kernel.source, toolchain, *settings)
        else:
            sharing = cuda.sharing_targets(kernel.source, kernel.targets)
            for target in kernel.targets:
                optional = kernel.optional or target.optional
                yield kernel, CudaJob(kernel.source, target, optional, target in sharing)


def _describe(kernel: ManifestKernel, target: object) -> str:
    point = f" ({kernel.point})" if kernel.point else ""
    return f"{label_of(kernel.source)} for {target}: {kernel.variant}{point}"
