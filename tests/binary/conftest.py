import shutil
from pathlib import Path

import pytest

from ninetoothed import _native
from support.binary_runtime import Runtime

LEVELS = ["baseline", "avx2", "avx512"]


@pytest.fixture(scope="session", params=LEVELS)
def level_library(request, tmp_path_factory):
    """A copy of the runtime for each level, since a loaded one keeps the level that it chose."""
    original = next((Path(_native.__file__).parent / "lib").glob("libninetoothed.so.*"))
    path = shutil.copy(original, tmp_path_factory.mktemp(request.param))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NINETOOTHED_CPU_LEVEL", request.param)
        if Runtime(path, "cpu").level != request.param:
            pytest.skip(f"this processor has no {request.param}")
    return path


@pytest.fixture
def runtime(level_library, device):
    runtime = Runtime(level_library, device)
    if device != "cpu" and runtime.level != LEVELS[0]:
        pytest.skip("the processor's level makes no difference on this device")
    return runtime
