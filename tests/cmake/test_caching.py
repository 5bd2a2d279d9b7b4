"""The same input gives the same bytes, whatever has happened to the cache or to a build."""

import os
import signal
import subprocess

import pytest

from support.projects import Project, run

OPTIONS = "-DOPTIONS=CUDA_ARCHITECTURES;80"


def configured(folder, **variables):
    project = Project("scale", folder, **variables)
    project.configure(OPTIONS)
    return project


def start_build(project):
    return subprocess.Popen(
        ["cmake", "--build", project.binary],
        env=project.environment,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def code_of(project):
    files = ("scale.c", "scale.cpu.o", "include/scale.h")
    return [project.generated("scale", file).read_bytes() for file in files]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """Built with one job and no home folder."""
    folder = tmp_path_factory.mktemp("first")
    project = configured(folder, NINETOOTHED_JOBS=1, HOME=None, NINETOOTHED_CACHE_DIR=None)
    project.build()
    project.cache = project.binary / "ninetoothed_cache"
    return project


def test_with_no_home_the_cache_is_in_the_build_folder(first):
    assert first.run() == "60"
    assert list(first.cache.glob("kernels/v1/*/*"))


def test_a_home_that_cannot_be_written_and_two_jobs_give_the_same_code(first, tmp_path):
    # Permissions would not stop root.
    (tmp_path / "home").touch()
    variables = {"HOME": tmp_path / "home", "NINETOOTHED_CACHE_DIR": None, "NINETOOTHED_JOBS": 2}
    project = configured(tmp_path, **variables)
    project.build()
    assert code_of(project) == code_of(first)
    assert list(project.binary.glob("ninetoothed_cache/kernels/v1/*/*"))


def test_a_warm_build_in_a_new_folder_does_not_import_triton(first, tmp_path):
    project = Project("scale", tmp_path, NINETOOTHED_CACHE_DIR=first.cache, PYTHONVERBOSE=1)
    output = project.configure(OPTIONS) + project.build()
    assert "scale: every kernel was in the cache" in output
    assert "import 'ninetoothed._compile.compile'" in output
    assert "import 'triton'" not in output
    assert "import 'torch'" not in output
    assert code_of(project) == code_of(first)


def test_damaged_entries_are_compiled_again(first, tmp_path):
    cut, changed, *_ = sorted(first.cache.glob("kernels/v1/*/*"))
    cut.write_bytes(cut.read_bytes()[:100])
    changed.write_bytes(b"X" + changed.read_bytes()[1:])
    project = configured(tmp_path, NINETOOTHED_CACHE_DIR=first.cache)
    assert "scale: compiled 2 kernels" in project.build()
    assert code_of(project) == code_of(first)


def test_a_killed_build_and_another_on_the_same_cache(first, tmp_path):
    killed, other = (
        configured(tmp_path / name, NINETOOTHED_CACHE_DIR=tmp_path / "cache") for name in "ab"
    )
    with start_build(killed) as build:
        next(line for line in build.stdout if line.startswith("scale: [1/"))
        os.killpg(build.pid, signal.SIGKILL)
    with start_build(killed) as build:
        other.build()
        build.communicate()
    assert build.returncode == 0
    assert code_of(killed) == code_of(other) == code_of(first)


def test_writes_that_fail_stop_the_build_and_spoil_nothing(first, tmp_path):
    project = configured(tmp_path, NINETOOTHED_CACHE_DIR=first.cache)
    # To a program, a limit on the size of files is much like a full disk.
    limited = ("sh", "-c", 'ulimit -f 16 && exec "$@"', "sh", "cmake", "--build", project.binary)
    output = run(*limited, fails=True, env=project.environment)
    assert "Traceback" not in output
    assert f"File too large: '{project.generated('scale', 'scale.c').parent}/" in output
    project.build()
    assert code_of(project) == code_of(first)
