"""Choosing the fastest of several callables."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

from ninetoothed._tuning.arguments import TrialArguments
from ninetoothed._tuning.store import cache
from ninetoothed._tuning.tuner import Trial, Tuner, fastest

__all__ = ["AutoTuner"]


class AutoTuner:
    """Calls whichever of `funcs` is fastest for the shapes and dtypes of the arguments.

    `keys` names each function, and timings are kept on disk under those names. Trials run on
    copies of the arrays, so a call has the effect of one call. If the functions leave or return
    different arrays, there is a warning.
    """

    def __init__(self, funcs: Iterable[Callable[..., Any]], keys: Iterable[Any]) -> None:
        self._functions = tuple(funcs)
        self._keys = tuple(map(str, keys))
        if not self._functions or len(self._keys) != len(self._functions):
            raise ValueError(
                f"AutoTuner needs at least one function and one key for each, but has "
                f"{len(self._functions)} functions and {len(self._keys)} keys"
            )
        self._fastest: dict[object, Callable[..., Any]] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        named = tuple((name, _describe(kwargs[name])) for name in sorted(kwargs))
        signature = (tuple(map(_describe, args)), named)
        if signature not in self._fastest:
            # If all fail, the call below raises the first one's error.
            seconds = self._timings(signature, args, kwargs)
            self._fastest[signature] = self._functions[fastest(seconds)]
        return self._fastest[signature](*args, **kwargs)

    def _timings(self, signature: object, args: Any, kwargs: dict[str, Any]) -> list[float]:
        question = (self._keys, signature)
        stored = cache.recall(question)
        if isinstance(stored, list) and len(stored) == len(self._functions):
            return [x if isinstance(x, float) and x >= 0 else math.inf for x in stored]

        def by_position(function: Callable[..., Any]) -> Callable[..., Any]:
            return lambda *values: function(
                *values[: len(args)], **dict(zip(kwargs, values[len(args) :], strict=True))
            )

        given = {f"argument {number}": x for number, x in enumerate(args, start=1)} | kwargs
        trials = dict(zip(map(Trial, self._keys), map(by_position, self._functions), strict=True))
        Tuner("AutoTuner").run(trials, TrialArguments(given, written=given))
        if not all(each.failure for each in trials):
            cache.remember(question, [None if x.failure else x.seconds for x in trials])
        return [each.seconds for each in trials]


def _describe(value: Any) -> str:
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return f"{value.dtype}{tuple(value.shape)} on {getattr(value, 'device', 'cpu')}"
    return str(value)
