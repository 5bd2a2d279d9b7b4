"""The pictures are read back as their text and their pixels, and the window is driven by mouse."""

import numpy
import pytest

from ninetoothed import Tensor

pytest.importorskip("matplotlib")

from matplotlib.backend_bases import MouseEvent
from matplotlib.image import imread

from ninetoothed.visualization import visualize, visualize_arrangement


def texts(figure):
    return [text.get_text() for text in figure.axes[0].texts if text.get_text()]


def share_of(pixels, test):
    return test(*numpy.moveaxis(pixels[..., :3], -1, 0)).mean()


def test_levels_run_from_left_to_right_with_dashed_lines_between(shown):
    visualize(Tensor(shape=(5, 8)).tile((2, 3)).tile((1, -1)))
    (figure,) = shown
    captions = ["programs\n(3, 1)", "level 1\n(1, 3)", "block\n(2, 3)"]
    assert texts(figure) == ["0", "1", "2", *captions[:2], "6", "7", "14", "15", captions[2]]
    places = [x.get_position()[0] for x in figure.axes[0].texts if x.get_text() in captions]
    assert places == sorted(places)
    assert [line.get_linestyle() for line in figure.axes[0].lines] == ["--"] * 4


def test_an_inner_level_is_drawn_as_a_tensor_of_its_own(shown):
    visualize(Tensor(2).tile((2, 1)).tile((1, 3)).tile((2, 1)).dtype)
    captions = [text for text in texts(shown[0]) if not text.isdigit()]
    assert captions == ["programs\n(2, 1)", "level 1\n(1, 3)", "block\n(2, 1)"]


def test_long_dimensions_keep_their_ends(shown):
    visualize(Tensor(shape=(2**40,)).tile((1024,)))
    assert len(texts(shown[0])) < 30
    assert {"0", str(2**30 - 1), "⋯", str(2**40 - 1)} < set(texts(shown[0]))


@pytest.mark.parametrize("shape", [(), (0, 3), (4,), (2, 3, 2, 3, 2)])
def test_no_two_cells_overlap_at_any_rank(shown, shape):
    visualize(Tensor(shape=shape))
    cells = {x.get_position() for x in shown[0].axes[0].texts if x.get_text().isdigit()}
    assert len(cells) == numpy.prod(shape)
    distances = [max(abs(numpy.subtract(a, b))) for a in cells for b in cells - {a}]
    assert min(distances, default=1) > 0.999


def test_saving_in_a_colour_opens_no_window(shown, tmp_path):
    visualize(Tensor(shape=(4, 4)), color="red", save_path=tmp_path / "new" / "red.png")
    visualize(Tensor(shape=(4, 4)), save_path=str(tmp_path / "vector.svg"))
    pixels = imread(tmp_path / "new" / "red.png")
    assert share_of(pixels, lambda r, g, b: (r > 0.9) & (g < 0.3) & (b < 0.3)) > 0.3
    assert "<svg" in (tmp_path / "vector.svg").read_text()
    assert not shown


def test_the_default_colour_moves_on(shown):
    for _ in range(2):
        visualize(Tensor(shape=(2,)))
    first, second = (figure.axes[0].collections[0].get_facecolor()[0] for figure in shown)
    assert tuple(first) != tuple(second)


def test_sizes_must_be_numbers(shown):
    with pytest.raises(ValueError, match="give values with `subs`"):
        visualize(Tensor(2).tile((2, 2)))
    with pytest.raises(ValueError, match="`b` depends on"):
        visualize_arrangement(lambda a, b: (a, b), (Tensor(shape=(2,)), Tensor(1)))


def product(scale, left, output):
    output = output.tile((2, 2))
    left = left.tile((2, 3)).tile((1, -1)).expand((-1, output.shape[1]))
    left.dtype = left.dtype.squeeze(0)
    return left, output, scale, left[:1]


class Window:
    def __init__(self, figure):
        self.figure = figure
        self.controls = figure.explorer

    def click(self, x, y):
        for name in ("button_press_event", "button_release_event"):
            self.figure.canvas.callbacks.process(
                name, MouseEvent(name, self.figure.canvas, x, y, 1)
            )

    def pick(self, name):
        (label,) = (label for label in self.controls.tensor.labels if label.get_text() == name)
        self.click(*label.get_window_extent().get_points().mean(axis=0))

    def slide(self, slider, value):
        inside = min(max(value, slider.valmin + 0.01), slider.valmax - 0.01)
        self.click(*slider.ax.transData.transform((inside, 0.5)))

    def title(self):
        return self.figure.texts[0].get_text()

    def marked(self):
        """The source elements in the program's part, and in the part that is in view."""
        colors = self.figure.axes[0].collections[0].get_facecolor()[:, :3]
        strength = colors.max(axis=1) - colors.min(axis=1)
        return [numpy.flatnonzero(strength > least).tolist() for least in (0.08, 0.3)]


def test_the_window_follows_its_controls(shown):
    visualize_arrangement(product, (Tensor(0), Tensor(shape=(5, 8)), Tensor(shape=(5, 6))))
    window = Window(*shown)
    names = [label.get_text() for label in window.controls.tensor.labels]
    assert names == ["left", "output", "scale", "left'"]
    assert window.marked() == [list(range(16))] * 2

    window.slide(window.controls.program, 4)
    window.slide(window.controls.subscripts[0], 2)
    assert window.title() == "left[2, :, :] in program 4"
    assert window.marked() == [list(range(16, 32)), [22, 23, 30, 31]]
    window.slide(window.controls.subscripts[2], 1)
    assert texts(window.figure)[-3:] == ["23", "31", "left[2, :, 1]\n(2,)"]

    window.pick("output")
    assert window.title() == "output[:, :] in program 4"
    assert window.marked() == [[14, 15, 20, 21]] * 2
    window.pick("scale")
    assert (window.title(), window.marked()) == ("scale in program 4", [[0], [0]])
    window.pick("left'")
    assert window.marked() == [[], []]


def test_a_large_source_is_an_image(shown):
    visualize_arrangement(lambda *x: x[0].tile((1, 25, 50)), (Tensor(shape=(2, 100, 100)),))
    window = Window(*shown)
    window.slide(window.controls.program, 3)
    assert window.title() == "x[0][:, :, :] in program 3"
    (image,) = window.figure.axes[0].images
    rows, columns = numpy.nonzero(image.get_array()[..., 0] < 128)
    assert (set(rows), set(columns)) == (set(range(25, 50)), set(range(50, 100)))
