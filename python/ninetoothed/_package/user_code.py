"""Importing the user's kernel module, and telling their code from ours and from libraries."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.machinery
import importlib.util
import inspect
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import CodeType, ModuleType

from ninetoothed._errors import Origin, UserError

_OUR_FOLDER = Path(__file__).parent.parent
_SOURCE_PACKAGE = "_ninetoothed_source"
_INSTALLED = ("site-packages", "dist-packages")
_LIBRARIES = ("cupy", "jax", "mpmath", "numpy", "scipy", "sympy", "torch", "triton")

loaded_digests: dict[str, str] = {}
"""The SHA-256 of each of the user's modules, as it was when it was loaded."""


def import_source(file: Path, search_path: Sequence[Path] = ()) -> ModuleType:
    """Run a kernel file, which may import its neighbours, plainly or relatively."""
    _prepare_imports([file.parent, *search_path])
    # Inside a package of our making, a kernel file named `copy.py` hides no other module.
    package = sys.modules[_SOURCE_PACKAGE] = ModuleType(_SOURCE_PACKAGE)
    package.__path__ = [str(file.parent)]
    name = _SOURCE_PACKAGE + "." + re.sub(r"\W", "_", file.stem)
    loader = _UncachedLoader(name, str(file))
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with blamed_on_user(Origin(str(file), 1)):
        loader.exec_module(module)
    return module


def import_module(name: str, search_path: Sequence[Path] = ()) -> ModuleType:
    if not all(part.isidentifier() for part in name.split(".")):
        raise UserError(f"{name!r} is not the dotted name of a module. For a file, use SOURCE.")
    _prepare_imports(search_path)
    with blamed_on_user():
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
            raise UserError(
                f"{sys.executable} has no module named {error.name}. "
                "Install it there, or name the folder that holds it in PYTHON_PATH."
            ) from None


def imported_files() -> set[Path]:
    """The file of each module that is loaded, but for Python's own."""
    files = set()
    for name, module in list(sys.modules.items()):
        # One file stands for each large library, as any upgrade rewrites it.
        if name.partition(".")[0] in _LIBRARIES and "." in name:
            continue
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and not _is_standard(Path(file)) and Path(file).is_file():
            files.add(Path(file).absolute())
    return files


def kernel_files(module: ModuleType) -> set[Path]:
    """The user's modules that are loaded, and those of `module`'s package, if that is installed."""
    package = module.__name__.partition(".")[0]
    members = (each for name, each in sys.modules.items() if name.partition(".")[0] == package)
    files = {*loaded_digests, *(vars(each).get("__file__") for each in members)}
    return {Path(file) for file in files if file and is_kernel_code(Path(file))}


@contextlib.contextmanager
def blamed_on_user(fallback: Origin | None = None) -> Iterator[None]:
    """Retell an exception as a `UserError` at the innermost line of the user's that led to it."""
    try:
        yield
    except UserError as error:
        error.origin = error.origin or _origin_of(error) or fallback
        raise
    except SyntaxError as error:
        in_file = error.filename and error.lineno and Path(error.filename).is_file()
        origin = Origin(str(error.filename), error.lineno or 1) if in_file else _origin_of(error)
        raise UserError(f"{type(error).__name__}: {error.msg}", origin or fallback) from error
    except (Exception, SystemExit) as error:
        if (origin := _origin_of(error)) is None:
            raise
        message = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
        raise UserError(message, origin) from error


def origin_of_function(function: object) -> Origin | None:
    while isinstance(function, functools.partial):
        function = function.func
    code = getattr(inspect.unwrap(function), "__code__", None) if callable(function) else None
    return Origin(code.co_filename, code.co_firstlineno) if code else None


def is_kernel_code(file: Path) -> bool:
    """Whether a kernel's author wrote it, rather than Python's, a library's or the generator's."""
    is_library = _is_installed(file) and not set(file.parts).isdisjoint(_LIBRARIES)
    return not (is_library or _is_standard(file) or _is_generator(file))


def is_editable(file: Path) -> bool:
    """Whether it is the user's to change, rather than part of an installed package."""
    return not (_is_installed(file) or file.is_relative_to(_OUR_FOLDER))


def _origin_of(error: BaseException) -> Origin | None:
    frames = [
        Origin(frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_code.co_filename.startswith("<frozen")
        and str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES
        and not _is_standard(Path(frame.f_code.co_filename))
        and not _is_generator(Path(frame.f_code.co_filename))
    ]
    own = [frame for frame in frames if not _is_installed(Path(frame.file))]
    # A kernel from an installed package has no frames but installed ones.
    own = own or frames
    return own[-1] if own else None


def _is_installed(file: Path) -> bool:
    return any(folder in file.parts for folder in _INSTALLED)


def _is_generator(file: Path) -> bool:
    return file.is_relative_to(_OUR_FOLDER) and not file.is_relative_to(_OUR_FOLDER / "kernels")


def _is_standard(file: Path) -> bool:
    # Outside a virtual environment, site-packages lies inside the standard library's folder.
    return file.is_relative_to(_standard_folder()) and not _is_installed(file)


@functools.cache
def _standard_folder() -> Path:
    return Path(sysconfig.get_path("stdlib"))


def _prepare_imports(folders: Sequence[Path]) -> None:
    # After Python's own modules, so that a neighbour named `random.py` breaks no library.
    standard = [index for index, entry in enumerate(sys.path) if _is_standard(Path(entry))]
    position = max(standard, default=-1) + 1
    sys.path[position:position] = map(str, folders)
    if _UncachedFinder not in sys.meta_path:
        sys.meta_path.insert(0, _UncachedFinder)


class _UncachedLoader(importlib.machinery.SourceFileLoader):
    """Python trusts bytecode after an edit that keeps a file's size, within one second."""

    def get_code(self, fullname: str | None) -> CodeType:
        text = self.get_data(self.path)
        loaded_digests[self.path] = hashlib.sha256(text).hexdigest()
        return self.source_to_code(text, self.path)


class _UncachedFinder:
    """Finds what the other finders would, and loads the user's own files from their source."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        others = (finder for finder in sys.meta_path if finder is not cls)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and type(spec.loader) is importlib.machinery.SourceFileLoader:
            file = Path(spec.loader.path)
            if not (_is_standard(file) or _is_installed(file) or _is_generator(file)):
                spec.loader = _UncachedLoader(name, str(file))
        return spec
