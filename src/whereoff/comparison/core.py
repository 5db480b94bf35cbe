"""The comparison: observed values, a predictive distribution for them, and their design."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from whereoff.comparison.predictive import Predictive
from whereoff.runtime.arrays import Bools, Floats, Ints

Scale = Literal["log", "linear"]
Outcome = Literal["continuous", "binary", "count", "ordinal", "tte"]


@dataclass(frozen=True)
class Censoring:
    side: Ints
    """1 where the value is an upper bound (below a limit), -1 where it is a lower bound."""
    lower: Floats
    """The limit below which each row would have been censored; -inf if none is known."""
    upper: Floats

    def apply(self, values: Floats, rows: slice | Ints = slice(None)) -> Floats:
        """Censor replicates as the data were."""
        return np.clip(values, self.lower[rows, None], self.upper[rows, None])


@dataclass(frozen=True)
class Comparison:
    """All values are on `scale`: natural logs if it is "log"."""

    observed: Floats
    predictive: Predictive
    design: pd.DataFrame
    subject: Ints
    """Rows that share a number are not independent."""
    scale: Scale = "linear"
    outcome: Outcome = "continuous"
    censoring: Censoring | None = None
    endpoint: str | None = None

    def __len__(self) -> int:
        return len(self.observed)

    @property
    def censored(self) -> Bools:
        return np.zeros(len(self), bool) if self.censoring is None else self.censoring.side != 0

    @property
    def is_discrete(self) -> bool:
        return self.outcome in ("binary", "count", "ordinal")

    def natural(self, values: Floats) -> Floats:
        """Values back on the scale of the user's data."""
        return np.exp(values) if self.scale == "log" else values
