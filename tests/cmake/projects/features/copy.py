# 文件名与标准库的模块相同。
import copy

from ninetoothed import Tensor

from .signs import SIGNS


def arrangement(int, stream, default):
    return int.tile((64,)), stream, default.tile((64,))


def premake(dtype, mode):
    sign = SIGNS[mode]

    def application(int, stream, default):
        default = int + sign * stream  # 参数名是 C 的关键字

    return arrangement, application, [Tensor(n, dtype=copy.copy(dtype)) for n in (1, 0, 1)]
