"""A grid is run again when anything that it read has changed, and only then."""

import importlib.util
import os
import py_compile
import shlex
import sys

import pytest

from support.projects import Project
from support.shipping import write_project

KERNEL = """
import importlib.util, pathlib, runpy, tempfile
import helper
from ninetoothed import Tensor

here = pathlib.Path(__file__).parent
spec = importlib.util.spec_from_file_location("by_path", here / "more" / "by_path.py")
by_path = importlib.util.module_from_spec(spec)
spec.loader.exec_module(by_path)
try:
    from optional import VALUE as optional
except ImportError:
    optional = 0
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "scratch.py").write_text("VALUE = 0")
    runpy.run_path(f"{folder}/scratch.py")

SHIFT = (
    helper.VALUE
    + by_path.VALUE
    + optional
    + runpy.run_path(str(here / "more" / "run.py"))["VALUE"]
    + max(int((folder / "shift.txt").read_text()) for folder in (here, here / "more" / ".."))
    + 10000 * (here / "switch").exists()
    + 100000 * len(list((here / "more").glob("*.plugin")))
)
print("SHIFT is", SHIFT)

def application(x, out):
    out = x + SHIFT

def premake():
    tensors = [Tensor(1, dtype="float32") for _ in range(2)]
    return lambda *each: [x.tile((64,)) for x in each], application, tensors
"""


def count_starts(project, folder):
    """Configures with a Python that logs its commands, and returns a function that takes them."""
    log, python = folder / "log", folder / "python"
    python.write_text(f'#!/bin/sh\necho "$4" >> {log}\nexec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    project.configure(f"-DNineToothed_PYTHON={python}")

    def starts():
        commands = log.read_text().split()
        log.write_text("")
        return commands

    return starts


def test_a_build_notices_all_that_a_kernel_read_or_looked_for(tmp_path):
    project = Project("scale", tmp_path / "a b")
    project.edit("CMakeLists.txt", "DEPENDS shift.txt", "")

    def write(file, text=""):
        (project.source / file).parent.mkdir(exist_ok=True)
        (project.source / file).write_text(text)

    def regenerate():
        return project.build("--target", "build.ninja")

    write("scale.py", KERNEL)
    for file in ("helper.py", "more/by_path.py", "more/run.py"):
        write(file, "VALUE = 0")
    starts = count_starts(project, tmp_path)

    # Bytecode that Python would trust, as the edit keeps the file's size and its second.
    by_path = project.source / "more/by_path.py"
    time = by_path.stat().st_mtime_ns
    py_compile.compile(by_path, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    write("more/by_path.py", "VALUE = 1")
    os.utime(by_path, ns=(time, time))
    assert "SHIFT is 1\n" in project.configure()

    for file, text, shift in [
        ("more/by_path.py", "VALUE = 2", 2),
        ("helper/__init__.py", "VALUE = 10", 12),
        ("optional.py", "VALUE = 20", 32),
        ("more/run.py", "VALUE = 100", 132),
        ("shift.txt", "1000", 1132),
        ("switch", "", 11132),
        ("more/a.plugin", "", 111132),
    ]:
        write(file, text)
        assert f"SHIFT is {shift}\n" in regenerate(), file
    (project.source / "switch").unlink()
    project.build()
    assert project.run() == str(10 + 101132)

    starts()
    write("unrelated.py")
    assert "no work to do" in project.build()
    assert starts() == []
    project.configure()
    assert starts() == ["cmake-dir"]


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
def test_configuring_again_starts_one_python_for_the_whole_project(tmp_path):
    body = """
        ninetoothed_add_operator(first SOURCE with_torch.py GRID ndim=1 dtype=half BACKENDS cpu)
        ninetoothed_add_operator(second MODULE ninetoothed.kernels.relu GRID ndim=1 dtype=half)
        ninetoothed_add_python_module(both OPERATORS first second)"""
    files = {"with_torch.py": "import torch\nfrom ninetoothed.kernels.relu import premake\n"}
    project = write_project(tmp_path, body, files)
    starts = count_starts(project, tmp_path)
    assert starts() == ["cmake-dir", "_sweep", "_sweep", "_module"]
    project.configure()
    assert starts() == ["cmake-dir"]

    project.generated("second", "inputs.cmake").write_text('set(inputs_paths "cut sh')
    (project.binary / "both.pyi").unlink()
    project.configure()
    assert starts() == ["cmake-dir", "_sweep", "_module"]
