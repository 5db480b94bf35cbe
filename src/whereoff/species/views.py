"""The tables behind the figures: residuals against each axis, and the visual predictive check."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from whereoff.patterns.findings import Finding
from whereoff.patterns.sample import FOLD, Sample
from whereoff.runtime.arrays import Floats, Ints, rows_of
from whereoff.species.evidence import Evidence
from whereoff.species.leads import subgroup_rows

_MOST_BINS = 12
_OUTER_PERCENTILES_FROM = 8


@dataclass(frozen=True)
class Views:
    endpoint: str | None
    unit: str
    points: pd.DataFrame
    """group, axis, x, residual, subgroup (the flagged one that the row is in, or empty)."""
    bins: pd.DataFrame
    """group, axis, x, residual: the points' means."""
    vpc: pd.DataFrame | None
    """group, axis, x, n, statistic, observed, and low, predicted, high of the replicates."""
    vpc_on_logs: bool


def views(evidence: Evidence, sample: Sample, findings: list[Finding]) -> Views:
    subgroup = np.full(len(sample.group), "", dtype=object)
    marked = set()
    for one in findings:
        if one.flagged and one.pattern == "subgroup" and one.where not in marked:
            inside = (sample.group == one.where) | (one.where not in sample.groups)
            subgroup[inside & subgroup_rows(sample, one) & (subgroup == "")] = (
                f"{one.against} {one.part}"
            )
            marked.add(one.where)
    axes = {
        name: axis.values for name, axis in sample.axes.items() if np.isfinite(axis.values).any()
    }
    base = pd.DataFrame(
        {"group": sample.group, "residual": sample.sizes.residual, "subgroup": subgroup}
    )
    axes = axes or {"ROW": evidence.endpoint.row.astype(float)}
    points = pd.concat([base.assign(axis=name, x=x) for name, x in axes.items()]).dropna()
    by_panel = points.reset_index(drop=True).groupby(["group", "axis"], sort=False)
    bins = (
        by_panel.obj.assign(bin=by_panel["x"].transform(lambda x: _bins(x.to_numpy())))
        .groupby(["group", "axis", "bin"])
        .agg(x=("x", "median"), residual=("residual", "mean"))
        .reset_index()
    )
    if sample.sizes.unit == FOLD:
        points, bins = (
            t.assign(residual=np.exp(t["residual"].clip(-700, 700))) for t in (points, bins)
        )
    columns = ["group", "axis", "x", "residual"]
    axis = next((name for name in ("TIME", "EXPOSURE", "DOSE") if name in axes), None)
    vpc = _vpc(evidence, axis, axes[axis]) if axis and evidence.basis.kind == "replicates" else None
    on_logs = evidence.basis.scale == "log"
    return Views(
        sample.endpoint,
        sample.sizes.unit,
        points[[*columns, "subgroup"]],
        bins[columns],
        vpc,
        on_logs,
    )


def _bins(x: Floats) -> Ints:
    """Nominal values where there are few; otherwise bins of about equal count."""
    _, level, n = np.unique(x, return_inverse=True, return_counts=True)
    if len(n) <= _MOST_BINS and np.median(n) >= 3:
        return level
    wanted = np.clip(len(x) // 6, 1, _MOST_BINS)
    return (wanted * (n.cumsum() - n / 2) / n.sum()).astype(int)[level]


def _vpc(evidence: Evidence, axis: str, x: Floats) -> pd.DataFrame:
    records = []
    for group in dict.fromkeys(evidence.endpoint.group):
        inside = np.flatnonzero((evidence.endpoint.group == group) & np.isfinite(x))
        for rows in (inside[part] for part in rows_of(_bins(x[inside])) if len(inside)):
            values = _prediction_corrected(evidence, rows)
            if evidence.comparison.is_discrete:
                statistics = {"mean": values.mean(axis=0)}
            else:
                wanted = (10, 50, 90) if len(rows) >= _OUTER_PERCENTILES_FROM else (50,)
                found = np.percentile(values, wanted, axis=0)
                statistics = {f"p{p}": row for p, row in zip(wanted, found, strict=True)}
            for name, row in statistics.items():
                shown = np.append(row[0], np.quantile(row[1:], [0.025, 0.5, 0.975]))
                place = (group, axis, np.median(x[rows]), len(rows), name)
                records.append((*place, *evidence.comparison.natural(shown)))
    columns = ["group", "axis", "x", "n", "statistic", "observed", "low", "predicted", "high"]
    return pd.DataFrame(records, columns=columns)


def _prediction_corrected(evidence: Evidence, rows: Ints) -> Floats:
    """The data and the replicates of one bin, each row moved to the bin's median prediction."""
    comparison = evidence.comparison
    values = np.column_stack([comparison.observed[rows], evidence.draws[rows]])
    if comparison.censoring is not None:
        values = comparison.censoring.apply(values, rows)
    mean = comparison.predictive.mean[rows, None]
    if comparison.is_discrete:
        return values
    basis = evidence.basis
    if basis.fold and basis.scale == "linear" and not basis.logged and (mean > 0).all():
        return values * np.median(mean) / mean
    return values + np.median(mean) - mean
