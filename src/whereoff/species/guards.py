"""Slips in the files that would silently turn a diagnosis round.

Each is corrected where the file proves the answer. Otherwise the run stops and names an option.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special, stats

from whereoff.comparison.units import likely_unit_factor
from whereoff.patterns.findings import Caution
from whereoff.patterns.sample import ALL
from whereoff.runtime.arrays import Floats, Ints, Labels, dense_codes, group_means
from whereoff.runtime.errors import InputError
from whereoff.runtime.words import listing, number
from whereoff.species.basis import POPULATION_RESIDUALS
from whereoff.species.endpoints import Endpoint
from whereoff.species.options import Options, for_endpoint

Corrected = tuple[Endpoint, list[Caution]]

_LOGS: dict[str, float] = {"natural log": 1.0, "log10": float(np.log(10))}
_ENOUGH = 10
_LARGEST_LOG = 20


def guard(endpoint: Endpoint, options: Options) -> Corrected:
    cautions: list[Caution] = []
    steps: tuple[Callable[[Endpoint, Options], Corrected], ...] = (_likelihood, _logs, _signs)
    for step in steps:
        endpoint, found = step(endpoint, options)
        cautions += found
    if endpoint.replicates is not None:
        _check_variation(endpoint, endpoint.replicates)
        if "replicates" not in options.accept:
            _check_match(endpoint, endpoint.replicates)
            _check_random_effects(endpoint, endpoint.replicates)
    return endpoint, cautions + unit_gaps(endpoint, options)


def repeatability(values: Floats, subject: Ints, group: Labels) -> tuple[float, float]:
    """The share of the variance within groups that lies between subjects, and its p-value."""
    groups = dense_codes(group.astype(str))
    subject = dense_codes(groups * (subject.max() + 1) + subject)
    n, subjects = len(values), subject.max() + 1
    between_df, within_df = subjects - groups.max() - 1, n - subjects
    means = group_means(values, subject)
    within = ((values - means) ** 2).sum()
    if min(between_df, within_df) < 1 or within == 0:
        return 0.0, 1.0
    f = ((means - group_means(values, groups)) ** 2).sum() / between_df / (within / within_df)
    share = (f - 1) / (f - 1 + n / subjects)
    return float(share), float(special.fdtrc(between_df, within_df, f))


def _typical(endpoint: Endpoint) -> Floats:
    if endpoint.replicates is None:
        return endpoint.column("PRED" if endpoint.table.has("PRED") else "IPRED")
    return np.median(endpoint.replicates[:, :200], axis=1)


def _likelihood(endpoint: Endpoint, options: Options) -> Corrected:
    """On categorical and censored rows, NONMEM's PRED is the likelihood of what was observed."""
    dv, pred = endpoint.dv, endpoint.column("PRED")
    names = [name for name in ("RES", "WRES", "CWRES") if endpoint.table.has(name)]
    blank = (
        np.all([endpoint.column(name) == 0 for name in names], axis=0) & (pred != dv) & bool(names)
    )
    marked = blank & (pred >= 0) & (pred <= 1)
    if "pred" in options.accept or not np.isfinite(pred).any():
        return endpoint, []
    # A lone 0 may be a rounded residual; several in a row, or a subject's worth, were not computed.
    blank &= (
        (len(names) > 1) | (endpoint.side != 0) | (group_means(blank * 1.0, endpoint.subject) == 1)
    )
    for name in names if blank.any() else ():
        endpoint = endpoint.with_column(name, np.where(blank, np.nan, endpoint.column(name)))
    if not np.isin(dv, (0, 1)).all():
        scores = bool(marked.all() and (dv == np.round(dv)).all())
        if scores and endpoint.replicates is None:
            raise InputError(
                f"{endpoint.place}: every residual is 0, so PRED is a likelihood and predicts "
                "nothing. Give replicates with --simulations, or overrule this with --accept pred."
            )
        hidden = marked & (scores | (endpoint.side != 0))
        return endpoint.with_column("PRED", np.where(hidden, np.nan, pred)), []
    if endpoint.replicates is not None:
        return endpoint.with_column("PRED", pred * np.nan), []
    if marked.all() or _complementary(pred[dv == 0], pred[dv == 1]):
        note = "PRED is the likelihood of each outcome, and was turned into the probability of a 1."
        turned = endpoint.with_column("PRED", np.where(dv == 1, pred, 1 - pred))
        return turned, [Caution("pred_is_likelihood", ALL, note)]
    if _fits_better_as_likelihood(dv, pred):
        raise InputError(
            f"{endpoint.place}: PRED looks like the likelihood of each outcome, not the "
            "probability of a 1. Give that or replicates, or overrule this with --accept pred."
        )
    return endpoint, []


def _complementary(zeros: Floats, ones: Floats) -> bool:
    """Whether rows of one design have p where DV is 1, and 1 - p where it is 0."""
    zeros, same, mirrored = (np.round(values, 4) for values in (zeros, ones, 1 - ones))
    if min(len(zeros), len(ones)) < _ENOUGH:
        return False
    return bool(np.isin(zeros, mirrored).mean() > 0.5 > 5 * np.isin(zeros, same).mean())


def _fits_better_as_likelihood(dv: Floats, pred: Floats) -> bool:
    """A likelihood is mostly above one half whatever DV is; so read, it predicts 1s too often."""
    rows = (pred > 0) & (pred < 1)
    dv, pred = dv[rows], pred[rows]
    if min((dv == 0).sum(), (dv == 1).sum()) < _ENOUGH:
        return False

    def miscalibration(p: Floats) -> float:
        basis = np.column_stack([np.ones(len(p)), p - 0.5])
        gap, information = basis.T @ (dv - p), (basis.T * p * (1 - p)) @ basis
        return float(gap @ np.linalg.pinv(information) @ gap)

    return miscalibration(pred) > 40 and miscalibration(np.where(dv == 1, pred, 1 - pred)) < 10


def _logs(endpoint: Endpoint, options: Options) -> Corrected:
    """DV on the log scale beside predictions that are not, or the other way round."""
    if not endpoint.table.has("DV"):
        return endpoint, []
    rows, notes = endpoint.side == 0, []
    for name, base in _LOGS.items():
        if _is_log_of(endpoint.dv[rows] * base, _typical(endpoint)[rows], base):
            dv, lloq = np.exp(endpoint.dv * base), np.exp(endpoint.lloq * base)
            endpoint = replace(endpoint, dv=dv, lloq=lloq)
            notes.append(f"DV is a {name} and the predictions are not, so DV was transformed back.")
        for column in ("PRED", "IPRED"):
            if _is_log_of(endpoint.column(column)[rows] * base, endpoint.dv[rows], base):
                endpoint = endpoint.with_column(column, np.exp(endpoint.column(column) * base))
                notes.append(f"{column} is a {name} and DV is not, so it was transformed back.")
        draws = endpoint.replicates
        if draws is not None and _is_log_of(
            _typical(endpoint)[rows] * base, endpoint.dv[rows], base
        ):
            endpoint = replace(endpoint, replicates=np.exp(np.minimum(draws * base, 700)))
            notes.append(
                f"The replicates are a {name} and DV is not, so they were transformed back."
            )
    if notes and for_endpoint(options.scale, endpoint.dvid) == "logged":
        raise InputError(f"{endpoint.place}: {notes[0]} Leave out --scale logged.")
    return endpoint, [Caution("log_transformed", ALL, note) for note in notes]


def _is_log_of(logs: Floats, values: Floats, base: float) -> bool:
    """Whether `logs` follow ln(values) one to one, and far better than they follow the values."""
    rows = np.isfinite(logs) & (values > 0)
    if rows.sum() < _ENOUGH or rows.sum() < 0.9 * np.isfinite(logs + values).sum():
        return False
    logs, values = logs[rows], values[rows]
    wanted = np.log(values)
    error, spread = np.median(np.abs(logs - wanted)), stats.iqr(wanted)
    as_given = np.median(np.abs(np.log(np.maximum(logs / base, 1e-300)) - wanted))
    other_base = np.median(np.abs(logs * np.log(10) / base**2 - wanted))
    return bool(error < min(0.5 * spread, as_given / 3, other_base) and np.abs(logs).max() < 700)


def _signs(endpoint: Endpoint, options: Options) -> Corrected:
    """A residual column that is predicted minus observed."""
    cautions = []
    for name in (*POPULATION_RESIDUALS, "IWRES"):
        own = name == "IWRES" and endpoint.table.has("IPRED")
        against = "IPRED" if own or not endpoint.table.has("PRED") else "PRED"
        values = endpoint.column(name)
        agreement = np.sign(values) * np.sign(endpoint.dv - endpoint.column(against))
        agree, differ = int((agreement > 0).sum()), int((agreement < 0).sum())
        proven = (
            agree == 0 and differ >= 4 if own else special.bdtr(agree, agree + differ, 0.5) < 1e-3
        )
        if (
            proven
            and differ > 1.5 * agree
            and _falls(values, endpoint.dv, endpoint.column(against))
        ):
            endpoint = endpoint.with_column(name, -values)
            note = f"{name} has the opposite sign to DV - {against}, and was turned round."
            cautions.append(Caution("sign_reversed", ALL, note))
    return endpoint, cautions


def _falls(values: Floats, dv: Floats, predicted: Floats) -> bool:
    """Whether the values fall as DV rises against its prediction; a mere bias does not do that."""
    relative = (dv - predicted) / np.maximum(np.abs(dv) + np.abs(predicted), 1e-300)
    rows = np.isfinite(values + relative)
    return not _rank_correlation(values[rows], relative[rows]) > 0


def _rank_correlation(a: Floats, b: Floats) -> float:
    return float(stats.spearmanr(a, b)[0]) if np.ptp(a) > 0 and np.ptp(b) > 0 else np.nan


def _check_variation(endpoint: Endpoint, draws: Floats) -> None:
    if (draws == draws[:, :1]).all():
        raise InputError(
            f"{endpoint.place}: every replicate is the same. Simulate with random effects and "
            "residual error, or leave out --simulations."
        )


def _check_match(endpoint: Endpoint, draws: Floats) -> None:
    """Keys can agree while the values belong to other rows, another unit or another model."""
    low, typical, high = np.quantile(draws[:, :200], [0.025, 0.5, 0.975], axis=1)
    pred, start = endpoint.column("PRED"), f"The replicates do not match {endpoint.place}:"
    rows = np.isfinite(pred) & (high > low)
    outside = rows & ((pred < low) | (pred > high))
    if outside.sum() > max(0.25 * rows.sum(), 1):
        factor = _unit_gap(pred, typical)
        if factor:
            raise InputError(
                f"{start} PRED is {factor:g} times their median, so they seem to be in another "
                f"unit. Convert them with --factor replicates={factor:g}."
            )
        raise InputError(
            f"{start} PRED lies outside their middle 95% on {outside.sum():,} of {rows.sum():,} "
            "rows. They may be in another order or unit, or from another model. Simulate them "
            "again, or overrule this with --accept replicates."
        )
    if rows.any() or len(endpoint) < 3 * _ENOUGH:
        return
    expected = np.median([_rank_correlation(typical, one) for one in draws[:, :20].T])
    seen = _rank_correlation(typical, endpoint.dv)
    if expected > 0.7 and seen < 0.25:
        raise InputError(
            f"{start} they should rise and fall with DV (correlation {expected:.2f}), and do not "
            f"({seen:.2f}). They may be in another order. Simulate them again, or overrule this "
            "with --accept replicates."
        )


def _check_random_effects(endpoint: Endpoint, draws: Floats) -> None:
    values = np.column_stack([endpoint.dv, draws[:, :50]])
    if (values > 0).all():
        values = np.log(values)
    sd = values[:, 1:].std(axis=1, keepdims=True)
    rows = (sd[:, 0] > 1e-9) & (endpoint.side == 0)
    if rows.sum() < 2 * _ENOUGH:
        return
    z = (values[rows] - values[rows, 1:].mean(axis=1, keepdims=True)) / sd[rows]
    shares = [repeatability(one, endpoint.subject[rows], endpoint.group[rows]) for one in z.T]
    seen, p = shares[0]
    if np.mean([share for share, _ in shares[1:]]) < 0.04 and seen > 0.3 and p < 1e-5:
        raise InputError(
            f"{endpoint.place}: {seen:.0%} of the residual variance lies between subjects, and in "
            "the replicates none does. They seem to have no random effects. Simulate with them, or "
            "overrule this with --accept replicates."
        )


def _unit_gap(values: Floats, predicted: Floats) -> float | None:
    """The power of 1,000 that sets most values apart from their predictions, if there is one."""
    rows = (values > 0) & (predicted > 0)
    if not rows.any() or rows.sum() < 0.5 * np.isfinite(values + predicted).sum():
        return None
    low, middle, high = np.quantile(np.log(values[rows]) - np.log(predicted[rows]), [0.2, 0.5, 0.8])
    return likely_unit_factor(float(np.exp(middle))) if high - low < abs(middle) else None


def unit_gaps(endpoint: Endpoint, options: Options) -> list[Caution]:
    dv, typical = np.where(endpoint.side == 0, endpoint.dv, np.nan), _typical(endpoint)
    if for_endpoint(options.scale, endpoint.dvid) == "logged":
        dv, typical = np.exp(np.minimum(dv, 700)), np.exp(np.minimum(typical, 700))
    elif "unit-gap" not in options.accept:
        _check_logged_gap(endpoint, dv, typical)
    gaps = {g: _unit_gap(dv[rows], typical[rows]) for g, rows in _group_rows(endpoint).items()}
    if len(set(gaps.values())) == 1:
        gaps = {ALL: next(iter(gaps.values()))}
    found = {group: gap for group, gap in gaps.items() if gap}
    if found and "unit-gap" not in options.accept:
        group, gap = next(iter(found.items()))
        raise InputError(
            f"{endpoint.place}: DV in {listing(found)} {'rows ' * (group == ALL)}is about {gap:g} "
            "times the prediction, which looks like a wrong unit. Correct the file, convert DV "
            f"with --factor {group}={1 / gap:g}, or keep it with --accept unit-gap."
        )
    return [
        Caution(
            "unit_error", group, f"DV is about {number(gap)} times the prediction: check units."
        )
        for group, gap in found.items()
    ]


def _check_logged_gap(endpoint: Endpoint, dv: Floats, typical: Floats) -> None:
    """Between logs, a wrong unit is a steady difference of ln 1,000."""
    if not (np.abs(np.nan_to_num(typical)) < _LARGEST_LOG).all():
        return
    for group, rows in _group_rows(endpoint).items():
        gaps = (dv - typical)[rows & np.isfinite(dv + typical)]
        if len(gaps) >= _ENOUGH and (np.abs(np.abs(gaps) - np.log(1000)) < 1).mean() > 0.8:
            raise InputError(
                f"{endpoint.place}: DV in {group} lies about ln 1,000 from the prediction, as logs "
                "do in a wrong unit. If they are logs, give --scale logged; if not, keep them with "
                "--accept unit-gap."
            )


def _group_rows(endpoint: Endpoint) -> dict[str, np.ndarray]:
    return {group: endpoint.group == group for group in dict.fromkeys(endpoint.group)}
