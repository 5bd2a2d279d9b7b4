"""Many statements on the same blocks become a loop, and still see each other's stores."""

import pytest
import torch

import ninetoothed.language as ntl
from ninetoothed import Tensor
from support.language import flat, random
from support.variants import Variants


def application(x, y):
    kept = x
    for i in ntl.static_range(60):
        if i == 30:
            kept = y + 1
        y += x * i if i % 3 else kept ^ x
    y -= kept


@pytest.mark.parametrize("in_place", [False, True])
def test_against_torch(device, in_place):
    variants = Variants(flat, application, [Tensor(1, dtype="int32") for _ in range(2)])
    assert [x.name for x in variants.lowered("general")].count("store") < 8
    arrays = [random(100, device=device, dtype=torch.int32) for _ in range(2)]
    x, y = (arrays[0].clone(),) * 2 if in_place else (each.clone() for each in arrays)
    kept = x.clone()
    for i in range(60):
        kept = y + 1 if i == 30 else kept
        y += x * i if i % 3 else kept ^ x
    variants.run(device, arrays[0], arrays[not in_place])
    assert torch.equal(arrays[not in_place], y - kept)
