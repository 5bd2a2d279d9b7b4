import numpy
import pytest
import torch

from ninetoothed import Symbol, Tensor
from ninetoothed.debugging import simulate_arrangement


def test_each_program_gets_a_row_of_tiles(device):
    def arrangement(x, scale):
        x = x.tile((2, 2)).tile((1, -1)).expand((-1, 2))
        x.dtype = x.dtype.squeeze(0)
        return x, scale

    tensors = Tensor(shape=(3, 3), other=7), Tensor(0)
    sources, targets = simulate_arrangement(arrangement, tensors, device)
    upper = [[[0, 1], [3, 4]], [[2, -1], [5, -1]]]
    lower = [[[6, 7], [-1, -1]], [[8, -1], [-1, -1]]]
    assert [x.tolist() for x in sources] == [[[0, 1, 2], [3, 4, 5], [6, 7, 8]], 0]
    assert [x.tolist() for x in targets] == [[upper, upper, lower, lower], 0]
    assert {(x.dtype, x.device.type) for x in sources + targets} == {(torch.int64, device)}
    assert tensors[0].other == 7


@pytest.mark.parametrize(
    ("shape", "arrangement"),
    [
        ((3, 4), lambda x: x.permute((1, 0))),
        ((9, 40), lambda x: x.pad(((1, 1), (2, 0))).tile((3, 3), strides=(2, 2), dilation=(1, 2))),
        ((0, 5), lambda x: x.tile((2, 2))),
        ((), lambda x: x.unsqueeze(0).tile((2,))),
    ],
)
def test_a_target_is_the_flattened_evaluation(device, shape, arrangement):
    _, (target,) = simulate_arrangement(arrangement, (Tensor(shape=shape),), device=device)
    assert numpy.array_equal(target.cpu(), arrangement(Tensor(shape=shape)).flatten().eval())


def test_the_device_defaults_to_the_gpu_if_there_is_one():
    (source,), _ = simulate_arrangement(lambda x: x.tile((2,)), (Tensor(shape=(3,)),))
    assert source.is_cuda == torch.cuda.is_available()


def test_sizes_must_be_numbers():
    with pytest.raises(ValueError, match="`x` depends on `WIDTH`, which has no value"):
        simulate_arrangement(lambda x: x.tile((Symbol("WIDTH"),)), (Tensor(shape=(3,)),))
