"""What a kernel does with its arguments, from the cache where finding out would take long."""

from __future__ import annotations

from ninetoothed._compile.cache import Cache, Entry, make_key
from ninetoothed._files import is_using_cache
from ninetoothed._launch.source import KernelSource
from ninetoothed._targets import triton
from ninetoothed._targets.triton.accesses import Accesses


def accesses_of(source: KernelSource) -> Accesses:
    """Gluon kernels are large, and a function may launch a dozen forms of one."""
    if not source.gluon_architecture:
        return triton.accesses(source)
    token = is_using_cache.set(True)
    try:
        cache, key = (
            Cache.default(),
            make_key("accesses", triton.triton_fingerprint(), source.digest),
        )
        if entry := cache.get(key):
            return _from_data(*entry.metadata)
        found = triton.accesses(source)
        offsets = [(pointer, sorted(each)) for pointer, each in found.offsets.items()]
        sets = map(sorted, (found.read, found.written, found.in_blocks))
        cache.put(key, Entry([*sets, offsets, found.product_bytes]))
        return found
    finally:
        is_using_cache.reset(token)


def _from_data(
    read: list[int],
    written: list[int],
    in_blocks: list[int],
    offsets: list[tuple[int, list[int]]],
    product_bytes: int,
) -> Accesses:
    sources = {pointer: frozenset(each) for pointer, each in offsets}
    return Accesses(
        frozenset(read), frozenset(written), sources, frozenset(in_blocks), product_bytes
    )
