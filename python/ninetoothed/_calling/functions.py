"""An operator function that is traced for each device and dtypes that it is called with."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ninetoothed import _native
from ninetoothed._calling import arguments, operators
from ninetoothed._calling.devices import describe_array, gpu_properties
from ninetoothed._functions import arrays, results
from ninetoothed._functions.operator_function import OperatorFunction
from ninetoothed._functions.paths import specialize_function
from ninetoothed._functions.trace import refuse, running
from ninetoothed._launch.launch import Device
from ninetoothed._layout.tensor import Tensor


class JustInTimeFunction:
    """Call it with the function's arguments, less constexprs, and an array for each result."""

    def __init__(
        self, operator: OperatorFunction, name: str | None, options: Mapping[str, Any]
    ) -> None:
        self.__name__ = name or getattr(operator.function, "__name__", "function")
        self._operator, self._options = operator, options
        self._passed = {x: y for x, y in operator.tensors.items() if not y.constexpr}
        self._dispatchers: dict[int, _Dispatcher] = {}

    def __repr__(self) -> str:
        return f"<operator function {self.__name__}({', '.join(self._passed)}, *results)>"

    def __call__(self, /, *positional: Any, **keywords: Any) -> None:
        # How many results there are is only known by tracing, which needs the arguments.
        count = len(positional) + len(keywords)
        if count not in self._dispatchers:
            taken = list(self._operator.tensors)
            outputs = results.result_names(count - len(self._passed), taken)
            self._dispatchers[count] = _Dispatcher(self, outputs)
        self._dispatchers[count](*positional, **keywords)


class _Dispatcher(_native.Dispatcher):
    def __init__(self, owner: JustInTimeFunction, outputs: list[str]) -> None:
        self._owner, self._names = owner, [*owner._passed, *outputs]
        self._scalars = {name for name, tensor in owner._passed.items() if not tensor.ndim}
        roles: list[Any] = [
            (x, "scalar" if x in self._scalars else "array", ()) for x in self._names
        ]
        super().__init__(owner.__name__, roles, key_layouts=False)

    def _normalize(self, /, *positional: Any, **keywords: Any) -> list[Any] | None:
        rest = self._names[len(positional) :]
        if sorted(keywords) != sorted(rest):
            raise TypeError(
                f"{self._owner.__name__} takes ({', '.join(self._owner._passed)}), and then an "
                "array for each result"
            )
        values = dict(zip(self._names, positional, strict=False)) | {x: keywords[x] for x in rest}
        if running.get() is not None:
            self._inline(values)
            return None
        return [
            value.item() if name in self._scalars and hasattr(value, "item") else value
            for name, value in values.items()
        ]

    def _inline(self, values: dict[str, Any]) -> None:
        """Another operator function is calling this one."""
        operator = self._owner._operator
        returned = operator.function(*(values.pop(x, y.value) for x, y in operator.tensors.items()))
        places = list(results.returned_places(returned))
        if len(places) != len(values):
            refuse(self._wrong_count(len(places)))
        for place, output in zip(places, values.values(), strict=True):
            output.copy_(arrays.wrap(place))

    def _specialize(self, *given: Any) -> _native.Operator:
        owner, values = self._owner, dict(zip(self._names, given, strict=True))
        described = {x: describe_array(y, x) for x, y in values.items() if x not in self._scalars}
        gpus = [each.device_index for each in described.values() if each.device == "cuda"]
        device: Device = "cuda" if gpus else "cpu"

        def typed(name: str, tensor: Tensor) -> Tensor:
            if tensor.dtype is None and not tensor.constexpr:
                tensor = copy.deepcopy(tensor)
                found = (
                    described[name].dtype if tensor.ndim else arguments.scalar_type(values[name])
                )
                tensor.dtype = found.short_name
            return tensor

        tensors = {name: typed(name, tensor) for name, tensor in owner._operator.tensors.items()}
        architectures = [gpu_properties(index).architecture for index in gpus[:1]]
        specialization = specialize_function(
            replace(owner._operator, tensors=tensors), [device], architectures, owner._options
        )
        owner._operator.require_effect(specialization)
        count = sum(parameter.returned for parameter in specialization.parameters)
        if len(owner._passed) + count != len(given):
            raise TypeError(self._wrong_count(count))
        return operators.just_in_time(owner.__name__, specialization, takes_constants=False)

    def _wrong_count(self, count: int) -> str:
        names = [
            *self._owner._passed,
            *results.result_names(count, list(self._owner._operator.tensors)),
        ]
        return (
            f"{self._owner.__name__} takes ({', '.join(names)}), with an array for each result, "
            f"but was given {len(self._names)} arguments"
        )
