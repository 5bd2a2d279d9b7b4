"""Kernel sources written straight in Triton's language, for testing the back ends alone."""

import re
import textwrap

from ninetoothed._errors import Origin
from ninetoothed._launch.source import KernelArgument, KernelSource

HEADER = (
    "import triton\nimport triton.language as tl\nfrom triton.language.extra import libdevice\n"
)


def triton_source(signature, body, helpers="", **options):
    """A kernel from a signature such as "x: *fp32, n: i32".

    A line that ends in `# line 7` has line 7 of user.py as its origin.
    """
    arguments = tuple(KernelArgument(*part.split(": ")) for part in signature.split(", "))
    names = ", ".join(argument.name for argument in arguments)
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    text = f"{HEADER}{textwrap.dedent(helpers)}\n@triton.jit\ndef kernel({names}):\n{body}\n"
    marks = (re.search(r"# line (\d+)$", line) for line in text.splitlines())
    origins = tuple(mark and Origin("user.py", int(mark[1])) for mark in marks)
    return KernelSource("kernel", text, arguments, origins=origins, **options)
