"""Mistakes in a dataset that would give a wrong answer without a sign. Each stops the run."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from whereoff.dataset.cells import is_error
from whereoff.dataset.columns import KNOWN, RESULTS
from whereoff.dataset.observations import (
    endpoint_codes,
    event_reasons,
    without_bounds,
)
from whereoff.dataset.repeats import check_repeats
from whereoff.dataset.subjects import IdRule
from whereoff.dataset.table import Table
from whereoff.runtime.arrays import Bools, Floats
from whereoff.runtime.errors import InputError
from whereoff.runtime.words import listing

RESHAPE = (
    "Give one row for each sample, with the columns ID, TIME and DV: in R by "
    "tidyr::pivot_longer, in Python by pandas.melt, or in Excel by Power Query's Unpivot."
)
_LABELS = ("ID", "SPECIES", "STUDY", "SEX", "ROUTE", "FORM", "FOOD", "DVID")
_CODES = (-9999, -999, -99, -888, -88, -9, 999, 9999, 99999)
_SUMMARY = re.compile(
    r"(?i)((grand |sub-? ?)?totals?|sum|(geo\w*\.? ?|arith\w*\.? ?)?mean|average|avg|median"
    r"|sd|sem?|stdev|cv ?%?|% ?cv|min|max)\b\W*(\(.*\))?"
)
_OF_ALL_GROUPS = re.compile(
    r"(?i)((grand |sub-? ?)?totals?|sum|(geo\w*\.? ?|arith\w*\.? ?|weighted )?mean|average|avg"
    r"|median|overall|pooled|combined|all( species| groups)?)\W*(\(.*\))?"
)
_SPECIES = re.compile(r"(?i)mouse|mice|rat|rabbit|dog|monkey|cyno\w*|\w*pig|human")


def check_dataset(table: Table, ids: IdRule | None = None) -> None:
    """Stop at a mistake in a table of samples, naming its rows and the way on."""
    check_layout(table)
    check_table(table, ids)
    sampled = pd.isna(event_reasons(table))
    for name in filter(table.has, ("DV", "PRED")):
        endpoint = endpoint_codes(table)
        for code in np.unique(endpoint[sampled]):
            check_codes(table, name, sampled & (endpoint == code))
    for name in filter(table.has, ("TIME", "DOSE", "EXPOSURE")):
        check_codes(table, name, sampled)


def check_table(table: Table, ids: IdRule | None = None) -> None:
    """Stop at a mistake that any table can have: error cells, rows of totals, and repeated rows."""
    check_error_cells(table, filter(table.has, _LABELS))
    _check_totals(table)
    check_repeats(table, ids)


def check_groups(table: Table, column: str) -> None:
    """In a table with a row for each group, a total or an error cell would be one more group."""
    check_error_cells(table, [column])
    sums_up = [bool(_OF_ALL_GROUPS.fullmatch(one or "")) for one in table.labels(column)]
    table.refuse(np.array(sums_up), column, "so the row sums up others. Remove it.")


def check_error_cells(table: Table, names: Iterable[str]) -> None:
    """In a column of labels, #REF! would become a group of its own."""
    for name in names:
        cells = table.cells(name)
        if cells.dtype.kind == "O":
            errors = [cell for cell in cells.unique() if is_error(str(cell))]
            table.refuse(
                cells.isin(errors).to_numpy(), name, "a spreadsheet's error. Mend its formula."
            )


def check_codes(table: Table, name: str, rows: Bools, meant: Collection[float] = ()) -> None:
    """Stop at a code for a missing value, such as -99, unless it is `meant` or like the rest."""
    values = without_bounds(table, name)[0].numbers_where_possible(name)
    is_code = rows & np.isin(values, [code for code in _CODES if code not in meant])
    if not is_code.any() or not len(others := values[rows & ~is_code & np.isfinite(values)]):
        return
    table.refuse(
        is_code & _is_apart(values, others, name),
        name,
        "which looks like a code for a missing value. Leave the cell empty, or write BLQ for a "
        "sample below the limit.",
    )


def _is_apart(codes: Floats, others: Floats, name: str) -> Bools:
    """A negative code is apart from values that are never negative, or twice as far from zero.

    Concentrations are skewed, so a positive one must be ten times the highest.
    """
    low, high = min(others.min(), 0), np.abs(others).max()
    # Samples are taken before a dose, and changes from baseline have either sign.
    may_be_negative = name == "TIME" or (others < 0).mean() > 0.05
    below = codes < (2 * low - 24 if may_be_negative else 2 * low)
    return np.where(codes < 0, below, codes > 10 * high)


def check_layout(table: Table) -> None:
    """Stop at a wide table: one with a column for each time, animal or species."""
    if any(map(table.has, ("DV", *RESULTS))) or (table.has("ID") and table.has("TIME")):
        return
    known = {table.find(name) for name in KNOWN}
    others = [name for name in dict.fromkeys(table.columns) if name and name not in known]
    stems = {name: re.sub(r"[\d.,]+", "0", _SPECIES.sub("0", name)).casefold() for name in others}
    for stem, n in Counter(stems.values()).most_common(1):
        if n >= 3 and "eta" not in stem:
            alike = listing((name for name in others if stems[name] == stem), 4)
            raise InputError(f"{table.name} is a wide table, with values under {alike}. {RESHAPE}")


def _check_totals(table: Table) -> None:
    """A word such as Mean in place of an ID; or, in any table, numbers that sum up those above."""
    advice = "so the row sums up others. Remove it."
    if table.has("ID") and not table.is_numeric("ID") and not table.has("N"):
        ids = table.labels("ID")
        words = [one for one in set(ids) if one and _SUMMARY.fullmatch(one)]
        if len(words) < len(set(ids)):
            table.refuse(pd.Series(ids).isin(words).to_numpy(), "ID", advice)
    last = table.frame.tail(3).astype(str)
    for back, (_, cells) in zip(range(len(last), 0, -1), last.iterrows(), strict=True):
        row = len(table) - back
        word = next((name for name, cell in cells.items() if _SUMMARY.fullmatch(str(cell))), None)
        if row >= 2 and word is not None and _sums_up(table, row, str(word)):
            table.refuse(np.arange(len(table)) == row, str(word), advice)


def _sums_up(table: Table, row: int, word_column: str) -> bool:
    if (table.frame[word_column].iloc[:row] == table.frame[word_column].iloc[row]).any(axis=None):
        return False
    for name in (name for name in table.columns if name and table.columns.count(name) == 1):
        values = table.numbers_where_possible(name)
        above = values[:row][np.isfinite(values[:row])]
        if len(set(above)) > 1:
            summaries = [above.sum(), above.mean(), np.median(above)]
            summaries += [np.exp(np.log(above).mean())] if above.min() > 0 else []
            if np.isclose(values[row], summaries, rtol=0.005).any():
                return True
    return False
