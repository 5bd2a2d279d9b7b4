"""Tensors that are more than their memory, and calls that torch is watching."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

import ninetoothed
from ninetoothed import binary
from support.language import assert_close, elementwise, poisoned, random


def application(x, out):
    out = 2 * x


@pytest.fixture(params=["binary", "just in time", "built"])
def double(request):
    """Writes twice a matrix to another."""
    if request.param == "binary":
        return lambda x, out: binary.mul(x, 2, out)
    if request.param == "just in time":
        return elementwise(application, 2, 2)
    scale = ninetoothed.load(request.getfixturevalue("built") / "libscale.so").scale
    return lambda x, out: scale(x, 2, out)


class Wrapper(torch.Tensor):
    """It has no storage of its own, as a DTensor has none."""

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        raise NotImplementedError


def test_a_tensor_with_no_storage_is_refused(double, device):
    freed = random(6, 4, device=device)
    views = [freed[:4], freed[2:]]
    freed.untyped_storage().resize_(0)
    for offset in (8, 2**38):
        options = {"strides": (4, 1), "storage_offset": offset, "device": freed.device}
        views.append(torch.Tensor._make_wrapper_subclass(Wrapper, (4, 4), **options))
    for hollow in views:
        with pytest.raises(ValueError, match="has no storage"):
            double(hollow, poisoned(4, 4, device=device))
        with pytest.raises(ValueError, match="`out` has no storage"):
            double(random(4, 4, device=device), hollow)


def test_a_lazily_negated_tensor_is_refused(double):
    with pytest.raises(ValueError, match="resolve_neg"):
        double(torch._neg_view(random(3, 4)), poisoned(3, 4))
    with pytest.raises(ValueError, match="resolve_neg"):
        double(random(3, 4), torch._neg_view(poisoned(3, 4)))


def test_a_tangent_is_not_dropped(double):
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            double(x, out := poisoned(3, 4))
            return out

        @staticmethod
        def jvp(ctx, tangent):
            return 2 * tangent

    x, tangent = random(3, 4), random(3, 4)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, tangent)
        for arguments in ((dual, poisoned(3, 4)), (x, dual)):
            with pytest.raises(RuntimeError, match="has a tangent"):
                double(*arguments)
        double(x, out := poisoned(3, 4))
        assert_close(out, 2 * x)
        assert_close(forward_ad.unpack_dual(Double.apply(dual)).tangent, 2 * tangent)


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
@pytest.mark.parametrize("trace", [torch.jit.trace, lambda function, x: make_fx(function)(x)])
def test_a_trace_does_not_miss_the_call(double, trace, request):
    def run(x: torch.Tensor) -> torch.Tensor:
        double(x, out := torch.empty_like(x))
        return out

    with pytest.raises(RuntimeError, match="torch is tracing"):
        trace(run, random(3, 4))

    name = f"traced::double_{abs(hash(request.node.name))}"
    custom = torch.library.custom_op(name, run, mutates_args=())
    traced, x = trace(lambda x: custom(x), random(3, 4)), random(3, 4)
    assert_close(traced(x), 2 * x)


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_a_trace_holds_an_autograd_function_whole(double):
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            double(x, out := torch.empty_like(x))
            return out

    traced, x = torch.jit.trace(lambda x: Double.apply(x), random(3, 4)), random(3, 4)
    assert_close(traced(x), 2 * x)
    with torch.inference_mode(), pytest.raises(RuntimeError, match="torch is tracing"):
        torch.jit.trace(lambda x: Double.forward(None, x), x)


def test_a_mode_that_records_nothing_is_no_obstacle(double):
    x, out = random(3, 4), poisoned(3, 4)
    with FlopCounterMode(display=False):
        double(x, out)
    assert_close(out, 2 * x)


def test_autograd_notices_a_write_and_only_a_write(double, device):
    weight, saved = random(3, 4, device=device).requires_grad_(), random(3, 4, device=device)
    loss = (weight * saved).sum()
    double(saved, poisoned(3, 4, device=device))
    loss.backward(retain_graph=True)
    assert_close(weight.grad, saved)
    double(random(2, 4, device=device), saved[1:])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_an_inference_tensor_is_written(double):
    with torch.inference_mode():
        x, out = random(3, 4), poisoned(3, 4)
        double(x, out)
    assert_close(out, 2 * x)
