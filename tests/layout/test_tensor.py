import copy

import numpy
import pytest

import ninetoothed
from ninetoothed import Symbol, Tensor, naming


def test_construction():
    size = Symbol("n")
    tensor = Tensor(shape=(size, 3, None), dtype=ninetoothed.float16, other=1, name="x")
    assert tensor.shape == tensor.size() == (size, 3, Symbol("ninetoothed_x_size_2"))
    assert (tensor.ndim, tensor.size(-2), tensor.dtype, tensor.other) == (3, 3, "fp16", 1)
    assert tensor.source is tensor is tensor.innermost()
    assert Tensor((size, 64)).shape == (size, 64)
    assert Tensor(1).name.startswith("ninetoothed_tensor_")
    assert Tensor(1).name != Tensor(1).name
    assert Tensor(0, constexpr=True, value=3).value == 3
    assert Tensor(0, value=None).constexpr is None


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({}, AssertionError),
        ({"ndim": 1, "constexpr": True}, ValueError),
        ({"ndim": 0, "value": 1}, ValueError),
        ({"ndim": 1, "shape": (2, 2)}, ValueError),
        ({"shape": (-2,)}, ValueError),
        ({"shape": (1.5,)}, TypeError),
    ],
)
def test_bad_construction(options, error):
    with pytest.raises(error):
        Tensor(**options)


def test_shape_options():
    options = {"constexpr": True, "upper_bound": 128}
    assert all(size.upper_bound == 128 for size in Tensor(2, shape_options=options).shape)
    plain, constant = Tensor(2, shape_options=(x for x in (None, options))).shape
    assert naming.is_constexpr(str(constant))
    assert not naming.is_constexpr(str(plain))


def test_a_shape_is_assignable_only_before_arranging():
    tensor = Tensor(2)
    tensor.shape = (*tensor.shape[:-1], 64)
    arranged = tensor.tile((1, -1))
    assert arranged.dtype.shape == (1, 64)
    assert arranged.source is arranged.dtype.source is tensor
    with pytest.raises(AttributeError, match="before the tensor is arranged"):
        arranged.shape = (1, 1)


def test_levels_keep_the_element_type_and_the_names():
    block = Symbol("block", constexpr=True)
    tensor = Tensor(1, dtype="fp32")
    arranged = tensor.tile((block,)).tile((2,))
    assert arranged.innermost() is arranged.dtype.dtype
    assert arranged.innermost().dtype == arranged.ravel().dtype == "fp32"
    assert arranged.names() == {block, tensor.shape[0]}


def test_the_examples_of_the_language():
    windows = Tensor(shape=(8,)).tile((3,), strides=(2,), dilation=(2,))
    assert windows.eval().tolist() == [[0, 2, 4], [2, 4, 6], [4, 6, -1]]
    assert Tensor(shape=(8,)).tile((3,), (2,), (2,), floor_mode=True).shape == (2,)
    assert Tensor(shape=(6,))[1:4].tile((2,)).eval().tolist() == [[1, 2], [3, -1]]
    assert Tensor(shape=(3,)).pad(((1, 2),)).eval().tolist() == [-1, 0, 1, 2, -1, -1]


def test_flatten_excludes_its_end():
    tensor = Tensor(shape=(2, 3, 4))
    assert tensor.flatten(end_dim=-1).shape == (6, 4)
    assert tensor.flatten(-2).shape == (2, 12)
    assert Tensor(0).flatten().shape == (1,)


def test_squeeze_takes_tuples_and_may_leave_no_dimensions():
    tensor = Tensor(shape=(2, 3)).tile((2, 1))
    assert tensor.squeeze(()).shape == (1, 3)
    tensor.dtype = tensor.dtype.squeeze((0, -1))
    assert tensor.eval().tolist() == [[0, 1, 2]]


def test_derived_tensors_and_copies_are_independent():
    base = Tensor(shape=(4, 6)).tile((2, 3)).tile((1, 2))
    expected = base.eval()
    for other in (base.permute((1, 0)), base.flatten(), copy.deepcopy(base)):
        other.dtype.dtype = other.dtype.dtype.flatten()
        other.dtype = other.dtype.squeeze(0)
    numpy.testing.assert_array_equal(base.eval(), expected)

    source = Tensor(1)
    twin = copy.deepcopy(source)
    assert twin.eval({source: {"shape": (2,)}}).tolist() == [0, 1]
    twin.shape = (5,)
    assert Symbol.is_name(source.shape[0])


def test_indexing_with_symbols_none_and_an_ellipsis():
    start, stop = Symbol("start"), Symbol("stop")
    tensor = Tensor(shape=(2, 6))[None, ..., start:stop]
    for bounds in ((1, 4), (-4, -1), (4, 99), (5, 2)):
        expected = numpy.arange(12).reshape(2, 6)[None, ..., slice(*bounds)]
        actual = tensor.eval(dict(zip((start, stop), bounds, strict=True)))
        numpy.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("operation", "error"),
    [
        (lambda t: t[0, 0, 0], IndexError),
        (lambda t: t[4], IndexError),
        (lambda t: t[..., ...], ValueError),
        (lambda t: t[[0, 1]], TypeError),
        (lambda t: t[::0], ValueError),
        (lambda t: t.tile((2,)), ValueError),
        (lambda t: t.tile(2), TypeError),
        (lambda t: t.tile((0, 2)), ValueError),
        (lambda t: t.expand((2,)), ValueError),
        (lambda t: t.squeeze(2), IndexError),
        (lambda t: t.unsqueeze(-4), IndexError),
        (lambda t: t.permute((0, 0)), ValueError),
        (lambda t: t.pad((1, 1)), ValueError),
    ],
)
def test_bad_operations(operation, error):
    with pytest.raises(error):
        operation(Tensor(shape=(4, 4)))


def test_a_level_from_another_tensor_is_refused():
    first, second = Tensor(shape=(4,)).tile((2,)), Tensor(shape=(4,)).tile((2,))
    first.dtype = second.dtype
    with pytest.raises(ValueError, match="do not form one tensor"):
        first.eval()


def test_eval_and_subs():
    size, block = Symbol("n"), ninetoothed.block_size()
    source = Tensor(shape=(size,))
    tensor = source.tile((block,))
    expected = [[0, 1], [2, -1]]
    assert ninetoothed.eval(tensor, {size: 3, block: 2, Symbol("unused"): 1}).tolist() == expected
    concrete = ninetoothed.subs(tensor, {source: Tensor(shape=(3,)), block: 2})
    assert (concrete.shape, concrete.dtype.shape, concrete.source.shape) == ((2,), (2,), (3,))
    assert concrete.eval().dtype == numpy.intp
    assert tensor.subs({block: 2}).eval({size: 3}).tolist() == expected
    assert Tensor(0).eval().tolist() == 0
    with pytest.raises(ValueError, match="`n` has no value"):
        tensor.eval({block: 2})
    with pytest.raises(ValueError, match=r"`source\.shape\[1\]` has no value"):
        Tensor((3, None)).eval()
