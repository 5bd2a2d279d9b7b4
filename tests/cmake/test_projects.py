"""Projects that use each keyword, and that must build and run."""

import codecs
import re
import shutil
import sys

import numpy as np
import pytest

import ninetoothed
from ninetoothed._package.record import find_records
from support.projects import ROOT, Project, activated, run
from support.shipping import write_project


@pytest.fixture(scope="module")
def features(tmp_path_factory):
    project = Project("features", tmp_path_factory.mktemp("features") / "我的 project (1)")
    kernel = project.source / "copy.py"
    kernel.write_bytes(codecs.BOM_UTF8 + kernel.read_bytes().replace(b"\n", b"\r\n"))
    project.configure()
    project.build()
    return project


def test_the_program_gets_each_result(features):
    *lines, preload = features.run().splitlines()
    assert lines == [
        "run: 0, -9 -8 -7",
        "infini key: 0, 11 12 13",
        "our key: 2, -1 -1 -1",
        "named: 0, 11 12 13",
        "strict: 0, 2 4 6",
        "strict, unequal: 11, -1 -1 -1",
        "loose, unequal: 0, 2 4 -1",
    ]
    assert preload.startswith("preload: 0" if shutil.which("nvidia-smi") else "preload: 6")


def test_one_library_holds_both_operators_and_exports_only_their_names(features):
    library = features.binary / "liboperators.so"
    records = find_records(library.read_bytes())
    assert [record["name"] for record in records] == ["awkward", "strict"]
    symbols = run("nm", "--dynamic", "--defined-only", "--just-symbols", library).split()
    assert {"awkward_run", "launch_strict", "launch_awkward_i32_subtract_2_cpu"} <= set(symbols)
    prefixes = ("awkward_", "launch_awkward", "strict_", "launch_strict")
    assert [symbol for symbol in symbols if not symbol.startswith(prefixes)] == []
    assert (features.binary / "libarchive.a").exists()


def test_cmake_cuda_architectures_choose_the_images(features):
    code = (features.binary / "more/ninetoothed_generated/strict/strict.c").read_text()
    for image in ("CUBIN, 80", "CUBIN, 90", "PTX, 80"):
        assert f"NINETOOTHED_IMAGE_{image}," in code
    assert "NINETOOTHED_IMAGE_PTX, 90," not in code
    assert "NINETOOTHED_IMAGE" not in features.generated("awkward", "awkward.c").read_text()


def test_the_generated_kernels_can_be_read(features):
    kernels = features.generated("awkward", "kernels")
    assert "@triton.jit" in next(kernels.glob("*.py")).read_text()
    assert {path.stem for path in kernels.glob("*.cpp")} == {p.stem for p in kernels.glob("*.py")}


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_project_with_cxx_alone(compiler, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    project = Project("cxx_only", tmp_path, generator="Unix Makefiles", CXX=compiler)
    if compiler == "clang++":  # Its link-time optimiser is a separate install.
        project.edit("CMakeLists.txt", "OPTIMIZATION ON", "OPTIMIZATION OFF")
    project.configure()
    project.build()
    assert project.run() == "-42"


def test_this_repository_as_a_subdirectory_and_a_cross_compiler(tmp_path):
    if not shutil.which("aarch64-linux-gnu-g++"):
        pytest.skip("needs aarch64-linux-gnu-g++")
    project = Project("scale", tmp_path, CC="aarch64-linux-gnu-gcc", CXX="aarch64-linux-gnu-g++")
    subdirectory = f'add_subdirectory("{ROOT}" ninetoothed)'
    project.edit("CMakeLists.txt", "find_package(NineToothed REQUIRED)", subdirectory)
    project.configure("-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64")
    project.build("--target", "scale_scale_kernels")
    assert "AArch64" in run("readelf", "--file-header", project.generated("scale", "scale.cpu.o"))


def test_cpu_level_builds_for_one_instruction_set(tmp_path):
    body = "ninetoothed_add_operator(relu MODULE ninetoothed.kernels.relu GRID ndim=1 dtype=float32"
    project = write_project(tmp_path, body + " BACKENDS cpu CPU_LEVEL ${LEVEL})")
    assert "choose from baseline, " in project.configure("-DLEVEL=mmx", fails=True)
    project.configure("-DLEVEL=native")
    project.build()
    code = project.generated("relu", "relu.c").read_text()
    kernels = re.findall(r"&ninetoothed_([0-9a-f]{32})_(\w+)", code)
    assert len(set(kernels)) == len({digest for digest, _ in kernels}) > 0
    x, out = np.float32([-1, 2]), np.float32([9, 9])
    ninetoothed.load(project.binary / "librelu.so").relu(x, out)
    assert out.tolist() == [0, 2]


def test_the_baseline_is_right_beside_higher_levels(tmp_path):
    body = "ninetoothed_add_operator(softmax MODULE ninetoothed.kernels.softmax BACKENDS cpu"
    project = write_project(tmp_path, body + " GRID ndim=1 dtype=float32)")
    project.configure()
    project.build()
    script = f"""if True:
        import ninetoothed, numpy
        x, out = numpy.random.default_rng(0).normal(size=777).astype("f"), numpy.ones(777, "f")
        ninetoothed.load({str(project.binary / "libsoftmax.so")!r}).softmax(x, out)
        powers = numpy.exp(x.astype(float))
        numpy.testing.assert_allclose(out, powers / powers.sum(), rtol=1e-5)"""
    run(sys.executable, "-c", script, env=activated(NINETOOTHED_CPU_LEVEL="baseline"))
