"""The score screen: many explanations tested from one fit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from whereoff.engine.layout import input_names
from whereoff.estimation import EfficientScores, Fit, LinearisedFit
from whereoff.model.model import Model
from whereoff.model.structures import (
    HILL_SLOPE,
    NotApplicableError,
)
from whereoff.results.findings import ALL
from whereoff.results.reasons import Reason, verbatim
from whereoff.runtime.arrays import Floats, row_slices
from whereoff.runtime.failures import FAILURES, failure
from whereoff.transport.explanations import (
    ErrorSize,
    Explanation,
    FixedValue,
    ScaleError,
    Structure,
)
from whereoff.transport.grouped_design import GroupedDesign
from whereoff.transport.null_distribution import NullDistribution, spread_score
from whereoff.transport.probes import (
    StepSize,
    log_ratios_to_typical,
    probe,
    scale_column,
    with_structure,
)
from whereoff.transport.rules import Differs
from whereoff.transport.weights import Shares

_EDGE_SE = np.log(2) / 4
"""A 2-fold change is on the edge of being found if it lies four standard errors from none."""
_SAME_MODEL = 0.9995
IMITATED = Reason("unknown.imitated")
NO_DATA = Reason("unknown.no_data")


@dataclass(frozen=True)
class ScoreTest:
    explanation: Explanation
    z: float
    step: float
    """The coefficient that one Newton step gives."""
    se: float
    reference: NullDistribution
    share: float = 1.0
    """Of the family's 5%."""
    twins: tuple["ScoreTest", ...] = ()
    """The same model under other names."""
    add: bool = False
    trial_size: StepSize | None = None

    @property
    def same(self) -> tuple[Explanation, ...]:
        return tuple(twin.explanation for twin in self.twins)

    @property
    def under_each_name(self) -> list["ScoreTest"]:
        return [self, *(replace(twin, share=self.share) for twin in self.twins)]

    @property
    def delta_ofv(self) -> float:
        """That a refit is expected to bring."""
        return self.reference.expected_delta_ofv(self.z**2)

    @property
    def p(self) -> float:
        return self.reference.p(self.delta_ofv)

    def adjusted(self, p: float) -> float:
        return min(p / self.share, 1.0)

    @property
    def coefficients(self) -> int:
        """How many it fits."""
        one, trial = self.explanation, self.trial_size
        return len(one.others) if isinstance(one, Differs) else len(trial.values) if trial else 1

    def worth(self, delta_ofv: float) -> float:
        """Return twice the log of its odds: the drop in OFV, and its prior weight.

        A second coefficient pays what makes the same drop as rare on two degrees of freedom.
        """
        further = (self.coefficients - 1) * np.log(max(np.pi * delta_ofv / 2, 1))
        return float(delta_ofv - further + 2 * np.log(self.share))

    def applied(self, model: Model, grouped: GroupedDesign) -> Model:
        if self.trial_size:
            return with_structure(model, grouped, self.explanation, self.trial_size, self.step)
        return self.explanation.applied(model, grouped, self.add)


@dataclass(frozen=True)
class Screen:
    fitted: Fit
    tests: list[ScoreTest]
    """The strongest first."""
    dropped: dict[Explanation, Reason]
    directions: dict[Explanation, tuple[Floats, Floats]] = field(repr=False)

    def find(self, explanation: Explanation) -> ScoreTest | None:
        return next(
            (one for one in self.tests if explanation in (one.explanation, *one.same)), None
        )

    def correlation(self, a: Explanation, b: Explanation) -> float:
        known = a in self.directions and b in self.directions
        return float(self.directions[a][0] @ self.directions[b][1]) if known else 0.0


def screen(
    fitted: Fit, grouped: GroupedDesign, listed: Sequence[Explanation], shares: Shares | None = None
) -> Screen:
    """Return the score test of each. Without `shares`, these are the whole family."""
    work = _Screening(fitted.linearised(), grouped)
    plain = [one for one in listed if not isinstance(one, ErrorSize | Structure | ScaleError)]
    for some in row_slices(len(plain), len(work.linear.f)):
        work.coefficients(plain[some])
    for one in listed:
        if isinstance(one, ErrorSize):
            work.error(one)
    for kind, tested in ((Structure, work.structure), (ScaleError, work.scale)):
        own = [one for one in listed if isinstance(one, kind)]
        for name in dict.fromkeys(one.parameter for one in own):
            versions: list[Explanation] = [one for one in own if one.parameter == name]
            try:
                tested(versions)
            except (NotApplicableError, *FAILURES) as error:
                work.dropped[versions[0]] = verbatim(failure(error))
    shares = shares or Shares.of(one.row for one in listed)
    tests = _with_shares(work.distinct(), grouped, shares)
    tests.sort(key=lambda one: -one.worth(one.delta_ofv))
    return Screen(fitted, tests, work.dropped, work.directions)


def additive_unit(linear: LinearisedFit, name: str) -> tuple[float, bool]:
    """Return a sizeable change in a parameter, and whether the value is too near 0 to multiply.

    A multiplier cannot change the sign, and means nothing of a value that may be 0.
    """
    fitted, slots = linear.fitted, input_names(linear.fitted.model)
    if f"{name}*" not in slots:
        return 1.0, False
    slopes = linear.by_slot[:, slots.index(name)]
    precision = slopes @ (linear.weights @ slopes) / len(linear.first)
    k = next(k for k, entry in enumerate(fitted.space.entries) if entry.parameter == name)
    spread = max(max(precision, 1e-200) ** -0.5, fitted.model.spec.parameters[name].subject_sd)
    return 3 * spread, bool(abs(fitted.x[k]) < 2 * spread)


class _Screening:
    def __init__(self, linear: LinearisedFit, grouped: GroupedDesign) -> None:
        self.linear, self.grouped = linear, grouped
        self.tests: list[ScoreTest] = []
        self.dropped: dict[Explanation, Reason] = {}
        self.directions: dict[Explanation, tuple[Floats, Floats]] = {}
        self.slots = {name: i for i, name in enumerate(input_names(linear.fitted.model))}

    def coefficients(self, some: list[Explanation]) -> None:
        ways = [self._way(one) for one in some]
        weights = np.column_stack([one.direction(self.grouped) for one in some])
        found = self.linear.efficient(
            self.linear.by_slot[:, [slot for slot, _, _ in ways]] * weights
        )
        units, spent = self.linear.units(found)
        reach = np.abs(weights).max(axis=0) / [unit for _, unit, _ in ways]
        for k, one in enumerate(some):
            if self._is_testable(one, found, k, reach[k]):
                self._keep(one, found, k, NullDistribution(units[k], spent[k]), add=ways[k][2])

    def _is_testable(self, one: Explanation, found: EfficientScores, k: int, reach: float) -> bool:
        least = (reach / Fit.LARGEST_SE) ** 2
        if not found.unadjusted[k] > least:
            self.dropped[one] = NO_DATA
        elif not found.of_data[k] > least:
            self.dropped[one] = IMITATED
        return one not in self.dropped

    def _way(self, one: Explanation) -> tuple[int, float, bool]:
        """The input that it moves, a sizeable change in that, and whether it adds to the value."""
        name, is_value = one.parameter, isinstance(one, FixedValue)
        unit, near_zero = additive_unit(self.linear, name)
        if is_value or (near_zero and one.power_of is None):
            return self.slots[name], unit, near_zero and not is_value
        return self.slots.get(f"{name}*", self.slots[name]), 1.0, False

    def _keep(
        self,
        one: Explanation,
        found: EfficientScores,
        k: int,
        reference: NullDistribution,
        add: bool = False,
        trial_size: StepSize | None = None,
    ) -> None:
        se = float(found.information[k] ** -0.5)
        z = float(found.score[k]) * se
        self.tests.append(ScoreTest(one, z, z * se, se, reference, add=add, trial_size=trial_size))
        size = max(float(found.columns[:, k] @ found.weighted[:, k]), 1e-300) ** 0.5
        self.directions[one] = (found.columns[:, k] / size, found.weighted[:, k] / size)

    def error(self, one: Explanation) -> None:
        bound = self.linear.problem.bound
        endpoint = bound.design.output == list(bound.model.spec.observations).index(one.parameter)
        if (found := spread_score(self.linear, endpoint, one.rows(self.grouped))) is None:
            self.dropped[one] = Reason("unknown.few_errors")
        else:
            t, step = found
            self.tests.append(
                ScoreTest(one, t, step, abs(step / t) if t else np.inf, NullDistribution())
            )

    def structure(self, versions: list[Explanation]) -> None:
        """The shared version first, and then each group's."""
        trials, changes = probe(self.linear, self.grouped, versions[0].parameter)
        columns = np.hstack([changes * one.rows(self.grouped)[:, None] for one in versions])
        found = self.linear.efficient(columns)
        units, spent = self.linear.units(found)
        z = found.score / np.sqrt(np.maximum(found.information, 1e-300))
        # Only a slope can go either way: there is no negative delay.
        z = np.abs(z) if versions[0].parameter == HILL_SLOPE else z
        z = np.where(found.information > 1e-2, z, -np.inf).reshape(len(versions), -1)
        for i, one in enumerate(versions):
            k = i * len(trials) + int(z[i].argmax())
            if np.isneginf(z[i].max()):
                self.dropped[one] = NO_DATA
                continue
            self._keep(
                one,
                found,
                k,
                NullDistribution(units[k], spent[k]),
                trial_size=trials[k % len(trials)],
            )
            if z[i].max() < 0:
                self.tests[-1] = replace(self.tests[-1], z=0.0, step=0.0)

    def scale(self, versions: list[Explanation]) -> None:
        """A factor may be far too large for one Newton step, and starts from the medians."""
        name, rows = versions[0].parameter, [one.rows(self.grouped) for one in versions]
        slope = scale_column(self.linear, self.grouped, name)
        found = self.linear.efficient(slope[:, None] * np.column_stack(rows))
        logs = log_ratios_to_typical(self.linear.fitted, self.grouped, name)
        units, spent = self.linear.units(found)
        for k, one in enumerate(versions):
            if self._is_testable(one, found, k, 1.0):
                self._keep(one, found, k, NullDistribution(units[k], spent[k]))
                beside = self.grouped.rows(one.group if one.within else ALL) & ~rows[k]
                ours, others = (logs[side & np.isfinite(logs)] for side in (rows[k], beside))
                if len(ours) and len(others):
                    gap = float(np.median(ours) - np.median(others))
                    self.tests[-1] = replace(self.tests[-1], step=gap)

    def distinct(self) -> list[ScoreTest]:
        """One test for each model, under its first name."""
        models: list[list[ScoreTest]] = []
        for test in self.tests:
            twins = next((own for own in models if self._are_same(test, own[0])), None)
            models.append([test]) if twins is None else twins.append(test)
        return [_named(*twins) for twins in models]

    def _are_same(self, a: ScoreTest, b: ScoreTest) -> bool:
        one, other = a.explanation, b.explanation
        if isinstance(one, Structure) or isinstance(other, Structure):
            return False
        if abs(abs(a.z) - abs(b.z)) > 0.1 + 0.02 * abs(a.z):
            return False
        if isinstance(one, ErrorSize) or isinstance(other, ErrorSize):
            return one.name == other.name and bool(np.isclose(a.z, -b.z))
        return abs(float(self.directions[one][0] @ self.directions[other][1])) > _SAME_MODEL


def _named(first: ScoreTest, *twins: ScoreTest) -> ScoreTest:
    """Of two levels in a group, the odd one is that which lies further from the other groups.

    The penalty of the free fit gives it the larger score.
    """
    one, both = first.explanation, [first, *twins]
    if one.within and one.group != ALL:
        levels = [t for t in both if replace(t.explanation, within=one.within) == one]
        first = max(levels, key=lambda test: test.z**2)
    return replace(first, twins=tuple(test for test in both if test is not first))


def _with_shares(tests: list[ScoreTest], grouped: GroupedDesign, shares: Shares) -> list[ScoreTest]:
    """A weighted Bonferroni family. Each row of the table is divided among its tests.

    A test gets less, the further its error is from the edge: a 2-fold fault is then found anyway,
    or missed anyway (Spjøtvoll 1972). For the precise ones that is also Occam's factor.
    """
    weights, totals = [], defaultdict[str, float](float)
    for test in tests:
        one = test.explanation
        is_fold = not (test.add or test.trial_size or isinstance(one, ErrorSize | FixedValue))
        ratio = test.se * one.reach(grouped) / _EDGE_SE if is_fold else 1.0
        weights.append(min(ratio, 1 / ratio))
        totals[one.row] += weights[-1]
    return [
        replace(test, share=shares.of_row(row := test.explanation.row) * weight / totals[row])
        for test, weight in zip(tests, weights, strict=True)
    ]
