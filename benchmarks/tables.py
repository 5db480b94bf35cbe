"""Markdown tables of rates."""

import numpy as np


def row(*cells):
    return f"| {' | '.join(cells)} |"


def cell(rate, runs):
    """In percent, with its Monte Carlo error."""
    if np.isnan(rate):
        return ""
    return f"{100 * rate:.1f} ({100 * np.sqrt(rate * (1 - rate) / runs):.1f})"
