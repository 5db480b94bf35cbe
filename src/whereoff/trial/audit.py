"""Plan against practice: what subject-level records show of each item of a trial's conduct."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from whereoff.readers.cells import label_key
from whereoff.readers.table import Table
from whereoff.runtime.arrays import Floats, Ints
from whereoff.runtime.errors import InputError, suggest
from whereoff.trial.practice import Practice
from whereoff.trial.spec import Arm, Conduct, Population

_FLAGS = {"comedication": "COMED", "rescue": "RESCUE"}
_YES = {"1": 1.0, "y": 1.0, "yes": 1.0, "true": 1.0, "0": 0.0, "n": 0.0, "no": 0.0, "false": 0.0}


def arms_of(table: Table, arms: Sequence[Arm]) -> Ints:
    """Each row's arm, by its column ARM."""
    known = {label_key(one.name): i for i, one in enumerate(arms)}
    found = np.array([known.get(label_key(label or ""), -1) for label in table.labels("ARM")])
    if (found < 0).any():
        problem = suggest(table.labels("ARM")[found.argmin()] or "", [one.name for one in arms])
        table.refuse(found < 0, "ARM", f"which is no arm of the trial. {problem}")
    return found


def shares_of(table: Table, column: str) -> Floats:
    """Adherence as shares, whether it was recorded so or in percent. NaN where it is missing."""
    labels = pd.Series(table.labels(column), dtype=object)
    marked = labels.str.endswith("%").fillna(False).to_numpy(bool)
    values = (
        table.with_column(column, labels.str.rstrip("% ")) if marked.any() else table
    ).numbers(column)
    percent = marked.any() or np.nanmax(values, initial=0) > 2
    shares = values / 100 if percent else values
    table.refuse((shares < 0) | (shares > 2), column, "which is no share of the doses.")
    if np.isnan(shares).all():
        raise InputError(f"{table.name} has no value in {column}.")
    # Pill counts can pass 100%. More than every dose is not simulated.
    return np.minimum(shares, 1)


def flags_of(table: Table, column: str) -> Floats:
    found = np.array(
        [_YES.get((label or "0").casefold(), np.nan) for label in table.labels(column)]
    )
    table.refuse(np.isnan(found), column, "but it must be 1 or 0.")
    return found


def from_records(
    records: Table, arms: Sequence[Arm], stated: Practice, outcome: str
) -> tuple[Practice, list[str]]:
    """The practice that the records show, and the items that they bear on."""
    records.refuse(
        pd.Series(records.labels("ID")).duplicated().to_numpy(),
        "ID",
        "a second time. Give one row for each subject.",
    )
    arm, values = arms_of(records, arms), {}
    planned = np.array([one.dose for one in arms])[arm]
    if records.has("DOSE"):
        dose = records.numbers("DOSE")
        records.refuse(
            (dose < 0) | ((planned == 0) & (dose > 0)),
            "DOSE",
            "but a dose in an arm without one, or below 0, cannot be simulated.",
        )
        values["dosing"] = np.divide(dose, planned, out=np.ones(len(arm)), where=planned > 0)
    if records.has("ADHERENCE"):
        values["adherence"] = shares_of(records, "ADHERENCE")
    if records.has("TIME"):
        values["timing"] = records.numbers("TIME")
        records.refuse(
            values["timing"] <= 0, "TIME", "but it is the hours from the first dose to the reading."
        )
    flags = {
        item: flags_of(records, column) for item, column in _FLAGS.items() if records.has(column)
    }
    if records.has(outcome):
        flags["missingness"] = 1.0 * np.isnan(records.numbers(outcome))
    practice = stated
    for item, own in (values | flags).items():
        by_arm = [own[(arm == i) & np.isfinite(own)] for i in range(len(arms))]
        by_arm = [part if len(part) else own[np.isfinite(own)] for part in by_arm]
        if len(by_arm[0]):
            practice = practice.with_recorded(
                item, by_arm if item in values else [part.mean(keepdims=True) for part in by_arm]
            )
    items = [item for item in (*values, *flags) if item in practice.recorded]
    if records.has("ANALYSED") and not stated.conduct.population.least_adherence:
        seen = flags.get("missingness", np.zeros(len(arm))) == 0
        excluded = Population(
            excluded=min(float(1 - flags_of(records, "ANALYSED")[seen].mean()), 0.99)
        )
        practice, items = (
            replace(practice, conduct=practice.conduct.updated(Conduct(population=excluded))),
            [*items, "population"],
        )
    return practice, items


def level(practice: Practice, item: str, arms: Sequence[Arm]) -> float:
    """One number for an item: its mean over the subjects whom it can concern."""
    arm, grid = np.arange(len(arms)), np.tile((np.arange(1000)[:, None] + 0.5) / 1000, len(arms))
    if item == "population":
        return practice.conduct.population.excluded
    weights = np.array(
        [one.n * (one.dose > 0 or item not in ("dosing", "adherence")) for one in arms]
    )
    by_arm = (
        [one.mean() for one in practice.recorded[item]]
        if item in practice.recorded
        else practice.of_subjects(item, arm, grid).mean(axis=0)
    )
    return float(np.average(by_arm, weights=weights if weights.any() else None))
