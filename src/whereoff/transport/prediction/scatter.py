"""How a new species lies about those that were studied.

A drug has a level of its own, and each species departs from that level. The departures are normal,
times one size for the whole drug that is not known. So they are multivariate t: where a drug's
species disagree, the new one is taken to scatter more, and however well they agree, it scatters.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special

from whereoff.results.prediction import LEVELS, Predicted
from whereoff.results.reasons import Reason
from whereoff.runtime.arrays import Floats
from whereoff.transport.reference import CORRELATION

_FLAT = 1e4
"""The variance of a drug's level, which is as good as unknown."""
_FARTHEST = np.log(1e4)
"""No species lies further from a prediction, and the solver need not follow a tail beyond it."""


@dataclass(frozen=True)
class Extrapolation:
    """A multivariate t distribution of the new species' values."""

    mean: Floats
    covariance: Floats
    """Its scale, without the errors of the studied species' values."""
    df: float
    weights: Floats
    """How each mean follows those values, flattened."""

    def draws(self, uniforms: Floats) -> Floats:
        """Return departures from the mean, from one uniform for each value and one for the size."""
        normal = special.ndtri(uniforms[:, 1:]) @ np.linalg.cholesky(self.covariance).T
        size = np.sqrt(self.df / special.chdtri(self.df, uniforms[:, :1]))
        return (normal * size).clip(-_FARTHEST, _FARTHEST)

    def quantiles(self, chances: Floats, error: Floats) -> Floats:
        """Return them by value, where the studied species' values have the covariance `error`."""
        variance = np.diag(self.covariance + self.weights @ error @ self.weights.T)
        return self.mean[:, None] + np.sqrt(variance)[:, None] * special.stdtrit(self.df, chances)


@dataclass(frozen=True)
class Scatter:
    """Arrays are quantities by species, with the new species last."""

    offset: Floats
    sd: Floats
    df: float
    correlation: float = 0.0
    """Between the quantities, within a species."""
    binding: Floats = field(default_factory=lambda: np.zeros(2))
    """The power of the unbound fraction that each quantity goes with."""
    usual_binding: float = 0.0
    """The log of the new species' unbound fraction over the others', which `offset` has already."""

    @classmethod
    def weak(cls, prior: tuple[float, float], studied: int, quantities: int = 1) -> "Scatter":
        shape = quantities, studied + 1
        return cls(np.zeros(shape), np.full(shape, prior[0]), prior[1], CORRELATION)

    @property
    def covariance(self) -> Floats:
        quantities, species = self.sd.shape
        together = np.where(np.eye(quantities), 1, self.correlation)
        return np.kron(together, np.eye(species)) * np.outer(self.sd, self.sd)

    def of_binding(self, log_unbound: Floats) -> Floats:
        """Return what unbound fractions add to the offsets. Leading axes are those of drugs."""
        known = np.isfinite(log_unbound)
        studied = known[..., :-1].sum(axis=-1, keepdims=True)
        mean = np.nansum(log_unbound[..., :-1], axis=-1, keepdims=True) / np.maximum(studied, 1)
        apart = log_unbound - mean
        apart[..., -1] -= self.usual_binding
        apart = np.where(known & known[..., -1:] & (studied > 0), apart, 0)
        return self.binding[:, None] * apart[..., None, :]

    def extrapolate(
        self, values: Floats, error: Floats, further: Floats | float = 0.0
    ) -> Extrapolation:
        """Return the new species' distribution. `values` lacks its column, and may have NaN.

        `error` is their covariance, and `further` is added to that of the departures.
        """
        quantities, n = self.sd.shape
        is_new = np.tile(np.arange(n) == n - 1, quantities)
        seen = np.flatnonzero(~is_new)[known := np.isfinite(values).ravel()]
        scatter = self.covariance + further
        whole = scatter + _FLAT * np.kron(np.eye(quantities), np.ones((n, n)))
        among = whole[np.ix_(seen, seen)] + error[np.ix_(known, known)]
        left = values.ravel()[known] - self.offset.ravel()[seen]
        levels = np.nan_to_num(pd.DataFrame(values).mean(axis=1).to_numpy())
        left -= np.repeat(levels, n)[seen]
        weights, miss = np.zeros((quantities, values.size)), np.eye(len(whole))[is_new]
        weights[:, known] = np.linalg.solve(among, whole[np.ix_(seen, is_new)]).T
        miss[:, seen] = -weights[:, known]
        contrasts = known.sum() - np.isfinite(values).any(axis=1).sum()
        size = (self.df + left @ np.linalg.solve(among, left)) / (self.df + contrasts)
        mean = levels + self.offset[:, -1] + weights[:, known] @ left
        mean[~np.isfinite(values).any(axis=1)] = np.nan
        return Extrapolation(mean, size * miss @ scatter @ miss.T, self.df + contrasts, weights)


WEAK_PRIOR = 0.8, 5.0
"""The SD of a log value and its degrees of freedom, where there is no reference.

Three species that agree then leave a 40-fold interval, and two that are 2.5-fold apart a 100-fold
one. That is what drugs show of clearance.
"""
OTHER_PRIOR = 0.5, 4.0
"""The same of a model's other parameters. Three species that agree leave a 10-fold interval."""
CHANCES = np.array([0.5, *(0.5 + side * level / 200 for level in LEVELS for side in (-1, 1))])
"""Of a median, and of the ends of each interval."""


def predicted(name: str, quantiles: Floats, basis: Reason, unit: str | None = None) -> Predicted:
    """Return a value with its intervals, from its quantiles at CHANCES."""
    value, *ends = quantiles.tolist()
    intervals = {str(level): (ends[2 * i], ends[2 * i + 1]) for i, level in enumerate(LEVELS)}
    known = {level: own for level, own in intervals.items() if not np.isnan(own).all()}
    return Predicted(name, value, known.get("95"), basis, known, unit)
