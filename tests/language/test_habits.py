"""What people write who come from NumPy and torch. It works, or the error says what to write."""

import pytest
import torch

import ninetoothed
from ninetoothed import Symbol, Tensor
from support.language import elementwise, flat, poisoned, random, row_blocks


def copy(x, y):
    y = x


def test_len_and_an_ellipsis(device):
    def application(x, y):
        for i in range(len(x)):
            y[i][...] = x[i] + len(x.source)

    x, y = random(3, 40, device=device), poisoned(3, 40, device=device)
    tensors = Tensor(2), Tensor(2)
    ninetoothed.make(lambda *x: [row_blocks(t, 16) for t in x], application, tensors)(x, y)
    assert torch.equal(y, x + 3)


def test_an_application_that_stores_may_also_return(device):
    def application(x, y):
        y = x
        return y

    x, y = random(9, device=device), poisoned(9, device=device)
    elementwise(application, 1, 1)(x, y)
    assert torch.equal(y, x)


def returned_result(x, y):
    return x + 1


def boolean_subscript(x, y):
    y[x > 0] = x


@pytest.mark.parametrize(
    ("application", "cure"),
    [
        (returned_result, "add a parameter for the output"),
        (boolean_subscript, "ntl.where"),
    ],
)
def test_in_the_body(application, cure):
    with pytest.raises(ValueError, match=cure):
        elementwise(application, 1, 1)(random(9), poisoned(9))


def test_arrays_in_place_of_tensors():
    with pytest.raises(ValueError, match=r"put `Tensor\(array.ndim\)` there"):
        ninetoothed.make(flat, copy, (random(9), random(9)))
    with pytest.raises(TypeError, match="holds no data"):
        Tensor(random(9))


def test_the_application_in_place_of_the_arrangement():
    with pytest.raises(ValueError, match="comes before the application"):
        ninetoothed.make(copy, copy, (Tensor(1), Tensor(1)))


def test_bad_options_of_a_tensor():
    with pytest.raises(TypeError, match=r"Tensor\(\(3, 4\)\)"):
        Tensor(3, 4)
    with pytest.raises(TypeError, match="`other` must be a number"):
        Tensor(1, other="-inf")


def test_a_plain_symbol_as_a_keyword():
    with pytest.raises(TypeError, match=r'Symbol\("WIDTH", constexpr=True\)'):
        elementwise(copy, 1, 1, block=Symbol("WIDTH"))(random(9), poisoned(9), WIDTH=16)


def test_a_run_time_block_size_is_named_by_its_tensor():
    with pytest.raises(ValueError, match="depends on dimension 0 of `x`"):
        elementwise(copy, 1, 1, block=-1)(random(9), poisoned(9))
