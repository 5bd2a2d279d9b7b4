"""Arrangements that serve a whole family of operators."""

from ninetoothed import Symbol
from support.programs import small_block


def element_wise(*tensors, block_size=None):
    block_size = block_size or small_block()
    return tuple(x.flatten().tile((block_size,)) if x.ndim != 0 else x for x in tensors)


def reduction(*tensors, dim, block_size=None):
    """Each program gets all of the dimensions `dim`, as a sequence of blocks."""
    block_size = block_size or small_block()
    ndim = max(x.ndim for x in tensors)
    reduced = tuple(d % ndim for d in ((dim,) if isinstance(dim, int) else dim))
    kept = tuple(d for d in range(ndim) if d not in reduced)
    ones, leading = (1,) * len(kept), tuple(range(len(kept)))

    def arrange(x):
        x = x.permute(kept + reduced).flatten(start_dim=-len(reduced))
        x = x.tile((*ones, block_size)).tile((*ones, -1))
        x.dtype = x.dtype.squeeze(leading)
        x.dtype.dtype = x.dtype.dtype.squeeze(leading)
        return x

    return tuple(arrange(x) if x.ndim != 0 else x for x in tensors)


def window_symbols(*stems, upper_bound=16):
    """A constexpr height and width for each stem. Callers pass them by keyword."""
    return [
        tuple(Symbol(f"{stem}_{side}", constexpr=True, upper_bound=upper_bound) for side in "hw")
        for stem in stems
    ]


def window_keywords(**pairs):
    return {
        f"{stem}_{side}": value
        for stem, pair in pairs.items()
        for side, value in zip("hw", pair, strict=True)
    }


def pooling(input, output, ceil_mode, block_size):
    """Each program gets `block_size` windows, one in each row of its block."""
    kernel, stride, padding, dilation = window_symbols("kernel", "stride", "padding", "dilation")
    windows = input.pad(((0, 0), (0, 0), *((amount, amount) for amount in padding))).tile(
        (1, 1, *kernel),
        strides=(-1, -1, *stride),
        dilation=(1, 1, *dilation),
        floor_mode=not ceil_mode,
    )
    windows = windows.ravel().flatten(end_dim=4).flatten(start_dim=1).tile((block_size, -1))

    results = output.tile((1, 1, 1, 1)).ravel().flatten(end_dim=4).flatten(start_dim=1)
    results = results.tile((block_size, -1))
    results.dtype = results.dtype.squeeze(1)
    return windows, results
