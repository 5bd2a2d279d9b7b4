"""The shortcut of `conv2d`: on sm_90, the Gluon product of an image's windows and the filters."""

import math
from typing import Any

from ninetoothed.kernels._common import pair
from ninetoothed.kernels._products.gpu import has_gluon_kernel
from ninetoothed.kernels._products.product import Product
from ninetoothed.kernels._steps import least

# In a shallower sum, finding a tile's windows takes as long as the Gluon kernel saves.
_LEAST_DEPTH = 512


def on_hopper(input: Any, weight: Any, bias: Any, output: Any, settings: tuple[Any, ...]) -> Any:
    """`settings` are the stride, the padding and the dilation.

    It takes only NHWC. Copying other layouts there and back costs about as much as it would gain.
    """
    if not has_gluon_kernel(Product(input, weight, output)):
        return NotImplemented
    input, weight, output = (x.permute(0, 2, 3, 1) for x in (input, weight, output))
    filters, channels = weight.shape[0], weight.shape[3]
    pixels, depth = math.prod(output.shape[:3]), math.prod(weight.shape[1:])
    # `view` raises if the output's pixels are unevenly spaced, and then the portable kernel runs.
    matrices = weight.view(filters, depth), output.view(pixels, filters)
    multiples = filters, channels, *input.stride()[:3], matrices[1].stride(0)
    paddings = 0, *pair(settings[1]), 0
    axes = zip(input.shape, paddings, input.stride(), strict=True)
    padded_reach = sum((size + 2 * padding) * abs(stride) for size, padding, stride in axes)
    # `least` makes one branch, where `and` would make one for each condition.
    if not least(
        pixels > 0,
        least(filters, channels) >= 64,
        depth >= _LEAST_DEPTH,
        padded_reach < 2**31,
        weight.is_contiguous(),
        *(x.stride(-1) == 1 for x in (input, bias, output)),
        *(x % 8 == 0 for x in multiples),
    ):
        return NotImplemented
    # Other builds need not wait for Gluon to be imported.
    from ninetoothed.kernels._products import hopper
    from ninetoothed.kernels._products.hopper_windows import Side, Windows

    def side(axis: int) -> Side:
        step, padding, gap = (pair(each)[axis - 1] for each in settings)
        size, window, count = (x.shape[axis] for x in (input, weight, output))
        # A plain number is compiled in, as the gap is. The step and the padding are made into
        # formulas, so that all their values share kernels.
        step, end = step * (count > 1), size + padding
        return Side(size, input.stride(axis), end, window, count, step, gap)

    windows = Windows((pixels, depth), input.stride(0), channels, side(1), side(2))
    product = Product(input, *matrices, bias, windows=windows)
    return hopper.launch_fastest(product, False, hopper.WINDOW_TILES)
