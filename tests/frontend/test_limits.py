"""Past a limit, the refusal is quick, takes little memory, and names the limit."""

import os
import resource
import signal
from pathlib import Path

import pytest
import torch

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor
from ninetoothed._errors import UserError
from ninetoothed._package.grid import make_grid
from ninetoothed._package.sweep import sweep
from ninetoothed._targets.triton import preload
from support.language import flat

MEMORY = 256 << 20
PROCESSOR_SECONDS = 20


def refusal_of(premake, **grid):
    """Sweep in a process of its own, which a runaway cannot take the tests down with."""
    preload()
    reader, writer = os.pipe()
    if (process := os.fork()) == 0:
        try:
            in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (in_use + MEMORY,) * 2)
            signal.setitimer(signal.ITIMER_VIRTUAL, PROCESSOR_SECONDS)
            sweep("runaway", premake, make_grid(grid), ["cpu"])
        except UserError as error:
            os.write(writer, str(error).encode())
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        message = pipe.read()
    assert os.waitpid(process, 0)[1] == 0
    return message


def copy(x, y):
    y = x


def premake_of(application=copy, arrange=lambda x: flat(x)[0], rank=1):
    def premake(**point):
        tensors = [Tensor(rank, dtype="fp32") for _ in range(2)]
        return lambda *tensors: tuple(map(arrange, tensors)), application, tensors

    return premake


def endless_recursion(x, y):
    endless_recursion(x, y)


def tree(depth):
    return tree(depth - 1) + tree(depth - 1) if depth else 1


def wide_recursion(x, y):
    y = tree(30)


def long_loop(x, y):
    for _ in ntl.static_range(10**9):
        y += x


def nested_loops(x, y):
    for _ in ntl.static_range(10**4):
        for _ in ntl.static_range(10**4):
            pass


def nested_comprehensions(x, y):
    y = len([[i for i in range(10**4)] for _ in range(10**4)])  # noqa: C416


def repeated(count, operation):
    def arrange(x):
        for _ in range(count):
            x = operation(x)
        return x.tile((8,))

    return arrange


ANY_SIZE = Symbol("size", meta=True, upper_bound=10**9, power_of_two=False)

RUNAWAYS = {
    "endless recursion": (premake_of(endless_recursion), "a depth of 32"),
    "wide recursion": (premake_of(wide_recursion), "10000 in all"),
    "long loop": (premake_of(long_loop), "limit of 20,000 statements"),
    "nested loops": (premake_of(nested_loops), "limit of 20,000 statements"),
    "nested comprehensions": (premake_of(nested_comprehensions), "limit of 20,000 statements"),
    "rank 17": (premake_of(rank=17), "17 dimensions, and the limit is 16"),
    "rank of a billion": (premake_of(rank=10**9), "the limit is 16"),
    "long block": (premake_of(arrange=lambda x: x.tile((10**9,))), "the limit is 1048576"),
    "square block": (premake_of(copy, lambda x: x.tile((2048, 2048)), 2), "the limit is 1048576"),
    "meta symbol": (premake_of(arrange=lambda x: x.tile((ANY_SIZE,))), "the limit is 1048576"),
    "slices": (premake_of(arrange=repeated(40, lambda x: x[1:-1])), "limit of 100,000 terms"),
    "paddings": (premake_of(arrange=repeated(2000, lambda x: x.pad([(1, 1)]))), "too deeply"),
}


@pytest.mark.parametrize("name", RUNAWAYS)
def test_a_runaway_kernel_is_refused_at_the_users_line(name):
    premake, expected = RUNAWAYS[name]
    message = refusal_of(premake)
    assert expected in message
    assert f'File "{__file__}"' in message


@pytest.mark.parametrize("grid", [{"a": range(10**9)}, dict.fromkeys("abc", range(1000))])
def test_a_grid_of_a_billion_points(grid):
    assert "65,536" in refusal_of(premake_of(), **grid)


def test_a_level_may_be_longer_than_32_bits_count(device):
    def application(x, size):
        size = x.shape[0]

    kernel = ninetoothed.make(lambda x, y: (x.tile((-1,)), y), application, (Tensor(1), Tensor(1)))
    size = torch.zeros(1, dtype=torch.int64, device=device)
    for length in (5, 2**30 + 1, 2**33 + 1):
        kernel(torch.zeros(1, device=device).expand(length), size)
        assert size == length


def test_more_programs_than_their_ids_can_count_are_refused(device):
    def application(grid, x):
        x.source[0] = ntl.program_id(0)

    kernel = ninetoothed.make(
        lambda grid, x: (grid.tile((1,)), x), application, [Tensor(1), Tensor(1)]
    )
    x = torch.full((1,), -1.0, device=device)
    with pytest.raises(NotImplementedError, match=r"fewer than 2\^31 programs"):
        kernel(torch.zeros(1, device=device).expand(2**31), x)
    assert x == -1
