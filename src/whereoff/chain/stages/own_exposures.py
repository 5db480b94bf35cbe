"""A cohort's exposures by its own samples, where the PK stage that reads them may be wrong."""

from dataclasses import dataclass

import numpy as np

from whereoff.chain.runs import ExposureError, middle_95, two_sided
from whereoff.chain.stages import samples
from whereoff.chain.stages.cohort import Exposures
from whereoff.estimation.ensemble import Predictor
from whereoff.patterns.findings import Caution
from whereoff.runtime.arrays import Floats, Ints
from whereoff.runtime.words import span

_Z = 2.58


@dataclass(frozen=True)
class Own:
    """By subject of the cohort."""

    draws: Floats
    """Joint replicates by subjects."""
    estimate: Floats
    shrinkage: float
    gap: Floats | None
    """If the samples show another exposure than was expected: by replicate, the log of the fold."""


def own_exposures(
    exposures: Exposures, subjects: Ints, level: Floats | None, rng: np.random.Generator
) -> Own:
    """`level`, by replicates and `subjects`, is the log error of the stage as seen upstream.

    It is None if the stage was fitted to these very samples.
    """
    given, prior = exposures.moments(exposures.own), exposures.moments(exposures.population)
    draws, logs = exposures.drawn(exposures.own, rng)[:, subjects], given.mean[subjects]
    told = exposures.own.informed[subjects]
    before, after = prior.variance[subjects], given.variance[subjects]
    left = after[told].sum() / max(before[told].sum(), 1e-300)
    shrinkage, found = float(100 * (1 - np.sqrt(max(1 - left, 0)))), None
    share = np.where(before > 1e-6, 1 - after / np.maximum(before, 1e-6), 0).clip(0, 1) * told
    if level is not None:
        # What the samples leave open is filled from the corrected population.
        shift = (1 - share) * level
        if share.sum() > 1:
            moved = (logs - prior.mean[subjects]) * (share > 0)
            drift = (given.slopes - prior.slopes)[subjects].sum(axis=0) @ exposures.ensemble.draws.T
            chance = np.sqrt((share * before).sum()) * rng.standard_normal(len(draws))
            by_effects = (moved.sum() + drift + chance - level @ share) / share.sum()
            if _is_clear(by_effects):
                by_scale = _scale_error(exposures, subjects, level, rng)
                gap = _reconciled(by_effects, by_scale, _is_clear(level.mean(axis=1)), rng)
                shift = shift + (gap - share.mean(where=share > 0) * by_effects.mean())[:, None]
                found = gap if gap.any() else None
        draws, logs = draws * np.exp(shift), logs + shift.mean(axis=0)
    return Own(draws, np.exp(logs), shrinkage, found)


def _is_clear(draws: Floats) -> bool:
    return bool(abs(draws.mean()) > _Z * draws.std() + 1e-9)


def _scale_error(
    exposures: Exposures, subjects: Ints, level: Floats, rng: np.random.Generator
) -> Floats:
    """By replicate, the log of all the samples' sum over that of the corrected prediction."""
    study = exposures.cohort.study
    assert study is not None
    design, predictor = study.bound.design, Predictor(exposures.ensemble, study.bound)
    both = samples.replicated(study, predictor, predictor.random_effects(len(level), rng), rng)
    by_subject = np.zeros((len(level), exposures.cohort.rows.subject.max() + 1))
    by_subject[:, subjects] = level
    ratio = both[0].sum() / (both[1:] * np.exp(by_subject[:, design.rows.subject[design.row]])).sum(
        axis=1
    )
    return np.log(np.maximum(ratio, 1e-12))


def _reconciled(
    by_effects: Floats, by_scale: Floats, is_wrong: bool, rng: np.random.Generator
) -> Floats:
    """How far the cohort lies from the corrected population, by replicate.

    Sparse samples give one answer if the stage errs in a random effect's parameter, and another if
    in its scale. A stage that `is_wrong` may also misread them in a way that is neither.
    """
    if is_wrong and not _is_clear(by_scale):
        return np.zeros(len(by_scale))
    readings = np.array([by_effects, by_scale, *[0 * by_scale] * is_wrong])
    return np.choose(rng.integers(len(readings), size=len(by_scale)), readings)


def gap_cautions(where: str, own: Own | None) -> list[Caution]:
    if own is None or own.gap is None:
        return []
    message = (
        f"The cohort's own samples put its exposure at {span(*middle_95(np.exp(own.gap)))} times "
        "what was expected of it. The response is judged over that range. Fit the PK stage to "
        "these samples to narrow it."
    )
    return [Caution("cohort_differs", where, message)]


def exposure_error(
    shrinkage: float, estimate: Floats, naive: Floats, observed: Floats, draws: Floats
) -> ExposureError | None:
    dosed = estimate > 0
    x = np.log(estimate[dosed]) - np.log(estimate[dosed]).mean() if dosed.sum() > 2 else np.zeros(0)
    if not x @ x > 1e-12:
        return None
    slopes = x @ (np.column_stack([observed, draws]) - naive[:, None])[dosed] / (x @ x)
    return ExposureError(
        shrinkage,
        float(slopes[0]),
        float(slopes[1:].mean()),
        middle_95(slopes[1:]),
        two_sided(slopes[0], slopes[1:]),
    )
