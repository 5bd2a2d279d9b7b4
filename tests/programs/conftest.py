import pytest

from support.language import reset_draws


@pytest.fixture(autouse=True)
def same_data_in_any_order():
    reset_draws()
