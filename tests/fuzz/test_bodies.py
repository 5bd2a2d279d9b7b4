"""A quick run of the fuzzer. `NINETOOTHED_TEST_SEEDS=0:1000` makes it longer."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SEEDS = os.environ.get("NINETOOTHED_TEST_SEEDS", "0:40")


def test_random_bodies_agree_with_the_evaluator(device):
    if device == "cuda":
        pytest.importorskip("cupy")
    jobs = len(os.sched_getaffinity(0)) if device == "cuda" else 1
    # In a process of its own, since it forks, which CUDA does not survive.
    options = ["--seeds", SEEDS, "--device", device, "--jobs", str(jobs), "--shrink", "0"]
    command = [sys.executable, "-m", "fuzz", *options]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
