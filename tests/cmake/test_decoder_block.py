"""The example that runs a transformer's decoder block from C++."""

import pytest

from support.projects import run
from support.shipping import BACKENDS, QUICK, example, tools


@pytest.fixture(scope="module")
def project(tools, tmp_path_factory):
    project = example("decoder_block", tmp_path_factory.mktemp("decoder"), tools)
    project.edit("CMakeLists.txt", "${ARGN}", f"${{ARGN}} {BACKENDS} CPU_LEVEL native")
    tested = "ninetoothed_add_test(kernels NAME ${name} REFERENCE reference)\n"
    project.edit("CMakeLists.txt", "endfunction()", f"{tested}endfunction()")
    project.configure(QUICK, "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror")
    project.build("--parallel", "2")
    return project


@tools("Ninja", "oldest")
class TestTheExample:
    def test_it_matches_torch(self, project, device):
        command = ("ctest", "--test-dir", project.binary, "--verbose", "-R", f"^{device}$")
        assert f"{device}: matches torch" in run(*command, env=project.environment)

    def test_each_of_its_kernels_matches_its_reference(self, project, device):
        command = ("ctest", "--test-dir", project.binary, "--verbose", "--label-regex", device)
        assert run(*command, env=project.environment).count("right for") == 5
