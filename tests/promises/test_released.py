"""What the first release built and tuned goes on working with today's runtime and generator.

NINETOOTHED_TEST_RELEASE=1 installs that release from git history, which takes minutes. The variable
may instead name a virtual environment that has it.
"""

import csv
import json
import os
import re
import shutil
import sys
import venv
from pathlib import Path

import pytest
import torch

import ninetoothed
from ninetoothed._package.runtime_files import installed
from support.projects import ROOT, Project, activated, run

COMMIT = "a416ef7"
SETTING = os.environ.get("NINETOOTHED_TEST_RELEASE")
PROJECT = Path(__file__).with_name("released")
# Tuning takes a GPU if it finds one.
ON_THE_CPU = {"CUDA_VISIBLE_DEVICES": ""}

pytestmark = pytest.mark.skipif(not SETTING, reason="set NINETOOTHED_TEST_RELEASE to run it")


def install_release(folder):
    """In an environment that borrows this one's libraries, so that nothing is downloaded."""
    run("git", "archive", "--prefix=source/", "-o", folder / "source.tar", COMMIT, cwd=ROOT)
    run("tar", "--extract", "--file", "source.tar", cwd=folder)
    environment = folder / "environment"
    venv.create(environment, symlinks=True)
    (site,) = environment.glob("lib/python*/site-packages")
    (site / "borrowed.pth").write_text("\n".join(x for x in sys.path if x.endswith("-packages")))
    options = ["--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed"]
    # The release's own runtime only has to link and tune, so it need not be fast or serve GPUs.
    settings = "cmake.build-type=None", "cmake.define.NINETOOTHED_CUDA_ARCHITECTURES=OFF"
    options += (f"--config-settings={each}" for each in settings)
    pip = environment / "bin" / "python", "-m", "pip", "--isolated"
    run(*pip, "install", *options, folder / "source", env=activated())
    return environment


@pytest.fixture(scope="module")
def released_python(tmp_path_factory):
    is_folder = SETTING != "1"
    environment = (
        Path(SETTING) if is_folder else install_release(tmp_path_factory.mktemp("release"))
    )
    python = environment.absolute() / "bin" / "python"
    package = run(python, "-c", "import ninetoothed; print(ninetoothed.__file__)", cwd=environment)
    released = run("git", "show", f"{COMMIT}:python/ninetoothed/make.py", cwd=ROOT)
    assert Path(package.strip()).with_name("make.py").read_text("utf-8") == released
    return python


@pytest.fixture(scope="module")
def released(released_python, tmp_path_factory):
    """The project, tuned and built by the release."""
    # CMake and Ninja may be in today's environment only.
    path = os.pathsep.join([str(released_python.parent), activated()["PATH"]])
    project = Project(PROJECT, tmp_path_factory.mktemp("released"), PATH=path, **ON_THE_CPU)
    project.configure()
    project.build("--target", "tuned_tune")
    project.build()
    assert str(todays_runtime()) not in run("ldd", project.binary / "main")
    return project


def todays_runtime():
    return installed("lib/libninetoothed.so.1")


def on_todays_runtime(project, *arguments, also=()):
    """Runs the released program, and returns its output and the runtime's log."""
    path = os.pathsep.join(map(str, [todays_runtime().parent, *also]))
    environment = activated(LD_LIBRARY_PATH=path, NINETOOTHED_LOG=1)
    assert str(todays_runtime()) in run("ldd", project.binary / "main", env=environment)
    return run(project.binary / "main", *arguments, env=environment)


def winner_at_4096(project):
    entries = json.loads((project.source / "tuning.json").read_text())["entries"]
    (entry,) = (each for each in entries if each["shapes"].get("x") == [4096])
    return f"chose block_size={entry['winner']['block_size']}, tuned at x=4096"


def test_a_released_program_runs_on_todays_runtime(released):
    output = on_todays_runtime(released)
    assert output.splitlines()[-1] == "111 222 333"
    assert winner_at_4096(released) in output


def test_released_gpu_code_launches_on_todays_runtime(released, tmp_path):
    stand_in = ROOT / "tests" / "csrc" / "launcher" / "cuda_stand_in.c"
    run("cc", "-shared", "-fPIC", "-pthread", stand_in, "-o", tmp_path / "libcuda.so.1")
    assert "on cuda took descriptors" in on_todays_runtime(released, "gpu", also=[tmp_path])


def random(*shape, device="cpu"):
    return torch.randn(shape, device=device)


def result_of(operator, shape, *inputs):
    output = inputs[0].new_full(shape, torch.nan)
    operator(*inputs, output)
    return output


@pytest.fixture
def libraries(released):
    loaded = [ninetoothed.load(released.binary / f"lib{name}.so") for name in ("tuned", "others")]
    runtimes = re.findall(r"/.*/libninetoothed\.so\.1", Path("/proc/self/maps").read_text())
    assert set(runtimes) == {str(todays_runtime().resolve())}
    return loaded


def test_load_calls_released_libraries(libraries, device):
    tuned, others = libraries
    for size in 5, 4096, 100001:
        x, total = random(2 * size, device=device)[::2], random(size, device=device)
        expected = total + 0.5 * x
        tuned.accumulate(x, 0.5, total)
        torch.testing.assert_close(total, expected)
    for x in random(7, 1031, device=device), random(300, 9, device=device).T:
        torch.testing.assert_close(result_of(others.softmax, x.shape, x), x.softmax(-1))

    a, b = random(304, 72, device=device), random(520, 72, device=device).T
    if device == "cuda":
        a, b = a.half(), b.half()
    product = result_of(others.half_matmul if device == "cuda" else tuned.matmul, (304, 520), a, b)
    torch.testing.assert_close(product, (a.double() @ b.double()).to(a.dtype), atol=1e-3, rtol=2e-3)


def test_load_broadcasts_with_a_released_library(libraries):
    gate, up = random(300, 1), random(1, 257)
    result = result_of(libraries[1].swiglu, (300, 257), gate, up)
    torch.testing.assert_close(result, torch.nn.functional.silu(gate) * up)


def test_todays_build_takes_the_winners_of_a_released_tuning_file(released, tmp_path):
    project = Project(released.source, tmp_path, **ON_THE_CPU)
    file = project.source / "tuning.json"
    before = file.read_bytes()
    output = project.configure()
    assert "outdated" not in output
    assert re.search(r"operator accumulate: .* 2 tuned sizes", output)
    assert re.search(r"operator matmul: .* \d+ tuned size", output)

    project.build()
    output = on_todays_runtime(project)
    assert output.splitlines()[-1] == "111 222 333"
    assert winner_at_4096(released) in output

    (entry,) = (x for x in json.loads(before)["entries"] if x["kernel"] == "matmul")
    report = run(sys.executable, "-m", "ninetoothed", "inspect", project.binary / "libtuned.so")
    (line,) = (each for each in report.splitlines() if "tuned at a=96x96" in each)
    assert all(f"{name}={value}" in line for name, value in entry["winner"].items())

    assert "2 of 2 already tuned" in project.build("--target", "tuned_tune")
    entries = json.loads(file.read_bytes())["entries"]
    assert all(x in entries for x in json.loads(before)["entries"] if x["kernel"] != "matmul")


def test_todays_build_function_keeps_the_winner_of_a_released_table(released_python, tmp_path):
    script = shutil.copy(PROJECT / "their_operators.py", tmp_path)
    assert run(released_python, script, tmp_path, cwd=tmp_path) == "1.0 3.0 5.0\n"
    kernel = ninetoothed.load(tmp_path / "built.so").built
    x, total = random(2000), torch.zeros(2000)
    kernel(x, 2, total)
    assert torch.equal(total, 2 * x)

    table = tmp_path / "built.csv"
    (before,) = csv.DictReader(table.read_text().splitlines())
    # The slow config, which timing again would not choose.
    table.write_text(f"{','.join(before)}\n{','.join((before | {'block_size': '1'}).values())}\n")
    assert run(sys.executable, script, tmp_path, cwd=tmp_path) == "1.0 3.0 5.0\n"
    (after,) = csv.DictReader(table.read_text().splitlines())
    assert after["block_size"] == "1"
