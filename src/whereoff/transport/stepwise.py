"""Add the explanations that hold, one at a time, and then test each with the others allowed for."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from whereoff.estimation import Fit
from whereoff.model.model import Model
from whereoff.results.findings import ALL, ALPHA
from whereoff.runtime.failures import FAILURES
from whereoff.runtime.progress import announce
from whereoff.transport.confirm import FailedRefit, Refit, Rival, appraised, confirm, revised
from whereoff.transport.explanations import Explanation, StudyEffect
from whereoff.transport.grouped_design import GroupedDesign
from whereoff.transport.screen import ScoreTest, Screen, screen
from whereoff.transport.weights import CLOSE_ODDS, Shares

MOST_STEPS = 5
_MOST_OF_A_KIND = 3
_UNDERRATED = 2.0
"""A score may promise as little as half of what a refit gains: a large fault hides in the
variances, and a trial step is only roughly of the right size."""
_CLOSE = 2 * np.log(CLOSE_ODDS)


@dataclass
class Stepwise:
    """A fit, and the explanations that it has."""

    fitted: Fit
    grouped: GroupedDesign
    shares: Shares
    base: Model
    """The model without them."""
    held: list[Refit] = field(default_factory=list)
    tried: list[Refit | FailedRefit] = field(default_factory=list)
    """What was refitted and does not hold, or is a rival."""
    screens: list[Screen] = field(default_factory=list)
    left_over: list[Explanation] = field(default_factory=list)
    """What the screen still flags when no step is left."""

    def add(self, candidates: Sequence[Explanation]) -> None:
        """Take the best that holds, and screen again, until none does."""
        left, found, limit = list(candidates), self._screen(candidates), len(self.held) + MOST_STEPS
        while len(self.held) < limit:
            tried = self._refits(found)
            holding = [one for one in tried if isinstance(one, Refit) and one.is_significant]
            best = max(holding, key=lambda one: one.worth, default=None)
            self.tried += [one for one in tried if one is not best]
            if best is None:
                return
            self._take(best)
            left = [one for one in left if not _is_settled(one, best, tried)]
            before, found = found, self._screen(left)
            self.held[-1] = replace(best, rivals=tuple(_rivals(best, tried, before, found)))
        self.left_over = [one.explanation for one in found.tests if one.adjusted(one.p) <= ALPHA]

    def _take(self, best: Refit) -> None:
        """If one group departs from an effect that all had, each is sized on its own instead."""
        kept = [one for one in self.held if not _generalises(one.explanation, best.explanation)]
        is_split, self.held, self.fitted = len(kept) < len(self.held), [*kept, best], best.fitted
        if is_split:
            self.fitted = self._refitted(self.held)

    def _refitted(self, leads: Iterable[Refit]) -> Fit:
        model = revised(self.base, self.grouped, (one.test for one in leads))
        return self.fitted.refit(self.grouped.problem.under(model))

    def _screen(self, candidates: Sequence[Explanation]) -> Screen:
        announce("Screening")
        self.screens.append(screen(self.fitted, self.grouped, candidates, self.shares))
        return self.screens[-1]

    def _refits(self, found: Screen) -> list[Refit | FailedRefit]:
        """Down the screen until one holds, and then those that may explain the same misfit."""
        tried: list[Refit | FailedRefit] = []
        kinds, best = Counter[object](), None
        for test in found.tests:
            kind = test.explanation.row, test.trial_size and test.explanation.parameter
            if kinds[kind] < _MOST_OF_A_KIND and _is_worth_fitting(found, test, best):
                kinds[kind] += 1
                announce("Refitting the best explanations")
                tried.append(one := confirm(self.fitted, self.grouped, test))
                if isinstance(one, Refit) and one.is_significant:
                    best = max(best or one, one, key=lambda own: own.worth)
        return tried

    def prune(self) -> None:
        """Test each explanation against the fit with all the others, and drop those that are idle.

        That fit starts from the full one, so leaving a local optimum is not counted as a merit.
        """
        while self.held:
            announce("Confirming the leads")
            self.held = [self._given_the_others(one) for one in self.held]
            weakest = max(self.held, key=lambda one: one.p / one.test.share)
            if weakest.is_significant:
                return
            self.held.remove(weakest)
            self.tried.append(weakest)
            self.fitted = weakest.before

    def _given_the_others(self, one: Refit) -> Refit:
        try:
            before = self._refitted(other for other in self.held if other is not one)
            if one.before.model.spec == before.model.spec:
                before = min(before, one.before, key=lambda fit: fit.objective_value)
            return replace(
                appraised(one.test, before, self.fitted, self.grouped), rivals=one.rivals
            )
        except FAILURES:
            return one


def _is_worth_fitting(found: Screen, test: ScoreTest, best: Refit | None) -> bool:
    hoped = _UNDERRATED * test.delta_ofv
    if best is None:
        return test.adjusted(test.reference.p(hoped)) <= ALPHA
    to_beat = best.test.worth(min(best.delta_ofv, _UNDERRATED * best.test.delta_ofv))
    return _overlap(found, test, best.test) and test.worth(hoped) > to_beat - _CLOSE


def _overlap(found: Screen, a: ScoreTest, b: ScoreTest) -> bool:
    """Return whether the stronger would take away half or more of the weaker's score statistic."""
    rho = min(abs(found.correlation(a.explanation, b.explanation)), 0.999)
    low, high = sorted([abs(a.z), abs(b.z)])
    return max(low - rho * high, 0) ** 2 / (1 - rho**2) < low**2 / 2


def _generalises(one: Explanation, other: Explanation) -> bool:
    """Return whether it is, in all groups, the effect of a column that the other is in one."""
    column = other.pattern[1] if other.within or other.power_of else None
    is_alike = (one.name, one.pattern[1]) == (other.name, column)
    return is_alike and column not in (None, "STUDY") and one.group == ALL != other.group


def _is_settled(one: Explanation, best: Refit, tried: list[Refit | FailedRefit]) -> bool:
    """A step is added once. A study that does not stand out from the others is not tried again."""
    taken = best.explanation
    return (
        one == taken
        or (taken.is_shared_structure and one == replace(taken, group=one.group))
        or _generalises(one, taken)
        or any(
            isinstance(other, Refit) and other.explained_by_studies
            for other in tried
            if one.kind == StudyEffect.kind and other.test.explanation == one
        )
    )


def _rivals(
    best: Refit, tried: list[Refit | FailedRefit], before: Screen, after: Screen
) -> Iterator[Rival]:
    """Those that come close to the best, and that it leaves little to explain."""
    yield from (Rival(one, 1.0, best.delta_ofv, same=True) for one in best.test.same)
    for other in tried:
        if isinstance(other, Refit) and other is not best and other.worth > best.worth - _CLOSE:
            left = after.find(other.explanation)
            is_gone = (
                left.delta_ofv < other.delta_ofv / 2
                if left
                else _overlap(before, best.test, other.test)
            )
            if is_gone:
                odds = float(np.exp(min(other.worth - best.worth, 50) / 2))
                named = (other.explanation, *other.test.same)
                yield from (Rival(one, odds, other.delta_ofv) for one in named)
