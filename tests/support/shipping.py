"""The generators and versions of CMake that the examples are built with."""

import itertools
import os
import shutil

import pytest

from support.projects import ROOT, Project

EXAMPLES = ROOT / "examples"
GENERATORS = ("Ninja", "Unix Makefiles")
THOROUGH = bool(os.environ.get("NINETOOTHED_TEST_MATRIX"))

# One architecture, and no PTX.
QUICK = "-DCMAKE_CUDA_ARCHITECTURES=90-real"
# For tests of something else, where GPU code that is never run would only cost time.
BACKENDS = "BACKENDS cpu cuda" if THOROUGH or shutil.which("nvidia-smi") else "BACKENDS cpu"


def tools(generator, cmake):
    """Parametrises `tools` with this pair, or with NINETOOTHED_TEST_MATRIX set, with every pair."""
    pairs = [(generator, cmake)]
    if THOROUGH:
        pairs = list(itertools.product(GENERATORS, ("oldest", "newest")))
    return pytest.mark.parametrize("tools", pairs, ids=" ".join, indirect=True)


def example(name, folder, tools, **variables):
    """A copy of an example, outside the checkout."""
    generator, cmake = tools
    project = Project(EXAMPLES / name, folder, generator=generator, **variables)
    project.environment["PATH"] = os.pathsep.join([cmake, project.environment["PATH"]])
    assert shutil.which("cmake", path=cmake)
    return project


def write_project(folder, body, files=None, **options):
    """A C project that has found NineToothed, and goes on with `body`."""
    original = folder / "original"
    original.mkdir(parents=True)
    head = "cmake_minimum_required(VERSION 3.24)\nproject(Test LANGUAGES C)\n"
    (original / "CMakeLists.txt").write_text(f"{head}find_package(NineToothed REQUIRED)\n{body}\n")
    for name, text in (files or {}).items():
        (original / name).write_text(text)
    return Project(original, folder, **options)
