"""`ninetoothed visualize`."""

import sys

import pytest

from ninetoothed._cli import main
from support.projects import ROOT, run

pytest.importorskip("matplotlib")

from matplotlib.image import imread

MATMUL = ROOT / "examples" / "quickstart" / "kernels" / "matmul.py"
SCRIPT = """
from ninetoothed import Symbol, Tensor, block_size

def arrangement(scale, x):
    return scale, x.tile((block_size(2, 8), Symbol("WIDTH", constexpr=True)))

def application(scale, rows):
    rows = rows * scale

tensors = Tensor(0), Tensor(2)
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs in a folder that holds `script.py`, and returns what was printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path])
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "broken.py").write_text(SCRIPT.replace("x.tile", "x.tyle"))

    def command(*words, fails=False):
        assert main(["visualize", *map(str, words)]) == fails
        return "".join(capsys.readouterr())

    return command


def test_a_kernel_file_needs_no_options(tmp_path):
    output = run(sys.executable, "-m", "ninetoothed", "visualize", MATMUL, cwd=tmp_path)
    assert output.endswith("matmul.png: program 0 of 4\n")
    assert imread(tmp_path / "matmul.png").std() > 0.1


def test_a_module_at_a_point_of_its_grid(command, tmp_path):
    point = "--grid", "ndim=3", "block_size=4"
    output = command("ninetoothed.kernels.relu", *point, "--sizes", "input=2x3x5", "-o", "a.svg")
    assert output == "a.svg: program 0 of 8\n"
    assert "(2, 3, 5)" in (tmp_path / "a.svg").read_text()


def test_a_script_without_a_premake(command, tmp_path):
    words = "script.py", "--sizes", "rows=5x7", "WIDTH=3"
    assert command(*words, "--program", 8) == "script.png: program 8 of 9\n"
    command(*words, "-o", "first.png")
    assert (tmp_path / "script.png").read_bytes() != (tmp_path / "first.png").read_bytes()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["missing.py"], "There is no file missing.py"),
        (["broken.py"], 'broken.py", line 5'),
        (["script.py"], "Add --sizes WIDTH=<number>"),
        (["script.py", "--sizes", "WIDTH=0"], "WIDTH must be positive"),
        (["script.py", "--premake", "other"], "has no function named other"),
        ([MATMUL, "--sizes", "d=4"], "takes a, b, c, k, m, n"),
        ([MATMUL, "--sizes", "a=4"], "a needs 2 sizes"),
        ([MATMUL, "--sizes", "a=4x5", "b=6x7"], "b has the size 6 where 5 is needed"),
        ([MATMUL, "--sizes", "m=99999", "k=99999"], "Use smaller sizes"),
        ([MATMUL, "--grid", "width=3"], "which `premake` does not take"),
        ([MATMUL, "--program", "4"], "There is no program 4"),
        ([MATMUL, "-o", "picture.docx"], "picture.docx cannot be written"),
    ],
)
def test_mistakes(command, tmp_path, words, message):
    assert message in command(*words, fails=True)
    assert {path.suffix for path in tmp_path.iterdir()} == {".py"}


def test_without_matplotlib():
    code = "import sys; sys.modules['matplotlib'] = None; import ninetoothed._cli as c; "
    output = run(sys.executable, "-c", code + "sys.exit(c.main(['visualize', 'x.py']))", fails=True)
    assert output == "error: Pictures need matplotlib: run `pip install matplotlib`.\n"
