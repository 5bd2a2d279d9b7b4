"""Telling the user how far compiling has come."""

from __future__ import annotations

import shutil
import sys
import time


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


class ProgressLine:
    """One line that is rewritten on a terminal, and a line for each step in a log."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._start = time.monotonic()
        self._done = 0
        self._rewrites = sys.stdout.isatty()

    def show(self, done: int, total: int, text: str) -> None:
        self._done = done
        line = f"{self._name}: [{done}/{total}] {text}"
        if self._rewrites:
            width = shutil.get_terminal_size().columns - 1
            print(f"{line[:width]}\x1b[K", end="\r", flush=True)
        else:
            print(line, flush=True)

    def clear(self) -> None:
        if self._rewrites and self._done:
            print("\x1b[K", end="", flush=True)

    def summarize(self) -> None:
        seconds = time.monotonic() - self._start
        if self._done:
            print(f"{self._name}: compiled {counted(self._done, 'kernel')} in {seconds:.1f} s")
        else:
            print(f"{self._name}: every kernel was in the cache")
