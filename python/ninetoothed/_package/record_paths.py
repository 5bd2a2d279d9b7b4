"""The paths of an operator function, as a launch record has them.

`csrc/core/path.cpp` is the reader.
"""

from __future__ import annotations

import struct
from typing import Any, Protocol

from ninetoothed._launch.launch import Check, Device, Guard, Parameter, ScalarValue, Specialization
from ninetoothed._launch.steps import Path, Real, Scratch, Step, View
from ninetoothed._symbolic.expression import Expression


class Tables(Protocol):
    """Each method enters its argument in the record, and returns its position."""

    def node(self, expression: Expression) -> int: ...
    def guard(self, guard: Guard) -> int: ...
    def check(self, check: Check) -> int: ...
    def callee(self, step: Step, device: Device) -> int: ...


def describe_path(path: Path, function: Specialization, tables: Tables) -> dict[str, Any]:
    writer = _StepWriter(function, path.device, tables)
    steps = [writer.step(step) for step in path.steps]
    row: dict[str, Any] = {
        "device": path.device,
        "guards": [tables.guard(guard) for guard in path.guards],
        "checks": [tables.check(check) for check in path.checks],
        "scratch": [_scratch(each, tables) for each in path.scratch],
        "reals": [list(real) for real in writer.reals],
        "steps": steps,
    }
    if path.refusal is not None:
        row["refusal"] = tables.check(path.refusal)
    if path.architectures is not None:
        row["architectures"] = sorted(path.architectures)
    if path.candidate:
        row["candidate"] = path.candidate
    return row


def _scratch(scratch: Scratch, tables: Tables) -> dict[str, Any]:
    row: dict[str, Any] = {"name": scratch.name, "size": tables.node(scratch.size)}
    if substitute := scratch.substitute:
        row["substitute"] = {
            "condition": tables.node(substitute.condition),
            "parameter": substitute.parameter,
            "offset": tables.node(substitute.offset),
        }
    return row


class _StepWriter:
    def __init__(self, function: Specialization, device: Device, tables: Tables) -> None:
        self._function = function
        self._device = device
        self._tables = tables
        self.reals: dict[tuple[Any, ...], int] = {}

    def step(self, step: Step) -> dict[str, Any]:
        pairs = zip(step.specialization.parameters, step.arguments, strict=True)
        return {
            "callee": self._tables.callee(step, self._device),
            "arguments": [self._argument(step, parameter, given) for parameter, given in pairs],
        } | ({} if step.condition is None else {"condition": self._tables.node(step.condition)})

    def _argument(
        self, step: Step, parameter: Parameter, given: View | Expression | Real | None
    ) -> dict[str, Any] | None:
        node = self._tables.node
        match parameter.kind, given:
            case "constant", _:
                return None
            case "array", View() as view if view.dtype == parameter.dtype:
                return {
                    "base": view.base,
                    "offset": node(view.offset),
                    "shape": list(map(node, view.shape)),
                    "strides": list(map(node, view.strides)),
                }
            case "scalar", Real() as real:
                return {"real": self._real(real)}
            case "scalar", Expression() as integer:
                # As an integer, a float would give its bits.
                if isinstance(key := integer.value, ScalarValue):
                    dtype = self._function.parameters[key.parameter].dtype
                    if dtype and dtype.is_float:
                        return {"real": self._real(Real("scalar", value=key.parameter))}
                return {"integer": node(integer)}
        raise TypeError(f"the step {step.name} cannot take {given!r} for {parameter!r}")

    def _real(self, real: Real) -> int:
        if isinstance(real.value, Expression):
            operands = [self._tables.node(real.value)]
        elif real.operation == "constant":
            # The launcher's JSON has only integers.
            operands = list(struct.unpack("q", struct.pack("d", real.value)))
        elif real.value is not None:
            operands = [int(real.value)]
        else:
            operands = [self._real(operand) for operand in real.operands]
        return self.reals.setdefault((real.operation, *operands), len(self.reals))
