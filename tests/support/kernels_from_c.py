"""Running a CPU kernel from a C program, which any compiler may build and any emulator run."""

import os
import shutil
import subprocess

import numpy as np
import pytest

from ninetoothed._targets import cpu
from support.projects import ROOT

DRIVER = ROOT / "tests" / "targets" / "cpu" / "driver.c"
INCLUDE = ROOT / "csrc" / "include"


def run_from_c(source, calls, folder, command, level, emulator=()):
    if missing := [tool for tool in (command[0], *emulator) if not shutil.which(tool)]:
        pytest.skip(f"needs {missing[0]}")
    code = cpu.compile_object(cpu.translate(source), level, "entry", cpu.Toolchain(command))
    (folder / "kernel.o").write_bytes(code)
    link = [*command, "-I", INCLUDE, DRIVER, "kernel.o", "-lm", "-o", "driver"]
    subprocess.run(link, cwd=folder, check=True)

    def numbers(*values):
        return np.array(values, np.int64).tobytes()

    script = numbers(len(calls))
    for call in calls:
        script += numbers(len(call.buffers))
        script += b"".join(numbers(buffer.size) + buffer.tobytes() for buffer in call.buffers)
        script += numbers(len(call.arguments))
        script += b"".join(numbers(-1 if i is None else i, at) for i, at in call.arguments)
        script += numbers(*call.grid)
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    done = subprocess.run(
        [*emulator, folder / "driver"], input=script, capture_output=True, env=environment
    )
    assert done.returncode == 0, done.stderr.decode()
    return np.frombuffer(done.stdout, np.uint8)
