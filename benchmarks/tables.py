"""Markdown tables of rates."""

import argparse

import numpy as np


def row(*cells):
    return f"| {' | '.join(cells)} |"


def cell(rate, runs):
    """In percent, with its Monte Carlo error."""
    if np.isnan(rate):
        return ""
    return f"{100 * rate:.1f} ({100 * np.sqrt(rate * (1 - rate) / runs):.1f})"


def head(*names):
    return "", row(*names), "|---" * len(names) + "|"


def main(tables, description, other_runs):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--other-runs", type=int, default=other_runs, help="outside the main cases")
    parser.add_argument("--only", default="", help="run the cases whose name has this text")
    arguments = parser.parse_args()
    for line in tables(arguments.runs, arguments.other_runs, arguments.only):
        print(line, flush=True)
