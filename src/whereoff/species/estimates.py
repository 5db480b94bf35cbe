"""Species-specific estimates of a parameter: their contrasts, and their meta-analysis."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from whereoff.dataset.dataset import Dataset
from whereoff.results.estimates import (
    Contrast,
    EstimatesComparison,
    Pooled,
    PooledParameter,
    StatedEstimate,
)
from whereoff.results.findings import ALL, ALPHA
from whereoff.results.prediction import Predicted, Prediction
from whereoff.results.provenance import Provenance
from whereoff.results.reasons import Caution, Reason
from whereoff.runtime.arrays import Floats
from whereoff.species.group_values import GroupValues, group_values
from whereoff.species.meta import meta_analysis
from whereoff.transport.prediction.scatter import CHANCES, WEAK_PRIOR, Scatter, predicted


def compare(table: Dataset, covariance: Dataset | None, by: str, logs: bool) -> EstimatesComparison:
    parameters, notes = group_values(table, covariance, by, logs)
    table = table.noting(*notes)
    sources = [one for file in (table, covariance) if file is not None for one in file.sources({})]
    cautions = (caution for one in parameters for caution in _cautions(one, covariance is not None))
    estimates, contrasts, summaries = pool(parameters)
    metas = {str(one.parameter): one.meta for one in summaries}
    new = [one.new_species for one in summaries if one.new_species and by.upper() == "SPECIES"]
    summaries = summaries if new else [replace(one, new_species=None) for one in summaries]
    return EstimatesComparison(
        predictions=[Prediction({}, new, [], pd.DataFrame(), reference=Reason("reference.weak"))]
        if new
        else [],
        by=by,
        estimates=estimates,
        contrasts=contrasts,
        summaries=summaries,
        meta=summaries[0].meta if len(metas) == 1 else None,
        meta_by_parameter=metas if len(metas) > 1 else None,
        cautions=list(dict.fromkeys(cautions)),
        provenance=Provenance(sources, None, {"by": by, "log": logs}),
    )


def pool(
    parameters: Sequence[GroupValues],
) -> tuple[list[StatedEstimate], list[Contrast], list[PooledParameter]]:
    pairs = [(one, *pair) for one in parameters for pair in combinations(range(len(one.groups)), 2)]
    p = np.array([_p(*pair) for pair in pairs])
    order, holm = np.argsort(p), np.empty(len(p))
    holm[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1)
    estimates: list[StatedEstimate] = []
    summaries = []
    for one in parameters:
        meta, pooled = meta_analysis(*one.pooling_scale())
        if one.bounds or one.on_logs:
            mean, *ends = one.back(np.array([meta.mean, *meta.interval, *meta.prediction_interval]))
            natural = Pooled(mean, (ends[0], ends[1]), (ends[2], ends[3]))
            meta = replace(meta, scale="logit" if one.bounds else "log", natural=natural)
        summaries.append(PooledParameter(one.name, meta, _new_species(one)))
        estimates += _estimates(one, pooled)
    contrasts = [_contrast(*pair, float(own)) for pair, own in zip(pairs, holm, strict=True)]
    return estimates, contrasts, summaries


def _new_species(parameter: GroupValues) -> Predicted:
    """A few species cannot estimate their own scatter, so it has a weak prior."""
    values, covariance = parameter.pooling_scale()
    unit = (
        1.0
        if parameter.on_logs or parameter.bounds
        else max(np.abs(values).mean(), np.sqrt(covariance.max()))
    )
    error = covariance / unit**2
    found = Scatter.weak(WEAK_PRIOR, len(values)).extrapolate(values[None] / unit, error)
    ends = parameter.back(unit * found.quantiles(CHANCES, error)[0])
    return predicted(parameter.name or "estimate", ends, Reason("interval.weak_prior"))


def _gap(value: Floats, covariance: Floats, b: int, a: int) -> tuple[float, float]:
    variance = covariance[a, a] + covariance[b, b] - 2 * covariance[a, b]
    return float(value[a] - value[b]), float(np.sqrt(variance))


def _p(parameter: GroupValues, b: int, a: int) -> float:
    """On the scale that the errors were given on, where they are nearest to normal."""
    gap, se = _gap(parameter.value, parameter.covariance, b, a)
    return float(2 * special.ndtr(-abs(gap) / se))


def _contrast(parameter: GroupValues, b: int, a: int, p_adjusted: float) -> Contrast:
    gap, se = _gap(*parameter.natural(), b, a)
    fold = low = high = None
    if parameter.on_logs:
        log, error = _gap(*parameter.pooling_scale(), b, a)
        fold, low, high = parameter.back(np.append(log, parameter.interval(log, error))).tolist()
    return Contrast(
        a=parameter.groups[a],
        b=parameter.groups[b],
        parameter=parameter.name,
        difference=gap,
        se=se,
        z=gap / se,
        interval=(gap - parameter.quantile * se, gap + parameter.quantile * se),
        fold=fold,
        fold_interval=None if low is None or high is None else (low, high),
        p=_p(parameter, b, a),
        p_adjusted=p_adjusted,
        flagged=p_adjusted <= ALPHA,
    )


def _estimates(parameter: GroupValues, pooled: Floats) -> Iterator[StatedEstimate]:
    (value, covariance), (y, errors) = parameter.natural(), parameter.pooling_scale()
    for i, group in enumerate(parameter.groups):
        ends = parameter.interval(y[i], np.sqrt(errors[i, i]))
        low, high, shrunk = parameter.back(np.append(ends, pooled[i])).tolist()
        se = float(np.sqrt(covariance[i, i]))
        yield StatedEstimate(group, parameter.name, float(value[i]), se, (low, high), shrunk)


def _cautions(parameter: GroupValues, has_covariance: bool) -> Iterator[Caution]:
    if not has_covariance:
        yield Caution.of("independence_assumed", ALL)
    if len(parameter.groups) < 5:
        yield Caution.of("few_groups", ALL, n=len(parameter.groups))
    if not parameter.on_logs:
        yield Caution.of("not_positive", ALL, name=parameter.name)
        return
    errors = np.sqrt(np.diag(parameter.pooling_scale()[1]))
    for group, se in zip(parameter.groups, errors, strict=True):
        if se > 0.5:
            yield Caution.of("wide_intervals.estimate", group, name=parameter.name, se=se)
