"""Following a page of the docs, as a reader would."""

import doctest
import re
from pathlib import Path
from typing import NamedTuple

from support.projects import activated, run

_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_FILE_NAME = re.compile(r"(?:#|//) (\w+\.\w+)\n")


class Block(NamedTuple):
    language: str
    text: str
    line: int
    """How many lines of the page come before it."""


def blocks_of(page):
    text = Path(page).read_text(encoding="utf-8")
    return [Block(x[1], x[2], text.count("\n", 0, x.start(2))) for x in _FENCE.finditer(text)]


def run_python(page, folder):
    """Run the `python` and `pycon` blocks in order, and return what they define."""
    # A kernel's source must be in a Python file. This one has the line numbers of the page.
    file = folder / f"{page.stem}_page.py"
    source = ""
    for block in blocks_of(page):
        if block.language == "python":
            source += "\n" * (block.line - source.count("\n")) + block.text
    file.write_text(source, encoding="utf-8")

    namespace = {"__name__": file.stem}
    for block in blocks_of(page):
        if block.language == "python":
            exec(compile("\n" * block.line + block.text, file, "exec"), namespace)
        elif block.language == "pycon":
            parser, report = doctest.DocTestParser(), []
            test = parser.get_doctest(block.text, namespace, page.name, str(page), block.line)
            failed, attempted = doctest.DocTestRunner().run(test, out=report.append)
            assert attempted and not failed, "".join(report)
    return namespace


def run_commands(page, folder):
    """Save each block whose first line names a file, and run the `sh` blocks.

    A `text` block is how the output of the commands before it ends.
    """
    output = ""
    for block in blocks_of(page):
        if name := _FILE_NAME.match(block.text):
            (folder / name[1]).write_text(block.text, encoding="utf-8")
        elif block.language == "sh":
            output = run("sh", "-ec", block.text, cwd=folder, env=activated())
        elif block.language == "text":
            assert output.endswith(block.text), output
