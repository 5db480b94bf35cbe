"""Long tables of replicates or draws, read in pieces so that memory follows the values kept."""

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from whereoff.readers.cells import MISSING, proven_marks
from whereoff.readers.table import Table, TableLike, from_frame
from whereoff.readers.text import Layout, find_layout
from whereoff.runtime.arrays import Floats, Ints
from whereoff.runtime.errors import InputError
from whereoff.runtime.provenance import file_hash

MAX_VALUES = 200_000_000
REPLICATE_NAMES = ("REP", "SIM", "IREP", "NSIM", "SIM.ID", "DRAW", "REPLICATE")
_PIECE_ROWS = 500_000


@dataclass(frozen=True)
class LongTable:
    """A file that has been opened but not yet read."""

    head: Table
    """The first rows, for choosing columns."""
    pieces: Callable[[], Iterator[Table]]

    @property
    def replicate_column(self) -> str | None:
        return next((name for name in REPLICATE_NAMES if self.head.has(name)), None)

    def renamed(self, names: Mapping[str, str]) -> "LongTable":
        return LongTable(
            self.head.renamed(names), lambda: (p.renamed(names) for p in self.pieces())
        )


@dataclass(frozen=True)
class Stack:
    """One value per row of the file, with its key and its replicate."""

    keys: Table
    """The distinct keys, each at the line where it first stands."""
    key: Ints
    replicate: Ints | None
    replicate_names: list[str]
    value: Floats


def open_long(source: TableLike, role: str) -> LongTable:
    if isinstance(source, pd.DataFrame):
        table = from_frame(source, role)
        return LongTable(replace(table, frame=table.frame.head(200)), lambda: iter([table]))
    layout = find_layout(Path(source))
    if not layout.sample:
        raise InputError(f"{layout.path} has a header but no data. Check that it was saved whole.")
    width = len(layout.header)
    rows = [[*cells, *[""] * width][:width] for _, cells in layout.sample]
    frame = pd.DataFrame(rows, index=[line for line, _ in layout.sample], columns=layout.header)
    head = Table(layout.path.name, frame, file_hash(layout.path))
    return LongTable(head, lambda: _pieces(layout, head))


def _pieces(layout: Layout, head: Table) -> Iterator[Table]:
    marks = proven_marks(cell for _, cells in layout.sample for cell in cells)
    with layout.open() as stream:
        try:
            for frame in pd.read_csv(
                stream,
                sep=layout.delimiter or r"\s+",
                header=None,
                names=range(max(len(layout.header), len(layout.sample[0][1]))),
                decimal="," if marks == {","} and layout.delimiter != "," else ".",
                na_values=list(MISSING),
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
                chunksize=_PIECE_ROWS,
            ):
                if not isinstance(frame.index, pd.RangeIndex):
                    raise csv.Error("a row has more cells than the header")
                frame = frame.iloc[:, : len(layout.header)].set_axis(layout.header, axis=1)
                frame.index += layout.skipped_lines + 1
                yield replace(head, frame=frame.dropna(how="all"))
        except pd.errors.ParserError as error:
            raise csv.Error("its rows do not all have one cell per column") from error


def read_stack(long: LongTable, keys: Sequence[str], value: str) -> Stack:
    """Read the `value` column, keeping each distinct combination of `keys` only once."""
    replicate_column = long.replicate_column
    known_keys, known_replicates = _Distinct(keys), _Distinct([replicate_column or ""])
    key, replicate, values = [], [], []
    total = 0
    for piece in long.pieces():
        total += len(piece)
        if total > MAX_VALUES:
            raise InputError(
                f"{piece.name} has more than the limit of {MAX_VALUES:,} rows. "
                "Keep fewer replicates; 1,000 are plenty."
            )
        values.append(piece.numbers(value))
        key.append(known_keys.codes(piece))
        if replicate_column:
            missing = piece.cells(replicate_column).isna().to_numpy()
            piece.refuse(missing, replicate_column, "so the row belongs to no replicate.")
            replicate.append(known_replicates.codes(piece))
    key_table = known_keys.table(long.head)
    if not replicate_column:
        return Stack(key_table, np.concatenate(key), None, [], np.concatenate(values))
    labels = known_replicates.table(long.head).labels(replicate_column).astype(str)
    # Sorted by name, so that two files of joint draws pair up whatever their row order.
    names = sorted(set(labels), key=lambda name: (len(name), name))
    position = pd.Index(names).get_indexer(labels).astype(np.int32)
    return Stack(
        key_table,
        np.concatenate(key),
        position[np.concatenate(replicate)],
        names,
        np.concatenate(values),
    )


class _Distinct:
    """Numbers the distinct combinations of some columns across the pieces of a file."""

    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = list(columns)
        self.seen: dict[tuple[object, ...], int] = {}
        self.lines: list[int] = []

    def codes(self, piece: Table) -> Ints:
        local = np.zeros(len(piece), dtype=np.int64)
        for name in self.columns:
            codes, distinct = pd.factorize(piece.cells(name), use_na_sentinel=False)
            local = pd.factorize(local * len(distinct) + codes)[0]
        first = np.flatnonzero(~pd.Index(local).duplicated())
        columns = [piece.cells(name).iloc[first].astype(object) for name in self.columns]
        cells = [column.where(column.notna(), None).tolist() for column in columns]
        numbers = []
        for line, *combination in zip(piece.frame.index[first], *cells, strict=True):
            numbers.append(self.seen.setdefault(tuple(combination), len(self.seen)))
            if len(self.lines) < len(self.seen):
                self.lines.append(line)
        return np.array(numbers, dtype=np.int32)[local]

    def table(self, like: Table) -> Table:
        frame = pd.DataFrame(list(self.seen), index=self.lines, columns=self.columns, dtype=object)
        return replace(like, frame=frame)
