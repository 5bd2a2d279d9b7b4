import ctypes
from dataclasses import dataclass
from pathlib import Path

import pytest

from ninetoothed._compile.cache import Entry, make_key
from ninetoothed._compile.compile import cpu_library, run_jobs
from ninetoothed._compile.jobs import LIBRARY_SYMBOL, CudaJob
from ninetoothed._errors import KernelError, Origin, UserError
from ninetoothed._targets.cuda import Target
from support.triton_sources import triton_source


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NINETOOTHED_CACHE_DIR", str(tmp_path / "cache"))


@dataclass(frozen=True)
class LoggedJob:
    log: Path
    text: str
    optional: bool = False
    target = "the log"

    def key(self):
        return make_key(self.text)

    def run(self):
        with self.log.open("a") as log:
            log.write(f"{self.text} ")
        if self.text in ("wrong", "unlucky"):
            raise (KernelError if self.text == "wrong" else UserError)("no", Origin("user.py", 1))
        return Entry(None, (self.text.encode(),))

    def read(self, entry):
        return entry.parts[0].decode()


def test_each_key_runs_once(tmp_path):
    log, steps = tmp_path / "log", []
    jobs = [LoggedJob(log, text) for text in "abac"]
    assert run_jobs(jobs[:3], progress=lambda *step: steps.append(step[:2])) == list("aba")
    assert run_jobs(jobs) == list("abac")
    assert sorted(log.read_text().split()) == list("abc")
    assert steps == [(1, 2), (2, 2)]


def test_an_optional_failure_is_remembered_but_never_hides_a_required_one(tmp_path):
    log = tmp_path / "log"
    optional, required = LoggedJob(log, "wrong", optional=True), LoggedJob(log, "wrong")
    for _ in range(2):
        assert isinstance(run_jobs([optional])[0], KernelError)
    assert log.read_text() == "wrong "
    with pytest.raises(KernelError) as caught:
        run_jobs([optional, required], explain="job {}: {}".format)
    assert repr(caught.value) == repr(KernelError("job 1: no", Origin("user.py", 1)))


def test_a_failure_that_may_not_recur_stops_even_an_optional_job(tmp_path):
    job = LoggedJob(tmp_path / "log", "unlucky", optional=True)
    for _ in range(2):
        with pytest.raises(UserError):
            run_jobs([job])
    assert job.log.read_text() == "unlucky unlucky "


def test_a_bad_number_of_jobs(tmp_path, monkeypatch):
    monkeypatch.setenv("NINETOOTHED_JOBS", "many")
    with pytest.raises(UserError, match="NINETOOTHED_JOBS is 'many'"):
        run_jobs([LoggedJob(tmp_path / "log", "a")], isolate=True)


def test_workers_and_this_process_make_the_same_image(tmp_path, monkeypatch):
    jobs = [CudaJob(triton_source("x: *fp32", "tl.store(x, 1.0)"), Target(90))]
    images = run_jobs(jobs)
    monkeypatch.setenv("NINETOOTHED_CACHE_DIR", str(tmp_path / "other"))
    assert run_jobs(jobs, isolate=True) == images


def test_a_library_loads_even_if_the_cache_cannot_be_written(tmp_path):
    (tmp_path / "cache").touch()
    library = ctypes.CDLL(cpu_library(triton_source("x: *fp32", "tl.store(x, 2.0)")))
    assert ctypes.c_void_p.in_dll(library, LIBRARY_SYMBOL).value
