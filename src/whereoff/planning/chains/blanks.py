"""A planned chain: what has not been measured yet gets the values that are expected of it."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from whereoff.chain.spec import Interface
from whereoff.chain.stage_spec import Stage
from whereoff.planning.chains.design import Design, column_for
from whereoff.readers.observations import event_reasons, has_values
from whereoff.readers.table import Table, from_frame


def completed(design: Design, planned: bool, seed: int) -> Design:
    """With `planned`, the values of datasets are left aside even where there are some."""
    for spec in design.chain.interface:
        design = _with_arms(design, spec)
    for file, column in _datasets(design):
        table = design.table(file)
        if planned or not (table.has(column) and has_values(table.renamed({"DV": column}))):
            design = _with_placeholder(design, file, column, 1.0)
    datasets, expected = design.planned, set()
    for spec in design.chain.interface:
        side, name = spec.observed, spec.table
        cell = None if side.table or side.draws else side.events or side.value
        if name and isinstance(cell, str) and _is_blank(design.table(name), cell):
            counted = spec.family != "normal" or side.events is not None
            design = _with_placeholder(design, name, cell, float(not counted))
            expected |= set() if counted else {(name, cell)}
    if datasets:
        from whereoff.planning.chains.world import pilot  # Tables alone need no compiler.

        tables = pilot(design, seed)
        design = design.with_tables({name: tables[name] for name in datasets & {*tables}})
    return _as_predicted(design, expected, seed) if expected else design


def _as_predicted(design: Design, columns: Collection[tuple[str, str]], seed: int) -> Design:
    for pairs in (one.pairs for one in design.examined(seed)):
        file, column = str(pairs.spec.table), str(pairs.spec.observed.value)
        if (file, column) in columns:
            values = design.table(file).numbers(column)
            # The placeholder of 1 has become the factor between the two sides' units.
            values[pairs.fields.used] = pairs.predicted.value / pairs.observed.value
            design = _with_column(design, file, column, values)
    return design


def _datasets(design: Design) -> Iterator[tuple[str, str]]:
    """The files whose values a stage's model observes, and the columns of those."""
    for stage in design.chain.stage:
        if stage.data:
            yield stage.data, column_for("DV", design.table(stage.data), stage)
    for spec in design.chain.interface:
        ours, theirs = (design.stage(side.stage) for side in (spec.predicted, spec.observed))
        if spec.table is None:
            continue
        table = design.table(spec.table)
        if ours and ours.kind == "response" and isinstance(spec.observed.value, str):
            yield spec.table, spec.observed.value
        elif theirs or (ours and ours.model and spec.observed.is_dv and table.has("TIME")):
            yield spec.table, column_for("DV", table, theirs or ours)


def _is_blank(table: Table, column: str) -> bool:
    return not table.has(column) or bool(pd.isna(table.labels(column)).all())


def _with_column(design: Design, file: str, column: str, values: np.ndarray) -> Design:
    table = design.table(file)
    return design.with_tables({file: table.with_column(table.find(column) or column, values)})


def _with_placeholder(design: Design, file: str, column: str, value: float) -> Design:
    values = np.where(pd.isna(event_reasons(design.table(file))), value, np.nan)
    return replace(_with_column(design, file, column, values), planned=design.planned | {file})


def _with_arms(design: Design, spec: Interface) -> Design:
    """A trial with no outcomes in its records, or with no records, gets a table of its arms."""
    trial: Stage | None = design.stage(spec.predicted.stage)
    column = spec.observed.value
    if not trial or trial.kind != "trial" or spec.table or not isinstance(column, str):
        return design
    if trial.records:
        records = design.table(trial.records)
        if not _is_blank(records, column):
            return design
        # An empty outcome would count as a lost one.
        kept = records.frame.drop(columns=records.find(column) or [])
        design = design.with_tables({trial.records: replace(records, frame=kept)})
    name = f"the arms of {trial.name}"
    arms = pd.DataFrame([{"ARM": one.name, "DOSE": one.dose} for one in trial.arms])
    return design.with_tables({name: from_frame(arms, name)}).changing(spec, table=name)
