"""How large a confirmed explanation is, in the terms that a user thinks in."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from whereoff.estimation import Fit
from whereoff.results.fields import Interval
from whereoff.results.findings import ALPHA
from whereoff.results.leads import LeadMeasure
from whereoff.runtime.arrays import Floats
from whereoff.runtime.failures import FAILURES
from whereoff.transport.confirm import Refit
from whereoff.transport.explanations import Structure
from whereoff.transport.free_fit import coefficient_name
from whereoff.transport.grouped_design import GroupedDesign
from whereoff.transport.null_distribution import neutral
from whereoff.transport.rules import Differs


@dataclass(frozen=True)
class Size:
    measure: LeadMeasure
    value: float
    interval: Interval | None
    fold: float | None
    """For a power, its effect from the lowest value of its column to the highest."""
    fold_interval: Interval | None


def place_in(found: Refit, fitted: Fit) -> int:
    """Return where the value that is its size stands in another fit that has it."""
    names = [entry.name for entry in fitted.space.entries]
    return fitted.space.fitted.get(found.value_name) or names.index(found.value_name)


def is_one_value(found: Refit) -> bool:
    """Return whether its size is one fitted value, which has an interval of its own."""
    return (
        not isinstance(found.explanation, Differs) and not found.fitted.space.entries[found.k].fixed
    )


def profiled(found: Refit, grouped: GroupedDesign) -> Size:
    """With the profile interval that agrees with the test."""
    fitted, rise = found.fitted, found.for_intervals.delta_ofv(ALPHA)
    try:
        ends = fitted.profile_interval(found.k, rise) if is_one_value(found) else None
    except FAILURES:
        ends = None
    return size(found, grouped, fitted, ends)


def wald(found: Refit, grouped: GroupedDesign, fitted: Fit) -> Size:
    """In any fit that has its values."""
    k, reference, curvature = (
        place_in(found, fitted),
        found.for_intervals,
        fitted.expected_curvature,
    )
    variance = curvature.covariance[k, k] * reference.dispersion * reference.units / reference.df
    half = special.stdtrit(reference.df, 1 - ALPHA / 2) * np.sqrt(variance)
    known = curvature.identified[k] and is_one_value(found)
    return size(found, grouped, fitted, fitted.x[k] + half * np.array([-1, 1]) if known else None)


def size(found: Refit, grouped: GroupedDesign, fitted: Fit, ends: Floats | None) -> Size:
    one, k = found.explanation, place_in(found, fitted)
    if isinstance(one, Differs):
        span = log_range(replace(found, fitted=fitted, k=k), grouped)
        return of_logs("difference" if one.unit else "span", np.array([span, np.nan, np.nan]))
    entry, measure = fitted.space.entries[k], one.measure(fitted.model, found.test.add)
    x = np.append(fitted.x[k], [np.nan] * 2 if ends is None else ends)
    top = entry.scale.upper if entry.scale.kind == "logit" else np.inf
    value, low, high = np.where(x == np.inf, top, entry.scale.back(x)).tolist()
    folds = of_logs(measure, (x - neutral(found.fitted, found.k)) * one.reach(grouped))
    has_fold = not isinstance(one, Structure) and (
        entry.scale.kind == "log" or measure == "exponent"
    )
    return Size(
        measure,
        value,
        None if np.isnan(x).any() else (low, high),
        folds.fold if has_fold else None,
        folds.fold_interval if has_fold else None,
    )


def of_logs(measure: LeadMeasure, logs: Floats) -> Size:
    """Return a size from its log, and the logs of its ends. A difference is taken as it is."""
    with np.errstate(over="ignore"):
        value, low, high = (logs if measure == "difference" else np.exp(logs)).tolist()
    ends = None if np.isnan(logs).any() else (low, high)
    return Size(measure, value, ends, *((None, None) if measure == "difference" else (value, ends)))


def log_range(found: Refit, grouped: GroupedDesign) -> float:
    """Return how far its coefficients move the parameter, from the lowest to the highest."""
    one, fitted = found.explanation, found.fitted
    if isinstance(one, Differs):
        names = (coefficient_name(grouped, one.parameter, group) for group in one.others)
        return float(np.ptp([0, *map(fitted.values().__getitem__, names)]))
    return abs(fitted.x[found.k] - neutral(fitted, found.k)) * one.reach(grouped)
