"""The tools that build, run and read code for AArch64 on another processor."""

import re
import subprocess

COMPILER = ("aarch64-linux-gnu-gcc", "-static")
EMULATOR = ("qemu-aarch64",)


def vector_instructions(path):
    """The names of the instructions that it uses on NEON's vectors."""
    listing = subprocess.check_output(["aarch64-linux-gnu-objdump", "-d", path], text=True)
    return set(re.findall(r"\t(\w+)\tv\d+\.\d+[bhsd]", listing))
