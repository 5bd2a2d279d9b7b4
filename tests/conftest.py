import functools
import os
import shutil
from pathlib import Path

import pytest

from support.language import reset_draws
from support.projects import activated

os.environ["NINETOOTHED_VERIFY_IR"] = "1"


@functools.cache
def has_gpu():
    import torch

    return torch.cuda.is_available()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def same_data_in_any_order():
    reset_draws()


@pytest.fixture(scope="module")
def tools(request):
    """A generator, and the folder of a CMake. The oldest is NINETOOTHED_TEST_OLD_CMAKE, if set."""
    generator, age = request.param
    old = os.environ.get("NINETOOTHED_TEST_OLD_CMAKE") if age == "oldest" else None
    return generator, str(Path(old or shutil.which("cmake", path=activated()["PATH"])).parent)
