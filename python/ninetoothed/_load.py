"""`ninetoothed.load`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ninetoothed._calling.library import Library


def load(path: str | os.PathLike[str]) -> Library:
    """Load a shared library of operators, with one callable attribute for each.

    An operator takes the arguments of `<op>_run` less the stream, by position or by name, and runs
    on the device of its arrays. On a GPU it uses the current stream of the arrays' library.
    """
    # Here, so that `import ninetoothed` works without the native module.
    from ninetoothed._calling import library

    return library.load(path)
