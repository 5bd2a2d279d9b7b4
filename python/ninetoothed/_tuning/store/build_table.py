"""`<op>.csv`, in which `build` keeps its winners. docs/ahead-of-time.md describes its format.

People open it in spreadsheets, which save values in their own spelling and round them. So a row is
not parsed into values: it is matched against the configs that it could stand for.
"""

from __future__ import annotations

import csv
import io
import itertools
import re
import unicodedata
import warnings
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from pathlib import Path

from ninetoothed._errors import UserError
from ninetoothed._files import write_if_changed
from ninetoothed._package.grid import show
from ninetoothed._tuning.store import check_version, unreadable
from ninetoothed._tuning.store.tuning_file import Values

VERSION = 2
"""The name of the fingerprint's column gives it. Version 1 hashed generated code, which changes
with each release, so its rows are recognised by their values alone."""

_HEADER = re.compile(r"fingerprint_v(\d{1,9})", re.IGNORECASE)
_FINGERPRINT = re.compile(r"[a-z]+-[0-9a-f]{12}")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([,.'\u2019])\d{3}(\1\d{3})*(?!\d)")

_Row = dict[str, str]


class BuildTable:
    def __init__(self, path: Path, groups: Mapping[str, Sequence[Values]]) -> None:
        """`groups` has the configs that share their keys, under the fingerprint of each group."""
        self._path = path
        self._groups = {
            fingerprint: [{name: show(value) for name, value in each.items()} for each in configs]
            for fingerprint, configs in groups.items()
        }
        self.winners: dict[str, int] = {}
        """The position of each known winner in its group."""
        self._saved: dict[str, int] | None = None
        if path.exists():
            self._read()

    def save(self) -> None:
        """A file that already says the same is left as its owner saved it."""
        if self.winners == self._saved:
            return
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow([*next(iter(self._groups.values()))[0], f"fingerprint_v{VERSION}"])
        writer.writerows(
            [*map(_as_text, configs[self.winners[fingerprint]].values()), fingerprint]
            for fingerprint, configs in self._groups.items()
            if fingerprint in self.winners
        )
        write_if_changed(self._path.resolve(), text.getvalue())

    def _read(self) -> None:
        version, rows = _read_rows(self._path)
        lines: dict[str, int] = {}
        is_current = version == VERSION
        for line, row in rows:
            try:
                found = self._find(row, version)
            except ValueError as error:
                raise unreadable(f"{self._path}, line {line} cannot be read: {error}") from None
            if found is None:
                is_current = False
                if version == 1:
                    message = "This row is none of the configs, so it is dropped."
                    warnings.warn_explicit(message, UserWarning, str(self._path), line)
                continue
            fingerprint, position = found
            first = lines.setdefault(fingerprint, line)
            if self.winners.setdefault(fingerprint, position) != position:
                raise UserError(
                    f"{self._path}, lines {first} and {line} name two winners for the same keys. "
                    "Remove one of them."
                )
        self._saved = dict(self.winners) if is_current else None

    def _find(self, row: _Row, version: int) -> tuple[str, int] | None:
        """The group and the position of a row's config. None if its group has changed since."""
        fingerprint = row[f"fingerprint_v{version}"].lower()
        if not (_FINGERPRINT.fullmatch(fingerprint) if version > 1 else fingerprint):
            raise ValueError(f"{fingerprint!r} is not a fingerprint")
        configs = {
            (key, position): config
            for key, group in self._groups.items()
            for position, config in enumerate(group)
            if version == 1 or key == fingerprint
        }
        meant = {}
        for name in next(iter(configs.values()), ()):
            cell, values = row.get(name, row.get(name.lower())), {x[name] for x in configs.values()}
            meant[name] = None if cell is None else _meant(name, cell, values)
            # In version 1, a value that no config has may be that of a config since removed.
            if meant[name] is None and (version > 1 or _is_garbled(cell, values)):
                listed = f"The configs have {name}={', '.join(sorted(values))}"
                missing = f"it has no column {name}"
                raise ValueError(
                    missing if cell is None else f"no config has {name}={cell!r}. {listed}"
                )
        found = next((place for place, config in configs.items() if config == meant), None)
        if configs and not found and version > 1:
            raise ValueError("no config has all of its values")
        return found


def _read_rows(path: Path) -> tuple[int, list[tuple[int, _Row]]]:
    """The version, and each row with its line. Titles above the header, and blanks, are skipped."""
    try:
        lines = io.StringIO(path.read_text(encoding="utf-8-sig")).readlines()
    except UnicodeDecodeError:
        raise UserError(f'{path} is not in UTF-8. Save it again as "CSV UTF-8".') from None
    start = next((number for number, line in enumerate(lines) if _HEADER.search(line)), len(lines))
    delimiter = max(",;\t|", key="".join(lines[start : start + 1]).count)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    try:
        table = [(start + reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise unreadable(f"{path}, line {start + reader.line_num} is not CSV: {error}") from None
    names = table[0][1] if table else []
    versions = [int(match[1]) for match in map(_HEADER.fullmatch, names) if match]
    if len(versions) != 1 or not versions[0]:
        raise unreadable(f"{path} has no header with one column named fingerprint_v{VERSION}")
    check_version(path, versions[0], VERSION)
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise unreadable(f"{path} has the column {twice[0]} twice")
    rows = []
    for line, cells in table[1:]:
        if any(cells) and cells != names:
            row = dict(itertools.zip_longest(names, cells[: len(names)], fillvalue=""))
            rows.append((line, {name.lower(): cell for name, cell in row.items()} | row))
    return versions[0], rows


def _meant(name: str, cell: str, values: set[str]) -> str | None:
    """Which of a column's values a cell stands for, by the strictest test that any passes."""
    numbers = _numbers(cell)
    tests: tuple[Callable[[str], bool], ...] = (
        lambda value: _as_text(value) == cell,
        lambda value: _plain(value) == _plain(cell) or _number(value) in numbers,
        lambda value: any(_rounds_to(_number(value), number) for number in numbers),
    )
    for test in tests:
        found = sorted(filter(test, values))
        if len(found) > 1:
            raise ValueError(f"{name}={cell!r} could be {' or '.join(found)}. Write it in full")
        if found:
            return found[0]
    return None


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).removeprefix("'")
    return "".join(show(text).lower().split())


def _number(text: str) -> Decimal | None:
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def _numbers(cell: str) -> list[Decimal]:
    """Each way to read it: `1,024` has a decimal comma in some countries, and not in others."""
    text = _plain(cell)
    readings = [text]
    if grouped := _THOUSANDS.match(text):
        readings.append(text.replace(grouped[1], ""))
    numbers = (_number(each.replace(",", ".")) for each in readings)
    return [number for number in numbers if number is not None]


def _rounds_to(value: Decimal | None, shown: Decimal) -> bool:
    """A spreadsheet saves 0.000012345 as 1.23E-05. A short number is taken to be exact."""
    _, digits, exponent = shown.as_tuple()
    is_rounded = len(digits) >= 3 and exponent != 0
    return value is not None and is_rounded and abs(value - shown) <= Decimal(f"0.5e{exponent}")


def _is_garbled(cell: str | None, values: set[str]) -> bool:
    """Whether it is some other text, in a column that has only numbers, booleans and None."""

    def is_text(text: str) -> bool:
        return not _numbers(text) and _plain(text) not in ("true", "false", "none", "inf", "-inf")

    return cell is not None and is_text(cell) and not any(map(is_text, values))


def _as_text(value: str) -> str:
    """With an apostrophe first, if a spreadsheet would take it for a formula."""
    is_formula = value.lstrip().startswith(("=", "+", "-", "@")) and _number(value) is None
    return f"'{value}" if is_formula else value
