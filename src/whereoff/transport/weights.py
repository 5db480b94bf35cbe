"""The one table of prior weights. It spends the 5%, and it ranks rival explanations."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

PRIOR_WEIGHTS = {
    "a parameter in one group": 70.0,
    "a parameter in every group": 8.0,
    "a measured property, with its power fixed": 12.0,
    "a measured property, with its power free": 2.0,
    "another exponent": 1.5,
    "physiology": 0.5,
    "dose, in one group": 9.0,
    "dose, in all groups": 3.0,
    "a subgroup of one group": 9.0,
    "a condition in all groups": 3.0,
    "a study": 2.0,
    "misdescribed absorption": 1.0,
    "a missing step, in one group": 1.5,
    "a missing step, in all groups": 2.0,
    "a held value": 1.5,
    "the size of an error": 0.5,
    "data that are off by a factor": 2.0,
}
BETWEEN_GROUPS = list(PRIOR_WEIGHTS)[:6]
PATTERN_SHARE = 0.05
"""Of the 5%, what is left for the residual patterns."""
CLOSE_ODDS = 20.0
"""An explanation is a rival of the best unless the odds against it are longer than this."""


@dataclass(frozen=True)
class Shares:
    """The table as it applies to one design: a row with no explanation there has no weight."""

    counts: Counter[str]
    undecided: float = 1.0
    """The share of the parameters that are not yet shown to differ between groups.

    The others pass their weight on to the remaining tests, as in Holm's procedure.
    """

    @classmethod
    def of(cls, rows: Iterable[str]) -> "Shares":
        """Return the shares, given the row of each explanation that the design allows."""
        return cls(Counter(rows))

    def of_row(self, row: str) -> float:
        whole = sum(
            PRIOR_WEIGHTS[name] * (self.undecided if name in BETWEEN_GROUPS else 1)
            for name in {row, *self.counts}
        )
        return (1 - PATTERN_SHARE) * PRIOR_WEIGHTS[row] / whole

    def of_each(self, row: str) -> float:
        return self.of_row(row) / max(self.counts[row], 1)
