"""Match replicates to observations by key, and refuse what does not match."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from whereoff.readers.joins import key_codes
from whereoff.readers.replicates import LongTable, Stack, read_stack
from whereoff.readers.table import Table
from whereoff.runtime.arrays import Bools, Floats, Ints
from whereoff.runtime.errors import InputError
from whereoff.runtime.provenance import Source

MIN_REPLICATES = 20


@dataclass(frozen=True)
class Replicates:
    values: Floats
    """One row per wanted row of the data, one column per replicate."""
    names: list[str]
    """The replicates' labels; empty if the file has none."""
    source: Source


def match_replicates(
    data: Table, wanted: Bools, long: LongTable, keys: Sequence[str], value: str
) -> Replicates:
    """Line the replicates up with the `wanted` rows of `data`.

    Rows match on ROW where the replicates have it, and `keys` must then agree. Otherwise they
    match on `keys`, with ties in file order. Rows that are not wanted may be there or not.
    """
    by_row = long.column("ROW") is not None
    stack = read_stack(long, [*keys, "ROW"] if by_row else keys, value)
    numbered = data if data.has("ROW") else data.with_column("ROW", range(1, len(data) + 1))
    if by_row:
        ours, theirs = key_codes(numbered, stack.keys, [*keys, "ROW"])
        # ROW may count from 0, or only observations, where the data have no such column.
        by_row = data.has("ROW") or not keys or bool(np.isin(ours[wanted], theirs).all())
    if not by_row:
        ours, theirs = key_codes(data, stack.keys, keys)
    mismatch = _Mismatch(numbered, long.head.name, [*keys, "ROW"] if by_row else list(keys))
    values = _arrange(stack, ours, theirs, wanted, mismatch)
    if np.isnan(values).any():
        row = np.flatnonzero(wanted)[np.isnan(values).any(axis=1).argmax()]
        raise mismatch.at(row, f"has an empty {value} for")
    if values.shape[1] < MIN_REPLICATES:
        raise InputError(
            f"{long.head.name} holds {values.shape[1]} replicates, and at least {MIN_REPLICATES} "
            "are needed. Simulate 500 or more."
        )
    unused = {"match no observation in use": len(stack.value) - values.size}
    dropped = {reason: n for reason, n in unused.items() if n}
    source = Source(long.head.name, long.head.sha256, len(stack.value), dropped, long.head.notes)
    return Replicates(values, stack.replicate_names, source)


@dataclass(frozen=True)
class _Mismatch:
    data: Table
    name: str
    keys: list[str]

    def at(self, row: int, problem: str) -> InputError:
        key = ", ".join(f"{name} {self.data.cells(name).iloc[row]}" for name in self.keys)
        return InputError(
            f"The replicates do not match the data: {self.name} {problem} {key or 'the row'} "
            f"({self.data.name}, {self.data.place} {self.data.frame.index[row]}). "
            "Simulate every observation of this data set once in each replicate."
        )


def _arrange(stack: Stack, ours: Ints, theirs: Ints, wanted: Bools, mismatch: _Mismatch) -> Floats:
    n_keys = int(ours.max()) + 2
    key = theirs.astype(np.int32)[stack.key]
    found = np.bincount(key, minlength=n_keys)
    absent = wanted & (found[ours] == 0)
    if absent.any():
        raise mismatch.at(int(absent.argmax()), "has no row for")
    n_all = np.bincount(ours, minlength=n_keys)
    n_wanted = np.bincount(ours[wanted], minlength=n_keys)
    k = len(stack.replicate_names) or _count_stacked(found, n_wanted, n_all)
    covers_all = found == k * n_all
    uneven = wanted & ~(covers_all | (found == k * n_wanted))[ours]
    if uneven.any():
        row = int(uneven.argmax())
        raise mismatch.at(row, f"has {k} replicates but {found[ours[row]]} rows for")
    # The n-th value of a key goes to the n-th of the data's rows that the file covers.
    covered = np.flatnonzero(wanted | covers_all[ours])
    ties = pd.Series(ours[covered]).groupby(ours[covered]).cumcount().to_numpy()
    order = _order_by_key(key, stack.replicate, k)
    starts = np.cumsum(found) - found
    rows, ties = covered[wanted[covered]], ties[wanted[covered]]
    per_replicate = found[ours[rows]] // k
    values = np.empty((len(rows), k))
    for j, (start, step) in enumerate(zip(starts[ours[rows]] + ties, per_replicate, strict=True)):
        picks = order[start : start + step * k : step]
        if stack.replicate is not None and (stack.replicate[picks] != np.arange(k)).any():
            raise mismatch.at(int(rows[j]), "skips a replicate and repeats another for")
        values[j] = stack.value[picks]
    return values


def _count_stacked(found: Ints, n_wanted: Ints, n_all: Ints) -> int:
    """How many copies of the data a file with no replicate column holds."""
    used = n_wanted > 0
    plain = used & (n_wanted == n_all)
    copies = found[plain] // n_wanted[plain] if plain.any() else found[used] // n_all[used]
    return max(1, int(np.bincount(copies).argmax()))


def _order_by_key(key: Ints, replicate: Ints | None, k: int) -> Ints:
    """Row numbers sorted by key, then replicate, then position in the file."""
    if replicate is None:
        return np.argsort(key, kind="stable")
    return np.argsort(key.astype(np.int64) * k + replicate, kind="stable")
