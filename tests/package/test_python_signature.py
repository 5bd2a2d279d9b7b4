"""Keys, as Python callers give them."""

import enum

import numpy as np
import pytest

from ninetoothed._calling.binding import Binding
from ninetoothed._package.grid import make_parameter
from ninetoothed._package.python_signature import python_parameters

Rounding = enum.Enum("Rounding", {"UP": "up", "TO_EVEN": "to even"})


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ((-1, 64), "int"),
        ((None, 3), "int"),
        ((False, True), "bool"),
        ((0.5, -1e-5, 1e20, float("inf")), "float"),
        (("fp16", np.float32), "dtype"),
        (("round-up", "größe"), "str"),
        (((1, 2), (-1, True)), "str"),
        (tuple(Rounding), "str"),
        ((min, max), "str"),
    ],
)
def test_each_value_of_a_grid_finds_its_key(values, kind):
    made = make_parameter("lambda", values).values
    listed = [{"key": each.key, "spelling": each.spelling, "named": each.named} for each in made]
    record = {"parameters": [], "grid": [{"name": "lambda", "open": True, "values": listed}]}
    (parameter,) = python_parameters(record)
    assert (parameter["name"], parameter["type"]) == ("lambda_", kind)

    binding = Binding.__new__(Binding)
    binding.__name__ = "scale"
    binding._parameters = {"lambda_": parameter}
    assert [binding._encode_key("lambda_", each) for each in values] == [x.key for x in made]
    if kind not in ("int", "bool"):
        # Its key is 0, which here stands for another value.
        with pytest.raises(NotImplementedError, match="not built for lambda_=None"):
            binding._encode_key("lambda_", None)
