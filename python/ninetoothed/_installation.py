"""Where this package is installed, and whether the original NineToothed has damaged it.

`import ninetoothed` runs this, so it imports next to nothing.
"""

from __future__ import annotations

import os
import sys
import warnings
from pathlib import Path

_CURE = f"""To keep ninetoothed-cmake, remove both and install it again:
    {sys.executable} -m pip uninstall -y ninetoothed ninetoothed-cmake
Install libraries that depend on the original with `pip install --no-deps`."""


def package_folders() -> list[Path]:
    """One folder or, in an editable install, the sources and the built files."""
    return [Path(folder) for folder in sys.modules["ninetoothed"].__path__]


def refuse_original() -> None:
    """Raise if the original's files are mixed with ours, and warn if it lies elsewhere."""
    folders = package_folders()
    ours = [os.fspath(folder.parent) for folder in folders]
    for parent in dict.fromkeys([*ours, *sys.path]):
        if (found := _find_original(parent)) is None:
            continue
        problem = f"The original ninetoothed distribution is installed too, at {found}."
        if parent in ours:
            raise ImportError(f"{problem} The two overwrite each other's files.\n{_CURE}")
        warnings.warn(f"{problem} Only one of the two can be imported.\n{_CURE}", stacklevel=2)
    if not any((folder / "__init__.py").exists() for folder in folders):
        raise ImportError(
            "Files of ninetoothed-cmake are missing, as they are after the original ninetoothed "
            f"distribution has been installed and removed.\n{_CURE}"
        )


def _find_original(folder: str) -> Path | None:
    try:
        names = os.listdir(folder)  # noqa: PTH208
    except OSError:
        return None
    for name in names:
        if name.startswith("ninetoothed-") and name[12:13].isdigit() and name.endswith("-info"):
            return Path(folder, name)
    return None
