"""The step for a launch whose config and heuristics have been applied."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from ninetoothed._errors import KernelError, Origin
from ninetoothed._functions.conditions import variables_of
from ninetoothed._functions.plain.constexpr_uses import parameter_uses
from ninetoothed._functions.plain.entry import KernelCall
from ninetoothed._functions.plain.hopes import hopes_for, usual_ones
from ninetoothed._functions.plain.operands import Operand, Operands
from ninetoothed._functions.plain.options import USUAL_ONLY
from ninetoothed._functions.plain.variants import Usage, specialize, usage_of
from ninetoothed._functions.sizes import Float, Integer, bounds_of, expression_of, value_of
from ninetoothed._functions.trace import current
from ninetoothed._launch.launch import Footprint, Parameter
from ninetoothed._launch.steps import Step, View
from ninetoothed._targets.triton.jit import JitKernel, plain_value

Result = TypeVar("Result")

_FEW_VALUES = 2
"""A constexpr with no more is compiled in, even if it could be passed at run time."""
_LIKELY_SIZE = 16


class UnsuitedSizeError(KernelError):
    """A kernel that does not compile with the constexprs that this path's sizes give it."""


class CompiledLaunch:
    """Making one raises a `KernelError` if the kernel does not compile with these values."""

    def __init__(
        self,
        kernel: JitKernel,
        values: Mapping[str, Any],
        grid: Sequence[Any],
        options: Mapping[str, Any],
        origin: Origin | None,
    ) -> None:
        self._kernel, self._grid, self._options, self._origin = kernel, grid, dict(options), origin
        self._is_usual_only = self._options.pop(USUAL_ONLY, False)
        self._uses = parameter_uses(kernel.python)
        # What the kernel never reads must not make paths, guards or kernels differ.
        self._values = {x: y if x in self._uses.mentioned else None for x, y in values.items()}
        for name in kernel.constexprs:
            if _unknowns(unwrapped := plain_value(self._values[name])):
                self._values[name] = unwrapped
        self._settled: list[str] = []
        for name in self._open_constexprs():
            if name in self._uses.constant or _count(self._values[name]) <= _FEW_VALUES:
                self._settle(name)
        self.usage = self._compile()

    def step(self) -> Step:
        hopes = hopes_for(self.operands.values, self.usage)
        hopes = hopes[:1] if self._is_usual_only else hopes
        device = current().setting.device
        parameters = tuple(
            self._as_used(position, *each)
            for position, each in enumerate(
                zip(self._call.parameters, self.operands.values, strict=True)
            )
        )
        specialization = _remembered(
            (self._call, hopes, device, tuple(each.footprint for each in parameters)),
            lambda: specialize(
                replace(self._call, parameters=parameters), device, self.usage, hopes
            ),
        )
        if isinstance(specialization, KernelError):
            raise specialization
        return Step(self._kernel.name, specialization, tuple(self.operands.values))

    def _as_used(self, position: int, parameter: Parameter, operand: Operand) -> Parameter:
        """For an input that overlaps an output, we guess which dimensions one program goes along.

        They are those with whose sizes the grid does not grow.
        """
        read, written = position in self.usage.read, position in self.usage.written
        parameter = replace(parameter, read=read, written=written)
        if not isinstance(operand, View) or parameter.written:
            return parameter
        in_grid = {key for axis in self._grid for key in variables_of(expression_of(axis))}
        is_alone = all(expression_of(axis) == 1 for axis in self._grid)
        views = (each for each in self.operands.values if isinstance(each, View))
        shapes = [each.shape for each in views if len(each.shape) == len(operand.shape)]
        stepped = tuple(
            dimension
            for dimension, sizes in enumerate(zip(*shapes, strict=True))
            if is_alone or all(x.variables and in_grid.isdisjoint(x.variables) for x in sizes)
        )
        return replace(parameter, footprint=Footprint("indexed", stepped=stepped))

    def _open_constexprs(self) -> list[str]:
        """Those that are not known until the operator is called."""
        return [name for name in self._kernel.constexprs if _unknowns(self._values[name])]

    def _settle(self, name: str, reason: str = "") -> None:
        """Each of its values gets a path."""
        purpose = f"{reason}the constexpr {name}"
        self._values[name] = _known(self._values[name], lambda each: value_of(each, purpose))
        self._settled.append(f"{name}={self._values[name]}")

    def _compile(self) -> Usage:
        """Open constexprs are passed at run time, but for those with which that fails."""
        while True:
            self.operands, self._call, outcome = self._attempt(self._values)
            if isinstance(outcome, Usage):
                return outcome
            if name := self._to_blame(outcome):
                self._settle(name, f"with {name} passed at run time: {outcome}\nSo ")
            elif self._settled:
                values = ", ".join(self._settled)
                message = f"{self._kernel.name} does not compile with {values}: {outcome.message}"
                raise UnsuitedSizeError(message, outcome.origin)
            else:
                raise outcome

    def _attempt(
        self, values: Mapping[str, Any]
    ) -> tuple[Operands, KernelCall, Usage | KernelError]:
        operands = Operands(self._kernel, values)
        grid = tuple(operands.axis(*each) for each in enumerate(self._grid))
        parameters, options = tuple(operands.parameters), tuple(self._options.items())
        call = KernelCall(self._kernel, parameters, operands.arguments, grid, options, self._origin)
        ones = usual_ones(operands.values)
        return operands, call, _remembered((call, ones), lambda: usage_of(call, ones))

    def _to_blame(self, error: KernelError) -> str | None:
        """An open constexpr that the error needs: it goes away if they are all given examples."""
        values = dict(self._values)
        # Those with the fewest values are tried first, since they are the cheapest to settle.
        for name in sorted(self._open_constexprs(), key=lambda x: _count(values[x])):
            values[name] = _known(values[name], _example)
            if str(self._attempt(values)[2]) != str(error):
                return name
        return None


def _remembered(key: object, work: Callable[[], Result]) -> Result | KernelError:
    """The function runs again for each path, and most of its launches are the same each time."""
    memory = current().setting.memory
    if key not in memory:
        try:
            memory[key] = work()
        except KernelError as error:
            memory[key] = error
    return memory[key]  # type: ignore[no-any-return]


def _unknowns(value: Any) -> list[Integer | Float]:
    if isinstance(value, tuple | list):
        return [each for item in value for each in _unknowns(item)]
    return [value] if type(value) in (Integer, Float) else []


def _count(value: Any) -> float:
    """At most how many values it has on this path."""
    count = 1.0
    for each in _unknowns(value):
        if type(each) is not Integer:
            return math.inf
        low, high = bounds_of(each)
        count *= high - low + 1
    return count


def _known(value: Any, choose: Callable[[Any], Any]) -> Any:
    if isinstance(value, tuple | list):
        items = [_known(each, choose) for each in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    return choose(value) if _unknowns(value) else value


def _example(value: Integer | Float) -> float:
    if type(value) is not Integer:
        return 1.0
    low, high = bounds_of(value)
    return int(min(max(_LIKELY_SIZE, low), high))
