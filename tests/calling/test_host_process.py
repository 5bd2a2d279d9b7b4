"""Forking a process that shares OpenMP with torch. tests/csrc/host has hosts written in C."""

import subprocess
import sys

PROGRAM = """
import os, signal, sys, numpy, torch

def in_a_child(*steps):
    if os.fork() == 0:
        signal.alarm(100)
        os._exit(not all(step() for step in steps))
    assert os.wait()[1] == 0, [step.__name__ for step in steps]

def use_torch():
    return bool((torch.ones(1 << 22) + 1 == 2).all())

def use_binary():
    from ninetoothed import binary
    return (binary.add(numpy.ones(1 << 22, "float32"), 2) == 3).all()

def use_operator():
    import ninetoothed
    x = numpy.ones((1024, 1024), "float32")
    ninetoothed.load(sys.argv[1]).scale(x, 3, x)
    return (x == 3).all()

torch.set_num_threads(2)
assert use_torch()
in_a_child(use_binary)
import ninetoothed
assert "ninetoothed._native" not in sys.modules
in_a_child(use_binary)
in_a_child(use_operator)
assert use_operator()
in_a_child(use_binary, use_operator)
assert use_binary()
in_a_child(use_torch)
assert use_torch()
"""


def test_a_forked_child_finishes_whatever_was_imported_first(built):
    subprocess.run([sys.executable, "-c", PROGRAM, built / "libscale.so"], check=True)
