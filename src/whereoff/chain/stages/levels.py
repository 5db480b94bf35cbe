"""What an interface observed, as a correction that later predictions can be run with.

A replicate's correction is the observed minus that replicate. It takes out the stage's own
uncertainty, which a later prediction shares, and puts the interface's sampling error in its place.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from whereoff.readers.cells import label_key
from whereoff.readers.table import Table
from whereoff.runtime.arrays import Floats
from whereoff.trial.simulator import Adjustment

_FEW_VALUES = 6

Level = Callable[[Table], Floats | float]
"""For each row of a table and each replicate, the log of a fold change in exposure."""


def conditions(design: pd.DataFrame, other: Table | None = None) -> tuple[Floats, Floats]:
    """Regressors for the design's rows and the other table's, from the columns that both have.

    Labels make cells, and a cell that was not studied gets the mean of those that were. A number
    with few values may be a code, and gets a level at each. Any other gets a slope, in its log if
    it has one, over the range that was studied.
    """
    shared = [name for name in design if other is None or other.has(name)]
    labels = [name for name in shared if design[name].dtype == object]
    ours, theirs = (
        [tuple(label_key(str(cell)) for cell in row) for row in zip(*columns, strict=True)]
        or [()] * n
        for columns, n in (
            ([design[name] for name in labels], len(design)),
            ([other.labels(name) for name in labels] if other else [], len(other) if other else 0),
        )
    )
    cells = list(dict.fromkeys(ours))
    known, wanted = (
        np.array([[key == cell for cell in cells] for key in own], float).reshape(-1, len(cells))
        for own in (ours, theirs)
    )
    wanted[~wanted.any(axis=1)] = known.mean(axis=0)
    for name in (name for name in shared if name not in labels):
        x = design[name].to_numpy()
        new = (
            other.numbers(name)
            if other and other.is_numeric(name)
            else np.full(len(wanted), np.nan)
        )
        knots = np.unique(x)
        if len(knots) > min(_FEW_VALUES, max(len(x) // 2, 2)):
            knots = knots[[0, -1]] if len(x) > 2 * known.shape[1] + 2 else knots[:0]
        scale = np.log if (x > 0).all() else np.asarray
        for hat in np.eye(len(knots))[1:] if np.isfinite(x).all() else ():
            ours_, theirs_ = (
                np.interp(scale(own.clip(knots[0])), scale(knots), hat) for own in (x, new)
            )
            known = np.column_stack([known, ours_ - ours_.mean()])
            wanted = np.column_stack([wanted, np.nan_to_num(theirs_ - ours_.mean())])
    return known, wanted


def smoothed(design: pd.DataFrame, values: Floats, weight: Floats) -> Level:
    """`values` are the interface's rows by replicates."""
    found: dict[int, tuple[Table, Floats]] = {}

    def at(table: Table) -> Floats:
        if id(table) not in found:
            (known, wanted), root = conditions(design, table), np.sqrt(weight)[:, None]
            found[id(table)] = (
                table,
                wanted @ (np.linalg.pinv(known * root, 1e-8) @ (values * root)),
            )
        return found[id(table)][1]

    return at


def no_change(_: Table) -> float:
    return 0.0


@dataclass
class Levels:
    """Of one exposure metric along the chain, each against the first stage's prediction."""

    observed: list[tuple[str, Level]] = field(default_factory=list)
    stages: dict[str, tuple[Level, int]] = field(default_factory=dict)
    """Each stage's own level, and how many interfaces came before it joined the chain."""

    def of(self, stage: str) -> Level:
        """A stage that no interface ties to the earlier ones is taken to agree with them."""
        last = self.observed[-1][1] if self.observed else no_change
        return self.stages.setdefault(stage, (last, len(self.observed)))[0]

    def add(self, name: str, gap: Floats) -> None:
        """A further error of all subjects alike, by replicate."""
        last = self.observed[-1][1] if self.observed else no_change
        self.observed.append((name, added(last, lambda table: np.tile(gap, (len(table), 1)))))

    def rungs(self, stage: str) -> list[tuple[str, Level]]:
        """What turns the stage's exposure into the first prediction, then into each observed."""
        own = self.of(stage)
        return [(name, added(level, own, -1)) for name, level in [("", no_change), *self.observed]]

    def since(self, stage: str) -> list[tuple[str, Level]]:
        """The rungs that were observed once the stage had joined."""
        return self.rungs(stage)[1 + self.stages[stage][1] :]


def added(a: Level, b: Level, sign: int = 1) -> Level:
    return lambda table: a(table) + sign * b(table)


def as_adjustment(level: Level) -> Adjustment:
    def adjust(subjects: Table, draws: slice, exposure: Floats) -> Floats:
        logs = level(subjects)
        return exposure * np.exp(logs[:, draws].T) if isinstance(logs, np.ndarray) else exposure

    return adjust
