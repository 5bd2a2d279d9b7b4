import os
from pathlib import Path

import pytest
import torch

from support.projects import Project


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The build folder of project/, for the GPU that is here, or else for sm_90.

    NINETOOTHED_TEST_BUILT names one from another machine, such as one with no GPU.
    """
    if folder := os.environ.get("NINETOOTHED_TEST_BUILT"):
        return Path(folder).resolve()
    has_gpu = torch.cuda.is_available()
    project = Project(Path(__file__).parent / "project", tmp_path_factory.mktemp("launching"))
    project.configure(
        f"-DCMAKE_CUDA_ARCHITECTURES={'native' if has_gpu else 90}",
        f"-DWITH_GPU_OPERATORS={has_gpu}",
    )
    project.build()
    return project.binary
