"""Time the kernel library at the shapes of real models, as CMake builds it, beside torch."""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

# This package and the harness are one level up.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import torch
from rich.console import Console
from rich.progress import track

import models
from models import timing


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python benchmarks/models", description=__doc__)
    add = parser.add_argument
    add(
        "families",
        nargs="*",
        metavar="FAMILY",
        help=f"of {', '.join(models.FAMILIES)}; by default the first six",
    )
    add("--device", choices=("cpu", "cuda"), default="cuda" if torch.cuda.is_available() else "cpu")
    add("--match", default="", metavar="REGEX", help="only the cases with this in their names")
    add("--build-folder", type=Path, help="keep the library here, for the next run")
    add("--build-only", action="store_true", help="time nothing")
    add("--architecture", default="native", help="the GPU to build for, such as 90")
    add("--jobs", type=int, help="how many operators to build at once; by default one a core")
    add("--cold", action="store_true", help="on the CPU too, use enough copies to miss the cache")
    add("--json", type=Path, help="where to keep the figures")
    add("--read", type=Path, metavar="JSON", help="show these figures, and measure nothing")
    options = parser.parse_args()
    try:
        options.cases = models.select(options.families, options.device, options.match)
    except ValueError as error:
        parser.error(str(error))
    needs_gpu = not options.read and (not options.build_only or options.architecture == "native")
    if options.device == "cuda" and needs_gpu and not torch.cuda.is_available():
        parser.error("torch sees no GPU. Without one, give --build-only and --architecture.")
    return options


def run(options: argparse.Namespace, folder: Path) -> list[models.Result]:
    cases, device = options.cases, options.device
    library = models.build(cases, device, folder, options.architecture, options.jobs)
    if options.build_only:
        sys.exit("\n".join(map(str, library.failures.values())) or 0)
    results = []
    measured = models.measure(cases, library, device, cold=options.cold)
    for result in track(
        measured,
        "Measuring",
        len(cases),
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
    ):
        results.append(result)
        # A run that is cut short keeps what it has.
        if options.json:
            models.save(options.json, timing.describe_machine(device), results)
    return results


def main() -> None:
    options = parse()
    if options.read:
        title, results = models.load(options.read)
    else:
        with tempfile.TemporaryDirectory() as folder:
            results = run(options, options.build_folder or Path(folder))
        title = timing.describe_machine(options.device)
    missed = models.show(results, title)
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


main()
