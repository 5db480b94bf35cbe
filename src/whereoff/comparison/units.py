"""Unit conversion, and the fold errors that a wrong unit leaves."""

import math
import re
import tokenize
from functools import cache
from typing import TYPE_CHECKING, Any

from whereoff.runtime.errors import InputError

if TYPE_CHECKING:
    import pint

# Powers are limited to one short number, since Pint would otherwise evaluate 9**9**9.
_UNIT = re.compile(r"(?:[^\W\d]|[%*/(). ]|\^-?\d(?:\.\d{1,3})?(?![\d^]))+|1/[^\W\d]+")


@cache
def _registry() -> "pint.UnitRegistry[Any]":
    import pint  # Slow to load, and only chains need it.

    registry: pint.UnitRegistry[Any] = pint.UnitRegistry(on_redefinition="ignore")
    registry.define("mcg = microgram")
    registry.define("hrs = hour")
    registry.define("wk = week")
    registry.define("bpm = 1 / minute")
    registry.define("fraction = 1 = proportion = ratio = fold")
    registry.define("point = [score] = points = score")
    for name in ("IU", "copies", "cells", "events"):
        registry.define(f"{name} = [{name}]")
    return registry


def _parse(text: str) -> Any:
    import pint

    spelt = text.translate({ord("\u00b7"): "*", ord("\u22c5"): "*", ord("\u00d7"): "*"})
    spelt = re.sub(r"(?i)^(percentage |% ?)points?$|^pp$", "%", spelt)
    spelt = re.sub(r"(?<=[^\W\d])\.(?=[^\W\d])", "*", spelt.replace("**", "^"))
    spelt = re.sub(r"(?<=[^\W\d])(-\d)\b", r"^\1", spelt)
    unknown = InputError(
        f"the unit {text!r} is not known. Write it like ng/mL, mg*h/L, umol/L or %; "
        "letter case matters."
    )
    if len(spelt) > 60 or "**" in spelt.replace(" ", "") or not _UNIT.fullmatch(spelt):
        raise unknown
    try:
        quantity = _registry().Quantity(1.0, _registry().parse_units(spelt))
        quantity * quantity  # Fails for units with an offset, such as degC.
    except (pint.PintError, ValueError, TypeError, AssertionError, tokenize.TokenError) as error:
        raise unknown from error
    return quantity


def check_unit(text: str) -> None:
    _parse(text)


def is_unit(text: str) -> bool:
    try:
        _parse(text)
    except InputError:
        return False
    return True


def conversion(source: str, target: str, molecular_weight: float | None = None) -> float | None:
    """The factor that turns `source` into `target`, or None if they measure different things.

    With a molecular weight (g/mol), molar and mass units convert.
    """
    if source == target:
        return 1.0
    # HbA1c in % and in mmol/mol are both pure numbers, but not ten times each other.
    if _parse(source).dimensionless and ("/" in source) != ("/" in target):
        return None
    ratio = _parse(source) / _parse(target)
    candidates = [ratio]
    if molecular_weight is not None:
        weight = molecular_weight * _parse("g/mol")
        candidates += [ratio * weight, ratio / weight]
    for candidate in candidates:
        if candidate.dimensionless:
            return float(f"{candidate.to('dimensionless').magnitude:.14g}")
    return None


def likely_unit_factor(fold: float) -> float | None:
    """The power of 1,000 that `fold` lies within 3-fold of, as a slipped prefix would leave it."""
    if not 0 < fold < math.inf:
        return None
    power = round(math.log10(fold) / 3)
    near = abs(math.log10(fold) - 3 * power) < math.log10(3)
    return 1000.0**power if power and near else None
