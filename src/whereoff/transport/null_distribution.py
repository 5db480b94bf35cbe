"""What a drop in OFV is worth, with few subjects or understated noise."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from whereoff.estimation import EfficientScores, Fit, LinearisedFit
from whereoff.runtime.arrays import Bools, Floats
from whereoff.transport.grouped_design import GroupedDesign

_SURE_OF_SCATTER = 0.95
_SURE_OF_STUDIES = 0.5
_LEAST_DF = 1.0


@dataclass(frozen=True)
class NullDistribution:
    """In a plain regression, ΔOFV is n ln(1 + t² / df). Other models are read likewise."""

    units: float = LinearisedFit.MOST_UNITS
    spent: float = 0.0
    dispersion: float = 1.0
    """How many times as uncertain as the model says the coefficient is."""
    coefficients: int = 1
    """How many are tested together. With several, t² is their number times F."""

    @property
    def df(self) -> float:
        return max(self.units - self.spent - 1, _LEAST_DF)

    def t(self, delta_ofv: float) -> float:
        ratio = np.expm1(np.clip(delta_ofv / self.units, 0, 600))
        return float(np.sqrt(self.df * ratio / self.dispersion))

    def p(self, delta_ofv: float) -> float:
        ratio = self.t(delta_ofv) ** 2 / self.coefficients
        return max(float(special.fdtrc(self.coefficients, self.df, ratio)), 1e-300)

    def delta_ofv(self, p: float) -> float:
        """The one that has this p-value, with one coefficient."""
        return float(
            self.units * np.log1p(self.dispersion * special.stdtrit(self.df, p / 2) ** 2 / self.df)
        )

    def expected_delta_ofv(self, score: float) -> float:
        """From a score statistic, which the variances that absorbed the fault keep below n."""
        share = score / self.units
        return float(self.units * (-np.log1p(-min(share, 0.8)) + max(share - 0.8, 0)))


@dataclass(frozen=True)
class AgainstStudies:
    """A coefficient against the variation of its parameter between the studies of a group."""

    df: int
    ratio: float
    """Of its variance with the study as the unit, to that with the subject."""
    dispersion: float
    within: bool
    """It is seen within studies, whatever lies between them."""
    of_subjects: float
    """The dispersion that is left if studies are not counted."""


def small_sample(linear: LinearisedFit, found: EfficientScores) -> tuple[Floats, Floats, Floats]:
    """Return each direction's units, how many of them the fit spent, and its dispersion."""
    return *linear.units(found), _excess(*linear.scatter(found), _SURE_OF_SCATTER)


def null_distribution(
    linear: LinearisedFit, grouped: GroupedDesign | None, k: int
) -> tuple[NullDistribution, AgainstStudies | None]:
    """For a coefficient that has been fitted. Without a `grouped`, studies are not looked at."""
    own = linear.efficient(linear.column(k), without=k)
    (units,), (spent,), (dispersion,) = small_sample(linear, own)
    dispersion *= _within_routes(linear, grouped, k, own) if grouped else 1
    studies = _studies(linear, grouped, k, own, dispersion) if grouped else None
    # What the fit spent includes this coefficient, which `df` takes off itself.
    return NullDistribution(
        units, max(spent - 1, 0), max(dispersion, studies.dispersion if studies else 1)
    ), studies


def _studies(
    linear: LinearisedFit, grouped: GroupedDesign, k: int, own: EfficientScores, of_subjects: float
) -> AgainstStudies | None:
    if "STUDY" not in grouped.factors:
        return None
    direction = linear.by_slot[:, [linear.problem.bound.population.effects[k].slot]]
    names = grouped.levels("STUDY", np.ones(len(direction), bool))
    cells = np.where(grouped.factors["STUDY"][:, None] == np.array(names, object), direction, 0)
    groups = np.where(grouped.group[:, None] == np.array(grouped.groups, object), direction, 0)
    score, covariance = _beyond(linear, cells, groups, None)
    values, vectors = np.linalg.eigh(covariance)
    sizeable = values > max(1e-3 * values.max(initial=0), 0.1)
    if not (df := int(sizeable.sum())):
        return None
    q = float(((score @ vectors)[sizeable] ** 2 / values[sizeable]).sum())
    # What one unit of variance between studies adds to q / df, and to the coefficient's variance.
    reach = ((own.weighted.T @ cells) ** 2).sum() / own.information[0] / values[sizeable].mean()
    dispersion = 1 + reach * (float(_excess(np.array(q / df), np.array(df), _SURE_OF_STUDIES)) - 1)
    within = dispersion_within(linear, k, own, cells)
    dispersion = min(dispersion, within)
    return AgainstStudies(
        df,
        float(1 + reach * max(q / df - 1, 0)),
        float(dispersion),
        bool(np.isfinite(within)),
        of_subjects,
    )


def dispersion_within(linear: LinearisedFit, k: int, own: EfficientScores, cells: Floats) -> float:
    """Return what brings a coefficient's t down to that which comparisons within cells give it.

    That is infinite if they say little of it, or give it the other sign.
    """
    (inner,), ((information,),) = _beyond(linear, linear.column(k), cells, k)
    whole, value = own.information[0], linear.fitted.x[k] - neutral(linear.fitted, k)
    if information < 0.1 * whole or (value + inner / information) * value <= 0:
        return np.inf
    return max(float(value**2 * whole / ((value + inner / information) ** 2 * information)), 1)


def _within_routes(
    linear: LinearisedFit, grouped: GroupedDesign, k: int, own: EfficientScores
) -> float:
    """Intravenous doses are the low ones, so a power of the dose would stand in for the route."""
    effect, entry = linear.problem.bound.population.effects[k], linear.fitted.space.entries[k]
    effects = linear.fitted.model.spec.effects
    if (
        entry.kind != "effect"
        or effects[int(entry.key[1])].power_of != "DOSE"
        or "ROUTE" not in grouped.factors
    ):
        return 1.0
    codes = pd.MultiIndex.from_arrays([grouped.group, grouped.factors["ROUTE"]]).factorize()[0]
    cells = (codes[:, None] == np.unique(codes)) * linear.by_slot[:, [effect.slot]]
    return dispersion_within(linear, k, own, cells)


def _beyond(
    linear: LinearisedFit, columns: Floats, given: Floats, without: int | None
) -> tuple[Floats, Floats]:
    """The columns' scores and covariance, if the `given` ones were fitted as well."""
    found, n = linear.efficient(np.hstack([columns, given]), without), columns.shape[1]
    matrix = found.columns.T @ found.weighted
    ridge = 1e-6 * found.unadjusted[n:] + 1e-12
    imitation = np.linalg.solve(matrix[n:, n:] + np.diag(ridge), matrix[n:, :n])
    return found.score[:n] - found.score[n:] @ imitation, matrix[:n, :n] - matrix[
        :n, n:
    ] @ imitation


def spread_score(
    linear: LinearisedFit, endpoint: Bools, inside: Bools
) -> tuple[float, float] | None:
    """Levene's test of some rows' errors: its t, and the log of the ratio of their SDs.

    It holds under heavy tails, where a likelihood ratio of variances does not. Rows are compared at
    like predictions, so that a wrong error model is not blamed on the group with the lowest ones.
    """
    problem = linear.problem
    sd, left = problem.error_sd(linear.noise.errors, linear.f), 1 - linear.leverage
    rows = endpoint & (problem.data.side == 0) & problem.bound.is_continuous & (left > 0.02)
    size = np.abs(problem.data.y - problem.scaled(linear.f))[rows] / sd[rows]
    root, rank = np.sqrt(left[rows]), linear.f[rows].argsort().argsort() / max(rows.sum(), 1)
    own = [one.weight[rows] for one in problem.bound.population.errors if not one.fixed]
    bends = [np.maximum(rank - knot, 0) for knot in (0, 0.1, 0.3, 0.7)]
    others = np.column_stack([np.ones(len(root)), *own, *bends]) * root[:, None]
    both = np.column_stack([inside[rows] * root, size])
    if (df := left[rows].sum() - others.shape[1] - 1) < 3:
        return None
    x, y = (both - others @ np.linalg.lstsq(others, both)[0]).T
    if x @ x < 1:
        return None
    slope = x @ y / (x @ x)
    t = slope * np.sqrt(x @ x * df / max(((y - slope * x) ** 2 * root**2).sum(), 1e-300))
    return float(t), float(np.log(np.clip(1 + slope / (size.sum() / root.sum()), 0.2, 5)))


def _excess(ratio: Floats, df: Floats, confidence: float) -> Floats:
    """A ratio of variances as far as it is beyond chance: its lower bound, or else 1."""
    return np.maximum(ratio * df / special.chdtri(df, 1 - confidence), 1)


def neutral(fitted: Fit, k: int) -> float:
    """Return the value of x[k] at which the model is as it was without that coefficient."""
    entry = fitted.space.entries[k]
    return 0.0 if entry.kind == "effect" else entry.start
