"""What a cubin asks of the GPU, as `cuobjdump --dump-resource-usage` has it."""

from __future__ import annotations

import struct

from ninetoothed._targets.elf import sections_of

# `.nv.info` is a list of attributes. One of this form has a length; the others, only a value.
_ATTRIBUTE = struct.Struct("<BBH")
_SIZED_FORM = 4
_REGISTER_COUNT, _STACK_SIZE = 0x2F, 0x12
# Both of those hold a function's symbol and a number.
_NUMBER = struct.Struct("<4xI")
# From sm_90 a cubin counts the driver's own share, which the limits for a block leave out.
_RESERVED_SHARED_MEMORY = 1024


def registers_and_spills(cubin: bytes) -> tuple[int | None, int | None]:
    """Spills are the bytes of stack, which a kernel has only for what its registers cannot hold."""
    numbers: dict[int, int] = {}
    info = b"".join(each.content for each in sections_of(cubin) if each.name == ".nv.info")
    position = 0
    while position + _ATTRIBUTE.size <= len(info):
        form, attribute, length = _ATTRIBUTE.unpack_from(info, position)
        position += _ATTRIBUTE.size
        if form == _SIZED_FORM:
            if attribute in (_REGISTER_COUNT, _STACK_SIZE) and length == _NUMBER.size:
                (number,) = _NUMBER.unpack_from(info, position)
                numbers[attribute] = max(number, numbers.get(attribute, 0))
            position += length
    return numbers.get(_REGISTER_COUNT), numbers.get(_STACK_SIZE)


def static_shared_memory(cubin: bytes, entry: str, architecture: int) -> int:
    """The bytes that the code declares, as inline assembly may. Triton's own are all dynamic."""
    size = sum(each.size for each in sections_of(cubin) if each.name == f".nv.shared.{entry}")
    return max(0, size - _RESERVED_SHARED_MEMORY) if architecture >= 90 else size
