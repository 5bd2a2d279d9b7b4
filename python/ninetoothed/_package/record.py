"""The launch record: all that the launcher knows about an operator, as JSON.

Expressions, guards, checks, kernels and specializations each sit once in a table, and are referred
to by position. `csrc/core/record.cpp` is the reader.
"""

from __future__ import annotations

import functools
import json
import re
import struct
from collections.abc import Iterator
from typing import Any

from ninetoothed._errors import UserError
from ninetoothed._launch import launch, steps
from ninetoothed._package import names
from ninetoothed._package.operator import Operator
from ninetoothed._package.record_paths import describe_path
from ninetoothed._package.signature import open_keys, slots
from ninetoothed._symbolic.expression import Expression, constant, variable

Record = dict[str, Any]

FORMAT = 2
"""It adds operator functions, shortcuts, the number of processors, and kernels that need scratch
memory on the GPU. A record with none of those is written in format 1, which the first release
reads too."""
RUNTIME_OPERATOR = "ninetoothed_binary_gpu"
"""The runtime's own operator, which is private to every file that the runtime is linked into."""
_FORMAT_KEY = "ninetoothed_launch_record"
_EMBEDDED_RECORD = re.compile(rb'\{"%s":\d+,"[ -~]*\}(?=\0)' % _FORMAT_KEY.encode())
_INT64 = range(-(2**63), 2**63)


def describe(operator: Operator) -> Record:
    """The operator's record. It names kernels by device and digest, and holds no code."""
    tables = _Tables(operator.unchecked_shapes)
    points = [
        {
            "keys": [value.key for value in point.values],
            "specialization": tables.specialization(point.specialization),
        }
        for point in operator.points
    ]
    grid = [
        {
            "name": parameter.name,
            "open": is_open,
            "values": [
                {"key": value.key, "spelling": value.spelling, "named": value.named}
                for value in parameter.values
            ],
        }
        for parameter, is_open in zip(operator.grid, open_keys(operator), strict=True)
    ]
    has_paths = any(x.specialization.paths or x.specialization.shortcuts for x in operator.points)
    record = {
        _FORMAT_KEY: FORMAT if has_paths or ["processors"] in tables.rows["nodes"] else 1,
        "name": operator.name,
        "parameters": slots(operator),
        "grid": grid,
        "points": points,
        **tables.rows,
    }
    names.refuse_clashes(record)
    return record


def in_latest_format(record: Record) -> Record:
    """So that a runtime which would overlook something new asks to be upgraded instead."""
    return record | {_FORMAT_KEY: FORMAT}


def variant_rows(record: Record) -> Iterator[Record]:
    """Those of every point and every step."""
    for row in (*record["specializations"], *record.get("callees", ())):
        yield from row["variants"]


def record_text(record: Record) -> str:
    """One line of ASCII, which starts with the format so that `find_records` can spot it."""
    rest = {key: value for key, value in record.items() if key != _FORMAT_KEY}
    text = json.dumps(rest, separators=(",", ":"), sort_keys=True)
    return f'{{"{_FORMAT_KEY}":{record[_FORMAT_KEY]},{text[1:]}'


def find_records(binary: bytes) -> list[Record]:
    """The records in a library, an archive or a program, by name. Nothing is loaded or run."""
    records = [json.loads(text) for text in _EMBEDDED_RECORD.findall(binary)]
    for record in records:
        if record[_FORMAT_KEY] > FORMAT:
            raise UserError(
                f"the library was built by a newer NineToothed: its launch records have format "
                f"{record[_FORMAT_KEY]}, and this one reads format {FORMAT}. "
                "Upgrade ninetoothed-cmake."
            )
    records = [record for record in records if record["name"] != RUNTIME_OPERATOR]
    return sorted(records, key=lambda record: record["name"])


def _has_optional_checks(function: launch.Specialization) -> bool:
    """Whether `launch_<op>` may skip them, as the paths of a `KERNEL` do not rest on them."""
    checks = function.checks if function.paths else ()
    return bool(checks) and all(check.compares_shapes for check in checks)


def _footprint(footprint: launch.Footprint | None) -> Record:
    """Format 1 began without this member, and a reader that does not know it passes it over."""
    if footprint is None:
        return {}
    members = vars(footprint).items()
    return {"footprint": {key: list(x) if isinstance(x, tuple) else x for key, x in members}}


class _Tables:
    """Each method enters its argument, unless an equal one is there, and returns its position."""

    def __init__(self, unchecked_shapes: bool) -> None:
        self.rows: dict[str, list[Any]] = {
            table: []
            for table in ("nodes", "groups", "guards", "checks", "kernels", "specializations")
        }
        self._unchecked_shapes = unchecked_shapes
        self._positions: dict[tuple[str, str], int] = {}
        self._nodes: dict[str, int] = {}
        self._callees: dict[tuple[object, ...], int] = {}

    def specialization(self, specialization: launch.Specialization) -> int:
        return self._enter("specializations", self._row(specialization, not self._unchecked_shapes))

    def callee(self, step: steps.Step, device: launch.Device) -> int:
        """What a step runs, with only the variants for the device."""
        inner = step.specialization
        # Paths often share one object, and writing its row takes long.
        key = (id(inner), step.name, step.checks_shapes, device)
        if key not in self._callees:
            if inner.paths:
                raise TypeError(f"the step {step.name} has paths of its own")
            compares_shapes = step.checks_shapes and not self._unchecked_shapes
            row = self._row(inner.as_step(device), compares_shapes)
            for parameter, each in zip(inner.parameters, row["parameters"], strict=True):
                each["name"] = parameter.name
            self._callees[key] = self._enter("callees", row | {"name": step.name})
        return self._callees[key]

    def _row(self, specialization: launch.Specialization, compares_shapes: bool) -> Record:
        programs = self.node(specialization.programs)
        row = {
            "parameters": [
                {
                    "kind": parameter.kind,
                    "dtype": parameter.dtype and parameter.dtype.code,
                    "shape": list(parameter.shape),
                    "read": parameter.read,
                    "written": parameter.written,
                }
                | _footprint(parameter.footprint)
                | ({"returned": True} if parameter.returned else {})
                for parameter in specialization.parameters
            ],
            "checks": [
                self.check(check)
                for check in specialization.checks
                if compares_shapes or not check.compares_shapes
            ],
            **({"optional_checks": True} if _has_optional_checks(specialization) else {}),
            "programs": programs,
            **({"broadcasts": True} if specialization.broadcasts else {}),
            "variants": [
                {
                    "name": variant.name,
                    "kernel": self._kernel(variant),
                    "guards": [self.guard(guard) for guard in variant.guards],
                    "arguments": [self.node(argument) for argument in variant.arguments],
                    "grid": [
                        self.node(axis)
                        for axis in variant.grid or (variant.programs or specialization.programs,)
                    ],
                }
                | ({"candidate": variant.candidate} if variant.candidate else {})
                | ({"planned": True} if variant.planned else {})
                for variant in specialization.variants
            ],
        }
        if specialization.tuned:
            row["tuned"] = [vars(entry) for entry in specialization.tuned]
        for kind in ("paths", "shortcuts"):
            if paths := getattr(specialization, kind):
                row[kind] = [describe_path(each, specialization, self) for each in paths]
        return row

    def _kernel(self, variant: launch.Variant) -> int:
        kernel = variant.kernel
        row: Record = {"device": variant.device, "digest": kernel.digest, "name": kernel.name}
        if variant.device == "cuda":  # The kernels of earlier releases did not.
            row["waits"] = True
        if kernel.persistent:
            row["persistent"] = True
        if kernel.tensor_maps:
            row["tensor_maps"] = [
                {**vars(each), "box": list(each.box)} for each in kernel.tensor_maps
            ]
        return self._enter("kernels", row)

    def check(self, check: launch.Check) -> int:
        row = {
            "condition": self.node(check.condition),
            "message": check.message,
            "values": [self.node(value) for value in check.values],
        }
        return self._enter("checks", row)

    def guard(self, guard: launch.Guard) -> int:
        row = {"condition": self.node(guard.condition), "description": guard.description}
        return self._enter("guards", row)

    def _group(self, group: launch.Group) -> int:
        row = {"parameter": group.parameter, "dimensions": list(group.dimensions)}
        return self._enter("groups", row)

    def node(self, expression: Expression) -> int:
        if expression.text not in self._nodes:
            self._nodes[expression.text] = self._new_node(expression)
        return self._nodes[expression.text]

    def _new_node(self, expression: Expression) -> int:
        operation, operands = expression.operation, expression.operands
        if isinstance(expression.value, steps.FromReal):
            return self._real(expression.value)
        if operation == "variable":
            return self._enter("nodes", self._variable(expression.value))
        if operation == "constant":
            if expression.value not in _INT64:
                raise UserError(f"the arrangement needs {expression.value}, which exceeds 64 bits")
            return self._enter("nodes", ["constant", expression.value])
        if operation == "less" and operands[1].is_constant and operands[1].value >= _INT64.stop:
            # True of every 64-bit value, but the left side must still be computed without overflow.
            return self._enter("nodes", ["equal", *[self.node(operands[0])] * 2])
        if operation == "less" and operands[0].is_constant and operands[0].value < _INT64.start:
            return self.node(constant(1))
        return functools.reduce(
            lambda left, right: self._enter("nodes", [operation, left, right]),
            map(self.node, operands),
        )

    def _real(self, real: steps.FromReal | steps.Real) -> int:
        """A node whose operands, and perhaps its value, are the bits of floats."""
        value: Any = getattr(real, "value", None)
        if real.operation == "constant":
            return self.node(constant(*struct.unpack("q", struct.pack("d", value))))
        if real.operation == "scalar":
            value = variable(launch.ScalarValue(value))
        operands = [self._real(each) for each in real.operands] or [self.node(value)]
        return self._enter("nodes", ["real", operands[0], operands[-1], real.operation])

    def _variable(self, key: object) -> list[str | int]:
        match key:
            case launch.Size(parameter, dimension):
                return ["size", parameter, dimension]
            case launch.Stride(parameter, dimension):
                return ["stride", parameter, dimension]
            case launch.Address(parameter):
                return ["address", parameter]
            case launch.ScalarValue(parameter):
                return ["scalar", parameter]
            case launch.GroupRank(group):
                return ["group_rank", self._group(group)]
            case launch.GroupSize(group, position):
                return ["group_size", self._group(group), position]
            case launch.GroupStride(group, position):
                return ["group_stride", self._group(group), position]
            case launch.FirstProgram():
                return ["first_program"]
            case steps.Processors():
                return ["processors"]
            case steps.Apart(parameter):
                return ["apart", parameter]
            case steps.SameAddress(parameter, other):
                return ["same_address", parameter, other]
            case launch.WalkRank():
                return ["walk_rank"]
            case launch.WalkCount():
                return ["walk_count"]
            case launch.WalkCopies():
                return ["walk_copies"]
            case launch.WalkAxis(quantity, position):
                return [f"walk_{quantity}", position]
            case launch.WalkStride(parameter, position):
                return ["walk_stride", parameter, position]
        raise TypeError(f"the launcher cannot read {key!r} from a call")

    def _enter(self, table: str, row: object) -> int:
        rows = self.rows.setdefault(table, [])
        position = self._positions.setdefault((table, repr(row)), len(rows))
        if position == len(rows):
            rows.append(row)
        return position
