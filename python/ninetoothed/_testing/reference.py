"""Calling the user's reference, and comparing outputs with what it returns."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ninetoothed._dtypes import DataType
from ninetoothed._elements import Array, decode
from ninetoothed._errors import UserError
from ninetoothed._package.user_code import blamed_on_user, origin_of_function
from ninetoothed._testing.declaration import Declaration, tolerance_for
from ninetoothed._testing.subject import Subject

# From the finest: a few roundings of the narrow types, and the sums of the wide ones.
_RTOL = {
    "float64": 1e-6,
    "float32": 1e-4,
    "float16": 4e-3,
    "bfloat16": 3e-2,
    "float8_e4m3fn": 0.125,
    "float8_e5m2": 0.25,
}
_ENOUGH_FOR_A_SCALE = 16


class Reference:
    """The reference at one grid point."""

    def __init__(self, function: Callable[..., Any], subject: Subject) -> None:
        self._function = function
        self._subject = subject
        self.declaration = Declaration.of(function)
        self.origin = origin_of_function(function)
        self.outputs = [each for each in subject.parameters if each.written]
        self._settings: dict[str, Any] = {}
        self._keywords: dict[str, str] = {}
        self.taken = self._match_parameters()
        """The operator's parameters that it is given."""

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        """The expected value of each output."""
        ordered = [inputs[name] for name in self.taken if name not in self._keywords]
        named = {keyword: inputs[name] for name, keyword in self._keywords.items()}
        with blamed_on_user(self.origin), np.errstate(all="ignore"):
            result = self._function(*ordered, **named, **self._settings)
        names = [output.name for output in self.outputs]
        results = result if isinstance(result, tuple) else (result,)
        if len(results) != len(names) or any(each is None for each in results):
            raise UserError(
                f"The reference must return the expected ({', '.join(names)}), as arrays.",
                self.origin,
            )
        return dict(zip(names, map(np.asarray, results), strict=True))

    def difference(self, name: str, stored: Array, expected: Array, dtype: DataType) -> str | None:
        """How an output is wrong, if it is."""
        with np.errstate(all="ignore"):
            rtol, atol = self._tolerances(expected, dtype)
            if dtype.is_float:
                actual = decode(stored, dtype).astype(np.float64)
                # What the dtype cannot hold rounds to infinity or to zero.
                rounded = expected.astype(dtype.name if hasattr(np, dtype.name) else np.float32)
            else:
                actual, rounded = stored, expected.astype(dtype.name)
            right = np.asarray(actual == rounded)
            if rtol or atol or dtype.is_float:
                right |= np.isclose(actual, expected, rtol, atol, equal_nan=True)
        if right.all():
            return None
        index = tuple(map(int, np.argwhere(~right)[0]))
        found, wanted = (_show(each.item(index)) for each in (actual, expected))
        return (
            f"{name}{list(index)} is {found}, and the reference gives {wanted}. "
            f"{np.count_nonzero(~right)} of {right.size} elements are wrong, "
            f"at rtol={rtol:.3g} and atol={atol:.3g}."
        )

    def _tolerances(self, expected: Array, dtype: DataType) -> tuple[float, float]:
        rtol = tolerance_for(self.declaration.rtol, dtype)
        atol = tolerance_for(self.declaration.atol, dtype)
        if not dtype.is_float:
            return rtol or 0, atol or 0
        if rtol is None:
            arrays = (x for x in self._subject.parameters if x.kind == "array")
            rtol = max(_RTOL.get(array.dtype.name, 0) for array in arrays if array.dtype)
        if atol is None:
            # Where terms cancel, the error goes with the size of the terms, not of their sum.
            sizes = np.abs(expected[np.isfinite(expected)].astype(np.float64))
            typical = float(np.median(sizes[sizes > 0])) if sizes.any() else 0
            atol = rtol * (typical if sizes.size >= _ENOUGH_FOR_A_SCALE else max(typical, 1))
        return rtol, atol

    def _match_parameters(self) -> list[str]:
        """By name if the reference uses the operator's names, and otherwise in order."""
        given = [each for each in self._subject.parameters if each.kind != "constant"]
        inputs = [each.name for each in given if each.read or not each.written]
        try:
            parameters = list(inspect.signature(self._function).parameters.values())
        except ValueError:  # Such as NumPy's own functions.
            return inputs
        names = {each.name for each in given}
        wanted = []
        for parameter in parameters:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
                return inputs
            if parameter.name in self._subject.values and parameter.name not in names:
                self._settings[parameter.name] = self._subject.values[parameter.name]
            elif parameter.kind is not parameter.VAR_KEYWORD:
                wanted.append(parameter)
        needed = [each.name for each in wanted if each.default is each.empty]
        if names.issuperset(needed):
            self._keywords = {each.name: each.name for each in wanted if each.name in names}
        elif len(needed) <= len(inputs) <= len(wanted):
            self._keywords = {name: each.name for name, each in zip(inputs, wanted, strict=False)}
        else:
            raise UserError(
                f"The reference takes ({', '.join(needed)}), but the operator's inputs are "
                f"({', '.join(inputs)}). Besides those, it may name parameters of the grid.",
                self.origin,
            )
        return list(self._keywords)


def _show(number: float) -> str:
    """An integer in full, since two that differ may agree in their first digits."""
    return f"{number:d}" if isinstance(number, int) else f"{number:.9g}"
