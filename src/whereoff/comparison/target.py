"""The quantity that one side of an interface measures, and whether two sides measure the same."""

import math
import re
from dataclasses import dataclass, replace

from whereoff.comparison.units import check_unit, conversion

Window = tuple[float, float]

_AUC = re.compile(
    r"auc[\s_(]*(?:(\d+(?:\.\d+)?)\s*h?\s*(?:-|\u2013|_|to)\s*)?"
    r"(\d+(?:\.\d+)?|inf|infinity|\u221e)\s*h?\)?"
)
_SYNONYMS = {"ctrough": "trough", "ln": "log", "natural": "linear"}


@dataclass(frozen=True)
class Target:
    metric: str | None = None
    unit: str | None = None
    window: Window | None = None
    """In hours."""
    population: str | None = None
    endpoint: str | None = None
    scale: str | None = None

    def spelt_out(self) -> "Target":
        """AUCinf and AUC0-24 as the metric AUC with a window."""
        named = _AUC.fullmatch((self.metric or "").casefold())
        if named is None:
            return self
        start, end = named.groups()
        window = (float(start or 0), float(end) if end[0].isdigit() else math.inf)
        # A name that contradicts the stated window stays, so that it matches nothing else.
        return replace(self, metric="AUC", window=window) if self.window in (None, window) else self


@dataclass(frozen=True)
class Match:
    factor: float
    """Turns an observed value into the predicted side's unit."""
    differences: tuple[str, ...]
    one_sided: tuple[str, ...]
    """Keys that only one side states."""


def match_targets(predicted: Target, observed: Target, molecular_weight: float | None) -> Match:
    predicted, observed = predicted.spelt_out(), observed.spelt_out()
    differences, one_sided = [], []
    for key in ("metric", "window", "population", "endpoint", "scale"):
        ours, theirs = getattr(predicted, key), getattr(observed, key)
        if (ours is None) != (theirs is None):
            one_sided.append(key)
        elif ours is not None and plain(ours) != plain(theirs):
            differences.append(f"the {key} is {show(ours)} predicted but {show(theirs)} observed")
    factor: float | None = 1.0
    if predicted.unit and observed.unit:
        factor = conversion(observed.unit, predicted.unit, molecular_weight)
        if factor is None:
            molar = conversion(observed.unit, predicted.unit, 1.0) is not None
            differences.append(
                f"the unit is {predicted.unit} predicted but {observed.unit} observed, "
                + (
                    "and converting them needs molecular_weight"
                    if molar
                    else "which do not convert"
                )
            )
        elif factor != 1 and "log" in plain(predicted.scale or observed.scale or ""):
            differences.append("the units differ, and values on a log scale are not converted")
    elif unit := predicted.unit or observed.unit:
        check_unit(unit)
        one_sided.append("unit")
    return Match(factor or math.nan, tuple(differences), tuple(one_sided))


def plain(value: str | Window) -> str:
    """A target's value without letter case, spaces or underscores."""
    text = re.sub(r"[\s_]+", "", show(value).casefold())
    return _SYNONYMS.get(text, text)


def show(value: str | Window) -> str:
    if isinstance(value, str):
        return value
    start, end = value
    return f"{start:g} h to infinity" if math.isinf(end) else f"{start:g} to {end:g} h"
