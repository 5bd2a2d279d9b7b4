"""`CACHE_DIR`: the cache folder, which exists once this module is imported."""

import contextlib

from ninetoothed._files import cache_directory
from ninetoothed._installation import refuse_original

__all__ = ["CACHE_DIR"]

# Installing the original overwrites our `ninetoothed/__init__.py`, but its own imports a module
# of this name, and Python prefers a package to a module. So this runs, and can say what happened.
refuse_original()

CACHE_DIR = cache_directory()

with contextlib.suppress(OSError):
    CACHE_DIR.mkdir(parents=True, exist_ok=True)
