"""An array's shape and its address, as a traced function sees them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

from ninetoothed._functions.sizes import expression_of, integer, is_integer
from ninetoothed._functions.strides import Sizes
from ninetoothed._functions.trace import current, refuse
from ninetoothed._functions.views import FIRST_SCRATCH, Place
from ninetoothed._launch.steps import SameAddress
from ninetoothed._symbolic.expression import equal, multiply, variable


class Shape(tuple[Any, ...]):
    """As `torch.Size`."""

    def numel(self) -> Any:
        return integer(multiply(*map(expression_of, self)))

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        return Shape(item) if isinstance(key, slice) else item


def sizes_of(sizes: Sequence[Any]) -> Sizes:
    """From `f(2, 3)` or `f((2, 3))`."""
    if len(sizes) == 1 and isinstance(sizes[0], Sequence):
        sizes = sizes[0]
    if not all(map(is_integer, sizes)):
        refuse(f"a shape is made of integers and sizes, and {tuple(sizes)!r} is not")
    return tuple(map(expression_of, sizes))


class Pointer:
    """`x.data_ptr()`, which wrappers compare to see whether they were given one array twice."""

    def __init__(self, place: Place) -> None:
        self._place = place

    def __eq__(self, other: object) -> Any:
        if not isinstance(other, Pointer):
            self._refuse()
        a, b = self._place, other._place
        if a.base == b.base:
            return integer(equal(a.offset, b.offset), True)
        scratch = [
            current().scratch[x.base - FIRST_SCRATCH] for x in (a, b) if x.base >= FIRST_SCRATCH
        ]
        if any(each.substitute for each in scratch) or not (scratch or a.offset == b.offset):
            self._refuse()
        return not scratch and integer(variable(SameAddress(a.base, b.base), 0, 1), True)

    def _refuse(self, *_: object) -> NoReturn:
        refuse(
            "an address is not known while building, and only those of two parameters can be "
            "compared. A kernel is given the array itself, and has its own variants for alignment."
        )

    __mod__ = __and__ = __add__ = __sub__ = __lt__ = __gt__ = __le__ = __ge__ = _refuse
    __index__ = __int__ = __bool__ = __hash__ = _refuse
