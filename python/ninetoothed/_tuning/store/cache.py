"""What just-in-time kernels and `AutoTuner` found: one small JSON file for each question."""

from __future__ import annotations

import contextlib
import hashlib
import json
from pathlib import Path
from typing import Any

from ninetoothed._files import cache_directory, write_atomically

VERSION = 1


def recall(question: object) -> Any:
    """None if it was never asked, or its file is damaged: then it is simply timed again."""
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
        stored = json.loads(_path(question).read_text())
        if stored["version"] == VERSION:
            return stored["answer"]
    return None


def remember(question: object, answer: object) -> None:
    text = json.dumps({"version": VERSION, "question": repr(question), "answer": answer}, indent=2)
    with contextlib.suppress(OSError):  # A read-only cache only costs the next process some time.
        write_atomically(_path(question), text)


def _path(question: object) -> Path:
    digest = hashlib.sha256(repr(question).encode()).hexdigest()
    return cache_directory() / "auto_tuning" / f"{digest}.json"
