"""Running tasks in forked workers, any of which may crash or hang.

The standard library's pools cannot say which task killed a worker, nor stop one that hangs.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import sys
import time
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Generator, Hashable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NoReturn, TypeVar

from ninetoothed._errors import UserError

T = TypeVar("T")

_ATTEMPTS = 2


class WorkerError(UserError):
    """A task that crashed its worker or ran out of time. Another run may fare better."""


@dataclass(eq=False)
class _Worker:
    process: int
    connection: Connection[Any, Any]
    lifeline: Connection[Any, Any]
    """Nothing is sent on it. When it closes, however we end, the system kills the worker."""
    task: int = -1
    deadline: float = 0.0

    def stop(self) -> str:
        """End the worker and the tools that it started, and say how it ended."""
        self.connection.close()
        self.lifeline.close()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process, signal.SIGKILL)
        try:
            code = os.waitstatus_to_exitcode(os.waitpid(self.process, 0)[1])
        except ChildProcessError:  # The program has told the system to reap its children.
            return "status unknown"
        return f"exit status {code}" if code >= 0 else str(signal.strsignal(-code))


def run_in_workers(
    tasks: Sequence[Callable[[], T]], count: int, timeout: float, groups: Sequence[Hashable] = ()
) -> Generator[tuple[int, T | Exception]]:
    """Yield each task's position with its result or its exception, in order of completion.

    A task whose worker dies is tried once more. Closing the generator ends the workers.
    Tasks that have the same group, other than None, follow each other in one worker.
    """
    successors = _successors(groups)
    waiting = deque(sorted(set(range(len(tasks))) - set(successors.values())))
    attempts = [0] * len(tasks)
    workers: list[_Worker] = []

    def assign(worker: _Worker) -> None:
        worker.task = waiting.popleft()
        worker.deadline = time.monotonic() + timeout
        attempts[worker.task] += 1
        # If it has just died, reading from it will tell.
        with contextlib.suppress(OSError):
            worker.connection.send(worker.task)

    def release_successor(task: int) -> None:
        if task in successors:
            waiting.appendleft(successors.pop(task))

    def retire(worker: _Worker) -> str:
        workers.remove(worker)
        return worker.stop()

    try:
        while waiting or workers:
            while waiting and len(workers) < count:
                workers.append(_start(tasks, workers))
                assign(workers[-1])
            first_deadline = min(worker.deadline for worker in workers)
            connections = [worker.connection for worker in workers]
            wait(connections, max(0.0, first_deadline - time.monotonic()))
            for worker in list(workers):
                task = worker.task
                if worker.connection.poll():
                    try:
                        outcome = worker.connection.recv()
                    except (EOFError, OSError):
                        ending = retire(worker)
                        if attempts[task] < _ATTEMPTS:
                            waiting.appendleft(task)
                            continue
                        outcome = WorkerError(f"The compiler crashed twice ({ending}).")
                        release_successor(task)
                    else:
                        release_successor(task)
                        assign(worker) if waiting else retire(worker)
                    yield task, outcome
                elif time.monotonic() >= worker.deadline:
                    retire(worker)
                    release_successor(task)
                    message = (
                        f"The compiler had not finished after {timeout:g} s. Use smaller tiles, "
                        "or set NINETOOTHED_COMPILE_TIMEOUT to more seconds."
                    )
                    yield task, WorkerError(message)
    finally:
        for worker in workers:
            worker.stop()


def _successors(groups: Sequence[Hashable]) -> dict[int, int]:
    """For each task, the next one of its group."""
    successors: dict[int, int] = {}
    latest: dict[Hashable, int] = {}
    for task, group in enumerate(groups):
        if group in latest:
            successors[latest[group]] = task
        if group is not None:
            latest[group] = task
    return successors


def _start(tasks: Sequence[Callable[[], object]], others: Sequence[_Worker]) -> _Worker:
    ours, theirs = Pipe()
    watched, lifeline = Pipe(duplex=False)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    with warnings.catch_warnings():
        # Python warns if there are threads, such as torch's. A worker uses nothing of theirs.
        warnings.simplefilter("ignore", DeprecationWarning)
        process = os.fork()
    if process == 0:
        inherited = (end for other in others for end in (other.connection, other.lifeline))
        _serve(tasks, theirs, watched, [ours, lifeline, *inherited])
    # A group of its own lets us end a worker together with the tools that it runs.
    with contextlib.suppress(OSError):
        os.setpgid(process, process)
    theirs.close()
    watched.close()
    return _Worker(process, ours, lifeline)


def _serve(
    tasks: Sequence[Callable[[], object]],
    connection: Connection[Any, Any],
    watched: Connection[Any, Any],
    inherited: Sequence[Connection[Any, Any]],
) -> NoReturn:
    try:
        for other in inherited:
            other.close()
        # A signal reaches a worker that is deep in a compiler, and the tools in its group too.
        with contextlib.suppress(OSError):
            os.setpgid(0, 0)
            fcntl.fcntl(watched, fcntl.F_SETOWN, -os.getpid())
            fcntl.fcntl(watched, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(watched, fcntl.F_SETFL, os.O_ASYNC)
        while True:
            task = tasks[connection.recv()]
            try:
                outcome = task()
            except (UserError, OSError, MemoryError) as error:
                outcome = error
            except Exception:
                outcome = RuntimeError(f"A compile job failed.\n{traceback.format_exc()}")
            connection.send(outcome)
    finally:
        os._exit(1)
