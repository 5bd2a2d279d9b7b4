"""An object file as a top-level `__asm__` statement, so that one C file can carry C++ kernels.

The statement only lays down the object's bytes and restates its relocations. No instruction is
assembled again, so it is the same code under any C compiler for that machine.
"""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ninetoothed._errors import UserError

# By ELF machine, the relocations of position-independent code.
_RELOCATIONS = {
    62: {
        1: "R_X86_64_64",
        2: "R_X86_64_PC32",
        4: "R_X86_64_PLT32",
        9: "R_X86_64_GOTPCREL",
        24: "R_X86_64_PC64",
        # The forms that a linker may relax, which older assemblers cannot name.
        41: "R_X86_64_GOTPCREL",
        42: "R_X86_64_GOTPCREL",
    },
    183: {
        257: "R_AARCH64_ABS64",
        260: "R_AARCH64_PREL64",
        261: "R_AARCH64_PREL32",
        275: "R_AARCH64_ADR_PREL_PG_HI21",
        277: "R_AARCH64_ADD_ABS_LO12_NC",
        278: "R_AARCH64_LDST8_ABS_LO12_NC",
        279: "R_AARCH64_TSTBR14",
        280: "R_AARCH64_CONDBR19",
        282: "R_AARCH64_JUMP26",
        283: "R_AARCH64_CALL26",
        284: "R_AARCH64_LDST16_ABS_LO12_NC",
        285: "R_AARCH64_LDST32_ABS_LO12_NC",
        286: "R_AARCH64_LDST64_ABS_LO12_NC",
        299: "R_AARCH64_LDST128_ABS_LO12_NC",
        311: "R_AARCH64_ADR_GOT_PAGE",
        312: "R_AARCH64_LD64_GOT_LO12_NC",
    },
}
_MACHINE_MACROS = {62: "__x86_64__", 183: "__aarch64__"}

_SYMBOLS, _RELOCATION_TABLE, _NOTE, _ZEROS = 2, 4, 7, 8
_WRITABLE, _LOADED, _EXECUTABLE = 1, 2, 4
_BYTES_PER_LINE = 1024


class _Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class _Symbol(NamedTuple):
    name: str
    section: int
    value: int


def inline_object(content: bytes, symbol: str) -> str:
    """C text that defines `symbol`, hidden, as the object does. All else in it stays private."""
    machine = struct.unpack_from("<H", content, 18)[0]
    if not content.startswith(b"\x7fELF\x02\x01") or machine not in _RELOCATIONS:
        raise UserError("Without CMake, CPU kernels can be built only for x86-64 and AArch64.")
    lines = "".join(f'"{line}\\n"\n' for line in _directives(content, machine, symbol))
    return (
        f"#ifndef {_MACHINE_MACROS[machine]}\n"
        "#error The CPU kernels in this file were compiled for another machine.\n#endif\n"
        f"__asm__(\n{lines});\n"
    )


def _directives(content: bytes, machine: int, exported: str) -> Iterator[str]:
    (table,) = struct.unpack_from("<Q", content, 40)
    count, names = struct.unpack_from("<HH", content, 60)
    headers = content[table : table + 64 * count]
    sections = [_Section(*fields) for fields in struct.iter_unpack("<IIQQQQIIQQ", headers)]

    def data_of(section: _Section) -> bytes:
        return content[section.offset : section.offset + section.size]

    def text_at(strings: int, offset: int) -> str:
        start = sections[strings].offset + offset
        return content[start : content.index(0, start)].decode()

    symbols = [
        _Symbol(text_at(section.link, name), index, value)
        for section in sections
        if section.type == _SYMBOLS
        for name, index, value in struct.iter_unpack("<I2xHQ8x", data_of(section))
    ]
    relocations: dict[int, list[tuple[int, int, int, int]]] = defaultdict(list)
    for section in sections:
        if section.type == _RELOCATION_TABLE:
            relocations[section.info] += struct.iter_unpack("<QIIq", data_of(section))

    def address_of(symbol: _Symbol, addend: int = 0) -> str:
        if not symbol.section:
            return f"{symbol.name}{addend:+}"
        return f"{exported}_{symbol.section}{symbol.value + addend:+}"

    # Clang's assembler drops a symbol that only a `.reloc` names.
    yield from (f".globl {each.name}" for each in symbols if each.name and not each.section)
    for index, section in enumerate(sections):
        # Nothing unwinds through a kernel.
        unwanted = section.type == _NOTE or text_at(names, section.name) == ".eh_frame"
        if unwanted or not section.flags & _LOADED:
            continue
        yield f".pushsection {_output_section(section)}"
        yield f".balign {section.alignment or 1}"
        yield f"{exported}_{index}:"
        yield from _bytes(bytes(section.size) if section.type == _ZEROS else data_of(section))
        for offset, kind, symbol, addend in relocations[index]:
            if kind not in _RELOCATIONS[machine]:
                raise UserError(
                    f"The C++ compiler made a relocation of type {kind}, which a C file cannot "
                    "carry. Set CXX to a compiler with no extra flags, or build with CMake."
                )
            target = address_of(symbols[symbol], addend)
            yield f".reloc {exported}_{index}+{offset}, {_RELOCATIONS[machine][kind]}, {target}"
        yield ".popsection"
    yield f".globl {exported}"
    yield f".hidden {exported}"
    yield f".set {exported}, {address_of(next(s for s in symbols if s.name == exported))}"


def _output_section(section: _Section) -> str:
    if section.flags & _EXECUTABLE:
        return ".text"
    return ".data" if section.flags & _WRITABLE else ".rodata"


def _bytes(data: bytes) -> Iterator[str]:
    whole = len(data) - len(data) % 8
    for start in range(0, whole, _BYTES_PER_LINE):
        words = struct.iter_unpack("<Q", data[start : min(start + _BYTES_PER_LINE, whole)])
        yield ".8byte " + ",".join(f"{word:#x}" for (word,) in words)
    if whole < len(data):
        yield ".byte " + ",".join(map(str, data[whole:]))
