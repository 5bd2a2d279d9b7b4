"""Whenever a build stops, and whatever it leaves behind, the next is right or says what to do."""

import itertools
import os
import signal
import subprocess

import pytest

from support.projects import Project, unwrapped

# Python runs this as it starts. It lets some changes to files through, and then causes the fault.
HOOK = """
import errno, os, re, signal, sys

def hook(event, arguments):
    global allowed
    path = str(arguments[event == "os.rename"]) if event in ("os.rename", "os.remove") else ""
    # The files in kernels/ are only for people to read.
    if "ninetoothed_generated" in path and not re.search("generated/scale/kernels|partial$", path):
        allowed -= 1
        if allowed < 0 and fault == "kill":
            os.killpg(0, signal.SIGKILL)
        if allowed < 0 and event == "os.rename":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

fault, command, allowed = os.environ.get("FAULT", "none none 0").split()
allowed = int(allowed)
if command in sys.orig_argv:
    sys.addaudithook(hook)
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("interruptions")
    (folder / "sitecustomize.py").write_text(HOOK)
    project = Project("scale", folder)
    paths = (str(folder), project.environment.get("PYTHONPATH"))
    project.environment["PYTHONPATH"] = ":".join(filter(None, paths))
    project.configure()
    project.build()
    return project


def faulty_build(project, fault):
    """Start to build an edit, and then take the edit back, so that all that it left is stale."""
    project.edit("scale.py", "* 2", "* 4")
    build = subprocess.run(
        ["cmake", "--build", project.binary],
        # Ninja gives its rules groups of their own, except those that use the terminal.
        start_new_session=True,
        env=project.environment | {"FAULT": fault},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    project.edit("scale.py", "* 4", "* 2")
    return build


def assert_recovers(project):
    project.build()
    assert project.run() == "60"


@pytest.mark.parametrize("command", ["_sweep", "_compile"])
def test_a_build_that_is_killed_before_each_of_its_writes(project, command):
    for allowed in itertools.count():
        build = faulty_build(project, f"kill {command} {allowed}")
        assert_recovers(project)
        if build.returncode == 0:
            break
        assert build.returncode == -signal.SIGKILL, build.stdout
    assert allowed >= 3


@pytest.mark.parametrize("fault", ["full _sweep 2", "full _compile 1"])
def test_a_disk_that_fills_up_half_way(project, fault):
    build = faulty_build(project, fault)
    assert build.returncode > 0
    assert f"No space left on device: '{project.generated('scale')}" in unwrapped(build.stdout)
    assert "Traceback" not in build.stdout
    assert list(project.binary.rglob("*.partial")) == []
    assert_recovers(project)


@pytest.mark.parametrize("file", ["manifest.json", "include/scale.h"])
def test_a_generated_file_that_is_deleted(project, file):
    project.generated("scale", file).unlink()
    assert_recovers(project)


def test_a_manifest_that_a_power_cut_left_short(project):
    path = project.generated("scale", "manifest.json")
    time = path.stat().st_mtime_ns
    path.write_bytes(path.read_bytes()[:100])
    os.utime(path, ns=(time, time))
    project.generated("scale", "compiled.stamp").unlink()
    assert f"{path} is missing or damaged. Build again." in project.build(fails=True)
    assert_recovers(project)
