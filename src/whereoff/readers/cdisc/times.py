"""Times as SEND writes them: ISO 8601 durations and dates, and the labels of time points."""

import re

import numpy as np
import pandas as pd

from whereoff.runtime.arrays import Floats, Labels

_NUMBER = r"(\d+(?:[.,]\d+)?)"
_DURATION = re.compile(
    rf"(-)?P(?:{_NUMBER}W)?(?:{_NUMBER}D)?(?:T(?:{_NUMBER}H)?(?:{_NUMBER}M)?(?:{_NUMBER}S)?)?"
)
_LABEL = re.compile(
    r"(?i)(?:(\d+) "
    r"(?=\d/))?(\d*[.,]?\d+)(?:/([1-9]))?\s*-?\s*(h|hrs?|hours?|m|mins?|minutes?)(?![a-z])"
)


def duration_hours(text: str | None) -> float:
    match = _DURATION.fullmatch((text or "").upper())
    if match is None or not any(match.groups()[1:]):
        return np.nan
    parts = [float((part or "0").replace(",", ".")) for part in match.groups()[1:]]
    return (-1 if match[1] else 1) * float(np.dot(parts, [168, 24, 1, 1 / 60, 1 / 3600]))


def label_hours(text: str | None) -> float:
    """From labels such as 0.5H, "30 min postdose" and "predose"; NaN for a span such as 0-4 h."""
    text = re.sub(r"(?i)day\s*\d+\s*-?", "", text or "")
    text = re.sub(r"(?i)^\W*(hour|minute)\s*([\d.]+)$", r"\2 \1", text)
    before = bool(re.search(r"(?i)pre-? ?dos|(prior to|before) dos", text))
    if re.search(r"(?i)\d\s*h?\s*(-|to)\s*\d", text):
        return np.nan
    parts = [
        (int(whole or 0) + float(n.replace(",", ".")) / int(below or 1))
        / (60 if unit[0] in "mM" else 1)
        for whole, n, below, unit in _LABEL.findall(text)
    ]
    return (-1 if before else 1) * sum(parts) + 0.0 if parts or before else np.nan


def clock_hours(texts: Labels) -> Floats:
    """Hours since 1970; NaN unless there is a time of day."""
    timed = pd.Series([text[:19] if text and "T" in text else None for text in texts], dtype=object)
    moments = pd.to_datetime(timed, format="ISO8601", errors="coerce", utc=True)
    return ((moments - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(hours=1)).to_numpy(float)


def date_hours(texts: Labels) -> Floats:
    """Hours from 1970 to the start of that day."""
    return clock_hours(np.array([text and f"{text[:10]}T00:00" for text in texts], dtype=object))


def dose_days(nominal: Floats, actual: Floats, planned: Floats) -> Floats:
    """The start of the day on which each sample's dose was given, all in hours.

    Sampling runs past midnight, and a planned day may be that of the dose or of the sample. So a
    sample joins the nearest day on which the study has the first hours of a profile.
    """
    day = np.where(np.isnan(actual), planned, actual)
    earlier = day - 24 * np.floor(np.fmax(nominal, 0) / 24)
    overnight = np.where(nominal % 24 > 6, earlier - 24, np.nan)
    stated = np.where(np.isnan(actual) | (planned == overnight), planned, earlier)
    profiles = day[(nominal > 0) & (nominal <= 6) & np.isfinite(day)]
    choices = [stated, earlier, np.where(nominal > 0, overnight, np.nan)]
    return np.select([np.isin(one, profiles) for one in choices], choices, stated)


def day_hours(days: Floats) -> Floats:
    """The start of a study day. There is no day 0."""
    return 24 * np.where(days > 0, days - 1, days)
