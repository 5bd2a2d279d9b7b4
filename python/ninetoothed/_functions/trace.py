"""One run of an operator function on stand-ins, which follows one path.

Where the function asks something that the facts so far do not settle, the run takes one answer
and notes the others. Each of those is followed by another run, which first repeats the choices
that led to it.
"""

from __future__ import annotations

import re
import sys
import sysconfig
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NoReturn

from ninetoothed._errors import KernelError, Origin
from ninetoothed._functions.conditions import Smeared, negation, variables_of, without_roundings
from ninetoothed._functions.facts import Facts
from ninetoothed._functions.spelling import advice, spell
from ninetoothed._launch.launch import Check, Device
from ninetoothed._launch.steps import Scratch, Step
from ninetoothed._symbolic.expression import Expression

MOST_PATHS = 2048
MOST_BRANCHES = 128
"""On one path."""
MOST_STEPS = 1024
MOST_OPERATIONS = 20_000

_LIBRARIES = ("ninetoothed", "numpy", "torch", "triton")
_STANDARD = sysconfig.get_path("stdlib")
_OPEN, _CLOSE = "\u27e8", "\u27e9"
_FICKLE = (
    "the function runs once for each path, and did something else this time. It must not keep "
    "sizes, or what it decided from them, between calls."
)

running: ContextVar[Trace | None] = ContextVar("running", default=None)


class RefusalError(RuntimeError):
    """What torch or Triton would raise for the calls on this path. They are refused with it."""


class UnboundedError(KernelError):
    """Something has too many possible values, or paths, until a Symbol is given a bound."""


class Stop(BaseException):
    """Ends a run, past any `except Exception` in the function."""

    def __init__(self, error: KernelError | None = None) -> None:
        self.error = error
        """With none, the tracing starts again."""


@dataclass(frozen=True)
class Choice:
    question: object
    answer: Any
    """A condition, or an architecture."""
    among: int
    """How many answers were possible."""


@dataclass(frozen=True)
class Setting:
    """What all the runs for one device share."""

    device: Device
    architectures: tuple[int, ...]
    names: Mapping[object, str]
    """What the user calls each variable."""
    parameters: int
    """How many there are, without the results."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The grid's `num_warps` and `num_stages`, which replace those of each launch."""
    is_rehearsal: bool = False
    """If so, launches are skipped: the runs only count the paths."""
    poses_as_gpu: bool = False
    """Whether `is_cuda` holds on the CPU too."""
    is_lone_kernel: bool = False
    """Whether it is a `KERNEL`, which keeps the rules of the first release."""
    is_shortcut: bool = False
    """Whether a kernel stands behind the function, to take the calls that it does not."""
    facts: Facts = field(default_factory=Facts, compare=False)
    """Those at the start of every run."""
    memory: dict[object, Any] = field(default_factory=dict, compare=False)
    """For slow work that several runs would repeat."""
    checks_shapes: bool = True
    """Whether the kernels of the language compare their arrays' shapes."""


@dataclass(frozen=True)
class Shortcut:
    """Fewer steps that do the work of these, if no other step uses the array that they spare."""

    steps: slice
    instead: Sequence[Step]
    spared: int


class Trace:
    def __init__(self, setting: Setting, choices: Sequence[Choice] = ()) -> None:
        self.setting = setting
        self.facts = setting.facts
        self.choices: list[Choice] = []
        self.others: list[tuple[Choice, ...]] = []
        """The choices that lead to each path that this run passed by."""
        self.guards: list[Expression] = []
        self.checks: list[Check] = []
        self.scratch: list[Scratch] = []
        self.steps: list[Step] = []
        self.shortcuts: list[Shortcut] = []
        self.fills: list[Step] = []
        self.latest_sum: Any = None
        self.launches = 0
        self.architecture: int | None = None
        self.asked_for_gpu = False
        self.last_branch: tuple[Expression, Origin | None] | None = None
        self._planned = choices
        self._operations = 0
        self._shown: dict[str, Expression] = {}

    def decide(self, condition: Expression) -> bool:
        low, high = self.facts.bounds(condition)
        if low == high:
            return bool(low)
        return bool(self.branch(condition, lambda: (condition, negation(condition))) == condition)

    def branch(self, subject: Expression, cases: Callable[[], Iterable[Expression]]) -> Expression:
        """Take one of several conditions on `subject`, of which each call meets just one."""
        answer: Expression = self._choose(subject, lambda: list(filter(self.facts.allow, cases())))
        if self.choices[-1].among > 1:
            self.guards.append(self.resolved(answer))
            self.last_branch = subject, user_origin()
        if len(self.guards) > MOST_BRANCHES:
            self.give_up(f"one path branches on sizes more than {MOST_BRANCHES} times", subject)
        self.facts = self.facts.given(answer)
        return answer

    def choose_architecture(self) -> int:
        if self.architecture is None:
            self.architecture = self._choose("architecture", lambda: self.setting.architectures)
        return self.architecture

    def require(self, condition: Expression, message: str) -> None:
        """Refuse the calls that fail the condition. The message may hold sizes."""
        low, high = self.facts.bounds(condition)
        if high < 1:
            raise RefusalError(message)
        if low < 1:
            self.checks.append(self.check(condition, message))
            # Strides are left out, since their long formulas would slow every later question.
            if condition.nodes < 16:
                self.facts = self.facts.given(condition)

    def check(self, condition: Expression, message: str) -> Check:
        """With the call's own values in place of the sizes that `show` put in the message."""
        values = []

        def blank(match: re.Match[str]) -> str:
            if match[0] not in self._shown:
                return match[0]
            values.append(self.resolved(self._shown[match[0]]))
            return "{}"

        text = re.sub(f"{_OPEN}[^{_OPEN}]*?{_CLOSE}", blank, message.replace("{}", "{ }"))
        return Check(self.resolved(condition), text, tuple(values))

    def show(self, expression: Expression) -> str:
        if expression.is_constant:
            return str(expression.value)
        text = f"{_OPEN}{spell(expression, self.setting.names)}{_CLOSE}"
        while self._shown.setdefault(text, expression) != expression:
            text = f"{text[:-1]} {_CLOSE}"
        return text

    def resolved(self, expression: Expression) -> Expression:
        """In operations that the launcher has."""
        if any(isinstance(key, Smeared) for key in variables_of(expression)):
            refuse("`|` and `&` of two sizes cannot be compiled, but to find a power of two")
        return without_roundings(expression, self.facts.bounds)

    def count_launch(self) -> None:
        self.launches += 1
        if self.launches > MOST_STEPS:
            self.give_up(f"one path has more than {MOST_STEPS:,} launches")

    def add_step(self, step: Step) -> None:
        if step.condition is None or self.facts.bounds(step.condition)[1] > 0:
            self.steps.append(step)

    def count_operation(self) -> None:
        self._operations += 1
        if self._operations > MOST_OPERATIONS:
            self.give_up(f"one path makes more than {MOST_OPERATIONS:,} operations on sizes")

    def give_up(self, reason: str, subject: Expression | None = None) -> NoReturn:
        cure = "" if subject is None else advice(subject, self.setting.names)
        message = f"{reason}, which is the limit. A loop here may never end. {cure}"
        raise Stop(UnboundedError(message.strip(), user_origin()))

    def finish(self) -> None:
        if len(self.choices) < len(self._planned):
            raise KernelError(_FICKLE)

    def _choose(self, question: object, find_answers: Callable[[], Sequence[Any]]) -> Any:
        if len(self.choices) < len(self._planned):
            choice = self._planned[len(self.choices)]
            if choice.question != question:
                refuse(_FICKLE)
        else:
            if not (answers := find_answers()):
                raise RefusalError("these sizes contradict what the function has checked")
            choice, *rest = (Choice(question, answer, len(answers)) for answer in answers)
            self.others += [(*self.choices, each) for each in rest]
        self.choices.append(choice)
        return choice.answer


def current() -> Trace:
    if (trace := running.get()) is None:
        raise KernelError(
            "a stand-in for an array or a size was kept after its function was traced"
        )
    return trace


def refuse(message: str, kind: type[KernelError] = KernelError) -> NoReturn:
    """Fail the build at the user's line."""
    raise Stop(kind(message, user_origin()))


def user_frame() -> FrameType | None:
    """The innermost that is neither ours, Python's nor a large library's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_users(frame.f_globals):
        frame = frame.f_back
    return frame


def user_origin() -> Origin | None:
    frame = user_frame()
    return Origin(frame.f_code.co_filename, frame.f_lineno) if frame else None


def is_users(namespace: Mapping[str, Any]) -> bool:
    """Whether these are the globals of a module that a function's author may have written."""
    name = str(namespace.get("__name__"))
    if name.startswith("ninetoothed.kernels."):
        return True
    package = name.partition(".")[0]
    if package in sys.stdlib_module_names:
        file = namespace.get("__file__")
        return isinstance(file, str) and not file.startswith(_STANDARD)
    return package not in _LIBRARIES
