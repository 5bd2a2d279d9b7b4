"""Notes in the launch record on each kernel's compiled code. Only `inspect` reads them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ninetoothed._compile.jobs import CpuObjects
from ninetoothed._package.record import Record
from ninetoothed._targets.cuda.resources import registers_and_spills
from ninetoothed._targets.elf import sections_of
from ninetoothed._targets.image import Image


def with_resources(
    record: Record, images: Mapping[str, Sequence[Image]], cpu_code: Mapping[str, CpuObjects]
) -> Record:
    """Both mappings are by digest."""

    def code_of(kernel: Record) -> list[Record]:
        if kernel["device"] == "cuda":
            ordered = sorted(
                images.get(kernel["digest"], ()), key=lambda x: (x.kind, x.architecture)
            )
            return list(map(_of_image, ordered))
        code = cpu_code.get(kernel["digest"])
        return list(map(_of_object, code.symbols, code.objects)) if code else []

    return record | {"kernels": [each | {"code": code_of(each)} for each in record["kernels"]]}


def _of_image(image: Image) -> Record:
    registers, spills = registers_and_spills(image.data)
    return {
        "target": f"{'sm' if image.kind == 'cubin' else 'compute'}_{image.architecture}",
        "bytes": len(image.data),
        "threads": image.threads,
        "registers": registers,
        "spills": spills,
        "shared_memory": image.shared_memory,
    }


def _of_object(level: str, content: bytes) -> Record:
    return {"target": level, "bytes": sum(x.size for x in sections_of(content) if x.is_loaded)}
