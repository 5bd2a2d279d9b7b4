import numpy
import pytest
import torch

from ninetoothed._calling.devices import describe_array
from ninetoothed._dtypes import DATA_TYPES
from ninetoothed._launch.launch import Parameter
from ninetoothed._tuning.arguments import TrialArguments, copy_of


@pytest.mark.parametrize("library", [numpy, torch])
def test_copies_keep_strides_and_alignment(library):
    original = library.arange(200, dtype=library.float32).reshape(10, 20)[1:, 3::2]
    copy = copy_of(original if library is torch else (original := original[::-1]))
    ours, theirs = numpy.asarray(copy), numpy.asarray(original)
    numpy.testing.assert_array_equal(ours, theirs)
    assert (ours.strides, ours.ctypes.data % 16) == (theirs.strides, theirs.ctypes.data % 16)
    assert not numpy.shares_memory(ours, theirs)


@pytest.mark.parametrize(
    "given",
    [torch.ones(3, requires_grad=True), torch.ones(1).expand(3), numpy.ones(3, object)],
    ids=["requires_grad", "expanded", "objects"],
)
def test_a_write_to_a_copy_is_undone_in_place(given):
    arguments = TrialArguments({"x": given}, ["x"])
    (copy,) = arguments.values
    copy[0] = 5
    assert (copy[0], given[0]) == (5, 1)
    arguments.restore()
    assert copy.tolist() == [1, 1, 1]


@pytest.mark.parametrize("dtype", DATA_TYPES, ids=lambda dtype: dtype.name)
def test_random_arrays_have_their_dtype_and_can_index_any_axis(dtype, device):
    parameters = [Parameter("x", "array", dtype, (None, None), written=True)]
    (array,) = TrialArguments.random(parameters, {"x": (300, 3)}, {}, device).values
    assert describe_array(array, "x") == (device, 0, dtype, (300, 3), (3, 1))
    values = array.astype(float) if device == "cpu" else array.cpu().double().numpy()
    if dtype.is_float:
        assert abs(values.mean()) < 0.2 and abs(values.std() - 1) < 0.2
    else:
        assert set(values.flat) == ({0, 1} if dtype.name == "bool" else {0, 1, 2})
