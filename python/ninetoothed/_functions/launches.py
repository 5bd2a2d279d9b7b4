"""A traced `kernel[grid](...)` of a Triton kernel."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ninetoothed._functions import shadows
from ninetoothed._functions.trace import current, user_origin
from ninetoothed._launch.steps import Step


def launch(kernel: Any, grid: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    trace = current()
    for step in steps_of(kernel, grid, arguments, {**keywords, **trace.setting.options}):
        trace.add_step(step)


def steps_of(
    kernel: Any, grid: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> list[Step]:
    # It imports the stand-ins, whose `sum` imports this.
    from ninetoothed._functions.plain.launch import launch_step

    trace = current()
    trace.count_launch()
    if trace.setting.is_rehearsal:
        return []
    with shadows.conversions(False):
        return [launch_step(kernel, grid, arguments, keywords, user_origin())]
