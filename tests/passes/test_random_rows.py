"""Random loops over a row: wherever the analysis merges their turns, the result must not change."""

import os
import random
import runpy

import pytest
import torch

from ninetoothed import Tensor
from ninetoothed._dtypes import find_data_type
from ninetoothed._frontend.kernel import make_kernel
from ninetoothed._passes.rows.geometry import row_of
from ninetoothed._variants.specialize import settle
from support.language import row_blocks
from support.variants import Variants

SEEDS = range(*map(int, os.environ.get("NINETOOTHED_TEST_SEEDS", "0:4").split(":")))
HEAD = """import ninetoothed.language as ntl
def application(x, y):
    a = ntl.zeros(x.dtype.shape, ntl.float32)
    b = ntl.full(x.dtype.shape, 2, ntl.float32)
    s = 1.0
"""


def term(generator, depth=2):
    if depth == 0 or generator.random() < 0.3:
        return generator.choice(["x[i]"] * 5 + ["a", "b", "s", "3", "x[0]", "y[i]", "x[i][1]"])
    form = generator.choice(["({} + {})", "({} - {})", "ntl.minimum({}, {})", "ntl.max({} + {})"])
    return form.format(term(generator, depth - 1), term(generator, depth - 1))


def random_source(generator):
    forms = ["a += {}"] * 3 + ["b = ntl.maximum(b, {})"] * 2 + ["y[i] = {}", "b = x[i] + {}"]
    lines = ["for i in range(x.shape[0]):"]
    lines += ["    " + generator.choice(forms).format(term(generator)) for _ in range(2)]
    lines += ["s = " + generator.choice(["ntl.sum(a) + ntl.max(b)", "ntl.sum(a)", "ntl.max(b)"])]
    lines += ["for i in range(x.shape[0]):", f"    y[i] = s + {term(generator, 1)}"]
    return HEAD + "".join(f"    {line}\n" for line in lines)


def arrangement(*tensors):
    return [row_blocks(tensor, 128) for tensor in tensors]


@pytest.mark.parametrize("seed", SEEDS)
def test_merged_turns_agree_with_the_loops(seed, tmp_path):
    generator = random.Random(seed)
    tensors = [Tensor(2, dtype="fp32", other=-2) for _ in range(2)]
    for attempt in range(1000):
        (file := tmp_path / f"kernel_{attempt}.py").write_text(random_source(generator))
        application = runpy.run_path(str(file))["application"]
        kernel = make_kernel(arrangement, application, tensors)
        row = row_of(settle(kernel, [find_data_type("fp32")] * 2, {}, {}))
        if row is not None and row.analysis.merges_turns:
            break
    # Small integers, so that sums are exact in any order.
    x = torch.randint(-9, 9, (5, 515), generator=torch.Generator().manual_seed(seed)).float()
    taken = Variants(arrangement, application, tensors).compare(x, output=x, tolerance=0)
    assert taken == "peeled row of 512", file.read_text()
