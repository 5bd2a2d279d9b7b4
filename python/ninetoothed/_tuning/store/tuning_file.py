"""The tuning file. docs/tuning.md describes its format."""

from __future__ import annotations

import contextlib
import dataclasses
import fcntl
import json
import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ninetoothed._errors import UserError
from ninetoothed._files import write_if_changed
from ninetoothed._launch.launch import Device
from ninetoothed._package.grid import show, show_values
from ninetoothed._tuning.store import check_version, unreadable

VERSION = 1
_VERSION_KEY = "ninetoothed_tuning"

Values = Mapping[str, Any]
Shapes = Mapping[str, tuple[int, ...]]


@dataclass(frozen=True)
class Entry:
    """The winner for one point of a grid, on one kind of device, at one size."""

    kernel: str
    device: str
    """`cpu`, or such as `sm_90`."""
    point: Values
    shapes: Shapes
    winner: Values
    microseconds: float | None = None
    untuned_microseconds: float | None = None
    hardware: str | None = None
    kernel_hash: str | None = None
    candidates_hash: str | None = None
    place: str = field(default="", compare=False)
    """Its file and its number there, for messages."""

    @property
    def backend(self) -> Device:
        return "cpu" if self.device == "cpu" else "cuda"

    @property
    def architecture(self) -> int:
        return 0 if self.device == "cpu" else int(self.device.removeprefix("sm_"))

    @property
    def question(self) -> tuple[Any, ...]:
        """What it answers. A file has one entry for each, in this order."""
        point = sorted(shown(self.point).items())
        return self.kernel, self.device, tuple(point), tuple(sorted(self.shapes.items()))

    def __str__(self) -> str:
        words = (self.kernel, show_values(self.point), "on", self.device, show_shapes(self.shapes))
        return " ".join(filter(None, words))


def shown(values: Values) -> dict[str, str]:
    """Equal for two spellings of the same values, as in a file and in a grid."""
    return {name: show(_whole(value)) for name, value in values.items()}


def show_shapes(shapes: Shapes) -> str:
    sizes = (f"{name}={'x'.join(map(str, shape))}" for name, shape in shapes.items())
    return f"at {' '.join(sizes)}"


def read_entries(path: Path) -> list[Entry]:
    """A file that does not exist yet has none. Any damage is refused."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return []
    except IsADirectoryError:
        raise UserError(f"{path} is a folder, not a tuning file.") from None
    entries: dict[object, tuple[int, Entry]] = {}
    for number, fields in enumerate(_listed(path, content), start=1):
        place = f"{path}, entry {number}"
        try:
            entry = _read_entry(fields, place)
        except ValueError as error:
            raise unreadable(f"{place} is damaged: {error}") from None
        first, _ = entries.setdefault(entry.question, (number, entry))
        if first != number:
            raise UserError(f"{place} ({entry}) repeats entry {first}. Remove one of them.")
    return [entry for _, entry in entries.values()]


def save_entry(path: Path, entry: Entry) -> None:
    """Add or replace one entry. The file is whole at every moment, and may have other writers."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        # The file itself is replaced, so it could not hold a lock. Some file systems have none.
        with contextlib.suppress(OSError):
            fcntl.flock(folder, fcntl.LOCK_EX)
        entries = {each.question: each for each in (*read_entries(path), entry)}
        body = ",\n".join(_entry_text(entries[question]) for question in sorted(entries))
        write_if_changed(
            path, f'{{\n  "{_VERSION_KEY}": {VERSION},\n  "entries": [\n{body}\n  ]\n}}\n'
        )
    finally:
        os.close(folder)


def _entry_text(entry: Entry) -> str:
    fields = {key: getattr(entry, key) for key in _FIELDS}
    for key in ("point", "winner"):
        fields[key] = {name: _plain(value) for name, value in fields[key].items()}
    lines = (
        f'      "{key}": {json.dumps(value)}' for key, value in fields.items() if value is not None
    )
    return "    {\n" + ",\n".join(lines) + "\n    }"


def _plain(value: object) -> object:
    is_number = type(value) in (bool, int) or (type(value) is float and math.isfinite(value))
    return value if is_number or value is None else show(value)


def _whole(value: Any) -> Any:
    """Some programs write every number as a float."""
    return int(value) if type(value) is float and value.is_integer() else value


class _Object(dict[str, Any]):
    """A JSON object that knows which key it was given twice, as after a bad merge."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        keys = [key for key, _ in pairs]
        self.repeated = next((key for key in self if keys.count(key) > 1), None)


def _listed(path: Path, content: bytes) -> list[Any]:
    try:
        document = json.loads(content, object_pairs_hook=_Object)
        # An escape may stand for half of a character, which could not be written back.
        json.dumps(document, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise unreadable(f"{path}{_describe_syntax_error(error)}") from None
    except (ValueError, RecursionError) as error:
        raise unreadable(f"{path} is not JSON in UTF-8: {error}") from None
    if not isinstance(document, _Object) or _VERSION_KEY not in document:
        raise unreadable(f'{path} is not a tuning file, as it has no "{_VERSION_KEY}"')
    version = _whole(document[_VERSION_KEY])
    if type(version) is int:
        check_version(path, version, VERSION)
    try:
        if type(version) is not int or version != VERSION:
            raise ValueError(f'"{_VERSION_KEY}" is {json.dumps(version)}, which is no version')
        _check_keys(document, (_VERSION_KEY, "entries"), ("entries",))
        if not isinstance(entries := document["entries"], list):
            raise ValueError('"entries" is not a list')
    except ValueError as error:
        raise unreadable(f"{path} is damaged: {error}") from None
    return entries


def _describe_syntax_error(error: json.JSONDecodeError) -> str:
    if not error.doc.strip():
        return " is empty"
    number = depth = 0
    for token in re.findall(r'"(?:[^"\\\n]|\\.)*"|[{}]', error.doc[: error.pos]):
        depth += (token == "{") - (token == "}")
        number += token == "{" and depth == 2
    where = f", entry {number}" if depth >= 2 else f", after entry {number}" if number else ""
    reason = error.msg[0].lower() + error.msg[1:].removesuffix(" at")
    if error.doc.startswith(("<<<<<<<", "=======", ">>>>>>>"), error.pos):
        reason = "a merge left a conflict marker"
    elif not error.doc[error.pos :].strip():
        reason = "the file is cut short"
    return f"{where} is damaged at line {error.lineno}, column {error.colno}: {reason}"


def _check_keys(fields: _Object, allowed: tuple[str, ...], required: tuple[str, ...]) -> None:
    if fields.repeated is not None:
        raise ValueError(f'it has "{fields.repeated}" twice')
    for key in fields:
        if key not in allowed:
            raise ValueError(f'it has "{key}", which is not one of {", ".join(allowed)}')
    for key in required:
        if fields.get(key) is None:
            raise ValueError(f'it lacks "{key}"')


def _is_object(value: Any, is_member: Callable[[Any], bool]) -> bool:
    is_object = isinstance(value, _Object) and value.repeated is None
    return is_object and all(map(is_member, value.values()))


def _is_value(value: Any) -> bool:
    return not isinstance(value, dict | list)


def _is_shape(value: Any) -> bool:
    sizes = map(_whole, value) if isinstance(value, list) else [None]
    return all(type(size) is int and 0 < size < 2**63 for size in sizes)


_TEXT = (lambda value: isinstance(value, str), "a string")
_TIME = (lambda value: type(value) in (int, float) and 0 <= value < math.inf, "a number")
_VALUES = (lambda value: _is_object(value, _is_value), "an object with one value for each name")
_FIELDS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "kernel": _TEXT,
    "device": (
        lambda value: re.fullmatch(r"(?a)cpu|sm_[1-9]\d\d?", str(value)),
        "cpu or like sm_90",
    ),
    "point": _VALUES,
    "shapes": (lambda value: _is_object(value, _is_shape), "an object of lists of sizes above 0"),
    "winner": _VALUES,
    "microseconds": _TIME,
    "untuned_microseconds": _TIME,
    "hardware": _TEXT,
    "kernel_hash": _TEXT,
    "candidates_hash": _TEXT,
}
_REQUIRED = ("kernel", "device", "point", "shapes", "winner")


def _read_entry(fields: Any, place: str) -> Entry:
    if not isinstance(fields, _Object):
        raise ValueError("it is not an object")
    _check_keys(fields, tuple(_FIELDS), _REQUIRED)
    for key, value in fields.items():
        is_valid, expected = _FIELDS[key]
        if value is not None and not is_valid(value):
            raise ValueError(f'"{key}" is {json.dumps(value)}, and must be {expected}')
    shapes = {name: tuple(map(int, shape)) for name, shape in fields["shapes"].items()}
    return dataclasses.replace(Entry(**fields), shapes=shapes, place=place)
