"""Defaults that programs may ask for."""

from __future__ import annotations

__all__ = ["calculate_default_configs"]

_WARPS = 8
_SHARED_MEMORY_PER_STAGE = 32768


def calculate_default_configs() -> tuple[int, int]:
    """A `(num_warps, num_stages)` that suits the first GPU; with no GPU, one stage."""
    from ninetoothed._calling.devices import gpu_properties

    try:
        return _WARPS, gpu_properties().shared_memory // _SHARED_MEMORY_PER_STAGE
    except RuntimeError:
        return _WARPS, 1
