"""Doses or an assay that are off in a whole group, by more than drugs differ between species.

Such a factor is the same model as all clearances and volumes moving together. So it is judged
against how drugs vary, and not against a model in which all else carries over.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
from scipy import special

from whereoff.model.model import Model
from whereoff.model.structures import DOSE_SCALE, with_scale
from whereoff.results.findings import ALPHA
from whereoff.results.leads import LeadMeasure
from whereoff.runtime.arrays import Floats, logs_of
from whereoff.transport.confirm import Rival
from whereoff.transport.deviations import Deviations
from whereoff.transport.explanations import ScaleError
from whereoff.transport.grouped_design import GroupedDesign
from whereoff.transport.likelihood import Likelihood
from whereoff.transport.reference import CORRELATION, LARGEST_COMMON_FOLD, SCATTER_WEIGHTS, SCATTERS
from whereoff.transport.weights import CLOSE_ODDS, Shares

_LOG_FACTORS = np.linspace(-np.log(1e7), np.log(1e7), 1601)
_DOSING_EXPONENT = 0.85
_DOSING_SDS, _DOSING_WEIGHTS = np.log([3.0, 20.0]), np.array([0.9, 0.1])
"""Total doses grow with weight to a power between 2/3 and 1. Species are mostly given doses within
a level or so of that, and now and then far from it."""
_OTHER_SD = 1.0
"""Between groups, of a parameter that is neither a clearance nor a volume."""


class DosePerKg(ScaleError):
    """Doses per kg were taken as totals, in all groups."""

    lies_between = True

    def _place(self) -> Iterator[str]:
        yield "per kg"

    def direction(self, grouped: GroupedDesign) -> Floats:
        return np.log(grouped.numbers["WT"])

    def reach(self, grouped: GroupedDesign) -> float:
        return float(np.ptp(self.direction(grouped)))

    def measure(self, model: Model, add: bool) -> LeadMeasure:
        return "exponent"

    def applied(self, model: Model, grouped: GroupedDesign, add: bool = False) -> Model:
        model, factor = with_scale(model, grouped.dosed, self.parameter)
        keys = {"power_of": "WT", "value": 1.0, "fixed": True}
        return self._with_effect(model, grouped, parameter=factor, **keys)


@dataclass(frozen=True)
class DataFactor:
    explanation: ScaleError
    log_odds: float
    """For it, against a drug whose species merely differ."""
    size: Floats
    """Its coefficient, and the ends of an interval that allows for how drugs vary."""
    shift: Floats
    """What a coefficient of 1 does to those of the free fit."""
    rivals: tuple[Rival, ...] = ()

    def allowed_for(self, likelihood: Likelihood) -> Likelihood:
        free = 0 if isinstance(self.explanation, DosePerKg) else 100
        return likelihood.beside(self.size[0] * self.shift, free * np.outer(self.shift, self.shift))


def data_factor(
    likelihood: Likelihood,
    names: list[str],
    directions: Mapping[str, Mapping[str, float]],
    grouped: GroupedDesign,
    shares: Shares,
    suspects: list[str],
) -> DataFactor | None:
    """Return the factor that is likelier than none. A tie goes to the first of the `suspects`."""
    if not directions:
        return None
    backgrounds = list(_backgrounds(likelihood, names, directions.get(DOSE_SCALE, {}), grouped))
    candidates = [ScaleError(*pair) for pair in product(directions, suspects)]
    per_kg = DosePerKg(DOSE_SCALE)
    weighed = DOSE_SCALE in directions and "WT" in grouped.numbers
    # Half of the weight goes to the one slip that all groups share.
    priors = dict.fromkeys(candidates, shares.of_row(per_kg.row) / 2 / len(candidates))
    if weighed and per_kg.reach(grouped) > np.log(LARGEST_COMMON_FOLD):
        priors[per_kg] = shares.of_row(per_kg.row) / 2
    found = []
    for one, prior in priors.items():
        powers = [directions[one.parameter].get(name, 0) for name in names]
        shift = np.kron(powers, grouped.means(one.direction(grouped)))
        found.append(_judged(one, shift, backgrounds, np.log(prior), grouped))
    best = max(found, key=lambda one: round(one.log_odds, 1))
    if best.log_odds < 0:
        return None
    rivals = []
    for other in found:
        gap, is_alike = other.log_odds - best.log_odds, np.allclose(other.shift, best.shift)
        if other is not best and (is_alike or gap > -np.log(CLOSE_ODDS)):
            rivals.append(Rival(other.explanation, float(np.exp(gap)), same=is_alike or gap > -0.1))
    return replace(best, rivals=tuple(rivals))


def _log_prior_of_doses(one: ScaleError, grouped: GroupedDesign, sizes: Floats) -> Floats:
    """Return how plausible the doses are that each size implies."""
    amounts = grouped.of_last_dose(grouped.problem.bound.design.schedule.records["amount"])
    logs = pd.Series(logs_of(amounts)).groupby(grouped.group).mean()[grouped.groups].to_numpy()
    if one.parameter != DOSE_SCALE or "WT" not in grouped.numbers or np.isnan(logs).any():
        return 0 * sizes
    logs = logs - _DOSING_EXPONENT * grouped.means(np.log(grouped.numbers["WT"]))
    true = logs + sizes[:, None] * grouped.means(one.direction(grouped))
    squares = len(logs) * true.var(axis=1, keepdims=True)
    parts = -squares / 2 / _DOSING_SDS**2 - (len(logs) - 1) * np.log(_DOSING_SDS)
    return special.logsumexp(parts, axis=1, b=_DOSING_WEIGHTS)


def _backgrounds(
    likelihood: Likelihood, names: list[str], together: Collection[str], grouped: GroupedDesign
) -> Iterator[Likelihood]:
    """Yield the likelihood of a factor in a drug whose species scatter by each usual size."""
    own = np.isin(names, list(together))
    shape = CORRELATION * np.outer(own, own) + (1 - CORRELATION) * np.diag(own)
    for size, weight in zip(SCATTERS, SCATTER_WEIGHTS, strict=True):
        covariance = size**2 * shape + _OTHER_SD**2 * np.diag(~own)
        found = likelihood.beside(
            0 * likelihood.score, np.kron(covariance, np.eye(len(grouped.groups)))
        )
        yield replace(found, constant=found.constant + np.log(weight))


def _judged(
    one: ScaleError,
    shift: Floats,
    backgrounds: list[Likelihood],
    log_prior: float,
    grouped: GroupedDesign,
) -> DataFactor:
    def log_likelihood(size: Floats) -> Floats:
        parts = [
            own.constant
            + size * (own.score @ shift)
            - size**2 * (shift @ own.information @ shift) / 2
            for own in backgrounds
        ]
        return special.logsumexp(parts, axis=0) + _log_prior_of_doses(one, grouped, size)

    none, whole = log_likelihood(np.array([0.0, 1.0]))
    if isinstance(one, DosePerKg):
        return DataFactor(one, whole - none + log_prior, np.ones(3), shift)
    logs, beyond = log_likelihood(_LOG_FACTORS), np.abs(_LOG_FACTORS) > np.log(LARGEST_COMMON_FOLD)
    size = np.interp([0.5, ALPHA / 2, 1 - ALPHA / 2], special.softmax(logs).cumsum(), _LOG_FACTORS)
    odds = special.logsumexp(logs[beyond]) - np.log(beyond.sum()) - none + log_prior
    return DataFactor(
        one, odds if abs(size[0]) > np.log(LARGEST_COMMON_FOLD) else -np.inf, size, shift
    )


@dataclass(frozen=True)
class Together:
    """A group whose clearances and volumes are all off the same way, as binding would make them."""

    group: str
    parameters: list[str]
    fold: float
    """The least of theirs, against the other groups."""


def moving_together(
    deviations: Deviations, direction: Mapping[str, float], led: Collection[str]
) -> Together | None:
    """Return the group that shows it most. The common part is at least half of each deviation."""
    found = []
    for group in deviations.groups:
        apart = {
            name: deviations.from_others(name, group)
            for name in direction
            if name in led and name in deviations.parameters
        }
        known = {name: -direction[name] * one for name, one in apart.items() if one is not None}
        sure = {
            n for n in direction if n in deviations.parameters and _is_sure(deviations, n, group)
        }
        if len(known) > 1 and sure <= {*known}:
            logs = np.array(list(known.values()))
            least = min(logs[:, 0], key=abs)
            if (logs * least > 0).all() and abs(least) > np.abs(logs[:, 0]).max() / 2:
                found.append(Together(group, list(known), float(np.exp(least))))
    return max(found, key=lambda one: round(abs(np.log(one.fold)), 6), default=None)


def _is_sure(deviations: Deviations, name: str, group: str) -> bool:
    """Return whether its interval is narrower than 2-fold, so that it would have shown a move."""
    found = deviations.from_others(name, group)
    return found is not None and bool(found[2] - found[1] < np.log(2))
