"""One call of the operator, and what is wrong with its outcome."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ninetoothed import _elements as elements
from ninetoothed._elements import Array
from ninetoothed._errors import UserError
from ninetoothed._launch.launch import Parameter
from ninetoothed._testing.placement import LAYOUTS, POISON, PlacedArray
from ninetoothed._testing.reference import Reference
from ninetoothed._testing.subject import Entry, Subject

TRIED_LAYOUTS = (*LAYOUTS, "mixed")

_MIXTURE = (*LAYOUTS, "contiguous", "contiguous")
# Two values of `NineToothedResult`.
_BAD_SHAPE, _BAD_STRIDES = 11, 12


class Unsuitable(UserError):
    """The reference or the operator does not take inputs of these shapes."""


class Problem:
    """Values for the inputs, and the outputs that the reference gives for them."""

    def __init__(
        self, subject: Subject, reference: Reference, given: Mapping[str, Any], rng: Any
    ) -> None:
        self._subject, self._reference = subject, reference
        self._stored: dict[str, Array] = {}
        self._scalars: dict[str, Any] = {}
        inputs: dict[str, Any] = {}
        for parameter in subject.parameters:
            name, dtype = parameter.name, parameter.dtype
            if dtype is None:
                continue
            if parameter.kind == "scalar":
                value = given[name] if name in given else elements.random_scalar(dtype, rng)
                self._stored[name] = elements.encode(value, dtype)
                self._scalars[name] = elements.decode(self._stored[name], dtype).item()
                inputs[name] = self._scalars[name]
            elif name in given:
                self._stored[name] = self._fill(parameter, given[name], rng)
                inputs[name] = elements.decode(self._stored[name], dtype)
            elif name in reference.taken or not parameter.written:
                raise UserError(f"`cases` gives no shape for {name}.", reference.origin)
        try:
            self._expected = reference(inputs)
        except UserError as error:
            raise Unsuitable(f"With {self._shapes()}:\n{error.message}", error.origin) from None
        for output in reference.outputs:
            self._prepare(output, self._expected[output.name])

    def solve(self, entry: Entry, layout: str, announce: Callable[[str], None]) -> str | None:
        """What went wrong, with the case. Raises `Unsuitable` if the shapes are refused."""
        parameters = [each for each in self._subject.parameters if each.name in self._stored]
        arrays, lines = {}, []
        rng = np.random.default_rng([each.size for each in self._stored.values()])
        for parameter in parameters:
            name, values = parameter.name, self._stored[parameter.name]
            chosen = str(rng.choice(_MIXTURE)) if layout == "mixed" else layout
            array = arrays[name] = PlacedArray(values, chosen, parameter.written)
            assert parameter.dtype is not None
            if parameter.kind == "scalar":
                lines.append(f"  {name} = {self._scalars[name]}")
            else:
                sizes = f"shape {array.shape}, strides {array.strides}"
                lines.append(f"  {name}: {parameter.dtype.name}, {sizes}, {chosen}")
        case = "\n".join(lines)
        announce(case)

        result, message = entry(self._subject, arrays, self._scalars)
        if result == _BAD_SHAPE:
            raise Unsuitable(f"The operator refuses the call: {message}")
        # A plain Triton kernel takes only the strides that it has parameters for.
        if result == _BAD_STRIDES and layout != "contiguous":
            return None
        faults = [f"The call fails: {message}"] if result else self._faults(parameters, arrays)
        return "\n".join([case, *faults]) if faults else None

    def _faults(self, parameters: list[Parameter], arrays: Mapping[str, PlacedArray]) -> list[str]:
        faults = []
        for parameter in parameters:
            name, array = parameter.name, arrays[parameter.name]
            if (strays := array.stray_writes()).size:
                where = f"outside {name}" if parameter.written else f"to or around the input {name}"
                faults.append(
                    f"The kernel writes {where}, at {strays.size} offsets from {strays[0]} to "
                    f"{strays[-1]}, counted in elements."
                )
            if parameter.written and parameter.dtype:
                outcome = array.elements, self._expected[name], parameter.dtype
                if difference := self._reference.difference(name, *outcome):
                    faults.append(difference)
        return faults

    def _fill(self, parameter: Parameter, given: Any, rng: Any) -> Array:
        assert parameter.dtype is not None
        is_shape = isinstance(given, tuple) and all(isinstance(x, numbers.Integral) for x in given)
        rank = len(given) if is_shape else np.ndim(given)
        if not self._takes_rank(parameter, rank) or (is_shape and min(given, default=0) < 0):
            raise UserError(
                f"`cases` gives {given!r:.100} for {parameter.name}, which needs a shape, as a "
                f"tuple, or a NumPy array, of rank {len(parameter.shape)}.",
                self._reference.origin,
            )
        if is_shape and parameter.written and parameter.name not in self._reference.taken:
            return _poisoned(given, parameter)
        values = elements.random_values(given, parameter.dtype, rng) if is_shape else given
        return elements.encode(values, parameter.dtype)

    def _prepare(self, output: Parameter, expected: Array) -> None:
        if output.name not in self._stored and self._takes_rank(output, expected.ndim):
            self._stored[output.name] = _poisoned(expected.shape, output)
        stored = self._stored.get(output.name)
        if stored is None or stored.shape != expected.shape:
            wanted = f"rank {len(output.shape)}" if stored is None else f"shape {stored.shape}"
            raise Unsuitable(
                f"With {self._shapes()}, the reference gives the shape {expected.shape} for "
                f"{output.name}, which has {wanted}.",
                self._reference.origin,
            )

    def _takes_rank(self, parameter: Parameter, rank: int) -> bool:
        return self._subject.broadcasts or rank == len(parameter.shape)

    def _shapes(self) -> str:
        arrays = (name for name in self._stored if name not in self._scalars)
        return ", ".join(f"{name} of shape {self._stored[name].shape}" for name in arrays)


def _poisoned(shape: tuple[int, ...], output: Parameter) -> Array:
    assert output.dtype is not None
    kind = elements.storage_type(output.dtype)
    return np.full(shape, np.full(kind.itemsize, POISON, np.uint8).view(kind)[0])
