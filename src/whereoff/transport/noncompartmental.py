"""The study without its model: noncompartmental values, and what they say of a lead."""

import numpy as np
import pandas as pd
from scipy import special

from whereoff.comparison.nca import PooledSamples, dose_levels, dose_power
from whereoff.engine.records import DOSE
from whereoff.engine.simulation import typical
from whereoff.estimation import Fit
from whereoff.model.anatomy import Anatomy
from whereoff.results.leads import View
from whereoff.results.reasons import Reason
from whereoff.results.transport import Noncompartmental, Proportionality
from whereoff.transport.confirm import Refit
from whereoff.transport.grouped_design import GroupedDesign

_CELL = ["group", "route", "level"]
_LEAST_CHANGE = np.log(1.25)


def samples_of(grouped: GroupedDesign) -> pd.DataFrame:
    """Return the concentrations after a first dose and before any other, by predicted value."""
    problem, bound = grouped.problem, grouped.problem.bound
    design, records = bound.design, bound.design.schedule.records
    name, names = (
        Anatomy(bound.model, grouped.dosed).concentration,
        [*bound.model.spec.observations],
    )
    starts = np.isin(np.arange(len(records)), design.schedule.first) | (records["reset"] > 0)
    given = pd.Series((records["kind"] == DOSE) & (records["amount"] > 0))
    ordinal = given.groupby(starts.cumsum()).cumsum().to_numpy()[design.observed]
    amount, more, interval, steady, rate = (
        grouped.of_last_dose(records[key]) for key in ("amount", "more", "interval", "ss", "rate")
    )
    weight = grouped.numbers.get("WT", np.ones(len(amount)))
    table = pd.DataFrame(
        {
            "group": grouped.group,
            "route": grouped.factors.get("ROUTE", np.where(grouped.is_absorbed, "absorbed", "")),
            "subject": design.subject,
            "time": grouped.since_dose,
            "conc": problem.observations.value[design.row],
            "censored": problem.data.side == 1,
            "amount": amount,
            "weight": weight,
            "dose": grouped.numbers.get("DOSE", amount / weight),
            "is_bolus": ~grouped.is_absorbed & (rate == 0),
        }
    ).fillna({"route": ""})
    is_single = (ordinal == 1) & (steady == 0) & ((more == 0) | (grouped.since_dose <= interval))
    is_level = (
        design.output == names.index(name) if name in names else False
    ) & bound.is_continuous
    table = table[
        is_single & is_level & (table[["time", "conc", "amount", "dose"]] > 0).all(axis=1)
    ]
    levels = table.groupby(_CELL[:2])["dose"].transform(lambda own: dose_levels(own.to_numpy()))
    return table.assign(level=levels)


def noncompartmental(
    samples: pd.DataFrame, has_weights: bool, with_errors: bool = True
) -> list[Noncompartmental]:
    """Return the values by group, route and dose."""
    found = []
    for (group, route), own in samples.groupby(_CELL[:2], sort=False):
        cells = [cell for _, cell in own.groupby("level")]
        pooled = [PooledSamples(cell) for cell in cells]
        curves, doses = (
            [one.curve() for one in pooled],
            np.array([float(f"{c['dose'].median():.4g}") for c in cells]),
        )
        areas, (errors, df) = (
            np.array([c.auc for c in curves]),
            np.transpose([p.log_auc_error() if with_errors else (np.nan, 0) for p in pooled]),
        )
        proportionality = None
        if (known := np.isfinite([c.half_life for c in curves])).sum() > 1:
            per_weight = np.array([c.amount / c.weight for c in curves])
            power, half = dose_power(per_weight[known], areas[known], errors[known], df[known])
            ends = (power - half, power + half) if np.isfinite(half) else None
            proportionality = Proportionality(power, ends, (doses[known][0], doses[known][-1]))
        for cell, curve, dose, error, own_df in zip(cells, curves, doses, errors, df, strict=True):
            reach = np.exp(special.stdtrit(own_df, 0.975) * error)
            scaled = curve.clearance / curve.weight**0.75 if has_weights else np.nan
            found.append(
                Noncompartmental(
                    str(group),
                    str(route) or None,
                    float(dose),
                    cell["subject"].nunique(),
                    _number(curve.auc),
                    (curve.auc / reach, curve.auc * reach) if np.isfinite(reach) else None,
                    extrapolated=_number(curve.extrapolated),
                    cmax=_number(curve.cmax),
                    tmax=_number(curve.tmax),
                    half_life=_number(curve.half_life),
                    clearance=_number(curve.clearance),
                    scaled_clearance=_number(scaled),
                    proportionality=proportionality,
                )
            )
    return found


def _number(value: float) -> float | None:
    return value if np.isfinite(value) else None


def noncompartmental_view(
    lead: Refit, grouped: GroupedDesign, samples: pd.DataFrame
) -> View | None:
    """Return whether the areas or the peaks change between curves as the lead says that they do.

    The typical predictions with and without the lead are analysed as the data are, at the same
    times. What the data add to those without it is regressed on what the lead adds.
    """
    one = lead.explanation
    # Curves are set against others of their group and route, unless that is what the lead is about.
    strata = [] if one.lies_between or one.is_of_a_group else ["group"]
    strata += [] if one.within and one.within[0] == "ROUTE" else ["route"]
    samples = samples.assign(part=one.rows(grouped)[samples.index], stratum=0)
    predicted = [as_predicted(samples, fit) for fit in (lead.before, lead.fitted)]
    rows = []
    for _, cell in samples.groupby([*_CELL, "part"]):
        versions = [cell, *(own.loc[cell.index] for own in predicted)]
        curves = [PooledSamples(version).curve() for version in versions]
        values = np.log(
            [[curve.auc * (1 - np.nan_to_num(curve.extrapolated)), curve.cmax] for curve in curves]
        )
        rows.append([str(cell[strata].iloc[0].tolist()), *(values[1:] - values[0]).ravel()])
    table = pd.DataFrame(rows, columns=["stratum", "AUC", "Cmax", "AUC with", "Cmax with"]).dropna()
    if table.empty:
        return None
    centred = table.drop(columns="stratum") - table.groupby("stratum").transform("mean")
    changes = {name: centred[f"{name} with"] - centred[name] for name in ("AUC", "Cmax")}
    metric = max(changes, key=lambda name: np.ptp(changes[name]) * (2 if name == "AUC" else 1))
    x, y = changes[metric].to_numpy(), -centred[metric].to_numpy()
    if np.ptp(x) < _LEAST_CHANGE:
        return None
    slope, df = x @ y / (x @ x), len(x) - table["stratum"].nunique() - 1
    half = (
        special.stdtrit(df, 0.975) * np.linalg.norm(y - slope * x) / np.sqrt(df * x @ x)
        if df > 0
        else 0
    )
    agrees = (
        True
        if slope > 0.5 and slope > half
        else False
        if slope < 0.5 and slope + half < 1
        else None
    )
    facts = {"metric": metric, "expected": np.exp(np.ptp(x)), "seen": np.exp(slope * np.ptp(x))}
    return View(NONCOMPARTMENTAL, agrees, Reason("view.noncompartmental", **facts))


NONCOMPARTMENTAL = "noncompartmental"


def as_predicted(samples: pd.DataFrame, fitted: Fit) -> pd.DataFrame:
    """Return them with typical predictions. A censored value stays, so the curves end alike."""
    predicted = np.maximum(typical(fitted.problem.bound, fitted.truth)[0][samples.index], 1e-300)
    return samples.assign(conc=np.where(samples["censored"], samples["conc"], predicted))
