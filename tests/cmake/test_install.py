"""Packages from `ninetoothed_install`, used as their consumers would."""

import os
import re
import shutil

import pytest

from support.projects import ROOT, Project, run, unwrapped
from support.shipping import EXAMPLES, QUICK, THOROUGH, example, tools, write_project

PACKAGE = EXAMPLES / "installed_package" / "package"


def install(project, prefix, *arguments):
    """Installs, moves the prefix, and deletes all else."""
    project.configure(QUICK, *arguments)
    project.build("--parallel", "2")
    project.cmake("--install", project.binary, "--prefix", project.binary.parent / "first")
    (project.binary.parent / "first").rename(prefix)
    shutil.rmtree(project.binary)
    shutil.rmtree(project.source)
    return prefix


def without_python(project, folder):
    """Leaves on the project's PATH only what builds C."""
    folder.mkdir()
    for tool in ("cc", "as", "ld", "make", "ninja", "uname"):
        if found := shutil.which(tool, path=os.defpath):
            (folder / tool).symlink_to(found)
    for tool in ("cmake", "ninja"):
        found = shutil.which(tool, path=project.environment["PATH"])
        if not (folder / tool).exists():
            (folder / tool).symlink_to(found)
    project.environment = {"PATH": str(folder)}


@pytest.fixture(scope="module")
def prefix(tools, tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    return install(example("installed_package/package", folder, tools), folder / "moved prefix")


@tools("Unix Makefiles", "oldest")
class TestTheExample:
    def test_a_c_program_uses_a_moved_prefix_with_no_python(self, prefix, tools, device, tmp_path):
        consumer = example("installed_package/consumer", tmp_path, tools)
        without_python(consumer, tmp_path / "tools")
        consumer.configure(f"-DCMAKE_PREFIX_PATH={prefix}")
        consumer.build()
        consumer.environment = dict(os.environ)
        assert f"{device}: 0 2 2 3" in consumer.run("consumer").splitlines()
        assert f"{prefix}/lib" in run("ldd", consumer.binary / "consumer")

    def test_a_plain_compiler_can_use_it_too(self, prefix, tmp_path):
        source, (library,) = PACKAGE.parent / "consumer/main.c", prefix.glob("lib*")
        flags = (f"-I{prefix}/include", f"-L{library}", f"-Wl,-rpath,{library}")
        libraries = ("-llerp", "-lrelu", "-lninetoothed", "-lm", "-ldl")
        run("cc", "-std=c99", "-Wall", "-Werror", source, *flags, *libraries, "-o", tmp_path / "a")
        assert "cpu: 0 2 2 3" in run(tmp_path / "a")

    def test_nothing_in_it_names_where_it_was_built(self, prefix):
        for file in prefix.rglob("*.cmake"):
            assert str(prefix.parent) not in file.read_text()
            assert "-packages" not in file.read_text()
        (library,) = prefix.glob("lib*/liblerp.so")
        assert re.findall(r"path: \[(.*)\]", run("readelf", "-d", library)) == ["$ORIGIN"]

    def test_only_the_documented_symbols_are_exported(self, prefix):
        def exported(name):
            (library,) = prefix.glob(f"lib*/{name}")
            return set(run("nm", "--dynamic", "--defined-only", "--just-symbols", library).split())

        def declared(*headers):
            text = "".join(header.read_text() for header in headers)
            return set(re.findall(r"NINETOOTHED_API[^(;#]*?(\w+)\(", text))

        include = prefix / "include"
        assert exported("liblerp.so") == declared(include / "lerp.h") | {"lerp_operator"}
        headers = (include / "ninetoothed.h", *(include / "ninetoothed").rglob("*.h*"))
        assert exported("libninetoothed.so.1") <= declared(*headers)

    def test_packages_are_found_together_and_share_the_newest_runtime(self, prefix, tmp_path):
        body = """
            ninetoothed_add_operator(mix SOURCE lerp.py GRID ndim=1 dtype=float32 BACKENDS cpu)
            ninetoothed_install(TARGETS mix EXPORT Other)"""
        files = {"lerp.py": (PACKAGE / "lerp.py").read_text()}
        other = install(write_project(tmp_path / "other", body, files), tmp_path / "prefix")
        (config,) = other.rglob("OtherConfig.cmake")
        config.write_text(re.sub(r'"\d+\.\d+\.\d+"', '"99.0.0"', config.read_text()))

        consumer = Project(PACKAGE.parent / "consumer", tmp_path)
        finds = "find_package(Other REQUIRED)\nfind_package(Blend REQUIRED)\nadd_exec"
        consumer.edit("CMakeLists.txt", "add_exec", finds)
        consumer.edit("CMakeLists.txt", "PRIVATE", "PRIVATE Other::mix")
        consumer.edit("main.c", "#include <relu.h>", "#include <mix.h>\n#include <relu.h>")
        second = "mix_run(NULL, &out, &end, 0.5, &out) + relu_run("
        consumer.edit("main.c", "relu_run(", second)
        consumer.configure(f"-DCMAKE_PREFIX_PATH={prefix};{other}")
        consumer.build()
        assert "cpu: 0 11 5 1.5" in consumer.run("consumer")
        loaded = run("ldd", consumer.binary / "consumer")
        assert re.findall(r"libninetoothed\S* => (.*)/lib\w*/", loaded) == [str(other)]

        # A project that makes operators of its own may use packages too.
        consumer.edit("CMakeLists.txt", "add_exec", "find_package(NineToothed REQUIRED)\nadd_exec")
        consumer.configure()


def test_the_repository_as_a_subdirectory(tmp_path):
    project = Project(PACKAGE, tmp_path / "package")
    added = f'add_subdirectory("{ROOT}" ninetoothed EXCLUDE_FROM_ALL)'
    project.edit("CMakeLists.txt", "find_package(NineToothed REQUIRED)", added)
    module = "ninetoothed_add_python_module(blend OPERATORS lerp)\n"
    module += "install(TARGETS blend DESTINATION python)\nninetoothed_install("
    project.edit("CMakeLists.txt", "ninetoothed_install(", module)
    # Unoptimised, and with no binary operators for the GPU, which takes a fraction of the time.
    quick = () if THOROUGH else ("-DCMAKE_BUILD_TYPE=None", "-DNINETOOTHED_CUDA_ARCHITECTURES=OFF")
    prefix = install(project, tmp_path / "prefix", *quick)
    assert [path.name for path in prefix.glob("lib*/cmake/*")] == ["Blend"]

    consumer = Project(PACKAGE.parent / "consumer", tmp_path)
    consumer.configure(f"-DCMAKE_PREFIX_PATH={prefix}")
    consumer.build()
    assert "cpu: 0 2 2 3" in consumer.run("consumer")
    script = "import blend, numpy; x = numpy.ones(2, 'f'); blend.lerp(x, 5 * x, 0.5, x); print(x)"
    assert (
        run("python", "-c", script, cwd=prefix / "python", env=project.environment) == "[3. 3.]\n"
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("ninetoothed_install(TARGETS nothing EXPORT P)", 'there is no target named "nothing"'),
        ("ninetoothed_install(TARGETS a)", "give TARGETS <target>... and EXPORT <PackageName>"),
        ("ninetoothed_install(TARGETS a EXPORTS P)", 'unknown argument "EXPORTS"'),
        ("ninetoothed_install(TARGETS a EXPORT a/b)", '"a/b" cannot name a package'),
        (
            "ninetoothed_add_python_module(a.b OPERATORS c)",
            "the first argument is the module's name",
        ),
        ("ninetoothed_add_python_module(a)", "give OPERATORS <target>"),
        (
            "ninetoothed_add_python_module(a OPERATORS b)",
            '"b" is not a target that ninetoothed_add',
        ),
    ],
)
def test_mistakes(call, message, tmp_path):
    assert message in unwrapped(write_project(tmp_path, call).configure(fails=True))
