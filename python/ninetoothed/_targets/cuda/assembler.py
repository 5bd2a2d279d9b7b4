"""Tells a bad moment of the machine from a fault in a kernel, which alone may be remembered."""

from __future__ import annotations

import re
import struct

from ninetoothed._errors import KernelError, UserError

_ELF_HEADER = struct.Struct("<32xQQ6xHHHH")
# How `ptxas` turns down the code itself. It signs with its file name, such as `ptxas-blackwell`.
_REFUSAL = re.compile(
    r"^ptxas\S* .*(\berror +:|Insufficient registers|allocation failed with)", re.M
)
_ASSEMBLER_FAILED = "`ptxas` did not finish. Check that memory and the temporary folder have room."


def check_assembler_finished(error: KernelError) -> None:
    if "`ptxas`" in error.message and not _REFUSAL.search(error.message):
        raise UserError(f"{_ASSEMBLER_FAILED}\n{error.message}") from None


def check_is_whole(cubin: bytes) -> None:
    if not _is_whole(cubin):
        raise UserError(_ASSEMBLER_FAILED)


def _is_whole(cubin: bytes) -> bool:
    """An ELF file ends with its tables of headers."""
    if len(cubin) < _ELF_HEADER.size:
        return False
    programs, sections, *sizes = _ELF_HEADER.unpack_from(cubin)
    return bool(len(cubin) >= max(programs + sizes[0] * sizes[1], sections + sizes[2] * sizes[3]))
