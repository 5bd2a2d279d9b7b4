"""Choosing the fastest of several callables."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

from ninetoothed._tuning import choices, trial_arrays, trials

__all__ = ["AutoTuner"]


class AutoTuner:
    """Calls whichever of `funcs` is fastest for the shapes and dtypes of the arguments.

    `keys` names each function, and timings are kept on disk under those names. Trials run on
    copies of the arrays, so a call has the effect of one call.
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
            seconds = self._timings(signature, args, kwargs)
            self._fastest[signature] = self._functions[seconds.index(min(seconds))]
        return self._fastest[signature](*args, **kwargs)

    def _timings(self, signature: object, args: Any, kwargs: dict[str, Any]) -> list[float]:
        question = (self._keys, signature)
        stored = choices.recall(question)
        if isinstance(stored, list) and len(stored) == len(self._functions):
            return [each if isinstance(each, float) else math.inf for each in stored]
        args = list(map(trial_arrays.scratch_copy, args))
        kwargs = {name: trial_arrays.scratch_copy(value) for name, value in kwargs.items()}
        seconds = []
        for function in self._functions:
            call = functools.partial(function, *args, **kwargs)
            try:
                seconds.append(trials.seconds_per_call(call, (*args, *kwargs.values())))
            except Exception:
                seconds.append(math.inf)  # If all fail, the real call raises the first one's error.
        if min(seconds) < math.inf:
            choices.remember(question, [x if x < math.inf else None for x in seconds])
        return seconds


def _describe(value: Any) -> str:
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return f"{value.dtype}{tuple(value.shape)} on {getattr(value, 'device', 'cpu')}"
    return str(value)
