"""The sections of a 64-bit, little-endian ELF file, such as a cubin or an object file."""

from __future__ import annotations

import struct
from typing import NamedTuple

_HEADER = struct.Struct("<40xQ10xHHH")
_SECTION = struct.Struct("<IIQ8xQQ")
_ALLOCATED = 2


class Section(NamedTuple):
    name: str
    size: int
    is_loaded: bool
    content: bytes


def sections_of(binary: bytes) -> list[Section]:
    """Empty for any other kind of file."""
    if not binary.startswith(b"\x7fELF\x02\x01"):
        return []
    start, step, count, names = _HEADER.unpack_from(binary)
    headers = [_SECTION.unpack_from(binary, start + index * step) for index in range(count)]
    sections = []
    for name, _, flags, offset, size in headers:
        name += headers[names][3]
        text = binary[name : binary.index(b"\0", name)].decode("latin-1")
        sections.append(
            Section(text, size, bool(flags & _ALLOCATED), binary[offset : offset + size])
        )
    return sections
