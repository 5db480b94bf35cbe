"""The distribution of the difference between two sides, from their errors and their covariance."""

import numpy as np

from whereoff.chain.inputs import Fields
from whereoff.chain.sides import Values
from whereoff.chain.spec import Interface
from whereoff.comparison.predictive import Draws, Normal, Predictive
from whereoff.comparison.residuals import difference_se
from whereoff.runtime.arrays import Bools, Floats
from whereoff.runtime.errors import InputError


def are_paired(observed: Values, predicted: Values) -> bool:
    return bool(observed.draw_names) and observed.draw_names == predicted.draw_names


def continuous_comparison(
    spec: Interface,
    fields: Fields,
    observed: Values,
    predicted: Values,
    used: Bools,
    rng: np.random.Generator,
) -> tuple[Floats, Predictive]:
    """The observed values of the `used` rows, and their distribution if the prediction is right."""
    correlation = _correlation(spec, fields, observed, predicted)
    if spec.compare == "ratio":
        observed, predicted = observed.logs(), predicted.logs()
    y, mean = observed.value[used], predicted.value[used]
    se = difference_se(observed.se, predicted.se, correlation * observed.se * predicted.se)[used]
    ours, theirs = (
        None if side.draws is None else side.draws[used] - side.value[used, None]
        for side in (predicted, observed)
    )
    if ours is not None and theirs is not None and are_paired(observed, predicted):
        if spec.covariance is not None or spec.correlation is not None:
            raise InputError("paired draws carry their own covariance. Remove the stated one.")
        return y, Draws(mean[:, None] + ours - theirs)
    if ours is not None:
        return y, _with_noise(mean, ours, observed, se, used, rng)
    if theirs is not None:
        return y, _with_noise(mean, -theirs, predicted, se, used, rng)
    return y, Normal(
        mean, np.where(se > 0, se, np.nan), _degrees_of_freedom(observed, predicted)[used]
    )


def _degrees_of_freedom(*sides: Values) -> Floats:
    """Welch's. An SD from a few subjects is itself uncertain, and would pass for a misfit."""
    total = np.sum([side.se**2 for side in sides], axis=0)
    noise = np.sum([side.se**4 / side.df for side in sides], axis=0)
    return np.divide(total**2, noise, out=np.full(len(total), np.inf), where=noise > 0)


def _with_noise(
    mean: Floats, errors: Floats, other: Values, se: Floats, used: Bools, rng: np.random.Generator
) -> Draws:
    """The side with draws keeps its shape and its dependence between rows; the other adds noise."""
    noise = np.nan_to_num(other.se[used, None]) * rng.standard_normal(errors.shape)
    drawn = errors + noise
    drawn -= drawn.mean(axis=1, keepdims=True)
    drawn *= (se / np.maximum(drawn.std(axis=1, ddof=1), 1e-300))[:, None]
    df = np.minimum(np.broadcast_to(other.df, len(used))[used, None], 1e12)
    drawn += noise * (np.sqrt(df / rng.chisquare(df, errors.shape)) - 1)
    drawn -= drawn.mean(axis=1, keepdims=True)
    return Draws(mean[:, None] + np.nan_to_num(drawn))


def _correlation(spec: Interface, fields: Fields, observed: Values, predicted: Values) -> Floats:
    if spec.correlation is not None:
        stated = fields.numbers(spec.correlation)
        fields.refuse(
            np.abs(stated) > 1, "correlation", spec.correlation, "but it lies in -1 to 1."
        )
        return stated
    covariance, most = fields.numbers(spec.covariance or 0.0), observed.se * predicted.se
    impossible = np.abs(covariance) > most * (1 + 1e-9)
    fields.refuse(
        impossible,
        "covariance",
        spec.covariance,
        "which is impossible: it cannot exceed the product of the two standard errors, "
        f"{most[impossible.argmax()]:g} in the predicted side's unit.",
    )
    return covariance / np.where(most > 0, most, 1)
