"""The package, built from an sdist by way of a git URL, and installed outside the checkout."""

import shutil
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from support.projects import ROOT, Project, activated, run, unwrapped
from support.shipping import write_project

CURE = "pip uninstall -y ninetoothed ninetoothed-cmake"
PIP = ("-m", "pip", "--isolated", "--disable-pip-version-check")
OFFLINE = ("--no-index", "--no-deps", "--no-build-isolation")


class Environment:
    """A new virtual environment that borrows this one's libraries, so that none is downloaded."""

    def __init__(self, folder, wheel):
        venv.create(folder, symlinks=True)
        self.python = folder / "bin" / "python"
        (self.site,) = folder.glob("lib/python*/site-packages")
        borrowed = [entry for entry in sys.path if entry.endswith("-packages")]
        (self.site / "borrowed.pth").write_text("\n".join(borrowed))
        self.run(*PIP, "install", *OFFLINE, "--ignore-installed", wheel)

    def run(self, *arguments, fails=False, **variables):
        environment = activated(self.python, **variables)
        return run(self.python, *arguments, fails=fails, env=environment, cwd=self.site.parent)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    # One build covers both ways in: what the sdist holds becomes the repository.
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "-x", "-o", folder, ROOT)
    (sdist,) = folder.glob("*.tar.gz")
    run("tar", "--extract", "--file", sdist, "--directory", folder)
    repository = folder / sdist.name.removesuffix(".tar.gz")
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    for command in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Copy"]):
        run("git", *command, cwd=repository)
    # Unoptimised, which takes a fraction of the time.
    options = ("--config-settings=cmake.build-type=None", "--wheel-dir", folder)
    url = f"git+{repository.as_uri()}"
    run(sys.executable, *PIP, "wheel", *OFFLINE, *options, url, env=activated())
    shutil.rmtree(repository)
    return next(folder.glob("ninetoothed_cmake-*.whl"))


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("installed") / "an environment", wheel)


@pytest.fixture
def disposable(wheel, tmp_path):
    return Environment(tmp_path / "environment", wheel)


def add_original_record(site):
    record = site / "ninetoothed-0.26.0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: ninetoothed\nVersion: 0.26.0\n")


def test_the_wheel_holds_the_package_and_nothing_stray(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    for name in ("cmake/NineToothedConfig.cmake", "include/ninetoothed.h", "py.typed"):
        assert f"ninetoothed/{name}" in names
    assert [name for name in names if not name.startswith("ninetoothed")] == []
    assert [name for name in names if name.endswith((".pyc", "CMakeLists.txt"))] == []


def test_the_quickstart_builds_with_no_flags(installed, tmp_path):
    project = Project(ROOT / "examples" / "quickstart", tmp_path, python=installed.python)
    assert f"with {installed.python}" in project.configure()
    project.build()
    assert project.run("quickstart").count(" correct ") >= 4


def test_the_interpreter_is_that_of_the_package_found(installed, tmp_path):
    project = Project("scale", tmp_path)
    folder = installed.run("-m", "ninetoothed", "cmake-dir").strip()
    assert Path(folder) == installed.site / "ninetoothed" / "cmake"
    assert f"with {installed.python}" in project.configure(f"-DNineToothed_DIR={folder}")
    output = project.configure(f"-DNineToothed_PYTHON={sys.executable}", fails=True)
    assert "it imports another copy" in unwrapped(output)


def test_a_scikit_build_core_project_finds_the_package(installed, tmp_path):
    project = Project("scale", tmp_path)
    (project.source / "pyproject.toml").write_text(
        '[build-system]\nrequires = ["scikit-build-core", "ninetoothed-cmake"]\n'
        'build-backend = "scikit_build_core.build"\n[project]\nname = "scale"\nversion = "1"\n'
    )
    project.edit("CMakeLists.txt", "add_exec", "install(TARGETS scale DESTINATION .)\nadd_exec")
    # The environment is not activated, and another copy of the package is on the PATH.
    command = (*PIP, "wheel", "--verbose", *OFFLINE, "--wheel-dir", tmp_path, project.source)
    assert f"with {installed.python}" in run(installed.python, *command, env=activated())
    assert "libscale.so" in zipfile.ZipFile(next(tmp_path.glob("scale-*.whl"))).namelist()


def test_a_second_isolated_wheel_build_compiles_no_kernel(installed, disposable, tmp_path):
    """Each build has an environment and a copy of the project at a path of its own, as in pip's."""
    outputs = []
    for name, environment in (("first", installed), ("second", disposable)):
        project = Project(ROOT / "examples" / "wheel", tmp_path / name)
        project.edit("CMakeLists.txt", "GRID ndim=1..3", "CUDA_ARCHITECTURES 90-real GRID ndim=1")
        command = (*PIP, "wheel", "--verbose", *OFFLINE, "-w", tmp_path / name, project.source)
        outputs.append(environment.run(*command, NINETOOTHED_CACHE_DIR=tmp_path / "cache"))
    assert "leaky_relu: compiled" in outputs[0]
    assert "leaky_relu: every kernel was in the cache" in outputs[1]


def test_a_library_written_for_the_original_is_swept_unchanged(disposable, tmp_path):
    shutil.copytree(Path(__file__).parent / "their_operators", disposable.site / "their_operators")
    grid = "GRID ndim=2 dtype=float32 block_size=256 BACKENDS cpu DTYPE_KEYS infini"
    body = f"ninetoothed_add_operator(add MODULE their_operators.kernels.add {grid})"
    project = write_project(tmp_path, body, python=disposable.python)
    project.configure()
    project.build()
    script = f"""if True:
        import ninetoothed, numpy
        x = numpy.arange(4, dtype="float32").reshape(2, 2)
        out = numpy.empty_like(x)
        ninetoothed.load({str(project.binary / "libadd.so")!r}).add(x, x.T, 10, out)
        print(out.tolist())"""
    assert disposable.run("-c", script) == "[[0.0, 21.0], [12.0, 33.0]]\n"


def test_the_original_installed_over_us(disposable, tmp_path):
    add_original_record(disposable.site)
    package = disposable.site / "ninetoothed"
    (package / "__init__.py").write_text("import ninetoothed.generation\n")
    (package / "generation.py").write_text("")
    assert CURE in disposable.run("-c", "import ninetoothed", fails=True)
    project = Project("scale", tmp_path, python=disposable.python)
    output = unwrapped(project.configure(fails=True))
    assert "The two overwrite each other's files" in output
    assert CURE in output

    # Removing only the original takes the files that the two shared.
    shutil.rmtree(next(disposable.site.glob("ninetoothed-*")))
    (package / "__init__.py").unlink()
    assert CURE in disposable.run("-m", "ninetoothed", "cflags", fails=True)


def test_the_original_installed_before_us_or_elsewhere(disposable, tmp_path):
    add_original_record(tmp_path / "elsewhere")
    assert CURE in disposable.run("-c", "import ninetoothed", PYTHONPATH=tmp_path / "elsewhere")
    assert disposable.run("-c", "import ninetoothed") == ""
    add_original_record(disposable.site)
    assert CURE in disposable.run("-c", "import ninetoothed", fails=True)
