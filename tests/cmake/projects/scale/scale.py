from pathlib import Path

from factors import triple

from ninetoothed import Tensor

SHIFT = int((Path(__file__).parent / "shift.txt").read_text())

constexpr_param_grid = {"dtype": ["float32"]}


def arrangement(x, out):
    return x.tile((64,)), out.tile((64,))


def application(x, out):
    out = triple(x) * 2 + SHIFT


def premake(dtype):
    return arrangement, application, (Tensor(1, dtype=dtype), Tensor(1, dtype=dtype))
