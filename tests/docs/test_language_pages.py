"""The code of the tutorial and of the language reference, straight from their Markdown."""

import re
import sys
from unittest import mock

import pytest

from ninetoothed._ir import table
from support.markdown import run_commands, run_python
from support.projects import ROOT, run

DOCS = ROOT / "docs"


@pytest.mark.filterwarnings("error::ninetoothed.KernelWarning")
@pytest.mark.parametrize(
    ("page", "last_kernel"), [("tutorial", "tuned"), ("language", "double"), ("functions", "block")]
)
def test_python(page, last_kernel, tmp_path):
    assert callable(run_python(DOCS / f"{page}.md", tmp_path)[last_kernel])


@pytest.mark.parametrize(
    ("page", "results"),
    [("tutorial", ["matmul.png", "build/app"]), ("language", ["softmax.png", "softmax.txt"])],
)
def test_commands(page, results, tmp_path):
    pytest.importorskip("matplotlib")
    run_commands(DOCS / f"{page}.md", tmp_path)
    assert all((tmp_path / result).is_file() for result in results)


def test_the_worked_example_of_the_architecture(tmp_path):
    with mock.patch.dict(table.TABLE):
        assert "CancelRoots" in run_python(DOCS / "architecture.md", tmp_path)


def test_the_script_draws_every_picture_of_the_tutorial(tmp_path):
    pytest.importorskip("matplotlib")
    run(sys.executable, ROOT / "scripts" / "draw_tutorial.py", tmp_path)
    linked = set(re.findall(r"\]\(images/(.*?)\)", (DOCS / "tutorial.md").read_text("utf-8")))
    assert {path.name for path in tmp_path.iterdir()} == linked
    assert all((DOCS / "images" / name).is_file() for name in linked)


def test_the_binary_operators(tmp_path):
    assert run_python(DOCS / "binary.md", tmp_path)["matrix"].tolist()[1] == [13, 24, 35]
