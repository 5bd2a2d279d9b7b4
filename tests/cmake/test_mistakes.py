"""Projects that must fail, and say why."""

import shutil

import pytest

from support.projects import PROJECTS, Project, unwrapped

CALL = "ninetoothed_add_operator(scale SOURCE scale.py DEPENDS shift.txt ${OPTIONS})"


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    return Project("scale", tmp_path_factory.mktemp("mistakes"))


@pytest.fixture
def project(shared_project):
    """One build folder serves all, so that the compiler is examined once."""
    for file in (PROJECTS / "scale").glob("*.*"):
        shutil.copyfile(file, shared_project.source / file.name)
    return shared_project


def assert_says(output, *expected):
    for text in expected:
        assert text in unwrapped(output)
    assert "Traceback" not in output


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("SOURCE scale.py BAKENDS cpu", ['"BAKENDS"', "GRID BACKENDS CUDA_ARCHITECTURES"]),
        ("SOURCE scale.py GRID dtype=fp32 STATC", ['unknown argument "STATC"']),
        ("SOURCE scale.py GRID dtype=fp32 static", ["stray word 'static'", "the keyword STATIC"]),
        ("SOURCE scale.py BACKENDS", ["BACKENDS needs a value"]),
        ("SOURCE scale.py SOURCE factors.py", ["SOURCE is given 2 times"]),
        ("SOURCE scale.py MODULE scale", ["either SOURCE"]),
        ("BACKENDS cpu", ["either SOURCE"]),
        ("SOURCE scael.py", ["scael.py", "does not exist"]),
        ("SOURCE scale.py DEPENDS .", ["DEPENDS", "is a folder"]),
        ("MODULE nowhere.scale", ["no module named nowhere", "PYTHON_PATH"]),
        ("SOURCE scale.py NAME my-scale", ['"my-scale" cannot prefix C names']),
        ("SOURCE scale.py NAME math", ["'math' cannot name an operator"]),
        ("SOURCE scale.py PREMAKE make", ["no function named make", "application, premake"]),
        ("SOURCE scale.py BACKENDS gpu", ["'gpu' is not a back end", "cpu, cuda"]),
        ("SOURCE scale.py CUDA_ARCHITECTURES 35", ["'35'", "70, 75, 80, 86"]),
        ("SOURCE scale.py DTYPE_KEYS torch", ["'torch'", "ninetoothed, infini"]),
        ("SOURCE scale.py GRID dtype=fp32 rank=1", ["has rank", "dtype, num_warps, num_stages"]),
        ("SOURCE scale.py GRID dtype = fp32 RANK = 1", ["The grid has RANK, which"]),
        ("SOURCE scale.py GRID num_warps=4", ["`premake` needs dtype", 'scale.py", line 20']),
        ("SOURCE scale.py GRID dtype=float17", ["dtype=float17", "float16"]),
        ("SOURCE scale.py GRID dtype=fp32 num_warps=3", ["num_warps=3", "1, 2, 4, 8, 16"]),
        ("SOURCE scale.py GRID dtype=1..40000 num_warps=1..40000", ["the limit is 65,536"]),
        (r'SOURCE scale.py GRID "dtype=\"\$(x)*/"', ["""'"$(x)*/' cannot be a value of dtype"""]),
    ],
)
def test_a_bad_argument(project, arguments, expected):
    project.edit("CMakeLists.txt", CALL, f"ninetoothed_add_operator(scale {arguments})")
    assert_says(project.configure(fails=True), *expected)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "ninetoothed_add_operator(other NAME scale_cpu SOURCE scale.py BACKENDS cpu)",
            "scale and scale_cpu would both define launch_scale_cpu",
        ),
        (
            "ninetoothed_add_operator(scale NAME other SOURCE scale.py STATIC)",
            "STATIC must be in the call that makes the target",
        ),
        (
            "add_library(mine INTERFACE)\nninetoothed_add_operator(mine SOURCE scale.py)",
            "already a target of that name",
        ),
    ],
)
def test_a_bad_second_call(project, line, expected):
    project.edit("CMakeLists.txt", CALL, f"{CALL}\n{line}")
    assert_says(project.configure(fails=True), expected)


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("factors.py", "* 3", "* (3", ["SyntaxError", 'factors.py", line 2']),
        ("scale.py", "from factors", "from fators", ["'fators'", 'scale.py", line 3']),
        ("scale.py", '"shift.txt"', '"lost.txt"', ["FileNotFoundError", 'scale.py", line 7']),
        ("scale.py", "SHIFT = ", "raise SystemExit(0)  # ", ["SystemExit", 'scale.py", line 7']),
        ("scale.py", "x.tile(", "x.tyle(", ["dtype=float32", "tyle", 'scale.py", line 13']),
        ("scale.py", "+ SHIFT", "+ SHFT", ["dtype=float32", "SHFT", 'scale.py", line 17']),
        ("scale.py", "return arrangement, ", "return ", ["must return (arrangement", "line 20"]),
    ],
)
def test_a_mistake_that_configuring_finds(project, file, old, new, expected):
    project.edit(file, old, new)
    assert_says(project.configure(fails=True), "The operator scale", *expected)


def test_a_type_error_stops_configuring_once_at_the_users_line(project):
    project.edit("factors.py", "* 3", "<< 3")
    output = project.configure(fails=True)
    assert_says(output, "The operator scale", "dtype=float32", 'factors.py", line 2')
    assert output.count("return value << 3") == 1


def test_a_tile_too_large_for_one_architecture(project):
    (project.source / "scale.py").write_text(
        "import ninetoothed.language as ntl\n"
        "from ninetoothed import Tensor\n"
        "def application(a, b, c):\n"
        "    c = ntl.dot(a, b)\n"
        "def premake(depth):\n"
        "    def arrangement(a, b, c):\n"
        "        return a.tile((16, depth)), b.tile((depth, 16)), c.tile((16, 16))\n"
        "    return arrangement, application, [Tensor(2, dtype='fp32') for _ in 'abc']\n"
    )
    options = "GRID depth=1024 num_warps=16 BACKENDS cuda CUDA_ARCHITECTURES 86-real"
    project.edit("CMakeLists.txt", "${OPTIONS}", options)
    project.configure()
    assert_says(project.build(fails=True), "depth=1024", "needs 131072 bytes", "sm_86 has 101376")


@pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="needs a machine with no GPU")
def test_native_with_no_gpu(project):
    project.edit("CMakeLists.txt", "${OPTIONS})", ")")
    project.edit(
        "CMakeLists.txt", "find_package", "set(CMAKE_CUDA_ARCHITECTURES native)\nfind_package"
    )
    assert_says(project.configure(fails=True), "no GPU was found")
