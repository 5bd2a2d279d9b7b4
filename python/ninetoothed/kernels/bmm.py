"""`output[i] = a[i] @ b[i]`, for a batch of matrices."""

from functools import partial

from ninetoothed import Symbol, Tensor
from ninetoothed.kernels import _products, _tuning, matmul
from ninetoothed.kernels._common import FLOATS, Premade

constexpr_param_grid = {"dtype": FLOATS}

tuning_candidates = _tuning.product_candidates
tuning_shapes = _tuning.batch_shapes
tuning_file = None

reference = matmul.reference


def premake(
    dtype: str | None = None,
    block_size_m: int | None = None,
    block_size_n: int | None = None,
    block_size_k: int | None = None,
) -> Premade:
    batch, m, n, k = map(Symbol, ("batch", "m", "n", "k"))
    tensors = tuple(Tensor((batch, *shape), dtype=dtype) for shape in ((m, k), (k, n), (m, n)))
    chosen = block_size_m, block_size_n, block_size_k
    sizes = matmul.block_sizes(dtype, *chosen)
    premade = partial(matmul.arrangement, block_sizes=sizes), matmul.application, tensors
    return premade if any(chosen) else _products.with_shortcuts(premade, _products.Product)
