"""A GPU program's threads meet between two accesses that different ones may make to one element."""

import pytest
import torch

from ninetoothed import Tensor
from support.variants import Variants


def in_rows(x, y):
    return x.tile((1, 4096)), y.tile((1, 4096))


def doubled(x, y):
    y = x * 2


def read_back(x, y):
    y = x * 2
    y += x[0, 0]


def from_first(x, y):
    y = x - x[0, 0]


def variants_of(application):
    return Variants(in_rows, application, [Tensor(2, dtype="int32") for _ in range(2)])


@pytest.mark.parametrize(("application", "count"), [(doubled, 0), (from_first, 1), (read_back, 2)])
def test_how_often_they_meet(application, count):
    assert variants_of(application).by_name["general"].kernel.text.count("debug_barrier") == count


def test_all_read_an_element_before_one_overwrites_it(device):
    x = torch.randint(1, 99, (512, 4096), dtype=torch.int32, device=device)
    expected = x - x[:, :1]
    variants_of(from_first).run(device, x, x)
    torch.testing.assert_close(x, expected)
