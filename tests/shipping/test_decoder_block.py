"""The example that runs a transformer's decoder block from C++."""

import pytest

from support.projects import run
from support.shipping import BACKENDS, QUICK, example, tools


@pytest.fixture(scope="module")
def project(tools, tmp_path_factory):
    project = example("decoder_block", tmp_path_factory.mktemp("decoder"), tools)
    project.edit("CMakeLists.txt", "${ARGN}", f"${{ARGN}} {BACKENDS}")
    project.configure(QUICK, "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror")
    project.build("--parallel", "2")
    return project


@tools("Ninja", "oldest")
def test_it_matches_torch(project, device):
    command = ("ctest", "--test-dir", project.binary, "--verbose", "--tests-regex", device)
    assert f"{device}: matches torch" in run(*command, env=project.environment)
