"""The README's operators, and the links between pages."""

import re
import runpy

import numpy as np
import pytest

import ninetoothed
from support.markdown import blocks_of
from support.projects import ROOT, activated, run

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "examples" / "README.md"])


def test_the_first_operator(tmp_path):
    # The first block is the scripts that run this test.
    _, *files, commands, output = blocks_of(ROOT / "README.md")[:6]
    for block in files:
        (tmp_path / block.text.split()[1]).write_text(block.text)
    environment = activated() | {"CUDAARCHS": "90-real"}
    assert run("sh", "-ec", commands.text, cwd=tmp_path, env=environment).endswith(output.text)


def test_the_triton_wrapper(tmp_path):
    blocks = blocks_of(ROOT / "README.md")
    (source,) = (each.text for each in blocks if each.text.startswith("# normalize.py"))
    (file := tmp_path / "normalize.py").write_text(source)
    normalize = ninetoothed.make(*runpy.run_path(str(file))["premake"]("float32"))
    x = np.random.default_rng(0).standard_normal((5, 400), np.float32)[:, :300]
    out = np.full(x.shape, np.nan, np.float32)
    normalize(x, out)
    np.testing.assert_allclose(out, x / np.linalg.norm(x, axis=1, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for link in re.findall(r"\]\((?!https:)(.*?)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]
