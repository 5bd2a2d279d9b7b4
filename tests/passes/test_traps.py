"""What has a meaning, but is likely a mistake, gets a warning at its line. Right code gets none."""

import inspect
import math
import runpy
import warnings

import pytest

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import KernelWarning, Tensor, kernels
from ninetoothed._frontend.kernel import make_kernel
from ninetoothed._variants.specialize import settle_ahead_of_time
from support.language import elementwise, poisoned, random
from support.projects import ROOT


def warnings_of(application, block=(8, 8), shape=(None, None), **options):
    tensors = [Tensor(shape, dtype="fp16", **options) for _ in range(2)]
    with warnings.catch_warnings(record=True) as found:
        warnings.simplefilter("always")
        settle_ahead_of_time(
            make_kernel(lambda *x: [t.tile(block) for t in x], application, tensors)
        )
    return found


def exponential(v):
    v = ntl.exp(v)  # | by reference
    return v + 1


def helper_on_a_parameter(x, y):
    y = exponential(x)


def helper_on_a_variable(x, y):
    value = x
    y = exponential(value)
    y += value


def converted_in_place(x, y):
    x = x.to(ntl.float32)  # | use a new name
    y = x * x


def largest(x, y):
    y = ntl.max(x, axis=1)[:, None]  # | other=float("-inf")


def least_in_a_loop(x, y):
    least = ntl.full(x.shape, float("inf"), ntl.float32)
    for _ in range(3):
        least = ntl.minimum(least, x * 2)
    y = least.min()  # | other=float("inf")


def in_order(x, y):
    y = ntl.sort(x)  # | take part in this `sort`


def variance(x, y):
    mean = ntl.sum(x) / x.source.shape[1]
    y = ntl.sum((x - mean) ** 2)  # | take part in this `sum`


def variance_of_each_row(x, y):
    centred = x - ntl.sum(x, 1)[:, None] / x.source.shape[1]
    y = ntl.sum(centred * centred, 1)[:, None]  # | take part in this `sum`


def best_two(x, y):
    y = ntl.sum(ntl.topk(x.T, 2))  # | other=float("-inf")


def rounded_scale(x, y):
    value = x
    y = value / math.sqrt(value.shape[1] - 1)  # | rounded up from 6


def counted_in_a_loop(x, y):
    above, below = 0, 0
    for _ in range(3):
        above += ntl.sum(x > 0)
        below += ntl.sum(x < 0)
    y = above - below  # | unsigned


def diagonal(x, y):
    y = x.source[x.offsets(0), x.offsets(1)]  # | lays rows along columns


def rounded_mean(x, y):
    value = x
    count = value.shape[1]
    y = ntl.sum(value) / count  # | rounded up from 6


def from_the_end(x, y):
    y = x[0, -1]  # | x.shape[0] - 1


def triangle(x, y):
    y = ntl.where(x.offsets(0) + 1 >= x.offsets(1), x, 0)  # | [:, None]


def rows_as_columns(x, y):
    y = ntl.where(x.offsets(0) < 3, x, 0)  # | [:, None]


def sign(x, y):
    y = (x > 0) - (x < 0)  # | one bit


def balance(x, y):
    y = ntl.sum(x > 0) - ntl.sum(x < 0)  # | unsigned


@pytest.mark.parametrize(
    "application",
    [
        *(helper_on_a_parameter, helper_on_a_variable, converted_in_place, largest),
        *(least_in_a_loop, in_order, variance, rounded_mean, from_the_end, triangle),
        *(rows_as_columns, sign, balance, variance_of_each_row, best_two, rounded_scale),
        *(counted_in_a_loop, diagonal),
    ],
)
def test_a_trap(application):
    (warning,) = warnings_of(application, block=(6, 6))
    lines, first = inspect.getsourcelines(
        exponential if "helper" in application.__name__ else application
    )
    ((number, line),) = [(i, each) for i, each in enumerate(lines, first) if "# |" in each]
    assert (warning.category, warning.filename, warning.lineno) == (KernelWarning, __file__, number)
    assert line.partition("# |")[2].strip() in str(warning.message)


def accumulate(total, term):
    total = total + term


def helpers_used_well(x, y):
    value, total = x, x * 0
    value = exponential(value)
    accumulate(total, value)
    y = exponential(x + 1) + value + total


def in_place(x, y):
    x = x.to(ntl.float32) + y
    y = x


def neutral_padding(x, y):
    value = x.to(ntl.float32)
    y = ntl.sum(value * value) + ntl.max(ntl.abs(value)) + ntl.sum(x * ntl.exp(x)) + ntl.sum(x > 0)


def masked_by_hand(x, y):
    inside = (x.offsets(0) < x.source.shape[0])[:, None] & (x.offsets(1) < x.source.shape[1])
    y = ntl.max(ntl.where(inside, x, float("-inf"))) + ntl.sum((x - 1) * inside)


def sizes_used_well(x, y):
    value = x
    y = ntl.sum(value) / x.shape[1] + ntl.arange(0, value.shape[1])


def never_below_the_padding(x, y):
    y = ntl.max(x * x) + ntl.max(ntl.where(x > 0, x, 0)) + ntl.max(ntl.abs(x) * ntl.sum(y))


def conditions_used_well(x, y):
    below = x.offsets(0)[:, None] >= x.offsets(1)[None, :]
    y = (x > 0).to(ntl.int32) - (x < 0) + below + (ntl.sum(x > 0).to(ntl.int32) - ntl.sum(x < 0))


@pytest.mark.parametrize(
    "application",
    [
        helpers_used_well,
        in_place,
        neutral_padding,
        masked_by_hand,
        sizes_used_well,
        never_below_the_padding,
        conditions_used_well,
    ],
)
def test_right_code(application):
    assert not warnings_of(application, block=(6, 6))


def test_padding_that_is_declared_or_absent():
    assert not warnings_of(largest, other=0)
    assert not warnings_of(largest, shape=(None, 16))
    assert warnings_of(largest, shape=(16, None))


def test_a_call_whose_parameters_have_different_numbers_of_tiles(device):
    def application(x, y):
        y = x

    kernel, x = elementwise(application, 1, 1), random(64, device=device)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        kernel(x, poisoned(60, device=device))
    y = poisoned(100, device=device)
    with pytest.warns(KernelWarning, match="`y` and `x` are cut into different numbers") as found:
        kernel(x, y)
    assert found[0].filename == __file__
    assert y[:64].equal(x)
    assert y[64:].isnan().all()


def premakes():
    yield from (getattr(kernels, name).premake for name in kernels.__all__)
    for file in sorted(ROOT.glob("examples/*/kernels/*.py")):
        yield runpy.run_path(str(file))["premake"]


@pytest.mark.filterwarnings("error")
def test_no_library_kernel_or_example_warns():
    count = 0
    for premake in premakes():
        names = inspect.signature(premake).parameters
        for more in {}, {"block_size": 768, "block_size_n": 48, "causal": True, "head_size": 80}:
            given = {"dtype": ninetoothed.float16, "ndim": 3, **more}
            premade = premake(**{name: value for name, value in given.items() if name in names})
            count += not settle_ahead_of_time(make_kernel(*premade)).traps
    assert count >= 2 * len(kernels.__all__)
