"""Numbers and lists as they read in a sentence."""

import math
from collections.abc import Iterable


def number(value: float | None, digits: int = 3) -> str:
    """A few significant digits, without an exponent where a reader would not expect one."""
    if value is None or math.isnan(value):
        return "n/a"
    rounded = float(f"{value:.{digits}g}") + 0.0
    return f"{rounded:,.0f}" if 1000 <= abs(rounded) < 1e9 else f"{rounded:g}"


def span(low: float, high: float, digits: int = 3) -> str:
    return f"{number(low, digits)} to {number(high, digits)}"


def count(n: int, noun: str, plural: str | None = None) -> str:
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def listing(items: Iterable[str], most: int = 6) -> str:
    """'a, b and c', cut short after `most` items."""
    shown = list(items)
    if len(shown) > most:
        shown = [*shown[: most - 1], f"{len(shown) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
