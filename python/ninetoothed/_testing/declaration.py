"""What `ninetoothed.testing.cases` says about a reference."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ninetoothed._dtypes import DataType, find_data_type
from ninetoothed._errors import UserError

Tolerance = float | Mapping[Any, float] | None

_ATTRIBUTE = "_ninetoothed_cases"


@dataclass(frozen=True)
class Declaration:
    inputs: Callable[..., Mapping[str, Any] | None] | None = None
    rtol: Tolerance = None
    atol: Tolerance = None

    def __post_init__(self) -> None:
        if self.inputs is not None and not callable(self.inputs):
            raise TypeError('`inputs` is a function of sizes, such as `lambda n: {"x": (n,)}`')
        for tolerance in (self.rtol, self.atol):
            by_dtype = tolerance if isinstance(tolerance, Mapping) else {"fp32": tolerance or 0}
            for dtype, amount in by_dtype.items():
                if find_data_type(dtype) is None:
                    raise ValueError(f"a tolerance is given for {dtype!r}, which is not a dtype")
                if not (isinstance(amount, numbers.Real) and float(amount) >= 0):
                    raise ValueError(f"a tolerance is a number from 0 up, not {amount!r}")

    def attach(self, reference: Any) -> Any:
        """A wrapper, since the function may be NumPy's, or another operator's reference too."""

        @functools.wraps(reference)
        def declared(*arguments: Any, **keywords: Any) -> Any:
            return reference(*arguments, **keywords)

        setattr(declared, _ATTRIBUTE, self)
        return declared

    @staticmethod
    def of(reference: object) -> Declaration:
        # A bare `@cases` takes the reference for `inputs`, and leaves `attach` in its place.
        if isinstance(getattr(reference, "__self__", None), Declaration):
            raise UserError("`@cases` needs parentheses, as in `@cases(rtol=1e-2)`.")
        return getattr(reference, _ATTRIBUTE, Declaration())


def tolerance_for(tolerance: Tolerance, dtype: DataType) -> float | None:
    if not isinstance(tolerance, Mapping):
        return tolerance
    return next((x for key, x in tolerance.items() if find_data_type(key) == dtype), None)
