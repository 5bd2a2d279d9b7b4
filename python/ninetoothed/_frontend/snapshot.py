"""What an application can reach outside itself, as it was when the kernel was made.

A body is translated at its first call, by which time a loop may have moved its variable on, or a
configuration may have been edited.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import types
from collections.abc import Collection, Iterable
from typing import Any

from ninetoothed._errors import KernelError
from ninetoothed._frontend.function import MISSING, Function, is_from_triton, is_inlined

# Properties may make new objects without end.
_DEEPEST_PATH = 8
_LARGEST_COPIED_ARRAY = 2**16
# Nobody edits these between making a kernel and calling it, and they lead to a great deal.
_LIBRARIES = sys.stdlib_module_names | {"numpy", "torch"}
_CONSTANTS = (int, float, str, bytes, type(None))


class Snapshot:
    def __init__(self, application: Function) -> None:
        self._functions: dict[Any, Function] = {application.python: application}
        # Each entry holds its object, so that no other can take its id.
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._attributes: dict[tuple[int, str], tuple[Any, Any]] = {}
        # An object may be passed to any helper, and so have any of their names read from it.
        self._names: set[str] = set()
        count = -1
        while count < (count := len(self._names) + len(self._functions)):
            self._seen: dict[int, Any] = {}
            for function in list(self._functions.values()):
                self._names.update(function.names)
                defaults = (each.default for each in function.signature.parameters.values())
                # pytest gives a function with an `assert` more globals, such as `@pytest_ar`.
                named = (x for name, x in function.outer.items() if name.isidentifier())
                self._visit((*named, *defaults, *function.bound.values()), 0)

    def function(self, python: Any) -> Function:
        return self._functions.get(python) or Function(python)

    def contents(self, value: Any) -> Any:
        """A list, a dict or an array as it was. Anything else is returned as it is."""
        return self._copies.get(id(value), (value, value))[1]

    def attribute(self, owner: Any, name: str) -> Any:
        """MISSING if it has none."""
        found = self._attributes.get((id(owner), name))
        return found[1] if found else getattr(owner, name, MISSING)

    def _visit(self, values: Iterable[Any], depth: int) -> None:
        for value in values if depth < _DEEPEST_PATH else ():
            if not isinstance(value, _CONSTANTS) and id(value) not in self._seen:
                self._seen[id(value)] = value
                self._visit(self._parts(value), depth + 1)

    def _parts(self, value: Any) -> Collection[Any]:
        """Record a value, and return what it leads to."""
        owner = value if isinstance(value, types.FunctionType | type) else type(value)
        library = value.__name__ if isinstance(value, types.ModuleType) else owner.__module__
        is_plain = isinstance(
            value, list | tuple | dict | set | functools.partial | types.SimpleNamespace
        )
        if (
            str(library).partition(".")[0] in _LIBRARIES
            and not is_plain
            and not _is_small_array(value)
        ):
            return ()
        if is_inlined(value):
            # A function with no source is reported with the calling line, if it is ever called.
            with contextlib.suppress(KernelError):
                self._functions[value] = self.function(value)
            return ()
        if is_from_triton(type(value)):
            return [value.fn] if "fn" in getattr(value, "__dict__", ()) else ()
        if isinstance(value, functools.partial):
            return [value.func, *value.args, *value.keywords.values()]
        if type(value) in (list, dict, set) or _is_small_array(value):
            self._copies[id(value)] = value, value.copy()
        if isinstance(value, list | tuple | dict):
            return list(value.values()) if isinstance(value, dict) else value
        if hasattr(value, "__dlpack__") or is_from_triton(value):
            return ()
        # A module's `__getattr__` may import things, as that of `ninetoothed.language` does.
        is_module = isinstance(value, types.ModuleType)
        parts = []
        for name in self._names.intersection(vars(value) if is_module else dir(value)):
            # A property that fails does so again, at the user's line, if it is ever read.
            with contextlib.suppress(Exception):
                key = id(value), name
                self._attributes[key] = self._attributes.get(key) or (value, getattr(value, name))
                parts.append(self._attributes[key][1])
        return parts


def _is_small_array(value: Any) -> bool:
    return type(value).__name__ == "ndarray" and value.size <= _LARGEST_COPIED_ARRAY
