"""What the free fit says of the groups' coefficients, in a form that any prior can be put to."""

from dataclasses import dataclass

import numpy as np

from whereoff.estimation import LinearisedFit
from whereoff.runtime.arrays import Floats
from whereoff.transport.deviations import Deviations, coefficient_places, freed_parameters
from whereoff.transport.explanations import Expectation
from whereoff.transport.free_fit import Freedom

_FLAT_SD = 10.0


@dataclass(frozen=True)
class Likelihood:
    """exp(constant + score·u - u·information·u / 2), of coefficients u.

    The information is singular along whatever the data cannot tell, such as a shift of all groups.
    """

    information: Floats
    score: Floats
    constant: float = 0.0

    @classmethod
    def of(cls, linear: LinearisedFit, freedom: Freedom, deviations: Deviations) -> "Likelihood":
        """Return it parameter by parameter, with the penalty taken out and all else fitted."""
        grouped, fitted = freedom.grouped, linear.fitted
        names, own = freed_parameters(fitted, grouped), coefficient_places(linear, grouped)
        n, rest = len(grouped.groups), np.setdiff1d(np.arange(len(linear.free)), own)
        whole, prior = linear.information, linear.prior_precision
        vague = 1 / (_FLAT_SD * fitted.gradient.unit[linear.free[rest]]) ** 4
        others = whole[np.ix_(rest, rest)] + np.diag(prior[rest] + vague)
        cross = whole[np.ix_(rest, own)]
        information = whole[np.ix_(own, own)] - cross.T @ np.linalg.solve(others, cross)
        unit = np.repeat([freedom.units.get(name, 1.0) for name in names], n)
        inflation = [deviations.inflation[deviations.parameters.index(name)] for name in names]
        root, x = unit / np.sqrt(np.repeat(inflation, n)), fitted.x[linear.free[own]] / unit
        information *= np.outer(root, root)
        # At the optimum, the data pull on each coefficient as hard as the penalty does.
        found = cls(information, information @ x + prior[own] * root**2 * x)
        flat = np.zeros(information.shape)
        for name, direction in freedom.absorbed:
            at = slice(names.index(name) * n, (names.index(name) + 1) * n)
            flat[at, at] += _FLAT_SD**2 * Expectation.along(direction).shape
        return found.beside(0 * x, flat)

    def beside(self, mean: Floats, covariance: Floats) -> "Likelihood":
        """Return the likelihood of what is added to coefficients that are normal with these."""
        spread = np.eye(len(mean)) + self.information @ covariance
        information = np.linalg.solve(spread, self.information)
        return Likelihood(
            (information + information.T) / 2,
            np.linalg.solve(spread, self.score - self.information @ mean),
            float(self.log_marginal(mean, covariance)),
        )

    def log_marginal(self, mean: Floats, covariance: Floats) -> Floats:
        """Return its log mean over a normal prior. Leading axes are those of several priors."""
        spread = np.eye(len(self.score)) + self.information @ covariance
        left = self.score - mean @ self.information
        gain = left[..., None, :] @ covariance @ np.linalg.solve(spread, left[..., None])
        at_mean = ((self.score + left) * mean).sum(axis=-1)
        return self.constant + (at_mean + gain[..., 0, 0] - np.linalg.slogdet(spread)[1]) / 2

    def of_part(self, at: slice) -> "Likelihood":
        """Return that of some coefficients, where the others are 0."""
        return Likelihood(self.information[at, at], self.score[at], self.constant)
