"""What `x.dtype` is in a traced function: one object for torch's dtype, Triton's and ours."""

from __future__ import annotations

import functools
import sys
from types import FrameType
from typing import Any

from ninetoothed._dtypes import DATA_TYPES, DataType, find_data_type
from ninetoothed._functions import call_sites
from ninetoothed._functions.trace import refuse
from ninetoothed._targets.triton.front_end import preload

BY_NAME = {each.name: each for each in DATA_TYPES}
_PYTHON_TYPES = {"float": "float64", "int": "int64", "bool": "bool"}


def data_type_of(value: object) -> DataType:
    name = _PYTHON_TYPES.get(value.__name__) if isinstance(value, type) else None
    if (found := find_data_type(name or value)) is None:
        refuse(f"the dtype {value!r} is not one of {', '.join(BY_NAME)}")
    return found


def dtype_for(data_type: DataType, frame: FrameType) -> Any:
    """A function that compares dtypes with `is` gets those of the library that it names."""
    for other in call_sites.compared_by_identity(frame):
        if type(other).__name__ == "dtype" and find_data_type(other):
            return _like(other, data_type)
    return _stand_ins()[data_type]


def in_triton(value: Any) -> Any:
    """Triton's own dtype in place of a stand-in. Other values pass through."""
    found = getattr(value, "data_type", None) if type(value).__name__ == "AnyDtype" else None
    return value if found is None else triton_dtype(found)


def triton_dtype(data_type: DataType) -> Any:
    import triton.language as tl

    return getattr(tl, data_type.triton_name)


def _like(other: object, data_type: DataType) -> Any:
    if type(other).__module__ == "torch":
        return getattr(sys.modules["torch"], data_type.name)
    return triton_dtype(data_type)


def _torch_of(frame: FrameType) -> Any:
    """torch, if the frame's module has imported it."""
    return frame.f_globals.get("torch")


@functools.cache
def _stand_ins() -> dict[DataType, Any]:
    preload()
    import triton.language as tl

    class AnyDtype(tl.dtype):  # type: ignore[misc]
        def __init__(self, data_type: DataType) -> None:
            super().__init__(triton_dtype(data_type).name)
            self.data_type, self.itemsize = data_type, data_type.size
            self.is_floating_point, self.is_complex = data_type.is_float, False
            self.is_signed = data_type.is_float or data_type.name.startswith("int")

        def __eq__(self, other: object) -> bool:
            other = other.value if isinstance(other, tl.constexpr) else other
            return find_data_type(other) == self.data_type

        @property  # type: ignore[misc]
        def __class__(self) -> Any:
            """Makes `isinstance(dtype, torch.dtype)` true, where torch is in use."""
            torch = _torch_of(sys._getframe(1))
            return torch.dtype if torch else type(self)

        def __str__(self) -> str:
            return f"torch.{self.data_type.name}" if _torch_of(sys._getframe(1)) else str(self.name)

        def __ne__(self, other: object) -> bool:
            return not self == other

        def __hash__(self) -> int:
            """That of the library whose dtypes are the keys of a table nearby."""
            for table in call_sites.tables_in_reach(sys._getframe(1)):
                for key in table:
                    is_dtype = isinstance(key, str) or type(key).__name__ == "dtype"
                    if is_dtype and key == self:
                        return hash(key)
            if torch := _torch_of(sys._getframe(1)):
                return hash(getattr(torch, self.data_type.name))
            return hash(self.data_type.short_name)

    return {each: AnyDtype(each) for each in DATA_TYPES}


def promoted(left: DataType, right: DataType) -> DataType:
    """As `torch.promote_types`."""
    if left == right or right.name == "bool":
        return left
    if left.name == "bool":
        return right
    if left.is_float != right.is_float:
        return left if left.is_float else right
    if left.is_float:
        return (
            max(left, right, key=lambda x: x.size)
            if left.size != right.size
            else BY_NAME["float32"]
        )
    if left.name[0] == right.name[0]:
        return max(left, right, key=lambda x: x.size)
    signed, unsigned = sorted((left, right), key=lambda x: x.name)
    return BY_NAME[f"int{8 * min(max(signed.size, 2 * unsigned.size), 8)}"]
