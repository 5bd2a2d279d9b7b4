"""Kernel modules and tuning files for the tests of tuning. The entries are made up."""

import importlib.util
import json
import sys

from support.projects import PROJECTS, activated, run

ACCUMULATE = (PROJECTS / "tuned" / "accumulate.py").read_text()


def entry(size=4096, device="cpu", **changes):
    return {
        "kernel": "accumulate",
        "device": device,
        "point": {"dtype": "float32"},
        "shapes": {"x": [size], "total": [size]},
        "winner": {"block_size": 1024},
        **changes,
    }


def document(*entries):
    return {"ninetoothed_tuning": 1, "entries": list(entries)}


def write_entries(path, *entries):
    path.write_text(json.dumps(document(*entries), indent=1))
    return path


def write_module(folder, text=ACCUMULATE, name="accumulate"):
    """Writes the module, and imports it."""
    folder.mkdir(exist_ok=True)
    path = folder / f"{name}.py"
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def command(*words, **options):
    """Runs `ninetoothed` in a process of its own."""
    return run(sys.executable, "-m", "ninetoothed", *words, env=activated(), **options)
