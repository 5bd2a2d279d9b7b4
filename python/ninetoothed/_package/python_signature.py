"""`<op>_run` as Python sees it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from keyword import iskeyword
from typing import Any

from ninetoothed._dtypes import DATA_TYPES
from ninetoothed._package.record import Record

# How the values of a key are spelt, if all are of one type. With no match, the key is a string.
_KEY_TYPES = {
    "bool": "true|false",
    "dtype": "|".join(data_type.short_name for data_type in DATA_TYPES),
    "float": r"m?(inf|\d+(p\d+)?(em?\d+)?)",
}


def python_parameters(record: Record, takes_constants: bool = False) -> list[dict[str, Any]]:
    """Each parameter, as plain data.

    It has a `name`, a `role` for `_native.Operator`, and a `type`: array, float, int, bool, dtype
    or str. A key also has its `keys` by spelling, and the spellings of its `dtypes` by other names.
    """
    parameters = [*_arguments(record, takes_constants), *_keys(record)]
    taken: set[str] = set()
    for parameter in parameters:
        while parameter["name"] in taken or iskeyword(parameter["name"]):
            parameter["name"] += "_"
        taken.add(parameter["name"])
    return parameters


def _arguments(record: Record, takes_constants: bool) -> Iterator[dict[str, Any]]:
    for index, slot in enumerate(record["parameters"]):
        column = [each["parameters"][index] for each in record["specializations"]]
        role = slot["type"]
        kind = {"double": "float", "int64": "int"}.get(role, role)
        if role == "array":
            uses = (use for use in ("written", "read") if any(each[use] for each in column))
            role = next(uses, "measured")
        elif role == "omitted" and takes_constants:
            role = "ignored"
        elif role == "int64":
            dtypes = {DATA_TYPES[each["dtype"]].name for each in column if each["kind"] == "scalar"}
            role = "uint64" if dtypes == {"uint64"} else role
            kind = "bool" if dtypes == {"bool"} else kind
        yield {"name": slot["name"], "role": role, "type": kind}


def _keys(record: Record) -> Iterator[dict[str, Any]]:
    for parameter in record["grid"]:
        if not parameter["open"]:
            continue
        keys = {value["spelling"]: value["key"] for value in parameter["values"]}
        named = any(value["named"] for value in parameter["values"])
        kinds = (
            kind
            for kind, pattern in _KEY_TYPES.items()
            if named == (kind == "float") and all(re.fullmatch(pattern, word) for word in keys)
        )
        dtypes = {
            name: each.short_name
            for each in DATA_TYPES
            if each.short_name in keys
            for name in (each.name, each.triton_name, each.short_name)
        }
        kind = next(kinds, "str" if named else "int")
        # Among floats, a caller who writes 1 means 1.0, and not the second of the list.
        positional = [value["spelling"] for value in parameter["values"] if value["named"]]
        has_floats = named and all(re.fullmatch(_KEY_TYPES["float"], word) for word in positional)
        yield {
            "name": parameter["name"],
            "role": "float_key" if has_floats else "key",
            "type": kind,
            "keys": keys,
            "dtypes": dtypes,
        }
