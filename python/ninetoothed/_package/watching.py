"""Noting what a kernel's Python code reads: files, folders, modules and environment variables."""

from __future__ import annotations

import contextlib
import functools
import importlib.machinery
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import FrameType
from typing import Any

from ninetoothed._files import is_using_cache
from ninetoothed._package import user_code
from ninetoothed._package.sweep_inputs import PRESENT, SweepInputs

_PROGRAM_EVENTS = ("subprocess.Popen", "os.system", "os.posix_spawn")
_FILE_EVENTS = ("open", "sqlite3.connect", "ctypes.dlopen")
_FOLDER_EVENTS = ("os.listdir", "os.scandir")
_WRITING = os.O_WRONLY | os.O_TRUNC | os.O_EXCL

# What would make a folder hold a module, after the module's name.
_MODULE_ENDINGS = (".py", "/__init__.py", ".so", importlib.machinery.EXTENSION_SUFFIXES[0])


@contextlib.contextmanager
def watching(inputs: SweepInputs) -> Iterator[None]:
    """Add to `inputs` all that is read in the block."""
    watcher = _Watcher(inputs)

    class WatchedEnvironment(os._Environ):  # type: ignore[type-arg]
        def __getitem__(self, name: str) -> Any:
            watcher.note(inputs.variables.add, name)
            return super().__getitem__(name)

    def watched(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def seek(path: Any, *arguments: Any, **keywords: Any) -> Any:
            watcher.note(watcher.note_sought, path)
            return function(path, *arguments, **keywords)

        return seek

    # Python has no audit event for these, which is how `exists` and its kin look for a file.
    stat, access, environment = os.stat, os.access, type(os.environ)
    os.stat, os.access, os.environ.__class__ = watched(stat), watched(access), WatchedEnvironment
    sys.meta_path.insert(0, watcher)
    sys.addaudithook(watcher.audit)
    try:
        yield
    finally:
        # An audit hook cannot be removed.
        watcher.is_active = False
        sys.meta_path.remove(watcher)
        os.stat, os.access, os.environ.__class__ = stat, access, environment
    watcher.finish()


class _Watcher:
    def __init__(self, inputs: SweepInputs) -> None:
        self.is_active = True
        self._inputs = inputs
        self._made: set[Path] = set()
        self._imports: dict[str, list[Path]] = {}
        self._noting_threads: set[int] = set()

    def note(self, action: Callable[..., object], *arguments: object) -> None:
        """Run `action`, unless this read is the watcher's own or a library's as it is imported.

        torch then reads hundreds of files and variables, such as /proc/self/maps.
        """
        thread = threading.get_ident()
        if not self.is_active or thread in self._noting_threads or is_using_cache.get():
            return
        self._noting_threads.add(thread)
        try:
            if not any(user_code.is_library(str(x.f_globals.get("__name__"))) for x in _imports()):
                action(*arguments)
        finally:
            self._noting_threads.remove(thread)

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and arguments[2] & _WRITING:
            self.note(self._note_made, arguments[0])
        elif event == "os.mkdir":
            self.note(self._note_new_folder, arguments[0])
        elif event in _FILE_EVENTS:
            self.note(self._note_read, arguments[0])
        elif event in _FOLDER_EVENTS:
            self.note(self._note_listed, arguments[0] or ".", sys._getframe(1))
        elif event in _PROGRAM_EVENTS:
            self.note(self._note_program)

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        """As the first of Python's finders, it sees each import, and leaves it to the others."""
        self.note(self._note_import, name, sys.path if path is None else path)

    def note_sought(self, name: object) -> None:
        if (path := _path_of(name)) and user_code.is_own(path):
            self._inputs.add_sought(path)

    def finish(self) -> None:
        inputs = self._inputs
        for name, folders in self._imports.items():
            self._add_rivals(name, folders)
        for file in user_code.imported_files():
            inputs.add_file(file)
        # What the code wrote for itself counts as it was left, and not at all if it is gone.
        for path in [*inputs.states, *inputs.dated, *inputs.listed]:
            if self._made and not self._made.isdisjoint([path, *path.parents]):
                user_code.loaded_digests.pop(str(path), None)
                was_read = inputs.states.pop(path, PRESENT) != PRESENT
                if not path.exists():
                    inputs.dated.discard(path)
                    inputs.listed.discard(path)
                elif was_read:
                    inputs.add_file(path)

    def _add_rivals(self, name: str, folders: Sequence[Path]) -> None:
        """The files that, if they appeared, could be imported in place of what was, or was not."""
        was_found = name in sys.modules
        stem = name.rpartition(".")[2]
        for folder in folders:
            if user_code.is_own(folder) or (not was_found and user_code.is_installed(folder)):
                # A bare folder is a package too, but only if there is nothing else of its name.
                for ending in _MODULE_ENDINGS if was_found else (*_MODULE_ENDINGS, ""):
                    self._inputs.add_sought(folder / f"{stem}{ending}")

    def _note_import(self, name: str, folders: Sequence[str]) -> None:
        if name.partition(".")[0] not in sys.stdlib_module_names:
            self._imports[name] = [
                Path(x).absolute() for x in folders if not str(x).endswith(".zip")
            ]

    def _note_read(self, name: object) -> None:
        if path := _path_of(name):
            self._inputs.add_file(path)

    def _note_made(self, name: object) -> None:
        if path := _path_of(name):
            self._made.add(path)

    def _note_new_folder(self, name: object) -> None:
        if (path := _path_of(name)) and not path.exists():
            self._made.add(path)

    def _note_listed(self, name: object, caller: FrameType) -> None:
        # Importing lists folders too, but there only the rivals matter.
        if (path := _path_of(name)) and not caller.f_code.co_filename.startswith("<frozen import"):
            self._inputs.listed.add(path)

    def _note_program(self) -> None:
        """An installed package may run what it likes as it is imported, such as `ldconfig`."""
        importing = next(_imports(), None)
        if importing is None or not user_code.is_installed(Path(importing.f_code.co_filename)):
            self._inputs.is_complete = False


def _imports() -> Iterator[FrameType]:
    """The frame of each module that is being imported, the innermost first."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return (
        frame
        for frame in frames
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__"
    )


def _path_of(name: object) -> Path | None:
    """None for a descriptor, for bytecode, and for the files that the system makes up."""
    if not isinstance(name, str | bytes | os.PathLike):
        return None
    path = Path(os.fsdecode(name)).absolute()
    is_made_up = path.parts[1:2] in (("proc",), ("sys",)) or path.parent == Path("/dev")
    is_bytecode = "__pycache__" in path.parts or f".{sys.implementation.cache_tag}.pyc" in path.name
    return None if is_made_up or is_bytecode else path
