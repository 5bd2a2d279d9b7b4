"""Importing the user's kernel module, and telling their code from ours and from libraries."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import inspect
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterator, Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from ninetoothed._errors import Origin, UserError

_OUR_FOLDER = Path(__file__).parent.parent
_SOURCE_PACKAGE = "_ninetoothed_source"
_INSTALLED = ("site-packages", "dist-packages")
_LIBRARIES = ("cupy", "jax", "mpmath", "numpy", "scipy", "sympy", "torch", "triton")

loaded_digests: dict[str, str] = {}
"""The SHA-256 of each of the user's modules, as it was when it was loaded."""

# One that is loaded by its path need not be in `sys.modules`.
_loaded_files: set[Path] = set()


def import_source(file: Path, search_path: Sequence[Path] = ()) -> ModuleType:
    """Run a kernel file, which may import its neighbours, plainly or relatively."""
    # A symbolic link has neighbours of its own, and those of the file that it leads to.
    folders = [file.parent, *([file.resolve().parent] if file.is_symlink() else [])]
    _prepare_imports([*folders, *search_path])
    # Inside a package of our making, a kernel file named `copy.py` hides no other module.
    package = sys.modules[_SOURCE_PACKAGE] = ModuleType(_SOURCE_PACKAGE)
    package.__path__ = list(map(str, folders))
    name = _SOURCE_PACKAGE + "." + re.sub(r"\W", "_", file.stem)
    loader = SourceFileLoader(name, str(file))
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
    files = {file for file in _loaded_files if file.is_file() and not _is_standard(file)}
    for name, module in list(sys.modules.items()):
        # One file stands for each large library, as any upgrade rewrites it.
        if is_library(name) and "." in name:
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
    in_library = is_installed(file) and not set(file.parts).isdisjoint(_LIBRARIES)
    return not (in_library or _is_standard(file) or _is_generator(file))


def is_editable(file: Path) -> bool:
    """Whether it is the user's to change, rather than part of an installed package."""
    return not (is_installed(file) or file.is_relative_to(_OUR_FOLDER))


def is_own(path: Path) -> bool:
    """Whether it is neither Python's, the generator's nor an installed package's."""
    return not (_is_standard(path) or is_installed(path) or _is_generator(path))


def is_installed(file: Path) -> bool:
    return any(folder in file.parts for folder in _INSTALLED)


def is_library(module: str) -> bool:
    """Whether the module belongs to one of the large libraries that kernels import."""
    return module.partition(".")[0] in _LIBRARIES


def _origin_of(error: BaseException) -> Origin | None:
    frames = [
        Origin(frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_code.co_filename.startswith("<frozen")
        and not is_library(str(frame.f_globals.get("__name__")))
        and not _is_standard(Path(frame.f_code.co_filename))
        and not _is_generator(Path(frame.f_code.co_filename))
    ]
    own = [frame for frame in frames if not is_installed(Path(frame.file))]
    # A kernel from an installed package has no frames but installed ones.
    own = own or frames
    return own[-1] if own else None


def _is_generator(file: Path) -> bool:
    return file.is_relative_to(_OUR_FOLDER) and not file.is_relative_to(_OUR_FOLDER / "kernels")


def _is_standard(file: Path) -> bool:
    # Outside a virtual environment, site-packages lies inside the standard library's folder.
    return file.is_relative_to(_standard_folder()) and not is_installed(file)


@functools.cache
def _standard_folder() -> Path:
    return Path(sysconfig.get_path("stdlib"))


def _prepare_imports(folders: Sequence[Path]) -> None:
    # After Python's own modules, so that a neighbour named `random.py` breaks no library.
    standard = [index for index, entry in enumerate(sys.path) if _is_standard(Path(entry))]
    position = max(standard, default=-1) + 1
    sys.path[position:position] = map(str, folders)
    # In the class itself, so as to reach the modules that are loaded by their paths too.
    SourceFileLoader.get_code = _get_code  # type: ignore[assignment, method-assign]


_get_cached_code = SourceFileLoader.get_code


def _get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
    """Compile the user's modules afresh.

    Python would trust their bytecode after an edit that keeps a file's size, within one second.
    """
    file = Path(loader.path).absolute()
    if is_library(loader.name):
        return _get_cached_code(loader, name)
    _loaded_files.add(file)
    if not (is_own(file) or loader.name.startswith(_SOURCE_PACKAGE)):
        return _get_cached_code(loader, name)
    text = loader.get_data(loader.path)
    loaded_digests[str(file)] = hashlib.sha256(text).hexdigest()
    return loader.source_to_code(text, loader.path)
