"""Looking for a failing case at one grid point, and for the smallest one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ninetoothed._errors import UserError
from ninetoothed._testing.case import TRIED_LAYOUTS, Problem, Unsuitable
from ninetoothed._testing.recipes import Recipe, Sizes, declared_recipe, guessed_recipes
from ninetoothed._testing.reference import Reference
from ninetoothed._testing.subject import Entry, Subject

_HINT = "State the shapes and tolerances with `ninetoothed.testing.cases`"


class Search:
    def __init__(
        self,
        entry: Entry,
        subject: Subject,
        function: Callable[..., Any],
        announce: Callable[[str], None],
    ) -> None:
        """`announce` is told of each case before it runs, in case it is the last."""
        self._entry, self._subject, self._announce = entry, subject, announce
        self._reference = Reference(function, subject)

    def run(self) -> int:
        """How many sets of shapes passed. Raises `UserError` with the smallest case that fails."""
        declared = self._reference.declaration.inputs is not None
        recipe = declared_recipe(self._subject, self._reference) if declared else self._guess()
        passed = 0
        for sizes in recipe.sizes():
            try:
                problem = self._problem(recipe, sizes)
                failure = problem and self._first_failure(problem, TRIED_LAYOUTS)
            except Unsuitable:
                # Many a reference cannot take an empty array.
                if recipe.is_guess or 0 in sizes:
                    continue
                raise
            if failure:
                report = self._shrink(recipe, sizes, *failure)
                hint = f"\n{_HINT}, if the kernel is not meant for this." * recipe.is_guess
                raise UserError(f"The smallest failing case is\n{report}{hint}")
            passed += problem is not None
        if not passed:
            raise UserError(f"No case was tried. {_HINT}.", self._reference.origin)
        return passed

    def _guess(self) -> Recipe:
        """The loosest relation between the sizes that both the reference and the operator take."""
        for recipe in guessed_recipes(self._subject, self._reference):
            try:
                for period in (2, 3, 5):
                    sizes = tuple(2 + place % period for place in range(recipe.count))
                    if problem := self._problem(recipe, sizes):
                        self._first_failure(problem, TRIED_LAYOUTS[:1])
            except Unsuitable as error:
                refusal = error
            else:
                return recipe
        message = f"No shapes were found that suit. {_HINT}.\n{refusal.message}"
        raise UserError(message, refusal.origin)

    def _problem(self, recipe: Recipe, sizes: Sizes) -> Problem | None:
        rng = np.random.default_rng([len(sizes), *sizes])
        given = recipe.make(sizes, rng)
        return None if given is None else Problem(self._subject, self._reference, given, rng)

    def _first_failure(self, problem: Problem, layouts: Sequence[str]) -> tuple[str, str] | None:
        """The first layout that fails, and its report."""
        for layout in layouts:
            if report := problem.solve(self._entry, layout, self._announce):
                return layout, report
        return None

    def _shrink(self, recipe: Recipe, sizes: Sizes, layout: str, report: str) -> str:
        """Bisect each size in turn, until none gets smaller."""
        layouts = TRIED_LAYOUTS[: TRIED_LAYOUTS.index(layout) + 1]
        earlier = None
        while sizes != earlier:
            earlier = sizes
            for place in range(len(sizes)):
                passing = 0
                while sizes[place] - passing > 1:
                    middle = (passing + sizes[place]) // 2 if passing else 1
                    smaller = (*sizes[:place], middle, *sizes[place + 1 :])
                    try:
                        problem = self._problem(recipe, smaller)
                        failure = problem and self._first_failure(problem, layouts)
                    except Unsuitable:
                        failure = None
                    if failure:
                        sizes, report = smaller, failure[1]
                    else:
                        passing = middle
        return report
