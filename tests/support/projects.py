"""Configuring, building and running whole CMake projects, as their authors would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROJECTS = ROOT / "tests" / "cmake" / "projects"


def activated(python=sys.executable, **changes):
    """The environment of a shell with Python's activated. A value of None unsets a variable."""
    path = os.pathsep.join([str(Path(python).parent), os.environ["PATH"]])
    # Without bytecode, stale bytecode would go unnoticed.
    environment = {**os.environ, "PATH": path, "PYTHONDONTWRITEBYTECODE": None, **changes}
    if "HOME" in changes:  # A compiler cache would need it.
        environment["CMAKE_C_COMPILER_LAUNCHER"] = None
    return {name: str(value) for name, value in environment.items() if value is not None}


def run(*command, fails=False, **options):
    """What the command printed. The test fails unless the command ends as expected."""
    result = subprocess.run(
        [str(word) for word in command],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=1200,
        **options,
    )
    assert (result.returncode != 0) == fails, result.stdout
    return result.stdout


def unwrapped(output):
    """CMake breaks the lines of a message where it likes."""
    return re.sub(r"\s+", " ", output)


class Project:
    """A copy of a project in `folder`, and a build folder beside it."""

    def __init__(self, original, folder, *, generator="Ninja", python=sys.executable, **variables):
        self.source = shutil.copytree(PROJECTS / original, folder / "source")
        self.binary = folder / "build"
        self.generator = generator
        self.environment = activated(python, **variables)

    def edit(self, file, old, new):
        path = self.source / file
        text = path.read_text(encoding="utf-8")
        assert old in text
        path.write_text(text.replace(old, new), encoding="utf-8")

    def configure(self, *arguments, fails=False):
        folders = ("-S", self.source, "-B", self.binary)
        return self.cmake(*folders, "-G", self.generator, *arguments, fails=fails)

    def build(self, *arguments, fails=False):
        return self.cmake("--build", self.binary, *arguments, fails=fails)

    def cmake(self, *arguments, fails=False):
        return run("cmake", *arguments, fails=fails, env=self.environment)

    def run(self, program="main"):
        return run(self.binary / program, env=self.environment)

    def generated(self, operator, file=""):
        return self.binary / "ninetoothed_generated" / operator / file
