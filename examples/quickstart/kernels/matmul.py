"""c = a @ b"""

import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor

ROWS, COLUMNS, DEPTH = 128, 128, 32


def arrangement(a, b, c):
    """Each program gets one tile of c, a row of tiles of a, and a column of tiles of b."""
    c = c.tile((ROWS, COLUMNS))

    a = a.tile((ROWS, DEPTH)).tile((1, -1)).expand((-1, c.shape[1]))
    a.dtype = a.dtype.squeeze(0)

    b = b.tile((DEPTH, COLUMNS)).tile((-1, 1)).expand((c.shape[0], -1))
    b.dtype = b.dtype.squeeze(1)

    return a, b, c


def application(a, b, c):
    total = ntl.zeros(c.shape, dtype=ntl.float32)
    for k in range(a.shape[0]):
        total += ntl.dot(a[k], b[k])
    c = total


def premake(dtype):
    # The sizes have names, so that `matmul_run` refuses shapes that do not fit together.
    m, n, k = Symbol("m"), Symbol("n"), Symbol("k")
    shapes = (m, k), (k, n), (m, n)
    return arrangement, application, [Tensor(shape=shape, dtype=dtype) for shape in shapes]
