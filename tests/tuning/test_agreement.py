import ml_dtypes
import numpy as np
import pytest
import torch

from ninetoothed._tuning.agreement import disagreement, tolerance_of


@pytest.mark.parametrize("library", [np, torch])
def test_agreement_allows_rounding_and_nothing_else(library):
    expected = library.asarray([[100.0, 1e-4], [float("nan"), float("inf")]])
    assert disagreement(expected * 1.001, expected, 2e-3) is None
    for index in np.ndindex(2, 2):
        actual = expected * 1
        actual[index] = 1
        assert f"1 of 4 elements differ, such as {list(index)}" in disagreement(
            actual, expected, 2e-3
        )
    assert disagreement(library.asarray([2**40 + 1]), library.asarray([2**40]), 2e-3)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e5m2", "float8_e4m3fn"])
def test_narrow_floats_may_be_one_step_apart(name, device):
    makers = (
        lambda values: np.array(values, getattr(ml_dtypes, name)),
        lambda values: torch.tensor(values, device=device).to(getattr(torch, name)),
    )
    step = float(ml_dtypes.finfo(getattr(ml_dtypes, name)).eps)
    for make in makers:
        expected = make([1.0, 1.0])
        tolerance = tolerance_of([np.zeros(1), expected, 0.5])
        assert disagreement(make([1.0, 1 + step]), expected, tolerance) is None
        assert "[1]: 2 against 1" in disagreement(make([1.0, 2.0]), expected, tolerance)


def test_arrays_of_any_shape_are_compared():
    assert "1 of 1 elements differ" in disagreement(np.array(1.0), np.array(2.0), 1e-9)
    assert disagreement(np.zeros((0, 3)), np.zeros((0, 3)), 1e-9) is None
    assert disagreement(np.zeros(2), np.zeros(3), 1e-9) == "the shape is (2,) against (3,)"
