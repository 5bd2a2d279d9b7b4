"""What a library holds, as plain data. Unlike a launch record it is public: see docs/inspect.md."""

from __future__ import annotations

from pathlib import Path

from ninetoothed._dtypes import DATA_TYPES
from ninetoothed._errors import UserError
from ninetoothed._package.header import STREAM, run_parameters
from ninetoothed._package.record import Record, find_records

VERSION = 1

_FIGURES = ("target", "bytes", "threads", "registers", "spills", "shared_memory")


def report_on(path: Path) -> Record:
    """The file is only read, so it may be for another machine, or from anyone."""
    content = path.read_bytes()
    try:
        operators = list(map(_operator, find_records(content)))
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(
            f"{path} has a damaged launch record ({type(error).__name__}: {error}). Build it again."
        ) from None
    if not operators:
        raise UserError(
            f"{path} holds no NineToothed operator. Name a library that ninetoothed_add_operator() "
            "built, or a program or Python module that has one linked in statically."
        )
    return {"ninetoothed_inspect": VERSION, "bytes": len(content), "operators": operators}


def _operator(record: Record) -> Record:
    kernels = [
        {
            "device": kernel["device"],
            "name": f"{kernel['name']}-{kernel['digest'][:12]}",
            "code": [{key: code.get(key) for key in _FIGURES} for code in kernel.get("code", ())],
        }
        for kernel in record["kernels"]
    ]
    parameters = ", ".join([STREAM, *run_parameters(record)])
    return {
        "name": record["name"],
        "signature": f"NineToothedResult {record['name']}_run({parameters})",
        "targets": list(dict.fromkeys(code["target"] for x in kernels for code in x["code"])),
        "grid": [
            {
                "name": parameter["name"],
                "is_run_key": parameter["open"],
                "keys": {value["spelling"]: value["key"] for value in parameter["values"]},
            }
            for parameter in record["grid"]
        ],
        "points": [_point(record, point) for point in record["points"]],
        "kernels": kernels,
    }


def _point(record: Record, point: Record) -> Record:
    specialization = record["specializations"][point["specialization"]]
    names = [each["name"] for each in record["parameters"]]
    return {
        "values": {
            parameter["name"]: value["spelling"]
            for parameter, key in zip(record["grid"], point["keys"], strict=True)
            for value in parameter["values"]
            if value["key"] == key
        },
        "parameters": [
            {
                "name": slot["name"],
                "kind": each["kind"],
                "dtype": None if each["dtype"] is None else DATA_TYPES[each["dtype"]].name,
                "shape": None if specialization.get("broadcasts") else each["shape"],
                "read": each["read"],
                "written": each["written"],
            }
            for slot, each in zip(record["parameters"], specialization["parameters"], strict=True)
        ],
        **_choices(record, specialization, names),
        "paths": [_path(record, path, names) for path in specialization.get("paths", ())],
    }


def _path(record: Record, path: Record, names: list[str]) -> Record:
    """`names` are those of the parameters of its function or kernel."""
    callees = [record["callees"][step["callee"]] for step in path["steps"]]
    bases = [*names, *(each["name"] for each in path["scratch"])]
    return {
        "device": path["device"],
        "architectures": path.get("architectures"),
        "candidate": path.get("candidate", 0),
        "guards": [record["guards"][guard]["description"] for guard in path["guards"]],
        "refusal": record["checks"][path["refusal"]]["message"] if "refusal" in path else None,
        "scratch": [each["name"] for each in path["scratch"]],
        "steps": [
            {
                "name": callee["name"],
                "is_conditional": "condition" in step,
                "reads": _arrays(step, callee, "read", bases),
                "writes": _arrays(step, callee, "written", bases),
                **_choices(record, callee, [each["name"] for each in callee["parameters"]]),
            }
            for step, callee in zip(path["steps"], callees, strict=True)
        ],
    }


def _arrays(step: Record, callee: Record, use: str, bases: list[str]) -> list[str]:
    pairs = zip(step["arguments"], callee["parameters"], strict=True)
    used = (bases[view["base"]] for view, each in pairs if each["kind"] == "array" and each[use])
    return list(dict.fromkeys(used))


def _choices(record: Record, specialization: Record, names: list[str]) -> Record:
    return {
        "shortcuts": [_path(record, x, names) for x in specialization.get("shortcuts", ())],
        "tuned": [
            {
                "device": f"sm_{entry['architecture']}" if entry["architecture"] else "cpu",
                "description": entry["description"],
                "candidates": entry["candidates"],
            }
            for entry in specialization.get("tuned", ())
        ],
        "variants": [
            {
                "name": variant["name"],
                "device": record["kernels"][variant["kernel"]]["device"],
                "candidate": variant.get("candidate", 0),
                "guards": [record["guards"][guard]["description"] for guard in variant["guards"]],
                "kernel": variant["kernel"],
            }
            for variant in specialization["variants"]
        ],
    }
