"""What is predicted of a species with no data."""

from dataclasses import dataclass, field
from typing import Any, Literal

from whereoff.results.common import Results
from whereoff.results.fields import IfAny, Interval, Number, StoredTable
from whereoff.results.fit import FitSummary
from whereoff.results.reasons import Caution, Reason

LEVELS = (50, 80, 95)
"""Of the intervals, in percent."""


@dataclass(frozen=True)
class Predicted:
    name: str
    value: Number
    interval: Interval | None
    """At 95%."""
    basis: Reason
    """What the interval allows for, or why there is none."""
    intervals: dict[str, Interval] = field(default_factory=dict)
    """By their level."""
    unit: str | None = None
    uncertainty: dict[str, Number] = field(default_factory=dict)
    """The parameters that its uncertainty comes from, with their shares, the largest first."""


@dataclass(frozen=True)
class UsualMethod:
    name: str
    clearance: Number | None
    volume: Number | None


@dataclass(frozen=True)
class TargetDose:
    variable: str
    metric: str
    level: Number
    level_unit: str | None
    value: Number | None
    """The AMT at which the typical prediction reaches the level."""
    interval: Interval | None
    """An end is null where so many predictions never reach it."""
    intervals: dict[str, Interval]
    unit: str | None
    reached: Number
    """The share of the predictions that some dose brings to the level."""
    chance: Number | None
    """That the given dose passes the level."""
    reason: Reason | None = None
    """Why there is no dose."""


@dataclass(frozen=True)
class WithLead:
    """The typical prediction if a lead were built into the model, over that without it."""

    label: str
    folds: dict[str, Number]
    reason: Reason | None = None


@dataclass(frozen=True)
class FromOthers:
    """A value of a species that has data, predicted from the other species alone."""

    predicted: Predicted
    observed: Number
    percentile: Number


@dataclass(frozen=True)
class Prediction:
    given: dict[str, Any]
    parameters: list[Predicted]
    summaries: list[Predicted]
    """Each endpoint's peak and area; clearance, volume and half-life; each variable's metrics."""
    curves: StoredTable
    """endpoint, time, typical, low, high; and low_50 to high_80."""
    allows_for: tuple[str, ...] = ()
    """Empty since a lead is only shown beside a prediction. Format 1 has the key."""
    leaves_out: tuple[Reason, ...] = ()
    reference: Reason | None = None
    """What the variation between species was taken from."""
    methods: list[UsualMethod] = field(default_factory=list)
    dose: TargetDose | None = None
    alternatives: list[WithLead] = field(default_factory=list)
    from_others: list[FromOthers] = field(default_factory=list)
    units: dict[str, str | None] = field(default_factory=dict)
    """Of TIME, and of the curves."""

    def find(self, name: str) -> Predicted | None:
        return next((one for one in (*self.summaries, *self.parameters) if one.name == name), None)


@dataclass(frozen=True, kw_only=True)
class PredictionResults(Results):
    command: Literal["predict"] = "predict"
    predictions: list[Prediction]
    cautions: list[Caution]
    fit: IfAny[FitSummary] = None
