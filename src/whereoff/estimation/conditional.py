"""What each subject's own data say about its random effects: a distribution, and not a point."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from whereoff.estimation.ensemble import Ensemble
from whereoff.estimation.gradient import Differentiator
from whereoff.estimation.objective import objective_of
from whereoff.estimation.quadrature import nodes
from whereoff.estimation.refit import carried
from whereoff.estimation.study import Study
from whereoff.runtime.arrays import Floats, Ints


@dataclass(frozen=True)
class Conditional:
    """Normal, about the mean by quadrature. By subject; one without data has the population's."""

    mean: Floats
    root: Floats
    drift: Floats
    """How the mean moves with each of the ensemble's uncertain values."""
    informed: np.ndarray

    def at(self, z: Floats, draws: Floats | None = None) -> Floats:
        """`z` is standard normal: replicates by subjects by random effects."""
        eta = self.mean + np.einsum("nij,knj->kni", self.root, z)
        return eta if draws is None else eta + np.einsum("nip,kp->kni", self.drift, draws)


def conditional(
    ensemble: Ensemble, study: Study | None, subjects: Ints, factor: Floats
) -> Conditional:
    """For the table's `subjects`, of whom `study` has those with samples."""
    n, q, p = len(subjects), len(factor), len(ensemble.names)
    found = Conditional(
        np.zeros((n, q)), np.tile(factor, (n, 1, 1)), np.zeros((n, q, p)), np.zeros(n, bool)
    )
    if study is None or not q:
        return found
    # Every uncertain value is freed, so that the modes' drift with it is worked out.
    model = ensemble.model.with_parameters(
        {n: {"fixed": False} for n, one in ensemble.model.spec.parameters.items() if one.prior}
    )
    objective = objective_of(study.under(model))
    point = objective.at(carried(objective.space, ensemble.values, fixed_too=True))
    u, log_weights = nodes(objective, point)
    mean = np.einsum("kn,kni->ni", special.softmax(log_weights, axis=0), u)
    root = point.factor @ np.linalg.cholesky(np.linalg.inv(point.modes.information(point.factor)))
    places = [objective.space.fitted.get(name) for name in ensemble.names]
    drift = Differentiator(objective)(point).drift if p else np.zeros((len(mean), q, 1))
    place = {code: i for i, code in enumerate(study.bound.design.subject_codes.tolist())}
    ours = [i for i, code in enumerate(subjects.tolist()) if code in place]
    theirs = [place[code] for code in subjects[ours].tolist()]
    found.mean[ours], found.root[ours], found.informed[ours] = (
        mean[theirs] @ point.factor.T,
        root[theirs],
        True,
    )
    for at, k in enumerate(places):
        found.drift[ours, :, at] = 0 if k is None else drift[theirs, :, k]
    return found
