"""What to change, for the mistakes that only Triton detects and that it describes in its terms."""

from __future__ import annotations

import re

_ADVICE = {
    "Boolean value of Tensor with more than one value": (
        "A condition must be a scalar. To choose element by element, use `ntl.where`."
    ),
    "Cannot make_shape_compatible|Cannot broadcast": (
        "The blocks on this line have different shapes. Tile their tensors by the same sizes "
        "(each call of `block_size()` is a new size), or add an axis with `[:, None]`."
    ),
    "Loop-carried variable|Mismatched type for": (
        "A variable keeps its shape and dtype through a loop or a run-time branch. "
        "Start it with both, as in `ntl.zeros(shape, dtype=ntl.float32)`."
    ),
    "arange's range must be a power of 2": (
        "Round it up. The shape of a loaded block, as in `v = x; v.shape[0]`, is already rounded."
    ),
    "must be of type tl.constexpr": (
        "A plain variable is a run-time value. Declare it as `n: ntl.constexpr = ...`."
    ),
    r"^\((triton\.language\.\w+,? ?)+\)$": (
        "libdevice has no such function for these dtypes. Convert its arguments with `.to(...)`."
    ),
    "unsupported tensor index": (
        "A loaded block only takes `:` and `None`. Subscript the parameter, or use `ntl.gather`."
    ),
    r"Expected dtype \['fp": "Convert the value first, with `.to(ntl.float32)`.",
    "unexpected keyword argument 'dim'": "Write `axis=`.",
    "'tensor' object has no attribute": (
        "A block is not a torch tensor: use the functions of `ntl`, and `.to(ntl.float32)`."
    ),
    "'str' object has no attribute": "A dtype is written as `ntl.float16`, without quotes.",
    "'int' object is not iterable": "A shape is a tuple, as in `(16,)`.",
    "requires at least 2 values": "To reduce a block, use `ntl.max` or `ntl.min`.",
}


def with_advice(message: str) -> str:
    """Triton's message, followed by the cure if we know it."""
    cures = (cure for pattern, cure in _ADVICE.items() if re.search(pattern, message))
    return f"{message}\n{cure}" if (cure := next(cures, None)) else message
