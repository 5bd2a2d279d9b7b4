"""After an edit, a build does all that is needed and no more."""

import os
import py_compile
import re
import shlex
import sys

import pytest

from support.projects import Project, unwrapped


@pytest.fixture(params=["Ninja", "Unix Makefiles"])
def project(request, tmp_path):
    """A built project, with a Python that logs each start and may run `hook` after it."""
    project = Project("scale", tmp_path / "a b", generator=request.param)
    project.log, project.hook = tmp_path / "log", tmp_path / "hook"
    python = tmp_path / "python"
    python.write_text(
        f'#!/bin/sh\necho "$4" >> {project.log}\n{shlex.quote(sys.executable)} "$@" || exit\n'
        f'if [ "$4" = _sweep -a -e {project.hook} ]; then . {project.hook}; rm {project.hook}; fi\n'
    )
    python.chmod(0o755)
    project.configure(f"-DNineToothed_PYTHON={python}")
    project.build()
    assert project.run() == "60"
    return project


def test_each_kind_of_edit_gives_the_new_result_and_no_edit_no_work(project):
    def rebuilt():
        project.build()
        return project.run()

    def assert_nothing_to_do():
        project.log.unlink()
        project.build()
        assert not project.log.exists()

    assert_nothing_to_do()

    project.edit("scale.py", "* 2", "* 4")
    assert rebuilt() == "120"

    project.edit("factors.py", "* 3", "* 5")
    assert rebuilt() == "200"

    project.edit("shift.txt", "0", "7")
    assert rebuilt() == "207"

    linked = (project.binary / "libscale.so").stat().st_mtime_ns
    project.edit("scale.py", "def application", "# A comment.\ndef application")
    assert "every kernel was in the cache" in project.build()
    assert (project.binary / "libscale.so").stat().st_mtime_ns == linked
    assert_nothing_to_do()

    for deleted in ("scale.c", "scale.cpu.o"):
        project.generated("scale", deleted).unlink()
        assert rebuilt() == "207"
    assert_nothing_to_do()

    (project.source / "factors.py").rename(project.source / "renamed.py")
    project.edit("scale.py", "from factors", "from renamed")
    assert rebuilt() == "207"


def test_a_failure_leaves_nothing_stale_and_an_edit_during_configuring_is_not_lost(project):
    project.edit("scale.py", '["float32"]', '["float32", "int32"]')
    project.edit("scale.py", "(dtype):\n", "(dtype):\n    assert dtype != 'int32', 'no integers'\n")
    for _ in range(2):
        output = unwrapped(project.build(fails=True))
    assert "The operator scale cannot be generated" in output
    assert "At the grid point dtype=int32: AssertionError: no integers" in output
    assert f'File "{project.source / "scale.py"}", line 21' in output
    assert not (project.binary / "libscale.so").exists()
    assert not project.generated("scale").exists()

    project.edit("scale.py", ', "int32"]', "]")
    project.hook.write_text("sed -i 's/\\* 2/* 4/' scale.py")
    assert "scale.py changed while CMake was configuring" in project.build(fails=True)
    project.build()
    assert project.run() == "120"


def test_bytecode_of_the_same_size_and_time_is_not_trusted(tmp_path):
    project = Project("scale", tmp_path, PYTHONPYCACHEPREFIX=None)
    helper = project.source / "factors.py"
    time = helper.stat().st_mtime_ns
    bytecode = project.source / "__pycache__" / f"factors.{sys.implementation.cache_tag}.pyc"
    py_compile.compile(helper, bytecode, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    project.edit("factors.py", "* 3", "* 5")
    os.utime(helper, ns=(time, time))
    project.configure()
    project.build()
    assert project.run() == "100"


def test_a_new_dtype_compiles_alone(tmp_path):
    project = Project("scale", tmp_path, NINETOOTHED_CACHE_DIR=tmp_path / "cache")
    project.configure("-DOPTIONS=CUDA_ARCHITECTURES;90-real")
    project.build()
    project.edit("scale.py", '["float32"]', '["int32", "float32"]')
    compiled = re.findall(r"scale: \[\d+/\d+\] .* for (.*?): .*\(dtype=(\w+)\)", project.build())
    assert set(compiled) == {("sm_90", "int32"), ("the CPU", "int32")}


def test_configuring_again_sweeps_only_if_something_that_was_read_has_changed(tmp_path):
    project = Project("scale", tmp_path, EXTRA=0)
    unlisted = tmp_path / "unlisted.txt"
    unlisted.write_text("0")
    found = "len(list(Path(__file__).parent.glob('*.extra'))) + "
    reads = found + f"int(os.environ['EXTRA']) + int(open({str(unlisted)!r}).read()) + "
    project.edit("scale.py", "SHIFT = ", f"import os\nprint('Sweeping')\nSHIFT = {reads}")
    assert "Sweeping" in project.configure()
    assert "Sweeping" not in project.configure()
    project.environment["EXTRA"] = "1"
    assert "Sweeping" in project.configure()
    unlisted.write_text("20")
    assert "Sweeping" in project.configure()
    (project.source / "new.extra").touch()
    assert "Sweeping" in project.configure()
    project.generated("scale", "include/scale.h").unlink()
    assert "Sweeping" in project.configure()
    assert "Sweeping" in project.configure("-DOPTIONS=BACKENDS;cpu;UNCHECKED_SHAPES")
    project.build()
    assert project.run() == "82"
