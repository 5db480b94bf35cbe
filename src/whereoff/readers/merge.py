"""Several tables as one: outputs of one run, parts of a population, or one study per species."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from whereoff.comparison.units import conversion, is_unit
from whereoff.readers.cells import tidy_label
from whereoff.readers.observations import optional_numbers, read_observations
from whereoff.readers.table import Table, refuse_rows
from whereoff.runtime.errors import InputError
from whereoff.runtime.words import listing

_IN_UNIT_OF_DV = ("DV", "LLOQ", "PRED", "IPRED", "SD", "PRED_SD")


def stack(tables: Sequence[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    refuse_rows(tables[0].name, sum(map(len, tables)))
    frames = [_with_units(table) for table in tables]
    for table, frame in zip(tables, frames, strict=True):
        frame.index = [f"{line} of {table.name}" for line in frame.index]
    first = tables[0]
    whole = replace(
        first,
        name=listing(dict.fromkeys(table.name for table in tables), 3),
        frame=pd.concat(frames),
        units={known: unit for known in ("TIME",) if (unit := first.unit(known))}
        | dict(first.units),
        notes=(),
        skipped={},
        joined=tuple(source for table in tables for source in table.sources({})),
        sha256="",
    )
    return in_common_units(whole, merged=True)


def _with_units(table: Table) -> pd.DataFrame:
    """Times in hours, and DV's unit in a column, so that both survive the stacking."""
    if unit := table.unit("TIME"):
        table = in_hours(table, unit)
    if (unit := table.unit("DV")) and not table.has("UNIT"):
        table = table.with_column("UNIT", unit)
    return table.with_known_names()


def in_hours(table: Table, unit: str) -> Table:
    factor = conversion(_spelt(unit), "h")
    if factor is None:
        raise InputError(f"{table.name} gives TIME in {unit!r}, which is no unit of time.")
    column = str(table.find("TIME"))
    frame = table.frame.assign(**{column: table.numbers("TIME") * factor}).rename(
        columns={column: "TIME"}
    )
    return replace(table, frame=frame, units={**table.units, "TIME": "h"})


def _spelt(unit: str) -> str:
    return unit.lower().replace("(s)", "")


def in_common_units(table: Table, *, merged: bool = False) -> Table:
    """Convert each endpoint to the unit that most of its rows have in the column UNIT."""
    if not table.has("UNIT") or not table.has("DV"):
        return table
    units = np.array([tidy_label(cell) for cell in table.cells("UNIT")], dtype=object)
    found = read_observations(table, limit_needed=False)
    endpoint = table.labels("DVID") if table.has("DVID") else np.full(len(table), None)
    factor, common = np.ones(len(table)), units.copy()
    usual = next(iter(Counter(filter(None, units[found.used])).most_common(1)), [""])[0]
    for name in set(endpoint):
        rows = (endpoint == name) & pd.notna(units) & found.used
        for target, _ in Counter(units[rows]).most_common(1):
            # Studies name one analyte differently, so merged files share a unit where they can.
            target = (
                usual
                if merged and is_unit(target) and is_unit(usual) and conversion(target, usual)
                else target
            )
            for unit in set(units[rows]):
                factor[rows & (units == unit)] = _factor(table, unit, target)
            common[rows] = target
    if (common == units).all():
        return table
    converted = table.with_column("UNIT", common)
    for name in filter(table.has, _IN_UNIT_OF_DV[1:]):
        converted = converted.with_column(name, optional_numbers(table, name) * factor)
    if not table.is_numeric("DV"):
        converted = converted.with_column("CENS", found.side)
    converted = converted.with_column(
        "DV", (table.numbers("DV") if table.is_numeric("DV") else found.value) * factor
    )
    return converted.noting(
        f"Values in {listing(sorted(set(units[common != units])))} were converted to "
        f"{listing(sorted(set(common[common != units])))}."
    )


def _factor(table: Table, unit: str, target: str) -> float:
    factor = conversion(unit, target)
    if factor is None:
        raise InputError(
            f"{table.name} has values in {unit} and in {target} for one endpoint, which do not "
            "convert. Convert them, or tell them apart with a column DVID."
        )
    return factor
