"""Projects in awkward places, with awkward names or for other machines, work or say why not."""

import shutil

import pytest

from support.projects import Project, unwrapped
from support.shipping import write_project

KERNEL = """
from factors import triple
from ninetoothed import Tensor

def premake(negate, mode, shape, dtype):
    assert isinstance(negate, bool)
    sign = 1 if mode == "ON" else 100

    def application(x, out):
        out = (-triple(x) if negate else triple(x)) * sign

    tensors = [Tensor(shape=shape, dtype=dtype) for _ in range(2)]
    return lambda *each: [x.tile((8,)) for x in each], application, tensors
"""
MAIN = """
#include <error.h>
#include <stdio.h>
#include "error.h"

int main(void) {
    float x = 2, out = -1;
    uint64_t size = 1;
    int64_t stride = 1;
    NineToothedTensor input = {&x, &size, &stride}, output = {&out, &size, &stride};
    for (int mode = 0; mode < 2; ++mode) {
        if (launch_error_cpu(NULL, input, output, 0, mode, ERROR_SHAPE_1, NINETOOTHED_FLOAT32)) {
            error(1, 0, "%s", ninetoothed_last_error());
        }
        printf("%g ", out);
    }
    return ERROR_MODE_ON;
}
"""


def test_a_linked_source_with_an_option_and_the_name_of_a_system_header(tmp_path):
    body = """
        add_compile_options(-std=c99 -Wall -Wpedantic -Werror)
        option(NEGATE "" OFF)
        ninetoothed_add_operator(error SOURCE link.py BACKENDS cpu
            GRID negate=${NEGATE} mode=ON OFF shape=(1,) dtype=float)
        add_executable(main main.c)
        target_link_libraries(main PRIVATE error)"""
    project = write_project(tmp_path, body, {"main.c": MAIN})
    (tmp_path / "kernel.py").write_text(KERNEL)
    (tmp_path / "factors.py").write_text("def triple(x):\n    return x * 3\n")
    (tmp_path / "older.py").write_text("print('The older one')\n" + KERNEL)
    (project.source / "link.py").symlink_to(tmp_path / "kernel.py")
    project.configure()
    project.build()
    assert project.run() == "6 600 "

    (project.source / "link.py").unlink()
    (project.source / "link.py").symlink_to(tmp_path / "older.py")
    assert "The older one" in project.build("--target", "build.ninja")


@pytest.mark.parametrize(
    ("name", "generator", "fails", "message"),
    [
        ("c#", "Unix Makefiles", True, 'has "#", which Make takes for the start of a comment'),
        ("a<b", "Ninja", True, 'has "<", which CMake\'s build rules cannot hold'),
        ("a,b", "Ninja", False, 'has ",", which splits a library search path'),
    ],
)
def test_a_build_folder_that_the_tools_cannot_name(tmp_path, name, generator, fails, message):
    project = Project("scale", tmp_path, generator=generator)
    project.binary = tmp_path / name
    assert message in unwrapped(project.configure(fails=fails))


@pytest.mark.skipif(not shutil.which("aarch64-linux-gnu-gcc"), reason="needs a cross-compiler")
def test_cross_compiling_with_the_installed_package_says_how(tmp_path):
    project = Project("scale", tmp_path, CC="aarch64-linux-gnu-gcc")
    output = unwrapped(project.configure(fails=True))
    assert "the runtime cannot be linked" in output
    assert "this project is for aarch64" in output
    assert "add_subdirectory(" in output
    # An archive links no runtime.
    assert "add_subdirectory(" in project.configure("-DOPTIONS=BACKENDS;cpu;STATIC")
