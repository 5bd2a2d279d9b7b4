from ninetoothed import Tensor, int32


def arrangement(int, stream, default):
    return int.tile((64,)), stream.tile((64,)), default.tile((64,))


def application(int, stream, default):
    default = -(int + stream)


def premake():
    return arrangement, application, [Tensor(1, dtype=int32) for _ in range(3)]
