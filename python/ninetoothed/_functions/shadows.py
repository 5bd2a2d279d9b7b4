"""Replacing functions of other modules while an operator function is traced.

`torch.empty`, `math.sqrt` and `kernel[grid]` cannot be told about stand-ins in any other way. Each
replacement passes on the calls that come from outside a trace, so other threads are not disturbed.
"""

from __future__ import annotations

import builtins
import contextlib
import functools
import math
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any

from ninetoothed._functions.trace import Stop, is_users, running

_ABSENT = object()
_lock = threading.RLock()
_active: list[Shadows] = []


class Shadows:
    def __init__(self, conversions: Mapping[str, Callable[..., Any]]) -> None:
        self._undo = contextlib.ExitStack()
        self._by_original: dict[int, Any] = {}
        self._conversions = {
            name: _class_like(getattr(builtins, name), each) for name, each in conversions.items()
        }
        self._converting: list[tuple[dict[str, Any], str]] = []
        # A kernel may call `math` too, so there each has its original again while one is read.
        self._maths: list[tuple[dict[str, Any], str, Any, Any]] = []
        self.is_shown = True

    def __enter__(self) -> Shadows:
        self._undo.enter_context(_lock)
        _active.append(self)
        self._undo.callback(_active.pop)
        self._undo.callback(self.show_conversions, False)
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def replace(self, owner: Any, name: str, traced: Callable[..., Any]) -> None:
        """A function, a method or a class. Inside a trace, `traced` is called in its place."""
        original = getattr(owner, name, None)
        if original is None:
            return

        @functools.wraps(original, updated=())
        def either(*arguments: Any, **keywords: Any) -> Any:
            return (original if running.get() is None else traced)(*arguments, **keywords)

        self.set(
            owner, name, _class_like(original, traced) if isinstance(original, type) else either
        )

    def set(self, owner: Any, name: str, value: Any) -> None:
        original = vars(owner).get(name, _ABSENT)
        if original is _ABSENT:
            self._undo.callback(delattr, owner, name)
        else:
            self._undo.callback(setattr, owner, name, original)
            self._by_original[id(original)] = value
            if owner is math:
                self._maths.append((vars(math), name, original, value))
        setattr(owner, name, value)

    def follow_imports(self, namespace: dict[str, Any]) -> None:
        """Replace what a module took with `from math import sqrt`."""
        for name, value in list(namespace.items()):
            if id(value) in self._by_original:
                self._undo.callback(namespace.__setitem__, name, value)
                namespace[name] = self._by_original[id(value)]
                if getattr(value, "__module__", None) == "math":
                    self._maths.append((namespace, name, value, namespace[name]))

    def show_conversions(self, is_shown: bool) -> None:
        self.is_shown = is_shown
        for namespace, name in self._converting:
            if is_shown:
                namespace[name] = self._conversions[name]
            else:
                namespace.pop(name, None)
        for namespace, name, original, replacement in self._maths:
            namespace[name] = replacement if is_shown else original


def notice(frame: FrameType, name: str) -> None:
    """The frame may be calling `int`, `float`, `len` or `range`, which insist on a real number.

    Its module is given one of ours by that name, and the tracing starts again.
    """
    namespace = frame.f_globals
    if not (_active and name in frame.f_code.co_names and is_users(namespace)):
        return
    known = _active[-1]._converting
    if name not in namespace and not any(x is namespace and y == name for x, y in known):
        known.append((namespace, name))
        _active[-1].show_conversions(True)
        raise Stop


@contextlib.contextmanager
def conversions(is_shown: bool) -> Iterator[None]:
    """Our `float` and the rest are hidden while a kernel is read, as it may name those too."""
    before = [(each, each.is_shown) for each in _active if running.get()]
    for each, _ in before:
        each.show_conversions(is_shown)
    try:
        yield
    finally:
        for each, was_shown in before:
            each.show_conversions(was_shown)


def is_called_by_user() -> bool:
    """For a property: whether the user's code is what reads it, perhaps through `isinstance`."""
    frame = sys._getframe(2)
    if frame.f_globals.get("__name__") == "abc" and frame.f_back:
        frame = frame.f_back
    return is_users(frame.f_globals)


def _class_like(original: Any, traced: Callable[..., Any]) -> type:
    """It passes for the original in `isinstance` too."""

    class Meta(type):
        def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
            return (original if running.get() is None else traced)(*arguments, **keywords)

        def __instancecheck__(cls, value: object) -> bool:
            kinds = (type(value), getattr(type(value), "python_type", None) and value.python_type)  # type: ignore[attr-defined]
            return traced in kinds or any(kind and issubclass(kind, original) for kind in kinds)

        def __getattr__(cls, attribute: str) -> Any:
            return getattr(original, attribute)

        def __eq__(cls, other: object) -> bool:
            return other is cls or other is original

        def __hash__(cls) -> int:
            return hash(original)

    return Meta(original.__name__, (), {})
