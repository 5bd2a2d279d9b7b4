"""Small arrangements and checks that the tests of the language share."""

import torch

import ninetoothed
from ninetoothed import Tensor


def flat(*tensors, block=64):
    return tuple(x.flatten().tile((block,)) if x.ndim else x for x in tensors)


def elementwise(application, *ranks, block=64, **options):
    """Each of `ranks` is a rank or a Tensor."""
    tensors = [x if isinstance(x, Tensor) else Tensor(x) for x in ranks]
    return ninetoothed.make(lambda *x: flat(*x, block=block), application, tensors, **options)


def row_blocks(tensor, block):
    """Each program gets a row, as a sequence of blocks."""
    arranged = tensor.tile((1, block)).tile((1, -1))
    arranged.dtype = arranged.dtype.squeeze(0)
    arranged.dtype.dtype = arranged.dtype.dtype.squeeze(0)
    return arranged


def row(tensor, block):
    """Each program gets a row, as one block."""
    arranged = tensor.tile((1, block))
    arranged.dtype = arranged.dtype.squeeze(0)
    return arranged


def random(*shape, device="cpu", dtype=torch.float32):
    generator = torch.Generator().manual_seed(hash(shape) % 2**31 + next(_draws))
    if dtype.is_floating_point:
        return torch.randn(shape, generator=generator).to(device, dtype)
    return torch.randint(0, 2 if dtype == torch.bool else 99, shape, generator=generator).to(
        device, dtype
    )


def poisoned(*shape, device="cpu", dtype=torch.float32):
    value = float("nan") if dtype.is_floating_point else 111
    return torch.full(shape, value, device=device).to(dtype)


def reset_draws():
    global _draws
    _draws = iter(range(10**9))


def assert_close(actual, expected, tolerance=1e-5):
    expected = torch.as_tensor(expected).cpu().double().expand(actual.shape)
    torch.testing.assert_close(actual.cpu().double(), expected, rtol=tolerance, atol=tolerance)


reset_draws()
