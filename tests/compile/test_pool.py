import functools
import os
import signal
import subprocess
import sys
import time

import pytest

from ninetoothed._compile.pool import WorkerError, run_in_workers
from ninetoothed._errors import KernelError, Origin


def run(*tasks, timeout=60):
    outcomes = dict(run_in_workers(tasks, 2, timeout))
    return [outcomes[position] for position in range(len(tasks))]


def crash():
    os.kill(os.getpid(), signal.SIGKILL)


def test_tasks_are_spread_over_the_workers():
    assert run(*(functools.partial(pow, n, 2) for n in range(20))) == [n * n for n in range(20)]
    processes = set(run(*[os.getpid] * 6))
    assert len(processes) == 2
    assert os.getpid() not in processes


def test_a_group_stays_in_one_worker_and_outlives_a_crash():
    groups = ["a", "b", None, "b", "a", "a", "c", "c"]
    outcomes = dict(run_in_workers([*[os.getpid] * 6, crash, os.getpid], 4, 60, groups))
    assert outcomes[0] == outcomes[4] == outcomes[5] != outcomes[1] == outcomes[3]
    assert isinstance(outcomes[6], WorkerError)
    assert isinstance(outcomes[7], int)


def test_errors_come_back_as_values():
    def refuse():
        raise KernelError("no", Origin("user.py", 3))

    refused, bug = run(refuse, lambda: 1 / 0)
    assert (type(refused), refused.origin) == (KernelError, Origin("user.py", 3))
    assert "ZeroDivisionError" in str(bug)


def test_a_crash_costs_only_its_own_task(tmp_path):
    def crash_once():
        if not (tmp_path / "tried").exists():
            (tmp_path / "tried").touch()
            crash()
        return "recovered"

    crashed, recovered, other = run(crash, crash_once, lambda: 3)
    assert isinstance(crashed, WorkerError)
    assert "Killed" in str(crashed)
    assert (recovered, other) == ("recovered", 3)


def test_a_hung_task_is_ended_with_the_tool_that_it_runs():
    reader, writer = os.pipe()
    (hung,) = run(lambda: subprocess.run(["sleep", "600"], stdout=writer), timeout=0.5)
    os.close(writer)
    assert "NINETOOTHED_COMPILE_TIMEOUT" in str(hung)
    # The pipe ends only when the last process that holds it does.
    assert os.read(reader, 1) == b""
    os.close(reader)


def test_killing_a_build_ends_its_hung_workers_and_their_tools():
    script = (
        "import os\n"
        "from ninetoothed._compile.pool import run_in_workers\n"
        "list(run_in_workers([lambda: os.system('echo started; sleep 60')] * 2, 2, 600))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as build:
        assert [build.stdout.readline() for _ in range(2)] == [b"started\n"] * 2
        build.kill()
        # This waits for all that hold the pipe.
        build.communicate(timeout=30)


def test_closing_early_leaves_no_worker():
    outcomes = run_in_workers([os.getpid, *[lambda: time.sleep(600)] * 2], 2, 600)
    _, process = next(outcomes)
    outcomes.close()
    with pytest.raises(ProcessLookupError):
        os.kill(process, 0)
