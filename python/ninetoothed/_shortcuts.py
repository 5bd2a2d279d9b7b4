"""Giving a kernel an operator function, which is tried before the kernel itself."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

Premade = tuple[Callable[..., Any], Callable[..., Any], tuple[Any, ...]]


class _Arrangement:
    """An arrangement that carries a shortcut, so that `premake` can still return three things."""

    def __init__(self, premade: Premade, function: Callable[..., Any]) -> None:
        self.__wrapped__, self.application, self.tensors = premade
        self.function = function
        self.identities = _identities(self.tensors)

    def __call__(self, /, *tensors: Any, **keywords: Any) -> Any:
        return self.__wrapped__(*tensors, **keywords)


def _identities(tensors: Sequence[Any]) -> list[tuple[int, str]]:
    """A shortcut is told of a new dtype or shape, but cannot see what pads a tensor."""
    return [(id(each), repr(getattr(each, "other", None))) for each in tensors]


def with_shortcut(premade: Iterable[Any], function: Callable[..., Any]) -> Premade:
    """The same (arrangement, application, tensors), with an operator function to try first.

    The function takes the application's parameters, and writes the same results. For a call that
    it does not suit it returns `NotImplemented`, before any launch, and then the kernel runs.
    """
    parts = tuple(premade) if isinstance(premade, tuple | list) else ()
    if len(parts) != 3 or not callable(function):
        raise TypeError("`with_shortcut` takes (arrangement, application, tensors), and a function")
    arrangement, application, tensors = parts[0], parts[1], tuple(parts[2])
    return _Arrangement((arrangement, application, tensors), function), application, tensors


def take_apart(
    arrangement: Any, application: Any, tensors: Sequence[Any]
) -> tuple[Any, tuple[Callable[..., Any], ...]]:
    """The user's own arrangement, and its shortcuts in the order in which they are tried.

    With another application, or other tensors, it is another kernel, which they do not stand for.
    """
    functions = []
    while isinstance(arrangement, _Arrangement):
        has_same_tensors = _identities(tensors) == arrangement.identities
        if application is arrangement.application and has_same_tensors:
            functions.append(arrangement.function)
        arrangement = arrangement.__wrapped__
    return arrangement, tuple(functions)
