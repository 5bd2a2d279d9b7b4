"""No parameter that the docs call "for speed only" changes a result."""

import inspect
import re

import pytest

from ninetoothed import kernels
from ninetoothed._variants.cpu_tiles import keeping_tiles
from support.library_cases import CASES, RUNS_ALL
from support.projects import ROOT

NAMES = [name for name in kernels.__all__ if name in CASES]
if RUNS_ALL:
    NAMES += ["interleaved rotary_embedding", "attention in whole tiles", "causal attention"]

# Any positive size is legal, so each of these stands for a kind: the least, a power of two, one
# beside it, one that divides the array's size, and one that exceeds it.
LONG_SIZES = (1, 2, 3, 32, 33, 100, 512, 1536, 5000)
TILE_SIZES = (1, 3, 8, 16, 17, 48, 100, 128)
LEAST_DEPTH = 16

only_with_all = pytest.mark.skipif(not RUNS_ALL, reason="set NINETOOTHED_TEST_NUMERICS=1")


def block_parameters(kernel):
    parameters = inspect.signature(getattr(kernels, kernel).premake).parameters
    return [name for name in parameters if name.startswith("block_size")]


def is_depth(kernel, name):
    """Whether a `dot` sums along this block."""
    return name == ("block_size_n" if kernel == "attention" else "block_size_k")


def block_settings(kernel):
    names = block_parameters(kernel)
    yield dict.fromkeys(names, 768 if names == ["block_size"] else 48)
    for name in names if RUNS_ALL else ():
        for size in LONG_SIZES if name == "block_size" else TILE_SIZES:
            if size >= LEAST_DEPTH or not is_depth(kernel, name):
                yield {name: size}


def parameter(name, settings):
    words = [name, *(f"{key}={value}" for key, value in settings.items())]
    return pytest.param(name, settings, id=" ".join(words))


def check(name, device, settings):
    # On a GPU, 16-bit products take other instructions. On the CPU they are widened.
    for dtype in ["fp32", "fp16"] if device == "cuda" else ["fp32"]:
        with keeping_tiles():
            CASES[name].check(CASES[name].draw(dtype), device, dtype, dtype, **settings)


def test_the_docs_list_the_parameters_that_are_tested_here():
    table = (ROOT / "docs/kernels.md").read_text("utf-8").partition("| For speed only |\n")[2]
    documented, names = {}, []
    for row in table.partition("\n\n")[0].splitlines()[1:]:
        first, *_, last = row.strip("|").split("|")
        names = names if last.strip() == "The same" else re.findall(r"`(\w+)`", last)
        documented |= dict.fromkeys(re.findall(r"`(\w+)`", first), names)
    assert documented == {kernel: block_parameters(kernel) for kernel in kernels.__all__}


@pytest.mark.parametrize(
    ("name", "settings"),
    [parameter(name, each) for name in NAMES for each in block_settings(CASES[name].kernel)],
)
def test_block_sizes(device, name, settings):
    check(name, device, settings)


@pytest.mark.parametrize("name", ["matmul", "attention"])
def test_too_shallow_a_block_is_refused(device, name):
    [depth] = (each for each in block_parameters(name) if is_depth(name, each))
    with pytest.raises(ValueError, match=f">= {LEAST_DEPTH}"):
        check(name, device, {depth: LEAST_DEPTH // 2})


@only_with_all
@pytest.mark.gpu
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("option", "value"),
    [*(("num_warps", 2**i) for i in range(6)), *(("num_stages", i) for i in range(1, 5))],
)
def test_warps_and_stages(name, option, value):
    CASES[name].check(CASES[name].draw("fp16"), "cuda", "fp16", **{option: value})
