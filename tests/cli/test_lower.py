"""`ninetoothed lower`."""

import pytest

from ninetoothed._cli import main

SCRIPT = """
from ninetoothed import Symbol, Tensor

def arrangement(x, scale):
    return x.tile((Symbol("WIDTH", constexpr=True),)), scale

def application(x, scale):
    x = x * scale

tensors = Tensor(1), Tensor(0)
"""


def test_the_ir_and_each_variant_are_printed(capsys):
    assert main(["lower", "ninetoothed.kernels.softmax", "--grid", "ndim=2", "dtype=bfloat16"]) == 0
    ir, *variants = capsys.readouterr().out.split("\n# Variant ")
    assert "bfloat16[2048] = read(input[%i, :2048])" in ir
    assert "size(((input.source.shape[1] + 2047) // 2048)" in ir
    titles = [variant.partition("\n")[0] for variant in variants]
    assert {"'rows of 128', for cpu, if", "'contiguous', for cuda, if"} <= set(titles)
    for variant in variants:
        compile(variant.partition("\n")[2], "variant", "exec")


@pytest.mark.parametrize(
    ("sizes", "status", "expected"),
    [
        (["WIDTH=20", "x=100"], 0, "float32[32] = read(x[:32])"),
        (["x=100"], 1, "Add --sizes WIDTH="),
        (["HEIGHT=3"], 1, "no parameter or symbol"),
        (["WIDTH=2", "x=3x3"], 1, "x needs 1 sizes"),
    ],
)
def test_a_just_in_time_kernel(tmp_path, capsys, sizes, status, expected):
    (file := tmp_path / "script.py").write_text(SCRIPT)
    assert main(["lower", str(file), "--backend", "cpu", "--sizes", *sizes]) == status
    assert expected in "".join(capsys.readouterr())
