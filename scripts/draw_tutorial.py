"""Draws the tutorial's pictures from the arrangements on its page.

Usage: python scripts/draw_tutorial.py [FOLDER]   (default: docs/images)
"""

import sys
import tempfile
from pathlib import Path

from ninetoothed import Tensor
from ninetoothed._visualization import figures

ROOT = Path(__file__).resolve().parent.parent


def main(folder: Path) -> None:
    sys.path.insert(0, str(ROOT / "tests"))
    from support.markdown import run_python

    with tempfile.TemporaryDirectory() as scratch:
        page = run_python(ROOT / "docs" / "tutorial.md", Path(scratch))

    x, _, _ = page["arrange_vectors"](*(Tensor((10,)) for _ in range(3)), block=4)
    figures.save(figures.of_program({"x": x}, 2), folder / "vectors.png")

    x, _ = page["arrange_rows"](Tensor((3, 6)), Tensor((3, 6)), width=6)
    figures.save(figures.of_program({"x": x}, 1), folder / "rows.png")

    tensors = Tensor((5, 8)), Tensor((8, 6)), Tensor((5, 6))
    a, b, c = page["arrange_product"](*tensors, rows=2, columns=2, depth=3)
    figures.save(figures.of_program({"a": a, "b": b, "c": c}, 4), folder / "product.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "docs" / "images")
