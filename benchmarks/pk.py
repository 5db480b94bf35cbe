"""Simulated cross-species studies of a one-compartment oral model, and a plain fit of it.

Nothing here uses whereoff, so the planted truth is independent of what is being measured.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

WEIGHTS = {"mouse": 0.025, "rat": 0.25, "monkey": 5.0, "dog": 10.0, "human": 70.0}
EXPONENTS = np.array([0.75, 1.0, -0.25])
TIMES = np.array([0.25, 0.5, 1, 2, 4, 8, 12, 24])
PARAMETERS = ("CL", "V", "KA")


@dataclass(frozen=True)
class Model:
    """CL, V and KA at 1 kg, their between-subject SDs, and the SD of the log error."""

    typical: tuple = (0.5, 2.0, 2.0)
    subject_sd: tuple = (0.3, 0.2, 0.3)
    sigma: float = 0.2


@dataclass(frozen=True)
class Design:
    species: np.ndarray
    """One entry per subject."""
    times: np.ndarray
    """One row per subject."""

    @property
    def weight(self):
        return np.array([WEIGHTS[name] for name in self.species])

    def frame(self):
        n, m = self.times.shape
        return pd.DataFrame(
            {
                "ID": np.repeat(np.arange(1, n + 1), m),
                "SPECIES": np.repeat(self.species, m),
                "TIME": self.times.ravel(),
            }
        )


def serial(subjects):
    """Eight samples from each subject. `subjects` is a count per species, or one for all."""
    species = np.repeat(list(WEIGHTS), subjects)
    return Design(species, np.tile(TIMES, (len(species), 1)))


def one_sample(subjects):
    """One sample from each subject, at times that spread over the curve."""
    times = TIMES[np.linspace(0, len(TIMES) - 1, min(subjects, len(TIMES))).round().astype(int)]
    column = np.tile(np.resize(times, subjects), len(WEIGHTS))
    return Design(np.repeat(list(WEIGHTS), subjects), column[:, None])


def log_concentration(design, phi):
    """After 10 mg/kg. `phi` holds ln CL, ln V and ln KA at 1 kg: (..., subjects, 3)."""
    weight = design.weight[:, None]
    cl, v, ka = np.moveaxis(np.exp(phi) * weight**EXPONENTS, -1, 0)[..., None]
    k, t = cl / v, design.times
    gap = np.abs(ka - k) + 1e-12
    return np.log(10 * weight * ka / v * -np.expm1(-gap * t) / gap) - np.minimum(k, ka) * t


def simulate(design, model, rng, replicates, shift=0.0):
    """Log concentrations, (replicates, subjects, samples). `shift` is added to each phi."""
    eta = rng.standard_normal((replicates, len(design.species), 3)) * model.subject_sd
    logs = log_concentration(design, np.log(model.typical) + shift + eta)
    return logs + model.sigma * rng.standard_normal(logs.shape)


def fault(design, species, parameter, fold):
    rows = (design.species == species)[:, None]
    return rows * np.log(fold) * (np.array(PARAMETERS) == parameter)


def _linearised(design, phi):
    steps = 1e-5 * np.eye(3)[:, None, :]
    f = log_concentration(design, phi)
    return f, np.moveaxis((log_concentration(design, phi + steps) - f) / 1e-5, 0, -1)


def fit(design, logs, start, rng, rounds=60, sampled=20):
    """Maximum likelihood by EM: linearised at each subject's mode, then by importance sampling."""
    mean, variance = np.log(start.typical), np.square(start.subject_sd)
    phi, sigma2 = np.tile(mean, (len(logs), 1)), start.sigma**2
    for step in range(rounds):
        f, g = _linearised(design, phi)
        information = g.transpose(0, 2, 1) @ g / sigma2
        covariance = np.linalg.inv(information + np.diag(1 / variance))
        pull = np.einsum("smp,sm->sp", g, logs - f) / sigma2 - (phi - mean) / variance
        phi = phi + np.clip(np.einsum("spq,sq->sp", covariance, pull), -0.3, 0.3)
        if step >= rounds - sampled:
            z = rng.standard_normal((30, *phi.shape))
            z = np.concatenate([z, -z])
            draws = phi + 1.2 * np.einsum("spq,ksq->ksp", np.linalg.cholesky(covariance), z)
            squares = ((logs - log_concentration(design, draws)) ** 2).sum(axis=-1)
            misfit = squares / sigma2 + ((draws - mean) ** 2 / variance - z**2).sum(axis=-1)
            weight = special.softmax(-misfit / 2, axis=0)
            mean = np.einsum("ks,ksp->p", weight, draws) / len(phi)
            variance = np.einsum("ks,ksp->p", weight, (draws - mean) ** 2) / len(phi)
            sigma2 = (weight * squares).sum() / logs.size
        elif step >= 8:
            mean = phi.mean(axis=0)
            variance = ((phi - mean) ** 2 + np.einsum("spp->sp", covariance)).mean(axis=0)
            left = np.einsum("spq,sqp->", covariance, information) * sigma2
            sigma2 = (((logs - log_concentration(design, phi)) ** 2).sum() + left) / logs.size
    return Model(np.exp(mean), np.sqrt(variance), np.sqrt(sigma2))


def prediction(design, model):
    phi = np.tile(np.log(model.typical), (len(design.species), 1))
    return np.exp(log_concentration(design, phi)).ravel()


def long_table(values):
    """Replicates, one per leading index, in the layout that whereoff reads."""
    values = values.reshape(len(values), -1)
    k, n = values.shape
    return pd.DataFrame(
        {
            "REP": np.repeat(np.arange(1, k + 1), n),
            "ROW": np.tile(np.arange(1, n + 1), k),
            "DV": values.ravel(),
        }
    )
