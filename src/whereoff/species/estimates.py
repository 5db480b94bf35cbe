"""Species-specific estimates of a parameter: their contrasts, and their meta-analysis."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from whereoff.patterns.family import ALPHA
from whereoff.patterns.findings import Caution
from whereoff.patterns.probes import MAX_LEVELS
from whereoff.patterns.sample import ALL
from whereoff.readers.covariance import read_covariance
from whereoff.readers.table import Table
from whereoff.runtime.arrays import Floats
from whereoff.runtime.errors import InputError
from whereoff.runtime.provenance import provenance
from whereoff.runtime.words import count
from whereoff.species.meta import Interval, Meta, meta_analysis

_Z = float(special.ndtri(0.975))


@dataclass(frozen=True)
class Estimate:
    group: str
    parameter: str | None
    estimate: float
    se: float
    interval: Interval
    partly_pooled: float


@dataclass(frozen=True)
class Contrast:
    a: str
    b: str
    parameter: str | None
    difference: float
    se: float
    z: float
    interval: Interval
    fold: float | None
    fold_interval: Interval | None
    p: float
    p_adjusted: float
    flagged: bool


@dataclass(frozen=True)
class Summary:
    """One parameter's meta-analysis."""

    parameter: str | None
    on_logs: bool
    meta: Meta


@dataclass(frozen=True)
class EstimatesComparison:
    by: str
    estimates: list[Estimate]
    contrasts: list[Contrast]
    summaries: list[Summary]
    cautions: list[Caution]
    provenance: dict[str, Any]


@dataclass(frozen=True)
class _Parameter:
    name: str | None
    groups: list[str]
    value: Floats
    """As given."""
    covariance: Floats
    given_as_logs: bool

    @property
    def on_logs(self) -> bool:
        return self.given_as_logs or bool((self.value > 0).all())

    def natural(self) -> tuple[Floats, Floats]:
        if not self.given_as_logs:
            return self.value, self.covariance
        value = np.exp(self.value)
        return value, self.covariance * np.outer(value, value)

    def pooling_scale(self) -> tuple[Floats, Floats]:
        if self.given_as_logs or not self.on_logs:
            return self.value, self.covariance
        return np.log(self.value), self.covariance / np.outer(self.value, self.value)


def compare(table: Table, covariance: Table | None, by: str, logs: bool) -> EstimatesComparison:
    parameters = _parameters(table, covariance, by, logs)
    tests = sum(len(one.groups) * (len(one.groups) - 1) // 2 for one in parameters)
    pairs = [(one, *pair) for one in parameters for pair in combinations(range(len(one.groups)), 2)]
    p = np.array([_p(*pair) for pair in pairs])
    order = np.argsort(p)
    holm = np.empty(tests)
    holm[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(tests, 0, -1)), 1)
    estimates: list[Estimate] = []
    summaries = []
    for one in parameters:
        meta, pooled = meta_analysis(*one.pooling_scale())
        summaries.append(Summary(one.name, one.on_logs, meta))
        estimates += _estimates(one, pooled)
    sources = [one for file in (table, covariance) if file is not None for one in file.sources({})]
    return EstimatesComparison(
        by,
        estimates,
        [_contrast(*pair, float(adjusted)) for pair, adjusted in zip(pairs, holm, strict=True)],
        summaries,
        list(
            dict.fromkeys(c for one in parameters for c in _cautions(one, covariance is not None))
        ),
        provenance(sources, None, {"by": by, "log": logs}),
    )


def _parameters(table: Table, covariance: Table | None, by: str, logs: bool) -> list[_Parameter]:
    groups, value, se = table.labels(by), table.numbers("ESTIMATE"), table.numbers("SE")
    names = table.labels("PARAMETER") if table.has("PARAMETER") else np.full(len(table), None)
    if len(table) > 10 * MAX_LEVELS or len(set(groups)) > MAX_LEVELS:
        raise InputError(
            f"{table.name} is past the limit of {MAX_LEVELS} groups and {10 * MAX_LEVELS:,} rows."
        )
    table.refuse(pd.isna(groups), by, "but every estimate needs one.")
    table.refuse(pd.isna(names) & pd.notna(names).any(), "PARAMETER", "but other rows name one.")
    table.refuse(np.isnan(value), "ESTIMATE", "but every row needs one. Remove the row.")
    table.refuse(~(se > 0), "SE", "but a standard error must be a positive number.")
    table.refuse(logs & (np.abs(value) > 200), "ESTIMATE", "too large for a log. Leave out --log.")
    repeated = pd.DataFrame({"group": groups, "name": names}).duplicated().to_numpy()
    table.refuse(repeated, by, "a second time. Give one estimate each, or add a column PARAMETER.")
    labels = [g if len(set(names)) == 1 else f"{g} {n}" for g, n in zip(groups, names, strict=True)]
    matrix = np.diag(se**2) if covariance is None else read_covariance(covariance, labels, se)
    parameters = []
    for name in dict.fromkeys(names):
        rows = np.flatnonzero(names == name)
        if len(rows) < 2:
            raise InputError(
                f"{table.name} has only one estimate{f' of {name}' if name else ''}. "
                "Give at least two to compare."
            )
        parameters.append(
            _Parameter(name, list(groups[rows]), value[rows], matrix[np.ix_(rows, rows)], logs)
        )
    return parameters


def _gap(value: Floats, covariance: Floats, b: int, a: int) -> tuple[float, float]:
    variance = covariance[a, a] + covariance[b, b] - 2 * covariance[a, b]
    return float(value[a] - value[b]), float(np.sqrt(variance))


def _p(parameter: _Parameter, b: int, a: int) -> float:
    """On the scale that the errors were given on, where they are nearest to normal."""
    gap, se = _gap(parameter.value, parameter.covariance, b, a)
    return float(2 * special.ndtr(-abs(gap) / se))


def _contrast(parameter: _Parameter, b: int, a: int, p_adjusted: float) -> Contrast:
    gap, se = _gap(*parameter.natural(), b, a)
    fold = low = high = None
    if parameter.on_logs:
        fold, low, high = _exp_interval(*_gap(*parameter.pooling_scale(), b, a))
    return Contrast(
        a=parameter.groups[a],
        b=parameter.groups[b],
        parameter=parameter.name,
        difference=gap,
        se=se,
        z=gap / se,
        interval=(gap - _Z * se, gap + _Z * se),
        fold=fold,
        fold_interval=None if low is None or high is None else (low, high),
        p=_p(parameter, b, a),
        p_adjusted=p_adjusted,
        flagged=p_adjusted <= ALPHA,
    )


def _exp_interval(value: float, se: float) -> list[float]:
    return np.exp(np.clip([value, value - _Z * se, value + _Z * se], -700, 700)).tolist()


def _estimates(parameter: _Parameter, pooled: Floats) -> Iterator[Estimate]:
    (value, covariance), (y, errors) = parameter.natural(), parameter.pooling_scale()
    for i, group in enumerate(parameter.groups):
        se = float(np.sqrt(errors[i, i]))
        low, high = (
            _exp_interval(y[i], se)[1:] if parameter.on_logs else (y[i] - _Z * se, y[i] + _Z * se)
        )
        shrunk = np.exp(pooled[i]) if parameter.on_logs else pooled[i]
        natural_se = float(np.sqrt(covariance[i, i]))
        yield Estimate(
            group, parameter.name, float(value[i]), natural_se, (low, high), float(shrunk)
        )


def _cautions(parameter: _Parameter, has_covariance: bool) -> Iterator[Caution]:
    name = parameter.name or "the estimate"
    if not has_covariance:
        yield Caution(
            "independence_assumed",
            ALL,
            "The estimates are taken as independent. If they come from one fit, give their "
            "covariance with --covariance.",
        )
    if len(parameter.groups) < 5:
        message = f"With {count(len(parameter.groups), 'group')}, their variation is poorly known."
        yield Caution("few_groups", ALL, message)
    if not parameter.on_logs:
        yield Caution(
            "not_positive",
            ALL,
            f"Some values of {name} are not positive, so they were pooled as given. "
            "If they are natural logs, say so with --log.",
        )
        return
    for group, se in zip(
        parameter.groups, np.sqrt(np.diag(parameter.pooling_scale()[1])), strict=True
    ):
        if se > 0.5:
            message = f"In {group}, {name} has a relative SE of {se:.0%}: too wide to inform."
            yield Caution("wide_intervals", group, message)
