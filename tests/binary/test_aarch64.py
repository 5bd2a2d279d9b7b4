"""The runtime's loops and its choice of level on AArch64, under an emulator."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support import binary_reference as reference
from support.aarch64 import EMULATOR, vector_instructions
from support.projects import ROOT, run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    compiler, csrc = "aarch64-linux-gnu-g++", ROOT / "csrc"
    if missing := [tool for tool in (compiler, *EMULATOR) if not shutil.which(tool)]:
        pytest.skip(f"needs {missing[0]}")
    folder = tmp_path_factory.mktemp("aarch64")
    flags = ("-std=c++17", "-O2", "-Wall", "-Wextra", "-Werror", f"-I{csrc}", f"-I{csrc}/include")
    loop, level = folder / "loop.o", csrc / "cpu" / "level.cpp"
    run(compiler, *flags, "-c", Path(__file__).with_name("on_aarch64.cpp"), "-o", loop)
    run(compiler, *flags, "-static", loop, level, "-o", folder / "program")
    return folder


def test_the_loop_uses_neon(folder):
    assert {"fcvtl", "fdiv", "fcvtn", "fcvtn2"} <= vector_instructions(folder / "loop.o")


@pytest.mark.parametrize(
    ("processor", "cap", "level"),
    [
        ("cortex-a53", "", "baseline"),
        ("neoverse-n1", "", "neon_dotprod"),
        ("max", "", "neon_bf16"),
        ("max", "neon_dotprod", "neon_dotprod"),
    ],
)
def test_each_processor_gets_its_level_and_numpys_values(folder, processor, cap, level):
    if processor not in subprocess.getoutput(f"{EMULATOR[0]} -cpu help").split():
        pytest.skip(f"the emulator has no {processor}")
    a = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    b = np.random.default_rng(0).permutation(a)
    output = subprocess.check_output(
        [*EMULATOR, "-cpu", processor, folder / "program"],
        input=a.tobytes() + b.tobytes(),
        env=os.environ | {"NINETOOTHED_CPU_LEVEL": cap},
    )
    name, _, quotients = output.partition(b"\n")
    assert name.decode() == level
    with np.errstate(all="ignore"):
        reference.assert_same(np.frombuffer(quotients, np.float16), a / b, "float16")
