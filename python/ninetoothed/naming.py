"""The markers that the language puts on the names of symbols."""

from __future__ import annotations

import re

_PREFIX = "ninetoothed_"
_MARKER = re.compile(rf"{_PREFIX}(constexpr|meta|next_power_of_2)_prefix_")


def auto_generate(name: str) -> str:
    return f"{_PREFIX}{name}"


def make_constexpr(name: str) -> str:
    return _mark(name, "constexpr")


def make_meta(name: str) -> str:
    return _mark(name, "meta")


def make_next_power_of_2(name: str) -> str:
    return _mark(name, "next_power_of_2")


def is_constexpr(name: str) -> bool:
    return "constexpr" in _MARKER.findall(name) or is_meta(name)


def is_meta(name: str) -> bool:
    return "meta" in _MARKER.findall(name)


def is_next_power_of_2(name: str) -> bool:
    return "next_power_of_2" in _MARKER.findall(name)


def remove_prefixes(name: str) -> str:
    return _MARKER.sub("", name)


def _mark(name: str, kind: str) -> str:
    return f"{_PREFIX}{kind}_prefix_{name}"
