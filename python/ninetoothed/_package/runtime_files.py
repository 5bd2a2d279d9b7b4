"""The runtime's headers, library and CMake package, which are installed with this package."""

from __future__ import annotations

from pathlib import Path

from ninetoothed._errors import UserError
from ninetoothed._files import write_if_changed
from ninetoothed._installation import package_folders

PUBLIC_HEADER = "ninetoothed.h"
_HEADERS = (PUBLIC_HEADER, "ninetoothed/operator.h", "ninetoothed/cpu_kernel.h")
_LAUNCHER = "libninetoothed_launcher.a"


def installed(pattern: str) -> Path:
    for folder in package_folders():
        for path in sorted(folder.glob(pattern)):
            return path
    raise UserError(
        f"This copy of ninetoothed, in {package_folders()[0]}, has not been built. "
        "Install it with `pip install .`"
    )


def copy_runtime(folder: Path) -> None:
    """Give generated sources in `folder` the headers that they include, and an archive to link."""
    for name in _HEADERS:
        write_if_changed(folder / name, installed(f"include/{name}").read_bytes())
    write_if_changed(folder / _LAUNCHER, installed(f"lib/{_LAUNCHER}").read_bytes())


def compile_flags() -> list[str]:
    return [f"-I{installed('include')}"]


def link_flags() -> list[str]:
    # A wheel holds no symbolic links, so there is no `libninetoothed.so` for a plain `-l`.
    library = installed("lib/libninetoothed.so.*")
    return [f"-L{library.parent}", f"-l:{library.name}", f"-Wl,-rpath,{library.parent}", "-lm"]
