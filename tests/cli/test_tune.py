"""`ninetoothed tune`."""

import json
import signal
import subprocess
import sys

import pytest

from support.projects import activated
from support.tuning import ACCUMULATE, command, write_module

OPTIONS = ("accumulate.py", "--grid", "dtype=float32 block_size=1,1024", "--tune", "block_size")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_keeps_its_results_and_goes_on(tmp_path, stop):
    write_module(tmp_path)
    words = ["tune", *OPTIONS, "--device=cpu", *(f"--shape={size}" for size in range(500, 520))]
    with subprocess.Popen(
        [sys.executable, "-m", "ninetoothed", *words],
        cwd=tmp_path,
        env=activated(),
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stdout if line.startswith("[2/20]"))
        process.send_signal(stop)
        assert ("Stopped" in process.stdout.read()) == (stop == signal.SIGINT)
    file = tmp_path / "accumulate.tuning.json"
    earlier = json.loads(file.read_text())["entries"]
    assert 2 <= len(earlier) < 20

    output = command(*words, cwd=tmp_path)
    assert f"{len(earlier)} of 20 already tuned" in output
    assert "add TUNING_FILE accumulate.tuning.json" in output
    entries = json.loads(file.read_text())["entries"]
    assert (entries[: len(earlier)], len(entries)) == (earlier, 20)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (OPTIONS[:3], "There is nothing to tune"),
        (("missing.py",), "There is no file missing.py"),
        ((*OPTIONS, "--shape", "big"), "'big' is not a shape"),
        ((*OPTIONS, "--tuning-file", "accumulate.py"), "accumulate.py is damaged at line 1"),
    ],
)
def test_mistakes_end_without_a_traceback(tmp_path, words, message):
    write_module(tmp_path)
    output = command("tune", *words, cwd=tmp_path, fails=True)
    assert output.startswith("error: ")
    assert message in output
    assert (tmp_path / "accumulate.py").read_text() == ACCUMULATE


def test_a_lone_candidate_is_not_timed(tmp_path):
    write_module(tmp_path)
    words = ("accumulate.py", "--grid", "dtype=float32 block_size=8", "--tune", "block_size")
    assert command("tune", *words, cwd=tmp_path).strip().endswith("nothing to tune.")
    assert not list(tmp_path.glob("*.json"))
