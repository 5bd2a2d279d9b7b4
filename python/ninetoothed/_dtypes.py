"""The element types, and their spellings in Python, Triton and C."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class DataType:
    name: str
    """As NumPy and torch spell it."""
    short_name: str
    """As Triton's signatures spell it. This string is the dtype of the language."""
    triton_name: str
    """The attribute of `triton.language`."""
    code: int
    """Its `NineToothedDataType`."""
    size: int
    """In bytes."""

    @property
    def is_float(self) -> bool:
        return "float" in self.name


DATA_TYPES = (
    DataType("int8", "i8", "int8", 0, 1),
    DataType("int16", "i16", "int16", 1, 2),
    DataType("int32", "i32", "int32", 2, 4),
    DataType("int64", "i64", "int64", 3, 8),
    DataType("uint8", "u8", "uint8", 4, 1),
    DataType("uint16", "u16", "uint16", 5, 2),
    DataType("uint32", "u32", "uint32", 6, 4),
    DataType("uint64", "u64", "uint64", 7, 8),
    DataType("float16", "fp16", "float16", 8, 2),
    DataType("bfloat16", "bf16", "bfloat16", 9, 2),
    DataType("float32", "fp32", "float32", 10, 4),
    DataType("float64", "fp64", "float64", 11, 8),
    DataType("bool", "i1", "int1", 12, 1),
    DataType("float8_e5m2", "fp8e5", "float8e5", 13, 1),
    DataType("float8_e4m3fn", "fp8e4nv", "float8e4nv", 14, 1),
)

_BY_SPELLING = {
    spelling: data_type
    for data_type in DATA_TYPES
    for spelling in (data_type.name, data_type.short_name, data_type.triton_name)
} | {"float8_e4m3": DATA_TYPES[14]}


def unsigned(size: int) -> DataType:
    """The unsigned integer of so many bytes."""
    return _BY_SPELLING[f"uint{8 * size}"]


def find_data_type(value: object) -> DataType | None:
    """Recognise a dtype of ours, NumPy, torch or Triton, or its name in any case."""
    if isinstance(value, DataType):
        return value
    text = value.__name__ if isinstance(value, type) else str(value)
    library, _, name = text.strip().lower().rpartition(".")
    if library not in ("", "torch", "numpy", "np", "ninetoothed", "tl", "ntl"):
        return None
    return _BY_SPELLING.get(name)
