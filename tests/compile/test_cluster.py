"""Sweeps on a Dask cluster, which here is a LocalCluster on the loopback interface."""

import os
import signal
import socket
import subprocess
import threading
import time

import pytest

from ninetoothed._compile import cluster
from ninetoothed._compile.cache import Cache
from ninetoothed._compile.compile import run_jobs
from ninetoothed._compile.jobs import CudaJob
from ninetoothed._errors import KernelError, UserError
from ninetoothed._targets import cuda
from support.projects import Project
from support.shipping import EXAMPLES, QUICK
from support.triton_sources import triton_source

distributed = pytest.importorskip("distributed")

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}


def start(workers, **options):
    """Dask always serves HTTP, and by default on every interface."""
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    return distributed.LocalCluster(
        n_workers=workers, threads_per_worker=2, scheduler_kwargs=scheduler, **LOOPBACK, **options
    )


@pytest.fixture(scope="module")
def workers():
    with start(2) as started, distributed.Client(started, set_as_default=False) as client:
        yield client


def jobs(*bodies):
    sources = (triton_source("x: *fp32", f"tl.store(x, {body})") for body in bodies)
    return [CudaJob(source, cuda.Target(90)) for source in sources]


def test_a_build_that_loses_a_worker_gives_the_same_bytes(workers, tmp_path):
    def configured(name, **variables):
        variables["NINETOOTHED_CACHE_DIR"] = tmp_path / name / "cache"
        project = Project(EXAMPLES / "wheel", tmp_path / name, **variables)
        project.configure(QUICK)
        return project

    local = configured("local")
    local.build()
    remote = configured("remote", NINETOOTHED_DASK_SCHEDULER=workers.scheduler.address)
    victim = min(workers.run(os.getpid).values())
    with (
        distributed.get_task_stream(workers) as stream,
        subprocess.Popen(
            ["cmake", "--build", remote.binary],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=remote.environment,
        ) as build,
    ):
        lines = []
        for line in build.stdout:
            lines.append(line)
            if "leaky_relu: [1/" in line:
                os.kill(victim, signal.SIGKILL)
    output = "".join(lines)
    assert build.returncode == 0, output
    assert victim not in workers.run(os.getpid).values()
    assert "The cluster leaves" not in output
    assert f"compiled {len({task['key'] for task in stream.data})} kernels" in output
    for file in ("leaky_relu.c", "leaky_relu.cpu.o"):
        made = [each.generated("leaky_relu", file).read_bytes() for each in (local, remote)]
        assert made[0] == made[1]


def test_a_kernels_mistake_comes_back(workers, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv(cluster.SCHEDULER_VARIABLE, workers.scheduler.address)
    with pytest.raises(KernelError, match=r"(?s)job 1: .*missing"):
        run_jobs(jobs("1.0", "missing"), Cache(tmp_path), explain="job {}: {}".format, isolate=True)
    assert "The cluster leaves" not in capsys.readouterr().err


def test_a_worker_with_other_tools_is_not_used(workers, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv(cluster.SCHEDULER_VARIABLE, workers.scheduler.address)
    monkeypatch.setattr(cuda, "cuda_fingerprint", lambda: "of a newer Triton")
    results = run_jobs(jobs("1.0", "2.0"), Cache(tmp_path), isolate=True)
    assert [images[0].kind for images in results] == ["cubin", "cubin"]
    assert "leaves 2 kernels to this machine: a worker has another" in capsys.readouterr().err


def test_with_no_workers_this_machine_compiles(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(cluster, "_SECONDS_WITHOUT_WORKERS", 0.5)
    with start(0) as empty:
        monkeypatch.setenv(cluster.SCHEDULER_VARIABLE, empty.scheduler_address)
        ((image,),) = run_jobs(jobs("3.0"), Cache(tmp_path), isolate=True)
    assert image.kind == "cubin"
    assert "it has no workers" in capsys.readouterr().err


def test_a_scheduler_that_is_lost(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 3)
    monkeypatch.setattr(cluster, "_SECONDS_WITHOUT_WORKERS", 3)
    with start(0) as doomed:
        monkeypatch.setenv(cluster.SCHEDULER_VARIABLE, doomed.scheduler_address)

        def close_once_it_has_the_job():
            while not doomed.scheduler.tasks:
                time.sleep(0.05)
            doomed.close()

        threading.Thread(target=close_once_it_has_the_job, daemon=True).start()
        ((image,),) = run_jobs(jobs("5.0"), Cache(tmp_path), isolate=True)
    assert image.kind == "cubin"
    assert "leaves 1 kernel to this machine" in capsys.readouterr().err


def test_a_scheduler_that_does_not_answer(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.5)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        monkeypatch.setenv(cluster.SCHEDULER_VARIABLE, f"tcp://127.0.0.1:{ours.getsockname()[1]}")
        with pytest.raises(UserError, match=r"No Dask scheduler answers.*unset NINETOOTHED_DASK"):
            run_jobs(jobs("4.0"), Cache(tmp_path), isolate=True)
