"""The first two steps at an interface: the same target, and all the uncertainty."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from whereoff.chain.counts import count_comparison
from whereoff.chain.inputs import Fields, Files, read_fields
from whereoff.chain.profiles import recompute
from whereoff.chain.sides import Values, read_side
from whereoff.chain.spec import Interface
from whereoff.comparison.core import Comparison
from whereoff.comparison.predictive import Draws, Normal, Predictive
from whereoff.comparison.residuals import difference_se
from whereoff.comparison.target import Target, match_targets, plain, show
from whereoff.readers.observations import first_reasons
from whereoff.readers.table import column_key
from whereoff.runtime.arrays import Bools, Floats, Ints, Labels
from whereoff.runtime.errors import InputError
from whereoff.runtime.seeds import generator

NOT_COMPARABLE = "not comparable: "
_TIMES = ("TIME", "WEEK", "DAY", "HOUR", "MONTH")


@dataclass(frozen=True)
class Pairs:
    """An interface's rows. Only `comparison` is limited to those that give a residual."""

    spec: Interface
    fields: Fields
    design: pd.DataFrame
    time: str | None
    unit: Labels
    part: Labels
    """The quantity that a row measures, where the interface holds several."""
    window: Labels
    observed: Values
    """In the predicted side's unit."""
    predicted: Values
    reason: Labels
    one_sided: tuple[str, ...]
    paired: bool
    """The two sides' draws are joint, and so give their covariance."""
    comparison: Comparison

    @property
    def used(self) -> Bools:
        return pd.isna(self.reason)

    def spread_out(self, values: Floats) -> Floats:
        """Values of the comparison's rows, with NaN on the others."""
        out = np.full(len(self.reason), np.nan)
        out[self.used] = values
        return out


def pair_up(spec: Interface, files: Files, seed: int) -> Pairs:
    fields = read_fields(spec, files)
    recomputed = recompute(spec, fields, files)
    ours, theirs = recomputed.targets
    match = cache(
        lambda predicted, observed: match_targets(predicted, observed, spec.molecular_weight)
    )
    matches = [match(*pair) for pair in zip(ours, theirs, strict=True)]
    predicted, observed = (
        read_side(side, spec, fields, files, values)
        for side, values in zip((spec.predicted, spec.observed), recomputed.values, strict=True)
    )
    differences = [
        NOT_COMPARABLE + "; ".join(m.differences) if m.differences else None for m in matches
    ]
    reason = np.where(
        pd.notna(recomputed.reason), recomputed.reason, np.array(differences, dtype=object)
    )
    unit = np.array([a.unit or b.unit for a, b in zip(ours, theirs, strict=True)], dtype=object)
    design, time = _design(spec, fields)
    subject, rng = _subjects(spec, fields), generator(seed, "errors", spec.name)
    if spec.family == "normal":
        observed = observed.times(np.array([m.factor for m in matches]))
    reason = np.where(pd.notna(reason), reason, _gaps(spec, fields, observed, predicted))
    used = pd.isna(reason)
    paired = bool(observed.draw_names) and observed.draw_names == predicted.draw_names
    if spec.family == "normal":
        y, predictive = _normal(spec, fields, observed, predicted, used, paired, rng)
    else:
        units = [[target.unit for target in side] for side in (ours, theirs)]
        y, predictive = count_comparison(spec, fields, observed, predicted, units, used, rng)
    comparison = Comparison(
        y,
        predictive,
        design[used].reset_index(drop=True),
        subject[used],
        "log" if spec.compare == "ratio" else "linear",
        "continuous" if spec.family == "normal" else "count",
    )
    return Pairs(
        spec=spec,
        fields=fields,
        design=design,
        time=time,
        unit=unit,
        part=_parts(spec, ours, theirs, used),
        window=np.array([t.window and show(t.window) for t in ours], dtype=object),
        observed=observed,
        predicted=predicted,
        reason=reason,
        one_sided=tuple(dict.fromkeys(key for m in matches for key in m.one_sided)),
        paired=paired,
        comparison=comparison,
    )


def _gaps(spec: Interface, fields: Fields, observed: Values, predicted: Values) -> Labels:
    reasons = {
        "the observed value is missing": np.isnan(observed.value),
        "the prediction is missing": np.isnan(predicted.value),
    }
    if spec.family != "normal" and spec.observed.n is not None:
        reasons["n is missing"] = np.isnan(fields.numbers(spec.observed.n))
    if spec.compare == "ratio":
        for name, side in (("prediction", predicted), ("observed value", observed)):
            reasons[f"the {name} is zero or negative, and has no log"] = np.isnan(side.logs().value)
    return first_reasons(len(fields), reasons)


def _normal(
    spec: Interface,
    fields: Fields,
    observed: Values,
    predicted: Values,
    used: Bools,
    paired: bool,
    rng: np.random.Generator,
) -> tuple[Floats, Predictive]:
    correlation = _correlation(spec, fields, observed, predicted)
    if spec.compare == "ratio":
        observed, predicted = observed.logs(), predicted.logs()
    y, mean = observed.value[used], predicted.value[used]
    se = difference_se(observed.se, predicted.se, correlation * observed.se * predicted.se)[used]
    errors = [
        None if side.draws is None else side.draws[used] - side.value[used, None]
        for side in (predicted, observed)
    ]
    if paired and errors[0] is not None and errors[1] is not None:
        if spec.covariance is not None or spec.correlation is not None:
            raise InputError("paired draws carry their own covariance. Remove the stated one.")
        return y, Draws(mean[:, None] + errors[0] - errors[1])
    if errors[0] is not None:
        drawn, other = errors[0], observed
    elif errors[1] is not None:
        drawn, other = -errors[1], predicted
    else:
        return y, Normal(mean, np.where(se > 0, se, np.nan))
    # The side with draws keeps its shape and its dependence between rows; the other adds noise.
    drawn = drawn + other.se[used, None] * rng.standard_normal(drawn.shape)
    drawn -= drawn.mean(axis=1, keepdims=True)
    drawn *= (se / np.maximum(drawn.std(axis=1, ddof=1), 1e-300))[:, None]
    return y, Draws(mean[:, None] + np.nan_to_num(drawn))


def _correlation(spec: Interface, fields: Fields, observed: Values, predicted: Values) -> Floats:
    if spec.correlation is not None:
        stated = fields.numbers(spec.correlation)
        fields.refuse(
            np.abs(stated) > 1, "correlation", spec.correlation, "but it lies in -1 to 1."
        )
        return stated
    covariance, most = fields.numbers(spec.covariance or 0.0), observed.se * predicted.se
    impossible = np.abs(covariance) > most * (1 + 1e-9)
    fields.refuse(
        impossible,
        "covariance",
        spec.covariance,
        "which is impossible: it cannot exceed the product of the two standard errors, "
        f"{most[impossible.argmax()]:g} in the predicted side's unit.",
    )
    return covariance / np.where(most > 0, most, 1)


def _design(spec: Interface, fields: Fields) -> tuple[pd.DataFrame, str | None]:
    """The conditions to look by, and which of them is time."""
    columns = {}
    for name in dict.fromkeys(filter(None, [*spec.by, spec.time])):
        labels = fields.labels(name)
        is_label = column_key(name) in (
            column_key(spec.cluster),
            column_key(spec.id),
            "STUDY",
            "SITE",
        )
        numeric = name == spec.time or (fields.table.is_numeric(name) and not is_label)
        values = fields.numbers(name) if numeric else labels
        columns[name] = pd.Series(values, dtype=values.dtype)
    design = pd.DataFrame(columns, index=range(len(fields)))
    timed = (name for name in design.select_dtypes(float) if column_key(name) in _TIMES)
    return design, spec.time or next(timed, None)


def _subjects(spec: Interface, fields: Fields) -> Ints:
    """Rows of one cluster are not independent; nor, without clusters, are those of one id."""
    codes = np.arange(len(fields))
    for name in filter(None, [spec.id, spec.cluster]):
        labels = fields.labels(name)
        fields.table.refuse(pd.isna(labels), name, "but every row needs one. Fill it in.")
        codes = pd.factorize(labels)[0]
    return codes


def _parts(spec: Interface, ours: list[Target], theirs: list[Target], used: Bools) -> Labels:
    def quantity(a: Target, b: Target) -> Target:
        unit = a.unit or b.unit if spec.compare == "difference" else None
        return Target(metric=a.metric or b.metric, endpoint=a.endpoint or b.endpoint, unit=unit)

    spelling: dict[str, str] = {}
    names = []
    for target in map(quantity, ours, theirs):
        name = " ".join(filter(None, [target.endpoint, target.metric]))
        name = spelling.setdefault(plain(name), name) + (f" ({target.unit})" if target.unit else "")
        names.append(name.strip() or "unnamed")
    parts = np.array(names, dtype=object)
    return parts if len(set(parts[used])) > 1 else np.full(len(parts), None)
