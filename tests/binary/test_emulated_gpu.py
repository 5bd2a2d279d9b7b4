import os
import sys
from pathlib import Path

import pytest

from support.binary_families import FAMILIES
from support.projects import ROOT, activated, run


@pytest.mark.skipif(
    not os.environ.get("NINETOOTHED_TEST_NUMERICS"),
    reason="set NINETOOTHED_TEST_NUMERICS to run it",
)
def test_the_gpu_kernels_give_numpys_values(tmp_path):
    script = Path(__file__).with_name("emulated_calls.py")
    output = run(sys.executable, script, tmp_path, env=activated(PYTHONPATH=ROOT / "tests"))
    assert f"{len(FAMILIES)} kernels ran" in output
