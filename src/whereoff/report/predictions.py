"""What a prediction says, in sentences."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from whereoff.report.answers import Answer
from whereoff.report.wording import listing, say, worded
from whereoff.results.fields import Interval
from whereoff.results.prediction import (
    Predicted,
    Prediction,
    PredictionResults,
    TargetDose,
    WithLead,
)
from whereoff.runtime.words import number, span

_MATTERS = 1.25
"""A lead that moves a prediction by less is only listed in the report."""


def given(prediction: Prediction) -> str:
    return ", ".join(f"{name} {value}" for name, value in prediction.given.items())


def _ends(ends: Interval | None) -> str:
    if ends is None:
        return "no interval"
    low, high = ends
    if low == high:
        return "as given"
    if np.isfinite(ends).all():
        return span(low, high, 2)
    return f"{number(low, 2)} or more" if np.isfinite(low) else f"up to {number(high, 2)}"


def _value(value: float | None, unit: str | None, ends: Interval | None) -> str:
    return f"{number(value, 2)}{f' {unit}' if unit else ''} ({_ends(ends)})"


def _percent(share: float) -> str:
    """The draws say little of a share that is near an end."""
    return "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else f"{share:.0%}"


def _main(prediction: Prediction) -> list[Predicted]:
    """Return the quantities that a summary tells."""
    first = prediction.curves["endpoint"].iloc[0] if len(prediction.curves) else None
    wanted = [f"{first} {metric}" for metric in ("AUC", "Cmax", "nadir", "trough")]
    wanted += ["clearance", "volume", "half-life"]
    if dose := prediction.dose:
        wanted = list(dict.fromkeys([f"{dose.variable} {dose.metric}", *wanted]))
    found = [one for name in wanted if (one := prediction.find(name))]
    return found or prediction.summaries or prediction.parameters


def dose_sentence(dose: TargetDose) -> str:
    level = f"{number(dose.level)} {dose.level_unit or ''}".strip()
    goal = f"the {dose.metric} of {dose.variable} to {level}"
    if dose.value is None:
        return f"There is no dose to bring {goal}: {worded(dose.reason)}."
    amount = _value(dose.value, dose.unit, dose.interval)
    told = f"The dose that is predicted to bring {goal} is {amount}."
    if dose.reached < 0.975:
        told += f" In {1 - dose.reached:.0%} of predictions no dose does."
    return told


def moves(lead: WithLead, prediction: Prediction) -> dict[str, str]:
    """Return, by the main quantities that a lead moves, what they would be with it."""
    values = {"dose": prediction.dose.value} if prediction.dose else {}
    values |= {one.name: one.value for one in _main(prediction)}
    return {
        name: f"{name} {number(value * fold, 2)} ({number(fold, 2)} times as large)"
        for name, value in values.items()
        if value and not 1 / _MATTERS <= (fold := lead.folds.get(name, 1)) <= _MATTERS
    }


def lines(prediction: Prediction, in_full: bool = True) -> Iterator[str]:
    main, dose = _main(prediction), prediction.dose
    told = "; ".join(f"{one.name} {_value(one.value, one.unit, one.interval)}" for one in main)
    at_target = " at the dose for the target" if dose and dose.value and dose.chance is None else ""
    yield f"Predicted for {given(prediction)}{at_target}, with 95% intervals: {told}."
    if dose and not in_full:
        yield dose_sentence(dose)
    if dose and dose.chance is not None:
        yield f"The given dose passes the target with a chance of {_percent(dose.chance)}."
    if dose and in_full:
        yield "A dose for a target is a prediction, and says nothing of safety."
    if not in_full:
        return
    if sources := next((one for one in main if one.uncertainty), None):
        name, share = next(iter(sources.uncertainty.items()))
        yield f"{name} contributes most of the uncertainty in {sources.name} ({share:.0%})."
    if prediction.reference:
        yield say(prediction.reference)
    for one in prediction.from_others[:2]:
        own, value = one.predicted, _value(one.predicted.value, None, one.predicted.interval)
        yield (
            f"From the other species alone, {own.name} would be {value}. It is "
            f"{number(one.observed, 2)}, and {_percent(one.percentile / 100)} of those "
            "predictions lie below that."
        )
    for other in prediction.alternatives:
        if moved := list(moves(other, prediction).values()):
            yield f"The lead {other.label} is not built in. It would make {listing(moved)}."
    labels = {one.label for one in prediction.alternatives}
    if idle := [text for one in prediction.leaves_out if (text := say(one)) not in labels]:
        yield f"It leaves out {listing(idle)}."


def answer(result: PredictionResults) -> Answer:
    first, *others = result.predictions
    main, details = _main(first)[0], list(lines(first))
    details += [line for one in others for line in lines(one, in_full=False)]
    details += [say(one.message) for one in result.cautions]
    headline = f"The predicted {main.name} is {_value(main.value, main.unit, main.interval)}."
    headline, name = (dose_sentence(first.dose), "dose") if first.dose else (headline, main.name)
    if leads := [one.label for one in first.alternatives if name in moves(one, first)]:
        headline += f" The data suggest {listing(leads)}, which would change that."
    return Answer(headline, details)


def table(result: PredictionResults) -> pd.DataFrame:
    """Return one row for each regimen and quantity."""
    rows = []
    for place, one in enumerate(result.predictions, 1):
        named: list[tuple[str, Predicted | TargetDose]]
        named = [(own.name, own) for own in (*one.parameters, *one.summaries)]
        for name, own in named + ([("dose", one.dose)] if one.dose else []):
            row = {"regimen": place, "given": given(one), "name": name}
            row |= {"value": own.value, "unit": own.unit}
            for level, (low, high) in own.intervals.items():
                row |= {f"low_{level}": low, f"high_{level}": high}
            rows.append(row)
    return pd.DataFrame(rows)
