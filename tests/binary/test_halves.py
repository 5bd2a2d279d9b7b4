"""Conversions from and to the 16-bit floats. `max(x, x)` converts `x` and does nothing else."""

import numpy as np
import pytest

from support import binary_reference as reference

pytestmark = pytest.mark.parametrize("half", reference.HALVES)


def convert(runtime, values, source, target):
    return runtime.apply("max", target, values, source, values, source)


@pytest.mark.parametrize("target", ["float16", "bfloat16", "float32", "float64"])
def test_every_pattern(runtime, half, target):
    patterns = np.arange(65536, dtype="uint16").view(reference.storage(half))
    wanted = reference.encode(reference.decode(patterns, half), target)
    reference.assert_same(convert(runtime, patterns, half, target), wanted, target)


@pytest.mark.parametrize("source", ["float32", "float64"])
def test_every_rounding_boundary(runtime, half, source):
    ties = reference.midpoints(half).astype(source)
    values = np.stack([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)])
    lower = np.arange(ties.size, dtype="uint16")
    wanted = np.stack([lower, lower + lower % 2, lower + 1])
    assert np.array_equal(convert(runtime, values, source, half).view("uint16"), wanted)
    assert np.array_equal(convert(runtime, -values, source, half).view("uint16"), wanted | 0x8000)


@pytest.mark.parametrize("source", ["int16", "uint16", "int32", "uint32", "int64", "uint64"])
def test_integers_are_rounded_once(runtime, half, source):
    values, wanted = [], []
    for lower, tie in enumerate(reference.midpoints(half).tolist()):
        if 4096 < tie < np.iinfo(source).max:
            values += [int(tie) - 1, int(tie), int(tie) + 1]
            wanted += [lower, lower + lower % 2, lower + 1]
    values, wanted = np.array(values, source), np.array(wanted, "uint16")
    assert np.array_equal(convert(runtime, values, source, half).view("uint16"), wanted)
    if source.startswith("int"):
        assert np.array_equal(
            convert(runtime, -values, source, half).view("uint16"), wanted | 0x8000
        )


def test_no_nan_becomes_a_number(runtime, half):
    for source, infinity, digits in [("float32", 0xFF << 23, 23), ("float64", 0x7FF << 52, 52)]:
        payloads = [1 << bit for bit in range(digits)] + [(1 << digits) - 1]
        bits = np.array(
            [infinity | payload for payload in payloads], source.replace("float", "uint")
        )
        nans = np.stack([bits.view(source), -bits.view(source)])
        assert np.isnan(reference.decode(convert(runtime, nans, source, half), half)).all()
