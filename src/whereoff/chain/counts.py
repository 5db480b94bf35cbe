"""Responders and other counts, judged against their own distribution."""

from collections.abc import Sequence

import numpy as np

from whereoff.chain.inputs import Fields
from whereoff.chain.sides import Values
from whereoff.chain.spec import Interface
from whereoff.comparison.predictive import Draws, Predictive, binomial, counts
from whereoff.comparison.units import conversion
from whereoff.runtime.arrays import Bools, Floats, Labels
from whereoff.runtime.errors import InputError

_NEVER = 1e-9


def as_share(units: Sequence[str | None]) -> Floats:
    """The factor that turns a percentage into a share; 1 for every other unit."""
    factors = {unit: conversion(unit, "fraction") for unit in set(units) if unit}
    return np.array([factors.get(unit or "") or 1.0 for unit in units])


def count_comparison(
    spec: Interface,
    fields: Fields,
    observed: Values,
    predicted: Values,
    units: Labels,
    factor: Floats,
    used: Bools,
    rng: np.random.Generator,
) -> tuple[Floats, Predictive, Floats]:
    """Events and their distribution on the `used` rows, and what each row's rate is multiplied by.

    `factor` turns an observed rate into `units`, which are the prediction's.
    """
    n, is_binomial = (
        fields.numbers(1.0 if spec.observed.n is None else spec.observed.n),
        spec.family == "binomial",
    )
    fields.refuse(
        used & ((n <= 0) | (is_binomial & (n != np.round(n)))),
        "n",
        spec.observed.n,
        "but it must be a positive whole number.",
    )
    share = as_share(list(units))
    events = _events(
        spec, fields, observed.value, n * (factor * share if is_binomial else 1), n, used
    )
    n = n if is_binomial else n / factor
    return events[used], _distribution(spec, fields, predicted.times(share), n, used, rng), n


def _distribution(
    spec: Interface, fields: Fields, rate: Values, n: Floats, used: Bools, rng: np.random.Generator
) -> Predictive:
    is_binomial = spec.family == "binomial"
    extremes = rate.value[:, None] if rate.draws is None else rate.draws
    outside = used & ((extremes < 0) | (is_binomial & (extremes > 1))).any(axis=1)
    problem = 'but a probability lies in 0 to 1. For percent, add unit = "%".'
    if not is_binomial:
        problem = "but an expected rate cannot be negative."
    if rate.draws is not None and outside.any():
        raise InputError(
            f"{spec.predicted.draws} has a draw of {extremes[outside].max():g}, {problem}"
        )
    fields.refuse(outside, "value", spec.predicted.value, problem)
    n, mean, se = n[used], np.maximum(rate.value[used], _NEVER), rate.se[used]
    if rate.draws is not None:
        draws = rate.draws[used]
        drawn = (
            rng.binomial(n[:, None].astype(int), draws)
            if is_binomial
            else rng.poisson(n[:, None] * draws)
        )
        return Draws(drawn.astype(float))
    fields.refuse(
        used & np.isnan(rate.se),
        "se",
        spec.predicted.se or spec.predicted.sd,
        "but other rows have one.",
    )
    if not is_binomial:
        return counts(n * mean, n * mean + (n * se) ** 2)
    mean = np.minimum(mean, 1 - _NEVER)
    if (se**2 >= mean * (1 - mean)).any():
        raise InputError(
            f"a standard error of {se.max():g} is impossible for its probability. "
            "Give both in the same unit."
        )
    return binomial(n, mean, se)


def _events(
    spec: Interface, fields: Fields, value: Floats, per_value: Floats, n: Floats, used: Bools
) -> Floats:
    side = spec.observed
    key, cell = ("value", side.value) if side.events is None else ("events", side.events)
    # A rate is reported rounded, but a count without n must be whole as it stands.
    events = value if side.events is not None or side.n is None else value * per_value
    if side.events is None and side.n is not None:
        events = np.where(
            np.abs(np.round(events) - events) <= 0.1 * events, np.round(events), events
        )
    too_many = (events > n) & (spec.family == "binomial")
    fields.refuse(
        used & ((events < 0) | (events != np.round(events)) | too_many),
        key,
        cell,
        "but events must be a whole number from 0 to n, and a value their share of n, in its unit.",
    )
    return events
