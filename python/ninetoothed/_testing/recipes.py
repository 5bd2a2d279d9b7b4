"""The inputs to try: awkward sizes, and the shapes that they stand for."""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ninetoothed._errors import UserError
from ninetoothed._package.user_code import blamed_on_user
from ninetoothed._testing.reference import Reference
from ninetoothed._testing.subject import Dimension, Subject

Sizes = tuple[int, ...]

_AWKWARD = (1, 2, 3, 5, 7, 15, 17, 31, 33, 63, 65, 100, 127, 129)
_ROUND = (1, 2, 16, 32, 64, 128)
_LONG = (1025, 2048, 4099)
_MAX_PRODUCT = 1 << 17
_RANDOM_DRAWS = 6


@dataclass(frozen=True)
class Recipe:
    count: int
    """How many sizes it takes."""
    make: Callable[[Sizes, np.random.Generator], Mapping[str, Any] | None]
    """A shape, an array or a number for each input; or None, to pass over these sizes."""
    is_guess: bool
    takes_long_sizes: bool = True

    def sizes(self) -> list[Sizes]:
        """Smallest first."""
        rng, count = np.random.default_rng(0), self.count
        found = {_fit((size,) * count, _ROUND) for size in (1, 16, 128)}
        found |= {_fit((size,) * count, _AWKWARD) for size in (3, 129)}
        for choices in (_ROUND, _ROUND, *(_AWKWARD,) * _RANDOM_DRAWS):
            found.add(_fit(map(int, rng.choice(choices, count)), choices))
        for place, size in itertools.product(range(count), (0, *_LONG * self.takes_long_sizes)):
            others = (2 + (other < 2) if other < 4 else 1 for other in range(count))
            found.add(tuple(size if at == place else other for at, other in enumerate(others)))
        return sorted(found, key=lambda sizes: (0 in sizes, math.prod(sizes), sizes))


def declared_recipe(subject: Subject, reference: Reference) -> Recipe:
    function = reference.declaration.inputs
    assert function is not None
    parameters = inspect.signature(function).parameters
    settings = {name: subject.values[name] for name in parameters if name in subject.values}
    names = [
        name
        for name, parameter in parameters.items()
        if name not in (*settings, "rng") and parameter.default is parameter.empty
    ]
    known = [parameter.name for parameter in subject.parameters]

    def make(sizes: Sizes, rng: np.random.Generator) -> Mapping[str, Any] | None:
        keywords = {**settings, **dict(zip(names, sizes, strict=True))}
        with blamed_on_user(reference.origin):
            made = function(**keywords, **({"rng": rng} if "rng" in parameters else {}))
        if made is not None and not (isinstance(made, Mapping) and set(known).issuperset(made)):
            raise UserError(
                f"The function that `cases` is given must return a dict whose keys are among "
                f"{', '.join(known)}. It returned {made!r:.200}.",
                reference.origin,
            )
        return made if made is None or _is_within_bounds(subject, made) else None

    return Recipe(len(names), make, is_guess=False)


def _is_within_bounds(subject: Subject, made: Mapping[str, Any]) -> bool:
    for (name, axis), (low, high) in subject.bounds.items():
        shape = getattr(made.get(name), "shape", made.get(name))
        if isinstance(shape, tuple) and axis < len(shape) and not low <= shape[axis] <= high:
            return False
    return True


def guessed_recipes(subject: Subject, reference: Reference) -> Iterator[Recipe]:
    """Ways for the inputs' sizes to be related, from the loosest to the tightest."""
    shapes = {
        each.name: each.shape
        for each in subject.parameters
        if each.kind == "array" and (each.name in reference.taken or not each.written)
    }
    if subject.broadcasts:
        yield _stretched(list(shapes), [each.name for each in reference.outputs])
    arrays = [[(name, axis) for axis in range(len(shape))] for name, shape in shapes.items()]
    neighbours = list(itertools.pairwise(array for array in arrays if array))
    pairs = list(itertools.combinations(arrays, 2))
    guesses: tuple[Iterable[tuple[Dimension, Dimension]], ...] = (
        (),
        # As in broadcasting; as in a product of matrices; one value for each row; all square.
        (pair for a, b in pairs for pair in zip(a[::-1], b[::-1], strict=False)),
        (pair for a, b in neighbours for pair in _product_pairs(a, b)),
        (pair for a, b in pairs for pair in zip(a, b, strict=False)),
        itertools.pairwise(itertools.chain(*arrays)),
    )
    for guess in guesses:
        yield _tied(shapes, [*subject.equal_dimensions, *guess], subject.bounds)


def _stretched(names: Sequence[str], outputs: Sequence[str]) -> Recipe:
    def make(sizes: Sizes, rng: np.random.Generator) -> Mapping[str, Any]:
        # The first array stays whole, so that the reference's results have the outputs' shape.
        made = dict.fromkeys(names, sizes)
        for name in names[1:]:
            if name not in outputs and rng.integers(3):
                made[name] = tuple(x if rng.integers(2) else 1 for x in sizes)[rng.integers(3) :]
        return made

    return Recipe(3, make, is_guess=True)


def _product_pairs(a: list[Dimension], b: list[Dimension]) -> list[tuple[Dimension, Dimension]]:
    return [(a[-1], b[-2:][0]), *zip(a[:-2], b[:-2], strict=False)]


def _tied(
    shapes: Mapping[str, Sequence[int | None]],
    ties: Iterable[tuple[Dimension, Dimension]],
    bounds: Mapping[Dimension, tuple[float, float]],
) -> Recipe:
    # A dimension leads to another that it equals, or to its fixed size.
    leads_to: dict[Dimension | int, Dimension | int] = {
        (name, axis): size
        for name, shape in shapes.items()
        for axis, size in enumerate(shape)
        if size is not None
    }

    def root(of: Dimension | int) -> Dimension | int:
        return root(leads_to[of]) if of in leads_to else of

    for tie in ties:
        first, second = sorted(map(root, tie), key=lambda each: isinstance(each, int))
        if first != second and not isinstance(first, int):
            leads_to[first] = second
    roots = {name: [root((name, x)) for x in range(len(shape))] for name, shape in shapes.items()}
    free = [x for x in dict.fromkeys(itertools.chain(*roots.values())) if not isinstance(x, int)]

    def make(sizes: Sizes, _: np.random.Generator) -> Mapping[str, Any] | None:
        size_of: dict[Any, int] = dict(zip(free, sizes, strict=True))
        for dimension, (low, high) in bounds.items():
            if (size := size_of.get(root(dimension))) is not None:
                size_of[root(dimension)] = int(min(size if size >= low else low + size, high))
        made: dict[str, Any] = {
            name: tuple(size_of.get(x, x) for x in each) for name, each in roots.items()
        }
        # One size may stand for several dimensions, and a fixed size may be large.
        return made if all(math.prod(each) <= 32 * _MAX_PRODUCT for each in made.values()) else None

    # A kernel for rows may have a longest row, which only its author can state.
    return Recipe(len(free), make, True, all(len(shape) < 2 for shape in shapes.values()))


def _fit(sizes: Iterable[int], choices: Sequence[int]) -> Sizes:
    """Lower the largest sizes until their product is small enough."""
    fitted = list(sizes)
    while math.prod(fitted) > _MAX_PRODUCT:
        largest = max(fitted)
        fitted[fitted.index(largest)] = max(size for size in choices if size < largest)
    return tuple(fitted)
