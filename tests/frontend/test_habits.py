"""What people write who come from NumPy and torch. It works, or the error says what to write."""

import pytest
import torch

import ninetoothed
import ninetoothed.language as ntl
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


def block_as_a_condition(x, y):
    y = x if x > 0 else 0


def shapes_that_differ(x, y):
    y = x + ntl.arange(0, 8)


def total_that_changes_its_shape(x, y):
    total = ntl.zeros((8,), ntl.float32)
    for _ in range(x.source.shape[0]):
        total = x + ntl.sum(total)
    y = total


def odd_range(x, y):
    y = ntl.sum(ntl.arange(0, 10))


def size_in_a_variable(x, y):
    size = ntl.program_id(0) + 1
    y = ntl.arange(0, size)


def mixed_precision(x, y):
    y = ntl.libdevice.pow(x.to(ntl.float64), x)


def element_of_a_block(x, y):
    block = x
    y = block[0]


def integer_exponential(x, y):
    y = ntl.exp(x.to(ntl.int32))


def dim_keyword(x, y):
    y = ntl.sum(x, dim=0)


def torch_method(x, y):
    y = x.float()


def quoted_dtype(x, y):
    y = x.to("float16")


def bare_size(x, y):
    y = ntl.zeros(64, ntl.float32)


def array_as_a_dtype(x, y):
    y = x.to(y)


def several_axes(x, y):
    y = ntl.sum(x[:, None], (0, 1))


def number_as_a_pointer(x, y):
    y = ntl.load(0)


def too_few_operands(x, y):
    count = 2
    y = ntl.maximum(count)


def fractional_digits(x, y):
    y = round(x, 0.5)


def unknown_loop_option(x, y):
    for i in ntl.range(4, unroll=2):
        y = i


def list_that_may_be_shared(x, y):
    first, second = [x], [-x]
    chosen = first if ntl.program_id(0) else second
    first[0] = x * 2
    y = chosen[0]


def builtin_reduction(x, y):
    y = max(x)


@pytest.mark.parametrize(
    ("application", "cure"),
    [
        (returned_result, "add a parameter for the output"),
        (boolean_subscript, "ntl.where"),
        (block_as_a_condition, "element by element"),
        (shapes_that_differ, "different shapes"),
        (total_that_changes_its_shape, "one shape and dtype"),
        (odd_range, "Round it up"),
        (size_in_a_variable, "known at compile time"),
        (mixed_precision, "for these dtypes"),
        (element_of_a_block, "ntl.gather"),
        (integer_exponential, "Convert the value first"),
        (dim_keyword, "`axis=`"),
        (torch_method, "not a torch tensor"),
        (quoted_dtype, "without quotes"),
        (bare_size, "A shape is a tuple"),
        (array_as_a_dtype, "needs a dtype"),
        (several_axes, "one constant integer"),
        (number_as_a_pointer, "does not take such operands"),
        (too_few_operands, r"ntl.maximum\(int32\)"),
        (fractional_digits, "must be an integer"),
        (unknown_loop_option, "no option `unroll`"),
        (list_that_may_be_shared, "another variable holds this list"),
        (builtin_reduction, "To reduce a block"),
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
    with pytest.raises(ValueError, match=r"depends on `x\.shape\[0\]`"):
        elementwise(copy, 1, 1, block=-1)(random(9), poisoned(9))
