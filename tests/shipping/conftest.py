import os
import shutil
from pathlib import Path

import pytest

from support.projects import activated


@pytest.fixture(scope="module")
def tools(request):
    """A generator, and the folder of a CMake. The oldest is NINETOOTHED_TEST_OLD_CMAKE, if set."""
    generator, age = request.param
    old = os.environ.get("NINETOOTHED_TEST_OLD_CMAKE") if age == "oldest" else None
    return generator, str(Path(old or shutil.which("cmake", path=activated()["PATH"])).parent)
