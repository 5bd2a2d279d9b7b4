"""Runs batches in processes of their own, so that a kernel that crashes or hangs ends only one."""

import collections
import multiprocessing
import multiprocessing.connection
import signal
from dataclasses import dataclass

_PATIENCE = {"cpu": 90, "cuda": 600}
"""The seconds that one step may take. On a GPU, running a program includes compiling it."""


@dataclass(frozen=True)
class Death:
    """Stands for the result of an item whose process died."""

    cause: str


def run_in_batches(work, items, size, jobs, device="cpu"):
    """Yield each item with its result, in any order.

    `work(batch, announce)` yields results in order, and may stop early to have the rest of its
    batch run in a fresh process. It calls `announce` with the position that it turns to, or None.
    """
    context = multiprocessing.get_context("fork")
    waiting = collections.deque(items[at : at + size] for at in range(0, len(items), size))
    running = {}
    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                (reader, writer), batch = context.Pipe(duplex=False), waiting.popleft()
                process = context.Process(target=_serve, args=(work, batch, writer, device))
                process.start()
                writer.close()
                running[reader] = _Worker(process, dict(enumerate(batch)))
            for reader in multiprocessing.connection.wait(list(running)):
                worker = running[reader]
                try:
                    word, content = reader.recv()
                except EOFError:
                    reader.close()
                    yield from running.pop(reader).finish(waiting)
                    continue
                if word == "at":
                    worker.position = content
                else:
                    yield worker.left.pop(min(worker.left)), content
    finally:
        for worker in running.values():
            worker.process.kill()
            worker.process.join()


@dataclass
class _Worker:
    process: multiprocessing.Process
    left: dict
    position: int | None = None

    def finish(self, waiting):
        self.process.join()
        if code := self.process.exitcode:
            cause = signal.Signals(-code).name if code < 0 else f"exit status {code}"
            if self.position not in self.left and len(self.left) > 1:
                # Any of them may be to blame.
                waiting.extendleft([x] for x in self.left.values())
                return
            if self.left:
                culprit = self.position if self.position in self.left else min(self.left)
                yield self.left.pop(culprit), Death(cause.replace("SIGALRM", "it hung"))
        if self.left:
            waiting.appendleft(list(self.left.values()))


def _serve(work, batch, writer, device):
    def announce(position):
        signal.alarm(_PATIENCE[device])
        writer.send(("at", position))

    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    for result in work(batch, announce):
        writer.send(("result", result))
