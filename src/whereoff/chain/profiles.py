"""AUC, Cmax and trough recomputed from profiles, so that both sides cover the same window."""

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from whereoff.chain.inputs import Fields, Files
from whereoff.chain.spec import Interface, Profile
from whereoff.comparison.target import Target, Window, plain, show
from whereoff.comparison.units import conversion
from whereoff.readers.observations import read_observations
from whereoff.runtime.arrays import Floats, Labels
from whereoff.runtime.errors import InputError, suggest

Curve = tuple[Floats, Floats]

_METRICS = {"auc": "AUC", "cmax": "Cmax", "trough": "trough"}
# Actual sampling times stray from the nominal ends of a window by about this share of it.
_SLACK = 0.02


@dataclass(frozen=True)
class Recomputed:
    """Each pair holds the predicted side, then the observed."""

    values: list[Floats | None]
    targets: list[list[Target]]
    reason: Labels


def recompute(interface: Interface, fields: Fields, files: Files) -> Recomputed:
    sides = (interface.predicted, interface.observed)
    targets = [[target.spelt_out() for target in fields.targets(side)] for side in sides]
    reason = np.full(len(fields), None, dtype=object)
    profiles = {i: side.profile for i, side in enumerate(sides) if side.profile}
    values = {i: np.full(len(fields), np.nan) for i in profiles}
    curves = {i: _curves(profile, interface, fields, files) for i, profile in profiles.items()}
    for row in range(len(fields) if profiles else 0):
        stated = [side[row] for side in targets]
        own = {i: curve for i in profiles if (curve := curves[i][row]) is not None}
        if len(own) < len(profiles):
            reason[row] = "it has no profile"
            continue
        metric = _metric([target for i, target in enumerate(stated) if i not in own] + stated)
        window = _window(stated, own, metric)
        if isinstance(window, str):
            reason[row] = f"not comparable: {window}"
            continue
        # Sparse samples cut corners, so the prediction is read at the same times.
        times = own[max(own)][0]
        times = np.unique([*window, *times[(times > window[0]) & (times < window[1])]])
        for i, curve in own.items():
            values[i][row] = summarise(metric, times, interpolate(curve, times))
            targets[i][row] = replace(
                stated[i],
                metric=metric,
                window=window if len(own) == 2 else stated[1 - i].window,
                unit=_unit(profiles[i], stated[i], metric),
            )
    return Recomputed([values.get(0), values.get(1)], targets, reason)


def summarise(metric: str, times: Floats, values: Floats) -> float:
    if metric == "AUC":
        return float(np.trapezoid(values, times))
    return float(values.max() if metric == "Cmax" else values[-1])


def interpolate(curve: Curve, at: Floats) -> Floats:
    """Straight lines where the curve rises, exponentials where it falls."""
    times, values = curve
    linear = np.interp(at, times, values)
    after = np.clip(np.searchsorted(times, at), 0, len(times) - 1)
    falls = (values[after] > 0) & (values[after] < values[np.maximum(after - 1, 0)])
    return np.where(falls, np.exp(np.interp(at, times, np.log(np.maximum(values, 1e-300)))), linear)


def _metric(targets: list[Target]) -> str:
    named = next((target.metric for target in targets if target.metric), "")
    if plain(named) not in _METRICS:
        raise InputError(
            f"a profile needs a metric that can be recomputed, and {named!r} is not one. "
            + suggest(named, _METRICS.values())
        )
    return _METRICS[plain(named)]


def _unit(profile: Profile, target: Target, metric: str) -> str | None:
    if profile.unit and target.unit:
        raise InputError("give the unit in the profile or beside it, not in both.")
    return (
        f"({profile.unit})*h" if profile.unit and metric == "AUC" else profile.unit or target.unit
    )


def _window(stated: list[Target], curves: dict[int, Curve], metric: str) -> Window | str:
    """The hours to use, or why there are none."""
    spans = [(float(times[0]), float(times[-1])) for times, _ in curves.values()]
    if len(curves) == 2:
        spans += [target.window for target in stated if target.window]
        start, end = max(low for low, _ in spans), min(high for _, high in spans)
        enough = start < end or (start == end and metric != "AUC")
        return (start, end) if enough else "the profiles share no stretch of time"
    (side,), (first, last) = curves, spans[0]
    wanted = stated[1 - side].window or stated[side].window
    if wanted is None:
        return (first, last) if metric == "Cmax" else f"no window is stated for the {metric}"
    start, end = wanted
    slack = _SLACK * (end - start)
    if math.isinf(end) or last < end - slack or first > (start + slack if metric == "AUC" else end):
        return f"the profile covers {show((first, last))}, and the window is {show(wanted)}"
    return max(start, first), min(end, last)


def _curves(
    profile: Profile, interface: Interface, fields: Fields, files: Files
) -> list[Curve | None]:
    """Each row's profile, in hours."""
    table = files.table(profile.table)
    hours = conversion(profile.time_unit, "h")
    if hours is None:
        raise InputError(f"time_unit is {profile.time_unit!r}. Give a unit of time, such as min.")
    found = read_observations(table.renamed({"DV": profile.value}))
    reason = np.where(found.side != 0, "below or above a limit of quantification", found.reason)
    used = pd.isna(reason)
    files.sources.append(table.source(Counter(reason[~used])))
    table, value = table.take(used), found.value[used]
    time = table.numbers(profile.time) * hours
    table.refuse(np.isnan(time), profile.time, "but every sample needs a time.")
    key = interface.id if interface.id and table.has(interface.id) else None
    ids = [str(label).casefold() for label in table.labels(key)] if key else [""] * len(table)
    samples = pd.DataFrame({"id": ids, "time": time, "value": value})
    table.refuse(
        samples.duplicated(["id", "time"]).to_numpy(),
        profile.time,
        "a second time in one profile. Name the column that tells profiles apart with id.",
    )
    curves = {
        label: (rows["time"].to_numpy(), rows["value"].to_numpy())
        for label, rows in samples.sort_values("time").groupby("id")
    }
    wanted = fields.labels(key) if key else [""] * len(fields)
    return [curves.get(str(label).casefold()) for label in wanted]
