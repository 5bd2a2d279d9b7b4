"""Widens the upper bfloat16 of a word in one instruction, where `ptxas` would take two."""

from __future__ import annotations

import re

_UPPER_HALF = re.compile(r"^\tmov\.b32\s+\{[%\w]+, (%\w+)\}, ", re.MULTILINE)
_CONVERSION = re.compile(r"^\tcvt\.f32\.bf16\s+(%\w+), (%\w+);", re.MULTILINE)
# A bfloat16 is the upper half of a float32, so this is right for any of them.
_JOINING = r"\t{ .reg .b16 zero; mov.b16 zero, 0; mov.b32 \1, {zero, \2}; }"


def with_quick_widening(ptx: str) -> str:
    upper = set(_UPPER_HALF.findall(ptx))
    return _CONVERSION.sub(lambda x: x.expand(_JOINING) if x[2] in upper else x[0], ptx)
