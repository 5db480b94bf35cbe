"""What was measured in a dataset's subjects, and replicates of it at the same times."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from whereoff.comparison.target import Window
from whereoff.engine.simulation import with_errors
from whereoff.estimation.ensemble import Predictor
from whereoff.estimation.study import Study
from whereoff.runtime.arrays import Bools, Floats, Ints, rows_of
from whereoff.trial.exposure import first_doses

_SLACK = 0.02
"""How far, as a share of a window's edge, an actual time may stray from it."""


def replicated(study: Study, predictor: Predictor, eta: Floats, rng: np.random.Generator) -> Floats:
    """The data, and then their joint replicates, by predicted values. All are censored alike."""
    noise, rows = study.bound.noise(predictor.truth), study.bound.design.row
    mean = noise.centred(predictor(eta, predictor.ensemble.draws)[..., None])[..., 0]
    drawn = with_errors(study.bound, mean, noise.errors, rng.standard_normal(mean.shape), rng)
    return censored(study, rows, np.vstack([study.observations.value[rows], drawn]), rng)


def censored(study: Study, rows: Ints, values: Floats, rng: np.random.Generator) -> Floats:
    """What lies beyond a limit is drawn anew near it. Ties at the limit would have no rank."""
    lower, upper = (limit[rows] for limit in study.limits())
    if np.isnan([lower, upper]).all():
        return values
    step = rng.random(values.shape) / 2
    values = np.where(values <= lower, lower - step * np.abs(lower), values)
    return np.where(values >= upper, upper + step * np.abs(upper), values)


def notes(study: Study) -> list[str]:
    return [
        "A value beyond a limit of quantification, observed or simulated, is drawn at random "
        "within half of that limit from it."
    ] * bool(study.data.side.any())


@dataclass(frozen=True)
class Summariser:
    """A metric of each subject's own samples. Areas are linear trapezoids."""

    metric: str
    samples: Sequence[Ints]
    """For each subject that has enough, its predicted values within the window."""
    time: Floats

    def __call__(self, values: Floats) -> Floats:
        """From replicates by predicted values, to subjects by replicates."""
        return np.array([self._of(values[:, own], self.time[own]) for own in self.samples])

    def _of(self, values: Floats, time: Floats) -> Floats:
        if self.metric in ("AUC", "average"):
            return np.asarray(np.trapezoid(values, time)) / (
                np.ptp(time) if self.metric == "average" else 1
            )
        return values.max(axis=1) if self.metric == "Cmax" else values[:, -1]


def summariser(study: Study, wanted: Bools, metric: str, window: Window | None) -> Summariser:
    design, (start, end) = study.bound.design, window or (0.0, np.inf)
    time = design.time - first_doses(design.rows)[design.rows.subject[design.row]]
    inside = np.flatnonzero(wanted & (time >= start * (1 - _SLACK)) & (time <= end * (1 + _SLACK)))
    samples = [inside[own] for own in rows_of(design.subject[inside])] if len(inside) else []
    enough = [own for own in samples if np.ptp(time[own]) > 0 or metric not in ("AUC", "average")]
    return Summariser(metric, enough, time)


def changes_with_time(study: Study, wanted: Bools, values: Floats) -> bool:
    """Whether observed over predicted does so within subjects. `values` are `replicated`."""
    design, own = study.bound.design, values[:, wanted]
    place = pd.Series(design.time[wanted]).groupby(design.subject[wanted]).rank(pct=True)
    x = (place - place.groupby(design.subject[wanted]).transform("mean")).to_numpy()
    logs = np.log(np.maximum(own, np.abs(own).mean(axis=0) / 100 + 1e-300))
    slopes = logs @ x / max(x @ x, 1e-300)
    return bool(abs(slopes[0] - slopes[1:].mean()) > max(3.3 * slopes[1:].std(), np.log(1.1)))
