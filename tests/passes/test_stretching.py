"""Loads of a block that `expand` repeats, against torch and against the general variant."""

import pytest
import torch
from torch.nn import functional

import ninetoothed.language as ntl
from ninetoothed import Tensor
from support.variants import Variants

FILL = -3


def application(column, output):
    # The sum shows what the masked lanes read as.
    output = column + ntl.sum(column.to(ntl.int32))


def variants_of(dtype, before=0):
    def arrangement(column, output):
        column = column.unsqueeze(1).expand((-1, output.shape[1] - before))
        return column.pad(((0, 0), (before, 0))).tile((4, 16)), output.tile((4, 16))

    tensors = Tensor(1, dtype=dtype, other=FILL), Tensor(2, dtype="int32")
    return Variants(arrangement, application, tensors)


@pytest.mark.parametrize(("dtype", "before"), [("int8", 0), ("bfloat16", 0), ("int8", 4)])
def test_a_column(dtype, before, device):
    variants = variants_of(dtype, before)
    # Padding masks the first repeat and not the later ones, so each is loaded.
    loads = [x for x in variants.lowered("contiguous") if x.name == "load"]
    is_loaded_once = loads[0].result.shape == (4, 1)
    assert is_loaded_once == (before == 0)
    for rows, columns, expected in (7, 32, "aligned"), (8, 21, "contiguous"):
        column = torch.randint(-2, 3, (rows,), device=device).to(getattr(torch, dtype))
        output = torch.full((rows, columns), 99, dtype=torch.int32, device=device)
        assert variants.compare(column, output=output) == ("contiguous" if before else expected)
        variants.run(device, column, output)
        stretched = column.int()[:, None].expand(-1, columns - before)
        padded = functional.pad(stretched, (before, -columns % 16, 0, -rows % 4), value=FILL)
        tiles = padded.unflatten(1, (-1, 16)).unflatten(0, (-1, 4))
        sums = (tiles + tiles.sum((1, 3), keepdim=True)).view(padded.shape)
        torch.testing.assert_close(output, sums[:rows, :columns].int())
