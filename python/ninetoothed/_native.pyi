from collections.abc import Callable, Sequence
from typing import Any, Literal

def last_error() -> str: ...
def binary(op: int, a: Any, b: Any, out: Any, /) -> Any: ...
def is_array(value: object, /) -> bool: ...
def describe_array(
    value: object, name: str, /
) -> tuple[Literal["cpu", "cuda", "meta"], int, int, tuple[int, ...], tuple[int, ...]]:
    """The device, its index, the dtype's code, the shape, and the strides in elements."""

def gpu_properties(index: int, /) -> tuple[int, int, int]:
    """The architecture, the multiprocessors, and the most shared memory for one program."""

def preload(operator: Operator, stream: int, /) -> None: ...

# Data, entry, whether it is PTX, architecture, threads and shared memory.
_Image = tuple[bytes, str, bool, int, int, int, int]

class Operator:
    """`<op>_run`, on the current stream of the arrays' library.

    Each parameter is a name and a role. Arrays are "measured", "read" or "written"; scalars are
    "double", "int64", "uint64", "ignored" (passed, but compiled in) or "omitted" (not passed); a
    "key" follows for each open grid parameter. A key that is not an int goes through
    `self._encode_key(name, value)`, and a "float_key" always does.

    `code` is the address of a `NineToothedOperator`, or else a function. That is given a kernel's
    position in the record and the GPU's architecture when a call first needs the kernel. It
    returns the images, or the address of a `NineToothedCpuKernel`. With no images, the variant is
    passed over.
    """

    def __init__(
        self,
        name: str,
        parameters: list[tuple[str, str]],
        record: str,
        code: int | Callable[[int, int], int | Sequence[_Image]],
    ) -> None: ...
    def __call__(self, *args: object, **kwargs: object) -> None: ...

class Dispatcher:
    """Calls the operator that it remembers for the kinds of its arguments.

    Each parameter is a name, a role ("array", "scalar" or "constant") and the dimensions whose
    sizes are compiled in. The key holds those sizes; each array's device, dtype and rank; each
    scalar's kind (bool, int32, int64, uint64 or float); each constant's value; and with
    `key_layouts`, all sizes and strides.

    A subclass defines two methods. `_normalize(*args, **kwargs)` is given any call that is not
    understood or whose key is new, and returns one value for each parameter, or raises. If their
    key is new, `_specialize(*values)` returns its `Operator`, which takes the leading ones.
    """

    def __init__(
        self,
        name: str,
        parameters: list[tuple[str, str, tuple[int, ...]]],
        *,
        key_layouts: bool = False,
    ) -> None: ...
    def __call__(self, *args: object, **kwargs: object) -> None: ...
