"""Which GPUs a project with CUDA among its languages is built for."""

import re
import shutil

import pytest

from support.projects import Project

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


def test_the_compilers_default_is_no_choice_but_the_same_number_from_the_user_is(tmp_path):
    def built_for(*arguments):
        output = project.configure(*arguments)
        return re.search(r"kernels for (.*)", output)[1], "compiler's default" in output

    project = Project("scale", tmp_path, CUDAARCHS=None)
    project.edit("CMakeLists.txt", "LANGUAGES C", "LANGUAGES C CUDA")
    assert built_for("-DOPTIONS=BACKENDS;cuda") == ("sm_80 sm_90", True)
    assert built_for() == ("sm_80 sm_90", True)

    cache = (project.binary / "CMakeCache.txt").read_text()
    default = re.search(r"^CMAKE_CUDA_ARCHITECTURES:\w+=(\d+)$", cache, re.MULTILINE)[1]
    if int(default) < 70:
        pytest.skip("this nvcc's default is older than any GPU that can be built for")
    setting = f"set(CMAKE_CUDA_ARCHITECTURES {default})\n"
    project.edit("CMakeLists.txt", "find_package", f"{setting}find_package")
    assert built_for() == (f"sm_{default}", False)
    project.edit("CMakeLists.txt", setting, "")

    # As the cache editors do, this changes the value and keeps the help text.
    (project.binary / "CMakeCache.txt").write_text(
        cache.replace(f"CUDA_ARCHITECTURES:STRING={default}", "CUDA_ARCHITECTURES:STRING=80")
    )
    assert built_for() == ("sm_80", False)
    assert built_for(f"-DCMAKE_CUDA_ARCHITECTURES={default}") == (f"sm_{default}", False)
