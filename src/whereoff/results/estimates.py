"""A comparison of each group's estimate of a parameter."""

from dataclasses import dataclass, field
from typing import Literal

from whereoff.results.common import Results
from whereoff.results.fields import IfAny, Interval, Number, Unstored
from whereoff.results.prediction import Predicted, Prediction
from whereoff.results.reasons import Caution


@dataclass(frozen=True)
class StatedEstimate:
    group: str
    parameter: str | None
    estimate: Number
    se: Number
    interval: Interval
    partly_pooled: Number


@dataclass(frozen=True)
class Contrast:
    a: str
    b: str
    parameter: str | None
    difference: Number
    se: Number
    z: Number
    interval: Interval
    fold: Number | None
    fold_interval: Interval | None
    p: Number
    p_adjusted: Number
    flagged: bool


@dataclass(frozen=True)
class Pooled:
    mean: Number
    interval: Interval
    prediction_interval: Interval


@dataclass(frozen=True)
class Meta:
    mean: Number
    se: Number
    """Knapp-Hartung."""
    interval: Interval
    prediction_interval: Interval
    """The classical one, from these estimates alone."""
    df: int
    se_normal: Number
    interval_normal: Interval
    prediction_interval_normal: Interval
    tau2: Number
    tau2_interval: Interval
    """By the Q-profile method."""
    i2: Number
    """In percent."""
    q: Number
    q_p: Number
    scale: Literal["log", "logit", "as given"] = "as given"
    natural: IfAny[Pooled] = None
    parameter: IfAny[str] = None

    @property
    def pooled(self) -> Pooled:
        """On the natural scale."""
        return self.natural or Pooled(self.mean, self.interval, self.prediction_interval)


@dataclass(frozen=True)
class PooledParameter:
    parameter: str | None
    meta: Meta
    new_species: Predicted | None = None

    @property
    def new_interval(self) -> Interval:
        return (
            self.new_species and self.new_species.interval
        ) or self.meta.pooled.prediction_interval


@dataclass(frozen=True, kw_only=True)
class EstimatesComparison(Results):
    command: Literal["estimates"] = "estimates"
    by: str
    estimates: list[StatedEstimate]
    contrasts: list[Contrast]
    summaries: Unstored[list[PooledParameter]]
    meta: Meta | None
    meta_by_parameter: IfAny[dict[str, Meta]] = None
    cautions: list[Caution]
    predictions: list[Prediction] = field(default_factory=list)
    """One, for a new species, with a weak prior on how species scatter."""
