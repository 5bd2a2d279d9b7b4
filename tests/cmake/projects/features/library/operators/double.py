from ninetoothed import Tensor, float32


def arrangement(x, out):
    return x.tile((64,)), out.tile((64,))


def application(x, out):
    out = x + x


def premake_double():
    return arrangement, application, (Tensor(1, dtype=float32), Tensor(1, dtype=float32))
