"""What the passes say about the slow parts of a kernel."""

from collections.abc import Iterator
from dataclasses import dataclass

from ninetoothed._targets.cpu.ir import Block


@dataclass(frozen=True)
class Remark:
    """Something that is slower than it could be."""

    lines: tuple[int, ...]
    what: str
    why: str


def remarks_on_blocks(kernel: Block) -> Iterator[Remark]:
    """About the operations on whole blocks that have no vector form."""
    for operation in kernel.walk():
        name, lines = operation.name, operation.lines
        if name == "histogram":
            yield Remark(lines, "a histogram goes one element at a time", "two may share a bin")
        if name == "scan" and operation.attributes["axis"] == len(operation.operands[0].shape) - 1:
            why = "only scans along an earlier axis share a vector"
            yield Remark(lines, "a scan goes one element at a time", why)
