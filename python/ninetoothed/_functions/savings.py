"""Launches that a path can do without, which shows only once all of its steps are known."""

from __future__ import annotations

from collections.abc import Iterable

from ninetoothed._functions.trace import Trace
from ninetoothed._functions.views import FIRST_SCRATCH
from ninetoothed._launch.steps import Step, View


def needed_steps(trace: Trace) -> list[Step]:
    # Through a substitute, memory goes by a second name.
    shared: set[int] = set()
    for base, scratch in enumerate(trace.scratch, FIRST_SCRATCH):
        if scratch.substitute is not None:
            shared |= {base, scratch.substitute.parameter}

    steps = list(trace.steps)
    for shortcut in reversed(trace.shortcuts):
        others = (*steps[: shortcut.steps.start], *steps[shortcut.steps.stop :])
        if shortcut.spared not in shared | _bases(others):
            steps[shortcut.steps] = shortcut.instead

    # Wrappers often zero an array, such as of means, that only their backward function reads.
    read = shared | _bases(steps, only_read=True)
    unread = set(range(FIRST_SCRATCH, FIRST_SCRATCH + len(trace.scratch))) - read
    in_vain = {id(step) for step in trace.fills if _bases([step]) <= unread}
    return [step for step in steps if id(step) not in in_vain]


def _bases(steps: Iterable[Step], only_read: bool = False) -> set[int]:
    return {
        argument.base
        for step in steps
        for argument, parameter in zip(step.arguments, step.specialization.parameters, strict=True)
        if isinstance(argument, View) and (parameter.read or not only_read)
    }
