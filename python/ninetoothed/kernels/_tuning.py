"""The candidates and the sizes that `ninetoothed tune` tries, against the kernels' own rules."""

from typing import Any

from ninetoothed import float32

_TILE = ("block_size_m", "block_size_n", "block_size_k", "num_warps", "num_stages")
_SCORES = ("block_size_m", "block_size_n", "num_warps", "num_stages")
_IMAGES = ("batch", "channels", "filters", "height", "width", "kernel_height", "kernel_width")

_Settings = list[dict[str, Any]]


def _rows(names: tuple[str, ...], *rows: tuple[int, ...]) -> _Settings:
    """A row may stop short of the names."""
    return [dict(zip(names, row, strict=False)) for row in rows]


def product_candidates(dtype: str, device: str) -> _Settings:
    if device == "cpu":
        return _rows(_TILE, (16, 256, 64), (128, 128, 64), (256, 256, 64))
    if dtype == float32:
        return _rows(
            _TILE,
            (16, 32, 64, 4, 3),
            (32, 64, 32, 4, 3),
            (64, 128, 16, 4, 3),
            (128, 128, 16, 8, 3),
        )
    return _rows(
        _TILE,
        (16, 32, 256, 4, 4),
        (64, 64, 128, 4, 4),
        (64, 128, 64, 4, 5),
        (128, 128, 64, 4, 4),
        (128, 128, 64, 8, 5),
        (128, 256, 64, 8, 3),
        (128, 256, 64, 8, 4),
        (256, 128, 64, 8, 3),
    )


def product_shapes(dtype: str, device: str) -> _Settings:
    """A few rows, as in decoding, and then squares."""
    sides = [1024] if device == "cpu" else [512, 1024, 2048, 4096]
    if device == "cuda" and dtype != float32:
        sides.append(8192)
    return _rows(("m", "n", "k"), (8, 4096, 4096), *((side,) * 3 for side in sides))


def batch_shapes(device: str) -> _Settings:
    sizes = [(32, 128)] if device == "cpu" else [(256, 128), (32, 512), (8, 2048)]
    return _rows(("batch", "m", "n", "k"), *((batch, *(side,) * 3) for batch, side in sizes))


def convolution_candidates(dtype: str, device: str) -> _Settings:
    if device == "cpu":
        return _rows(_TILE, (128, 64, 32), (128, 128, 64))
    if dtype == float32:
        return _rows(_TILE, (64, 128, 16, 4, 2), (128, 64, 16, 8, 2), (128, 128, 16, 8, 2))
    return _rows(_TILE, (64, 128, 32, 4, 3), (128, 64, 32, 4, 3), (128, 128, 32, 8, 3))


def convolution_shapes(device: str) -> _Settings:
    """An early and a late layer of a residual network."""
    batch = 1 if device == "cpu" else 32
    return _rows(_IMAGES, (batch, 64, 64, 56, 56, 3, 3), (batch, 256, 256, 14, 14, 3, 3))


def attention_candidates(device: str) -> _Settings:
    if device == "cpu":
        return _rows(_SCORES, (32, 128), (128, 64))
    return _rows(
        _SCORES,
        (16, 128, 4, 3),
        (64, 64, 4, 3),
        (64, 128, 4, 2),
        (128, 64, 4, 3),
        (128, 64, 8, 3),
        (128, 128, 8, 3),
    )


def attention_shapes(head_size: int, device: str) -> _Settings:
    """One new token against a cache, a short prompt and a long one."""
    sizes = [(8, 32, 1, 4096), (8, 32, 512, 512), (4, 32, 4096, 4096)]
    shapes = _rows(
        ("batch", "heads", "query_length", "key_length"),
        *([(1, 4, 512, 512)] if device == "cpu" else sizes),
    )
    return [{**each, "key_heads": each["heads"], "scale": head_size**-0.5} for each in shapes]
