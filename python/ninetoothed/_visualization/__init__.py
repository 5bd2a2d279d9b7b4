"""Drawing arrangements with matplotlib."""

import importlib.util

if importlib.util.find_spec("matplotlib") is None:
    raise ModuleNotFoundError(
        "Pictures need matplotlib: run `pip install matplotlib`.", name="matplotlib"
    )
