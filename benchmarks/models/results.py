"""Showing results against their targets, and keeping them as JSON."""

from __future__ import annotations

import json
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from harness import Report, Target

from models.families import FAMILIES

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Result:
    device: str
    family: str
    case: str
    dtype: str
    seconds: float = 0
    peer_seconds: float = 0
    peer: str = ""
    """The fastest of torch's ways."""
    bytes: int = 0
    operations: int = 0
    error: str | None = None

    @property
    def ratio(self) -> float:
        """How many times as fast as torch we are."""
        return self.peer_seconds / self.seconds


def by_family(results: Iterable[Result]) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(result.family, []).append(result)
    return groups


def show(results: Iterable[Result], title: str = "Times torch") -> list[str]:
    """Print each case and each family, and return what failed or missed its target."""
    summary = Report(title, ["Cases", "Times torch"])
    for name, members in by_family(results).items():
        family = FAMILIES[name]
        bounds = family.targets.get(members[0].device, (None, None))
        mean, worst = (each and Target(at_least=each) for each in bounds)
        show_cases(family.title, members, worst)
        timed = [each for each in members if not each.error]
        if len(timed) < len(members):
            summary.add(f"{name}: failed", [str(len(members) - len(timed)), None], Target())
        if not timed:
            continue
        dtypes = dict.fromkeys(each.dtype for each in timed)
        summary.add(f"{name}: geometric mean", [str(len(timed)), geometric_mean(timed)], mean)
        for dtype in dtypes if len(dtypes) > 1 else ():
            some = [each for each in timed if each.dtype == dtype]
            summary.add(f"{name}: in {dtype}", [str(len(some)), geometric_mean(some)])
        summary.add(f"{name}: worst", [None, min(each.ratio for each in timed)], worst)
    summary.show()
    return summary.missed


def show_cases(title: str, results: Sequence[Result], target: Target | None) -> None:
    report = Report(title, ["Ours, µs", "torch, µs", "GB/s", "TFLOP/s", "Times torch"])
    for each in results:
        name = f"{each.case}, {each.dtype}"
        if each.error:
            report.add(f"{name}: FAILED", [None] * 5, Target())
            continue
        rates = each.bytes / each.seconds / 1e9, each.operations / each.seconds / 1e12 or None
        figures = each.seconds * 1e6, each.peer_seconds * 1e6, *rates, each.ratio
        report.add(name if each.peer == "torch" else f"{name} ({each.peer})", figures, target)
    report.show()


def geometric_mean(results: Iterable[Result]) -> float:
    return statistics.geometric_mean(each.ratio for each in results)


def save(path: Path | str, title: str, results: Iterable[Result]) -> None:
    """Write a case to a line, so that two runs are easy to compare."""
    lines = ",\n".join(json.dumps(asdict(each)) for each in results)
    head = f'"version": {FORMAT_VERSION}, "title": {json.dumps(title)}'
    Path(path).write_text(f'{{{head}, "results": [\n{lines}\n]}}\n')


def load(path: Path | str) -> tuple[str, list[Result]]:
    saved = json.loads(Path(path).read_text())
    return saved["title"], [Result(**each) for each in saved["results"]]
