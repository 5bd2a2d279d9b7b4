"""The user's `functools.cache`s, which would give every path the answer of the first."""

from __future__ import annotations

import functools
import gc
import sys
from typing import Any

from ninetoothed._functions.trace import is_users


class Caches:
    """Empties those that a traced function consults, and leaves the rest of the program's alone."""

    def __init__(self) -> None:
        kind = type(functools.cache(len))
        found = (each for each in gc.get_referrers(kind) if type(each) is kind)
        users = (x for x in found if is_users(getattr(x.__wrapped__, "__globals__", vars(sys))))
        self._untouched: dict[Any, Any] = {cache: cache.cache_info() for cache in users}
        self._consulted: list[Any] = []

    def forget(self) -> bool:
        """Returns whether the latest run may have had an answer from before the tracing."""
        is_stale = False
        for cache, before in list(self._untouched.items()):
            if (now := cache.cache_info()) != before:
                is_stale |= before.currsize > 0 and now.hits > before.hits
                self._consulted.append(cache)
                del self._untouched[cache]
        for cache in self._consulted:
            cache.cache_clear()
        return is_stale
