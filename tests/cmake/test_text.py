"""Users' text reaches C, CMake and command lines as text, or is refused by name."""

import os
import shutil

import numpy as np
import pytest

import ninetoothed
from support.projects import Project, unwrapped

FILE = 'it\'s "$(a)" ${b} `c` @d@ & *#%é.py'
WORDS = ['a"; */ $(b) ${c}\n??/', "中\\", "%s {} \0"]
KERNEL = f"""
from ninetoothed import Symbol, Tensor

constexpr_param_grid = {{"word": {WORDS!r}}}

def premake(word):
    def 核(数, 果):
        assert word, word
        果 = 数 * len(word)

    size = Symbol("长")
    tensors = [Tensor((size,), dtype="fp32", name=word) for _ in range(2)]
    return lambda *tensors: [x.tile((8,)) for x in tensors], 核, tensors
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project("scale", tmp_path_factory.mktemp("text"))


def use_source(project, file):
    (project.source / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.24)\n"
        "project(Text LANGUAGES C)\n"
        "find_package(NineToothed REQUIRED)\n"
        "add_compile_options(-std=c99 -Wall -Werror)\n"
        f"ninetoothed_add_operator(text BACKENDS cpu SOURCE [==[{file}]==])\n"
        "target_sources(text PRIVATE user.c)\n",
        encoding="utf-8",
    )
    (project.source / "user.c").write_text('#include "text.h"\n')


def test_awkward_paths_names_and_grid_values_work(project):
    (project.source / FILE).write_text(KERNEL, encoding="utf-8")
    use_source(project, FILE)
    project.configure()
    project.build()
    assert "no work to do" in project.build()

    operator = ninetoothed.load(project.binary / "libtext.so").text
    x, out = np.ones(3, np.float32), np.zeros(3, np.float32)
    for word in WORDS:
        operator(x, out, word)
        assert out.tolist() == [len(word)] * 3
    with pytest.raises(ValueError, match="果 has size 2, but is declared as `长`"):
        operator(x, out[:2], WORDS[0])


@pytest.mark.parametrize("name", ["a;b", "a\nb", "a[b", "a$<1:b>", "a|b", "a\\b", b"caf\xe9"])
def test_a_path_that_cmake_would_mangle_is_refused_by_name(project, name):
    folder = project.source / os.fsdecode(name)
    folder.mkdir()
    shutil.copy(project.source / "factors.py", folder / "helper.py")
    prologue = f"import sys\nsys.path.append({str(folder)!a})\nimport helper\n"
    (project.source / "kernel.py").write_text(prologue + KERNEL, encoding="utf-8")
    use_source(project, "kernel.py")
    output = unwrapped(project.configure(fails=True))
    assert f"CMake cannot keep track of {str(folder / 'helper.py')!r}" in output
    assert "Traceback" not in output
