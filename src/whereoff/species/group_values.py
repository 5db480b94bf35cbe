"""Each parameter's estimates by group, on one scale and in one unit, with their covariance."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from whereoff.comparison.parts import MAX_LEVELS
from whereoff.comparison.units import factor_or_none
from whereoff.dataset.checks import check_codes, check_error_cells, check_groups
from whereoff.dataset.columns import heading_unit, split_unit
from whereoff.dataset.dataset import Dataset
from whereoff.readers.covariance import read_covariance
from whereoff.readers.estimates import Estimates, read_estimates
from whereoff.readers.scales import (
    BASES,
    EFFECT,
    LOG,
    LOG_EFFECT,
    LOGIT,
    NATURAL,
    TRANSFORMED,
    scale_named_in,
)
from whereoff.results.fields import Interval
from whereoff.runtime.arrays import Bools, Floats, Labels
from whereoff.runtime.errors import InputError
from whereoff.runtime.words import listing

_Z = float(special.ndtri(0.975))
_LARGEST_LOG = 200


@dataclass(frozen=True)
class GroupValues:
    name: str | None
    groups: list[str]
    value: Floats
    """As given."""
    covariance: Floats
    given_as_logs: bool
    bounds: Interval | None = None
    """Where the values are given as logits."""
    quantile: float = _Z
    """How many standard errors a 95% interval reaches."""

    @property
    def on_logs(self) -> bool:
        return self.given_as_logs or (self.bounds is None and bool((self.value > 0).all()))

    def back(self, pooled: Floats) -> Floats:
        """From the scale of pooling to the natural one."""
        if self.bounds:
            return self.bounds[0] + np.ptp(self.bounds) * special.expit(pooled)
        return np.exp(np.clip(pooled, -700, 700)) if self.on_logs else pooled

    def natural(self) -> tuple[Floats, Floats]:
        if not self.given_as_logs and not self.bounds:
            return self.value, self.covariance
        slope = (self.back(self.value + 1e-6) - self.back(self.value - 1e-6)) / 2e-6
        return self.back(self.value), self.covariance * np.outer(slope, slope)

    def pooling_scale(self) -> tuple[Floats, Floats]:
        if self.given_as_logs or not self.on_logs:
            return self.value, self.covariance
        return np.log(self.value), self.covariance / np.outer(self.value, self.value)

    def interval(self, value: float, se: float) -> Floats:
        return value + self.quantile * se * np.array([-1, 1])


def group_values(
    table: Dataset, covariance: Dataset | None, by: str, logs: bool
) -> tuple[list[GroupValues], list[str]]:
    """Return the values of each parameter, and notes on how they were understood."""
    groups = table.labels(by)
    if len(table) > 10 * MAX_LEVELS or len(set(groups)) > MAX_LEVELS:
        raise InputError(
            f"{table.name} is past the limit of {MAX_LEVELS} groups and {10 * MAX_LEVELS:,} rows."
        )
    stated = table.labels("PARAMETER") if table.has("PARAMETER") else np.full(len(table), None)
    given, names = read_estimates(table, stated), _with_one_spelling(stated)
    _check_rows(table, given, by, names)
    scale = _scales(table, given, names, logs)
    labels = [
        g if len(set(names)) == 1 else f"{g} {n}" for g, n in zip(groups, stated, strict=True)
    ]
    se = given.se
    matrix = np.diag(se**2) if covariance is None else read_covariance(covariance, labels, se)
    parameters, notes = [], []
    for name in dict.fromkeys(names):
        rows = names == name
        if rows.sum() < 2:
            raise InputError(
                f"{table.name} has only one estimate{f' of {name}' if name else ''}. "
                "Give at least two to compare."
            )
        factor, unit = _unit_factors(table, given, rows)
        value, slope, common = _on_one_scale(table, given, scale, rows, factor)
        own = matrix[np.ix_(rows, rows)] * np.outer(slope, slope)
        bounds = (0.0, 1.0) if common == LOGIT else None
        parameters.append(GroupValues(name, list(groups[rows]), value, own, common == LOG, bounds))
        subject = f"The estimates{f' of {name}' if name else ''}"
        if (factor != 1).any():
            notes.append(f"{subject} were converted to {unit}.")
        if common != NATURAL and not logs:
            notes.append(f"{subject} are stated as {listing(dict.fromkeys(scale[rows]))} values.")
    return parameters, notes


def _with_one_spelling(names: Labels) -> Labels:
    """CL (L/h) and CL (mL/min) are one parameter, under the first of its names."""
    first: dict[str | None, str | None] = {}
    bare = [split_unit(name)[0] if name and heading_unit(name) else name for name in names]
    return np.array(
        [first.setdefault(b, name) for b, name in zip(bare, names, strict=True)], object
    )


def _check_rows(table: Dataset, given: Estimates, by: str, names: Labels) -> None:
    groups = table.labels(by)
    check_error_cells(table, filter(table.has, (by, "PARAMETER")))
    for name in dict.fromkeys(names):
        for column in (given.value_column, given.error_column):
            check_codes(table, column, names == name)
    table.refuse(pd.isna(groups), by, "but every estimate needs one.")
    check_groups(table, by)
    table.refuse(pd.isna(names) & pd.notna(names).any(), "PARAMETER", "but other rows name one.")
    table.refuse(
        np.isnan(given.value), given.value_column, "but every row needs one. Remove the row."
    )
    table.refuse(
        ~(given.se > 0), given.error_column, "but a standard error must be a positive number."
    )
    repeated = pd.DataFrame({"group": groups, "name": names}).duplicated().to_numpy()
    table.refuse(repeated, by, "a second time. Give one estimate each, or add a column PARAMETER.")


def _scales(table: Dataset, given: Estimates, names: Labels, logs: bool) -> Labels:
    """What the table states, or else a name such as logCL, or else --log."""
    column = given.value_column
    in_names = np.array([scale_named_in(name or "") for name in names], dtype=object)
    scale = np.where(pd.isna(given.scale), in_names, given.scale)
    table.refuse(
        scale == TRANSFORMED,
        column,
        "on a scale that is no log or logit. Give a table of back-transformed values and their SE.",
    )
    is_effect = (scale == LOG_EFFECT) | (scale == EFFECT)
    table.refuse(
        is_effect & (not logs or not is_effect.all()),
        column,
        "a covariate's coefficient, and not a group's own value. If every one that you compare is "
        "a log or a log fold, add --log. Otherwise give a table with each group's value.",
    )
    table.refuse(
        logs & ((scale == NATURAL) | (scale == LOGIT)),
        column,
        "which the table states is no log. Leave out --log.",
    )
    scale = np.where(is_effect | pd.isna(scale), LOG if logs else NATURAL, scale)
    too_large = (scale != NATURAL) & (np.abs(given.value) > _LARGEST_LOG)
    table.refuse(too_large, column, "too large for a log. Leave out --log.")
    return scale


def _unit_factors(table: Dataset, given: Estimates, rows: Bools) -> tuple[Floats, str | None]:
    """What brings each of these rows to the unit that most of them have, and that unit."""
    stated = rows & pd.notna(given.unit)
    if not stated.any():
        return np.ones(rows.sum()), None
    table.refuse(
        rows & ~stated, given.value_column, "without a unit, where others have one. Add it."
    )
    units = list(given.unit[rows])
    target = max(units, key=units.count)
    factor = np.ones(len(table))
    factor[rows] = [factor_or_none(unit, target) or np.nan for unit in units]
    for unit in given.unit[np.isnan(factor)][:1]:
        table.refuse(
            np.isnan(factor),
            given.value_column,
            f"in {unit}, which does not convert to the {target} of the others. Give them in one "
            "unit, or tell them apart with a column PARAMETER.",
        )
    return factor[rows], target


def _on_one_scale(
    table: Dataset, given: Estimates, scale: Labels, rows: Bools, factor: Floats
) -> tuple[Floats, Floats, str]:
    """The values times their unit's factor, their slopes in those given, and their scale."""
    column, value, own = given.value_column, given.value[rows], scale[rows]
    if (own == NATURAL).all():
        return value * factor, factor, NATURAL
    if (own == LOGIT).all() and (factor == 1).all():
        return value, factor, LOGIT
    table.refuse(rows & (scale == LOGIT), column, "a logit, unlike the others. Use one scale.")
    table.refuse(rows & (scale == NATURAL) & (given.value <= 0), column, "but the others are logs.")
    natural = own == NATURAL
    slope = np.array([np.log(BASES.get(one, math.e)) for one in own])
    logs = value * slope
    logs[natural], slope[natural] = np.log(value[natural]), 1 / value[natural]
    return logs + np.log(factor), slope, LOG
