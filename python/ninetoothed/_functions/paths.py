"""Running an operator function once for each path, and gathering the paths into one operator."""

from __future__ import annotations

import collections
import contextlib
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ninetoothed._errors import KernelError, Origin, UserError
from ninetoothed._functions import intercepts, refusals, results
from ninetoothed._functions.caches import Caches
from ninetoothed._functions.conditions import negation
from ninetoothed._functions.declaration import Declaration
from ninetoothed._functions.operator_function import OperatorFunction
from ninetoothed._functions.spelling import advice
from ninetoothed._functions.trace import (
    MOST_PATHS,
    Choice,
    RefusalError,
    Setting,
    Stop,
    Trace,
    UnboundedError,
    running,
)
from ninetoothed._functions.views import Place
from ninetoothed._launch.launch import Device, Parameter, Specialization, Stride
from ninetoothed._launch.steps import Path, View
from ninetoothed._symbolic.expression import constant


@dataclass(frozen=True)
class _Outcome:
    path: Path
    results: tuple[Place, ...]
    failure: UserError | None
    """If the path raises, what to tell the user should every path do so."""
    asked_for_gpu: bool
    origin: Origin | None
    """Of its last branch."""


class _StartAgainError(Exception):
    """The function imported a module that is not yet intercepted, or used an old cached answer."""


def specialize_function(
    operator: OperatorFunction,
    devices: Sequence[Device],
    architectures: Sequence[int],
    options: Mapping[str, Any],
    unchecked_shapes: bool = False,
) -> Specialization:
    """`options` may hold the grid's `num_warps` and `num_stages`, for every Triton launch."""
    if sys.flags.optimize:
        raise KernelError(
            "With PYTHONOPTIMIZE set, the function would lose its assertions: unset it."
        )

    def specialize(is_bounded: bool) -> Specialization:
        shares_sizes = not (unchecked_shapes or operator.is_lone_kernel)
        declaration = Declaration(operator.tensors, shares_sizes, is_bounded)
        setting = Setting(
            "cpu",
            tuple(dict.fromkeys(architectures)),
            declaration.names,
            len(operator.tensors),
            options=options,
            is_lone_kernel=operator.is_lone_kernel,
            is_shortcut=operator.is_shortcut,
            checks_shapes=not unchecked_shapes,
        )
        while True:
            with (
                contextlib.suppress(_StartAgainError),
                intercepts.intercepting(operator.function) as caches,
            ):
                explorer = _Explorer(operator, declaration, caches)
                every = [x for each in devices for x in explorer.all(replace(setting, device=each))]
                if operator.is_lone_kernel and not any(x.failure or x.path.steps for x in every):
                    raise KernelError(
                        "The launch function must call `kernel[grid](...)` once, not 0 times."
                    )
                return _gather(declaration, every, operator.is_shortcut)

    # The first release did not hold the calls of a KERNEL to its Symbols' bounds.
    if operator.is_lone_kernel:
        with contextlib.suppress(UnboundedError):
            return specialize(is_bounded=False)
    return specialize(is_bounded=True)


class _Explorer:
    def __init__(
        self, operator: OperatorFunction, declaration: Declaration, caches: Caches
    ) -> None:
        self._operator, self._declaration, self._caches = operator, declaration, caches
        self._modules: set[str] = set()
        self._asked_for_gpu = False

    def all(self, setting: Setting) -> list[_Outcome]:
        self._modules = set(sys.modules)
        # Writing kernels is slow, so too many paths, and most mistakes, are found without them.
        may_pose = setting.device == "cpu"
        try:
            rehearsed = self._explore(replace(setting, is_rehearsal=True))
        except KernelError:
            if not (may_pose and self._asked_for_gpu):
                raise
            rehearsed = []
        # `assert x.is_cuda`, or a way round in torch, only says that Triton has no CPU. We have.
        if (
            may_pose
            and self._asked_for_gpu
            and all(x.failure for x in rehearsed if x.asked_for_gpu)
        ):
            setting = replace(setting, poses_as_gpu=True)
            self._explore(replace(setting, is_rehearsal=True))
        return self._explore(setting)

    def _explore(self, setting: Setting) -> list[_Outcome]:
        """Breadth first, since the paths that are waiting then soon show how many there are."""
        outcomes: list[_Outcome] = []
        waiting: collections.deque[Sequence[Choice]] = collections.deque([()])
        while waiting:
            trace = Trace(setting, waiting.popleft())
            try:
                outcomes.append(self._run(trace))
            except Stop as stop:
                if stop.error is not None:
                    raise stop.error from None
                return self._explore(setting)
            waiting += trace.others
            likely = math.prod(choice.among for choice in trace.choices if choice.among > 2)
            if len(outcomes) + len(waiting) > MOST_PATHS or likely > 8 * MOST_PATHS:
                assert trace.last_branch is not None
                subject, origin = trace.last_branch
                raise UnboundedError(
                    f"the function has more than {MOST_PATHS:,} paths, which is the limit. Each "
                    "branch on a size, and each constexpr that comes from one, multiplies them. "
                    + advice(subject, setting.names),
                    origin,
                )
        return outcomes

    def _run(self, trace: Trace) -> _Outcome:
        token = running.set(trace)
        places: tuple[Place, ...] = ()
        failure = None
        try:
            for condition, name in self._declaration.powers_of_two():
                trace.require(condition, f"{name} must be a power of two")
            returned = self._operator.function(*self._declaration.stand_ins())
            if returned is NotImplemented and self._operator.is_shortcut:
                raise RefusalError("the shortcut leaves this call to its kernel")
            places = tuple(results.returned_places(returned))
            names = results.result_names(len(places), list(self._operator.tensors))
            results.deliver(trace, places, names)
            shapes = tuple(tuple(map(trace.resolved, each.shape)) for each in places)
            path = replace(results.path_of(trace, len(places)), result_shapes=shapes)
        except Exception as error:
            failure = refusals.as_mistake(error)
            if not refusals.refuses_the_call(error):
                raise failure from failure.__cause__
            path = _refusal(trace, refusals.message_of(error))
        finally:
            running.reset(token)
            self._asked_for_gpu |= trace.asked_for_gpu
            if self._caches.forget():
                raise _StartAgainError
            if trace.setting.is_rehearsal and len(sys.modules) != len(self._modules):
                added, self._modules = sys.modules.keys() - self._modules, set(sys.modules)
                if intercepts.need_intercepting(added):
                    raise _StartAgainError
        trace.finish()
        origin = trace.last_branch[1] if trace.last_branch else None
        return _Outcome(path, places, failure, trace.asked_for_gpu, origin)


def _refusal(trace: Trace, message: str) -> Path:
    refusal = trace.check(constant(0), message)
    # A check that reads a stride fails with BAD_TENSOR_STRIDES.
    for last in trace.guards[-1:]:
        if any(isinstance(key, Stride) for key in last.variables):
            trace.checks.append(replace(refusal, condition=negation(last)))
    return replace(results.bare_path(trace), refusal=refusal)


def _gather(
    declaration: Declaration, outcomes: list[_Outcome], may_refuse_all: bool
) -> Specialization:
    running_ones = [each for each in outcomes if each.failure is None]
    if not (running_ones or may_refuse_all):
        # The path that branched most got furthest.
        failure = max(outcomes, key=lambda each: len(each.path.guards)).failure
        assert failure is not None
        raise failure
    paths = _merged([each.path for each in sorted(outcomes, key=lambda x: x.failure is not None)])
    parameters = [*declaration.parameters, *_result_parameters(declaration, running_ones)]
    for position, used in _uses(paths, len(parameters)):
        old = parameters[position]
        read, written = old.read or used.read, old.written or used.written
        parameters[position] = replace(old, read=read and not old.returned, written=written)
    checks = tuple(declaration.checks())
    return Specialization(tuple(parameters), checks, constant(1), (), paths=tuple(paths))


def _result_parameters(declaration: Declaration, outcomes: list[_Outcome]) -> Iterator[Parameter]:
    def kinds(outcome: _Outcome) -> str:
        listed = (f"{len(each.shape)}-dim {each.dtype.name}" for each in outcome.results)
        return f"({', '.join(listed)})"

    for other in outcomes:
        if kinds(other) != kinds(outcomes[0]):
            raise KernelError(
                f"the function returns {kinds(outcomes[0])} on one path and {kinds(other)} on "
                "another, and one signature must serve both. Return the same kinds of arrays, or "
                "bound the size that this branch depends on.",
                other.origin or outcomes[0].origin,
            )
    taken = [parameter.name for parameter in declaration.parameters]
    count = len(outcomes[0].results) if outcomes else 0
    for number, name in enumerate(results.result_names(count, taken)):
        places = [each.results[number] for each in outcomes]
        sizes = zip(*(place.shape for place in places), strict=True)
        shape = tuple(x[0].value if x[0].is_constant and len(set(x)) == 1 else None for x in sizes)
        yield Parameter(name, "array", places[0].dtype, shape, written=True, returned=True)


def _uses(paths: Sequence[Path], count: int) -> Iterator[tuple[int, Parameter]]:
    """Each parameter that a step may take, with the step's own."""
    for path in paths:
        for step in path.steps:
            for argument, used in zip(step.arguments, step.specialization.parameters, strict=True):
                base = argument.base if isinstance(argument, View) else None
                while base is not None and base >= count:
                    substitute = path.scratch[base - count].substitute
                    # The copy that fills a scratch array does not run on its substitute.
                    is_reached = substitute and step.condition != negation(substitute.condition)
                    base = substitute.parameter if substitute and is_reached else None
                if base is not None:
                    yield base, used


def _merged(paths: Sequence[Path]) -> list[Path]:
    """Architectures on which the function does the same share a path."""
    groups: dict[object, list[Path]] = collections.defaultdict(list)
    for path in paths:
        group = groups[path.device, path.guards]
        for position, other in enumerate(group):
            ours, theirs = path.architectures, other.architectures
            if ours and theirs and replace(path, architectures=theirs) == other:
                group[position] = replace(other, architectures=ours | theirs)
                break
        else:
            group.append(path)
    return [path for group in groups.values() for path in group]
