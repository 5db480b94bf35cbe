"""A user's table, with columns in any letter case and errors that name the cell."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from whereoff.readers.cells import Decimal, is_missing, parse_number, proven_marks, tidy_label
from whereoff.readers.text import Layout, find_layout, split_lines
from whereoff.runtime.arrays import Bools, Floats, Labels
from whereoff.runtime.errors import InputError, suggest
from whereoff.runtime.provenance import Source, file_hash

TableLike: TypeAlias = "str | PathLike[str] | pd.DataFrame"

MAX_ROWS = 1_000_000
_TRAILING_UNIT = re.compile(r"\s*[(\[][^()\[\]]*[)\]]$")


def column_key(name: object) -> str:
    """A column's name without letter case or stray spaces."""
    return " ".join(str(name).split()).upper()


@dataclass(frozen=True)
class Table:
    name: str
    frame: pd.DataFrame
    """Indexed by line number in the file, or by row number from 1 for a DataFrame."""
    sha256: str = ""
    place: str = "line"

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def columns(self) -> list[str]:
        return list(self.frame.columns)

    def find(self, name: str) -> str | None:
        """The column of this name; `Time (h)` answers to TIME if no other does."""
        found = self._positions.get(column_key(name), [])
        if any(not self.frame.iloc[:, found[0]].equals(self.frame.iloc[:, i]) for i in found[1:]):
            exact = [i for i in found if self.columns[i] == name]
            if len(exact) != 1:
                raise InputError(
                    f"{self.name} has {len(found)} different columns named {name}. "
                    "Rename or remove all but one."
                )
            found = exact
        return self.columns[found[0]] if found else None

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        whole, bare = defaultdict(list), defaultdict(list)
        for i, column in enumerate(self.columns):
            whole[column_key(column)].append(i)
            bare[column_key(_TRAILING_UNIT.sub("", column))].append(i)
        return {**bare, **whole}

    def has(self, name: str) -> bool:
        return self.find(name) is not None

    def cells(self, name: str) -> pd.Series:
        column = self.find(name)
        if column is None:
            raise InputError(f"{self.name} has no column {name}. {suggest(name, self.columns)}")
        return self.frame.iloc[:, self.columns.index(column)]

    def take(self, rows: Bools) -> "Table":
        return replace(self, frame=self.frame[rows])

    def with_column(self, name: str, values: Iterable[object]) -> "Table":
        others = [column_key(column) != column_key(name) for column in self.columns]
        return replace(self, frame=self.frame.loc[:, others].assign(**{name: values}))

    def renamed(self, names: Mapping[str, str]) -> "Table":
        """Give columns the names that whereoff knows, from {known name: the user's name}."""
        table = self
        for known, theirs in names.items():
            table = table.with_column(column_key(known), self.cells(theirs))
        return table

    def refuse(self, bad: Bools, name: str, problem: str) -> None:
        """Stop at the first marked row, if there is one."""
        if bad.any():
            cells = self.cells(name)[bad]
            more = f" {len(cells) - 1:,} more rows are like it." if len(cells) > 1 else ""
            value = str(cells.iloc[0])[:60]
            raise InputError(
                f"{self.name}, {self.place} {cells.index[0]}: {name} is {value!r}, {problem}{more}"
            )

    def is_numeric(self, name: str) -> bool:
        values, bad = self._parsed(name)
        return not bad.any() and bool(np.isfinite(values).any())

    def numbers(self, name: str) -> Floats:
        """A column of finite numbers, NaN where a value is missing."""
        values, bad = self._parsed(name)
        self.refuse(bad, name, "which is not a number. Correct it, or leave the cell empty.")
        return values

    def labels(self, name: str) -> Labels:
        """A column of labels, None where missing. `Rat` and `rat ` take the first spelling."""
        codes, distinct = pd.factorize(self.cells(name))
        spelling: dict[str, str] = {}
        tidy = [
            label and spelling.setdefault(label.casefold(), label)
            for label in map(tidy_label, distinct.tolist())
        ]
        return np.array([*tidy, None], dtype=object)[codes]

    def source(self, dropped: Mapping[str, int]) -> Source:
        return Source(self.name, self.sha256, len(self), {k: n for k, n in dropped.items() if n})

    def _parsed(self, name: str) -> tuple[Floats, Bools]:
        cells = self.cells(name)
        if pd.api.types.is_numeric_dtype(cells):
            values = cells.to_numpy(dtype=float, na_value=np.nan, copy=True)
            return values, np.isinf(values)
        codes, distinct = pd.factorize(cells)
        texts = [str(cell).strip() for cell in distinct]
        decimal = self._decimal(name, texts)
        values = np.array([*(parse_number(text, decimal) for text in texts), None], dtype=float)
        filled = np.array([*(not is_missing(text) for text in texts), False])
        return values[codes], (filled & ~np.isfinite(values))[codes]

    def _decimal(self, name: str, texts: list[str]) -> Decimal:
        if not any("," in text or "." in text for text in texts):
            return "."
        marks = proven_marks(texts) or self._marks
        if len(marks) == 1:
            return next(iter(marks))
        unclear = [text for text in texts if "," in text and parse_number(text, ",") is not None]
        self.refuse(
            self.cells(name).isin(unclear).to_numpy(),
            name,
            "and its comma may mark decimals or thousands. Use a decimal point throughout, "
            "with no thousands mark.",
        )
        return "."

    @cached_property
    def _marks(self) -> set[Decimal]:
        return proven_marks(str(cell) for cell in self.frame.head(2000).to_numpy().ravel())


def read_table(source: TableLike, role: str = "the table") -> Table:
    """Read a delimited text file, or wrap a DataFrame, which messages then call `role`."""
    if isinstance(source, pd.DataFrame):
        return from_frame(source, role)
    layout = find_layout(Path(source))
    lines, rows = _read_rows(layout)
    if not rows:
        raise InputError(f"{layout.path} has a header but no data. Check that it was saved whole.")
    frame = pd.DataFrame(rows, index=lines, columns=layout.header, dtype=object)
    return Table(layout.path.name, frame, file_hash(layout.path))


def from_frame(frame: pd.DataFrame, role: str) -> Table:
    if frame.empty:
        raise InputError(f"There are no rows in {role}.")
    frame = frame.reset_index(drop=not any(frame.index.names) or _index_is_a_column(frame))
    frame = frame.set_axis([str(column) for column in frame.columns], axis=1)
    digest = hashlib.sha256(pd.util.hash_pandas_object(frame, index=False).to_numpy().tobytes())
    return Table(role, frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), digest.hexdigest(), "row")


def _index_is_a_column(frame: pd.DataFrame) -> bool:
    return any(name in frame.columns for name in frame.index.names)


def _read_rows(layout: Layout) -> tuple[list[int], list[list[str]]]:
    width = len(layout.header)
    named = max(i for i, name in enumerate(layout.header) if name) + 1
    lines: list[int] = []
    rows: list[list[str]] = []
    with layout.open() as stream:
        for line, cells in split_lines(stream, layout.delimiter, layout.skipped_lines + 1):
            if cells == layout.header:
                continue
            if len(cells) < named or any(cells[width:]):
                raise InputError(
                    f"{layout.path.name}, line {line}: {len(cells)} cells, but the header names "
                    f"{named} columns. Give every row one cell per column, and remove any notes."
                )
            if len(rows) == MAX_ROWS:
                raise InputError(
                    f"{layout.path.name} has more than the limit of {MAX_ROWS:,} rows."
                )
            lines.append(line)
            rows.append([*cells, *[""] * (width - len(cells))][:width])
    return lines, rows
