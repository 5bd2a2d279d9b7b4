"""The small IR that every stage of the CPU back end reads and writes.

It is in SSA form, with structured control flow. A kernel starts as operations on whole blocks,
is lowered to nests of scalar operations, and ends as loops over vectors. Three choices keep it
small: an address is an `i64`, a float of under 32 bits is an integer that holds its bits, and no
shape has an axis of size 1.
"""

from ninetoothed._targets.cpu.ir.builder import Builder, Cloner
from ninetoothed._targets.cpu.ir.elementwise import ELEMENTWISE
from ninetoothed._targets.cpu.ir.nodes import (
    FALSE,
    LANES,
    SIZES,
    TRUE,
    Block,
    Operation,
    Type,
    Value,
    constant,
)
from ninetoothed._targets.cpu.ir.verifier import VerificationError, verify

__all__ = [
    "ELEMENTWISE",
    "FALSE",
    "LANES",
    "SIZES",
    "TRUE",
    "Block",
    "Builder",
    "Cloner",
    "Operation",
    "Type",
    "Value",
    "VerificationError",
    "constant",
    "verify",
]
