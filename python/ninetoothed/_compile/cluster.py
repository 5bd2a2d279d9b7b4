"""Running compile jobs on a Dask cluster."""

from __future__ import annotations

import queue
import sys
import threading
import time
from collections import Counter
from collections.abc import Generator, Sequence
from typing import Any

from ninetoothed._compile.cache import Entry
from ninetoothed._compile.jobs import Job
from ninetoothed._compile.pool import run_in_workers
from ninetoothed._compile.progress import counted
from ninetoothed._errors import KernelError, UserError
from ninetoothed._targets import triton

SCHEDULER_VARIABLE = "NINETOOTHED_DASK_SCHEDULER"

_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.5
_SECONDS_WITHOUT_WORKERS = 10

_preloading = threading.Lock()


def run_on_cluster(
    jobs: Sequence[Job[Any]], address: str, timeout: float
) -> Generator[tuple[int, Entry | KernelError]]:
    """Yield the position and the outcome of each job that the cluster does.

    The others are the caller's to do: a cluster may lose all its workers, or have other tools.
    """
    reasons: Counter[str] = Counter()
    with _connect(address) as client:
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        keys = [job.key() for job in jobs]
        futures = client.map(_run_job, jobs, keys, timeout=timeout, pure=False)
        waiting = {future.key: position for position, future in enumerate(futures)}
        for future in futures:
            future.add_done_callback(finished.put)

        last_sign_of_life = time.monotonic()
        while waiting:
            try:
                future = finished.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                if _has_workers(client):
                    last_sign_of_life = time.monotonic()
                elif time.monotonic() - last_sign_of_life > _SECONDS_WITHOUT_WORKERS:
                    reasons["it has no workers"] += len(waiting)
                    break
                continue
            position, outcome = waiting.pop(future.key), _outcome_of(future)
            future.release()
            if isinstance(outcome, str):
                reasons[outcome] += 1
            else:
                yield position, outcome
    for reason, count in reasons.items():
        kernels = counted(count, "kernel")
        print(f"The cluster leaves {kernels} to this machine: {reason}", file=sys.stderr)


def _connect(address: str) -> Any:
    try:
        import distributed
    except ImportError:
        raise UserError(
            f"{SCHEDULER_VARIABLE} is set, but Dask is not installed. Unset it, or run "
            "`pip install 'dask[distributed]'`."
        ) from None
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(
            f"No Dask scheduler answers at {address!r} ({error}). Start one, or unset "
            f"{SCHEDULER_VARIABLE} to compile on this machine."
        ) from None


def _has_workers(client: Any) -> bool:
    try:
        return client.status == "running" and bool(client.nthreads())
    except OSError:
        return False


def _outcome_of(future: Any) -> Entry | KernelError | str:
    try:
        # If its worker has been lost since, this waits for another to do the job again.
        outcome: Entry | KernelError | str = future.result(_SECONDS_WITHOUT_WORKERS)
    except Exception as error:
        return f"a job ended with {type(error).__name__}"
    return outcome


def _run_job(job: Job[Any], key: str, timeout: float) -> Entry | KernelError | str:
    """On a worker. A string says why it cannot give what the client would have made."""
    try:
        if job.key() != key:
            return "a worker has another Triton, NineToothed or C++ compiler"
        with _preloading:
            triton.preload()
    except UserError as error:
        return error.message
    # In a process of its own, since a worker has several threads, and a compiler may crash.
    ((_, outcome),) = run_in_workers([job.run], 1, timeout)
    return outcome if isinstance(outcome, Entry | KernelError) else str(outcome)
