"""Each mistake is reported at the user's line, with what to change."""

import inspect

import numpy
import pytest
import torch

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor
from support.language import elementwise, poisoned, random, row_blocks

TABLE = numpy.ones(3)
FREE = Symbol("free")


def unknown_name(x, y):
    value = x
    y = valeu  # noqa: F821 | did you mean `value`


def unknown_function(x, y):
    y = ntl.sigmod(x)  # | did you mean `sigmoid`


def unsupported_statement(x, y):
    del x  # | `del` is not supported


def unsupported_expression(x, y):
    y = (lambda: x)()  # | is not supported in a kernel


def matrix_operator(x, y):
    y = x @ ntl.arange(0, 8)  # | cannot multiply blocks of shapes (64,) and (8,)


def array_from_outside(x, y):
    y = x + TABLE  # | pass arrays as parameters


def numpy_function(x, y):
    y = numpy.exp(x)  # | use `ntl.exp`


def too_many_subscripts(x, y):
    y = x[0, 0]  # | at most 1 subscripts


def float_subscript(x, y):
    y = x[x]  # | a subscript must be an integer


def sliced_block(x, y):
    y = x[:4]  # | cannot be sliced


def stride_of_the_block(x, y):
    y = x.stride(0)  # | x.source.stride


def bad_dimension(x, y):
    y = x.offsets(1)  # | from -1 to 0


def value_too_large(x, y):
    y[0] = x  # | larger than the block of `y`


def part_of_a_variable(x, y):
    value = x
    value[0] = 1  # | ntl.where


def shapes_differ(x, y):
    value = x
    y = value + ntl.arange(0, 8)  # | 64 and 8


def symbol_without_value(x, y):
    y = x + FREE  # | `free` has no value


def counter_after_its_loop(x, y):
    for i in range(3):
        y = x + i
    y = i  # | `i` has no value here


def none_on_one_path(x, y):
    bias = None
    if ntl.program_id(0):
        bias = x * 2
    y = x if bias is None else x + bias  # | `bias` is float32[64] on one path and `None` on another


def none_in_the_first_turn(x, y):
    total = None
    for _ in range(ntl.program_id(0)):
        total = x if total is None else total + x  # | on one path


def identity_of_a_number(x, y):
    y = x if ntl.program_id(0) is True else -x  # | write `==`


def list_of_unknown_length(x, y):
    terms = []
    for _ in range(ntl.program_id(0)):
        terms.append(x)  # | a sequence of 0 on one path and a sequence of 1 on another


def arguments_that_triton_refuses(x, y):
    y = ntl.cumsum(x, axis=3)  # | `ntl.cumsum(float32[64], axis=3)` cannot be compiled


def failed_assertion(x, y):
    assert x.shape[0] == 1, "one at a time"  # | one at a time


def wrong_arguments(x, y):
    unknown_name(x)  # | missing a required argument


def endless_recursion(x, y):
    endless_recursion(x, y)  # | to a depth of 32


def division_by_zero(x, y):
    y = x + 1 // 0  # | ZeroDivisionError


def default_by_or(x, y):
    y = x / (ntl.sum(x) or 1)  # | for a default, write `ntl.where


def store_that_python_would_skip(x, y):
    x > 1 and fill(y)  # | cannot skip this store


MISTAKES = [
    value
    for value in list(globals().values())
    if inspect.isfunction(value) and value.__module__ == __name__
]


def fill(y):
    y = 5
    return True


def check(error, function):
    lines, first = inspect.getsourcelines(function)
    code, _, expected = lines[-1].partition("| ")
    assert expected.strip() in str(error.value).partition("\n  File")[0]
    assert f'File "{__file__}", line {first + len(lines) - 1}' in str(error.value)
    assert code.strip() in str(error.value)


@pytest.mark.parametrize("application", MISTAKES)
def test_in_a_body(application):
    y = poisoned(5)
    with pytest.raises(ValueError, match="line") as error:
        elementwise(application, 1, 1)(random(5), y)
    check(error, application)
    assert y.isnan().all()


def test_in_a_callee():
    def application(x, y):
        shapes_differ(x, y)

    with pytest.raises(ValueError, match="line") as error:
        elementwise(application, 1, 1)(random(5), poisoned(5))
    check(error, shapes_differ)


def test_a_run_time_block_size():
    def application(x):
        x = 1  # | only known at run time

    with pytest.raises(ValueError, match="shape_options") as error:
        ninetoothed.make(lambda x: x.tile((-1,)), application, (Tensor(1),))(poisoned(5))
    check(error, application)


def test_a_result_that_is_assigned_to_a_scalar():
    def application(x, total):
        total = ntl.sum(x)  # | would be lost

    with pytest.raises(ValueError, match="unsqueeze") as error:
        elementwise(application, 1, 0)(random(5), poisoned())
    check(error, application)

    tensors, total = (Tensor(1), Tensor(0)), poisoned()
    kernel = ninetoothed.make(lambda x, t: (x.tile((8,)), t.unsqueeze(0)), application, tensors)
    kernel(torch.ones(5), total)
    assert total == 5


def test_a_level_that_is_not_a_block():
    def application(x):
        x = 1  # | as in `x[i]`

    with pytest.raises(ValueError, match="not a block") as error:
        ninetoothed.make(lambda x: row_blocks(x, 4), application, (Tensor(2),))(poisoned(5, 5))
    check(error, application)


def scale(x, factor, y):
    y = x * factor


def test_in_make():
    with pytest.raises(ValueError, match="returns 1 tensors, but `scale` takes 3"):
        ninetoothed.make(lambda x: x, scale, (Tensor(1),))
    with pytest.raises(ValueError, match="`x` needs an arranged Tensor"):
        ninetoothed.jit(scale)
    with pytest.raises(ValueError, match="`caller` is 'metal'"):
        elementwise(scale, 1, 0, 1, caller="metal")
    exec("def hidden(x): x = 1", namespace := {})
    with pytest.raises(ValueError, match="source of `hidden` cannot be found"):
        elementwise(namespace["hidden"], 1)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda k, x, y: k(x, 2, y), TypeError, "`BLOCK` is missing"),
        (lambda k, x, y: k(x, 2, BLOCK=4), TypeError, "`y` is missing"),
        (lambda k, x, y: k(x, 2, y, BLOCK=4, OTHER=1), TypeError, "`OTHER` is unknown"),
        (lambda k, x, y: k(x, 2, y, 4, 4), TypeError, "too many"),
        (lambda k, x, y: k(x, 2, y, BLOCK=4.0), TypeError, "must be an integer"),
        (lambda k, x, y: k(x, 2, y, BLOCK=0), ValueError, "BLOCK"),
        (lambda k, x, y: k(x, x, y, BLOCK=4), TypeError, "`factor` is declared as a scalar"),
        (lambda k, x, y: k([1.0], 2, y, BLOCK=4), TypeError, "`x` is declared as an array"),
        (lambda k, x, y: k(x[0], 2, y, BLOCK=4), ValueError, r"`x` is declared with 2 dim"),
        (lambda k, x, y: k(x[:, :2], 2, y, BLOCK=4), ValueError, r"\(4, 2\)"),
        (lambda k, x, y: k(x[:3], 2, y, BLOCK=4), ValueError, "declared as `rows`"),
        (lambda k, x, y: k(x, 2**70, y, BLOCK=4), OverflowError, "64 bits"),
    ],
)
def test_in_a_call(call, kind, message):
    rows, block = Symbol("rows"), Symbol("BLOCK", constexpr=True)
    kernel = elementwise(scale, Tensor((rows, 3)), 0, Tensor((rows, 3)), block=block)
    x, y = random(4, 3), poisoned(4, 3)
    with pytest.raises(kind, match=message):
        call(kernel, x, y)
    assert y.isnan().all()


def test_one_tensor_for_arguments_of_two_shapes():
    tensor = Tensor(1)
    with pytest.raises(ValueError, match=r"y has size 5, but is declared as `x\.shape\[0\]`"):
        elementwise(scale, tensor, 0, tensor)(random(3), 2, poisoned(5))


@pytest.mark.gpu
def test_mixed_devices():
    with pytest.raises(ValueError, match=r"`x` is on cpu.*move them to one device"):
        elementwise(scale, 1, 0, 1)(torch.ones(3), 2, torch.ones(3, device="cuda"))
