"""An explanation that a refit confirmed, and the evidence for and against it."""

from dataclasses import dataclass
from typing import Literal

from whereoff.results.fields import Interval, Number
from whereoff.results.findings import Lead
from whereoff.results.reasons import Reason

Strength = Literal["strong", "moderate", "weak"]
LeadMeasure = Literal["fold", "odds", "difference", "exponent", "value", "span"]


@dataclass(frozen=True)
class Alternative:
    label: str
    kind: str
    parameter: str
    group: str
    within: dict[str, str]
    dofv: Number
    """Null where it was judged from the free fit alone."""
    same_model: bool
    odds: Number | None = None
    """For it against the lead, by their fit and their prior weights."""


@dataclass(frozen=True)
class View:
    name: str
    agrees: bool | None
    detail: Reason


@dataclass(frozen=True)
class Sensitivity:
    kind: str
    """error model, exponents, random effects, starting values, priors, study or subjects."""
    change: Reason
    holds: bool | None
    """None where it could not be told."""
    value: Number | None = None
    interval: Interval | None = None
    reason: Reason | None = None


@dataclass(frozen=True)
class ModelLead(Lead):
    step: int
    """Its place among the leads, from 1. Its size is that with the others allowed for."""
    kind: str
    label: str
    power_of: str | None
    measure: LeadMeasure
    value: Number
    value_interval: Interval | None
    value_name: str
    final_value: Number
    """In the revised model."""
    subjects: int
    dofv: Number
    p: Number
    p_adjusted: Number
    disagrees_with: tuple[str, ...]
    """The groups that may just as well be the ones that are off."""
    alternatives: tuple[Alternative, ...]
    cleared: tuple[str, ...]
    """The groups that stood out in this parameter, and no longer do."""
    against: tuple[str, ...]
    strength: Strength
    views: tuple[View, ...]
    sensitivity: tuple[Sensitivity, ...]
    consequence: Number | None = None
    """The largest fold change that it makes in a predicted area or peak."""
