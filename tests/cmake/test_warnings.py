"""A `KernelWarning` is a CMake warning, for as long as its cause is there."""

from support.projects import unwrapped
from support.shipping import write_project

KERNEL = """\
from ninetoothed import Tensor

def application(x, y):
    y = x[-1]  # "quoted"; ${text}

def premake(dtype):
    return lambda *x: [each.tile((8,)) for each in x], application, [Tensor(1, dtype=dtype)] * 2
"""


def test_it_is_shown_once_by_each_configure(tmp_path):
    call = "ninetoothed_add_operator(last SOURCE last.py GRID dtype=fp16,fp32 BACKENDS cpu)"
    project = write_project(tmp_path, call, {"last.py": KERNEL})
    for _ in range(2):
        output = unwrapped(project.configure())
        assert "CMake Warning" in output
        assert output.count("KernelWarning: A negative subscript") == 1
        assert 'last.py", line 4 y = x[-1] # "quoted"; ${text}' in output
    project.edit("last.py", "x[-1]", "x[7]")
    assert "Warning" not in project.configure()
