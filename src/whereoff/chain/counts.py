"""Responders and other counts, judged against their own distribution."""

from collections.abc import Sequence

import numpy as np

from whereoff.chain.inputs import Fields
from whereoff.chain.sides import Values
from whereoff.chain.spec import Interface
from whereoff.comparison.predictive import Draws, Predictive, binomial, counts
from whereoff.comparison.units import conversion
from whereoff.runtime.arrays import Bools, Floats
from whereoff.runtime.errors import InputError

_NEVER = 1e-9


def trials(spec: Interface, fields: Fields) -> Floats:
    """What a rate is multiplied by: subjects, or for a Poisson count any exposure."""
    return fields.numbers(1.0 if spec.observed.n is None else spec.observed.n)


def as_share(units: Sequence[str | None]) -> Floats:
    """The factor that turns a percentage into a share; 1 for every other unit."""
    factors = {unit: conversion(unit, "fraction") for unit in set(units) if unit}
    return np.array([factors.get(unit or "") or 1.0 for unit in units])


def count_comparison(
    spec: Interface,
    fields: Fields,
    observed: Values,
    predicted: Values,
    units: Sequence[Sequence[str | None]],
    used: Bools,
    rng: np.random.Generator,
) -> tuple[Floats, Predictive]:
    """Events and their distribution, on the `used` rows. `units` are predicted, then observed."""
    n, is_binomial = trials(spec, fields), spec.family == "binomial"
    fields.refuse(
        used & ((n <= 0) | (is_binomial & (n != np.round(n)))),
        "n",
        spec.observed.n,
        "but it must be a positive whole number.",
    )
    events = _events(spec, fields, observed.value, as_share(units[1]), used)
    rate = predicted.times(as_share(units[0]))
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
        return events[used], Draws(drawn.astype(float))
    fields.refuse(
        used & np.isnan(rate.se),
        "se",
        spec.predicted.se or spec.predicted.sd,
        "but other rows have one.",
    )
    if not is_binomial:
        return events[used], counts(n * mean, n * mean + (n * se) ** 2)
    mean = np.minimum(mean, 1 - _NEVER)
    if (se**2 >= mean * (1 - mean)).any():
        raise InputError(
            f"a standard error of {se.max():g} is impossible for its probability. "
            "Give both in the same unit."
        )
    return events[used], binomial(n, mean, se)


def _events(spec: Interface, fields: Fields, value: Floats, share: Floats, used: Bools) -> Floats:
    side, n = spec.observed, trials(spec, fields)
    key, cell = ("value", side.value) if side.events is None else ("events", side.events)
    events = np.round(value * share * n) if side.events is None else value
    too_many = (events > n) & (spec.family == "binomial")
    fields.refuse(
        used & ((events < 0) | (events != np.round(events)) | too_many),
        key,
        cell,
        "but events must be a whole number from 0 to n, and a value their share of n.",
    )
    return events
