"""Forest plots: of groups' offsets, of species estimates, and of an interface's rows."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from whereoff.report.drawing import (
    BLUE,
    GREY,
    INK,
    log_ticks,
    of_endpoint,
    picture,
    short,
)
from whereoff.report.html import Picture
from whereoff.results.chain import InterfaceResult
from whereoff.results.estimates import PooledParameter, StatedEstimate
from whereoff.results.findings import FOLD, Finding

MOST_ROWS = 40


def forest(
    table: pd.DataFrame, shades: Sequence[str], label: str, logs: bool
) -> tuple[Figure, Axes]:
    """`table` has label, size, low and high. A `bound` gets an arrow in place of its open end."""
    figure = Figure((7.2, 0.9 + 0.27 * len(table)), layout="constrained")
    axes, y = figure.subplots(), np.arange(len(table))
    bound = table.get("bound", pd.Series(None, table.index, object))
    low, high = (
        table[end].mask(bound == kind, table["size"])
        for end, kind in (("low", "upper"), ("high", "lower"))
    )
    axes.hlines(y, low, high, colors=shades, lw=2)
    for rows, marker, area in (
        (bound.isna(), "o", 30),
        (bound == "upper", "<", 70),
        (bound == "lower", ">", 70),
    ):
        own = [shade for shade, wanted in zip(shades, rows, strict=True) if wanted]
        axes.scatter(table["size"][rows], y[rows], c=own, s=area, marker=marker, zorder=3)
    axes.set_yticks(y, [short(text, 40) for text in table["label"]])
    axes.set_ylim(len(table) - 0.4, -0.6)
    axes.set_xlabel(label)
    if logs:
        axes.set_xscale("log")
    return figure, axes


def _bound_note(table: pd.DataFrame) -> str:
    return " An arrow is a bound, from censored values." if table["bound"].notna().any() else ""


def reference_line(axes: Axes, fold: bool) -> None:
    axes.axvline(1 if fold else 0, color=GREY, lw=0.8, zorder=0)
    if fold:
        log_ticks(axes.xaxis, axes.get_xlim(), 8)


def offsets_forest(offsets: Sequence[Finding], palette: Mapping[str, str], name: str) -> Picture:
    first, fold = offsets[0], offsets[0].unit == FOLD
    rows = [(one.where, one.size, *one.interval, one.margin, one.bound) for one in offsets]
    table = pd.DataFrame(rows, columns=["label", "size", "low", "high", "margin", "bound"])
    label = "observed / predicted" if fold else f"observed - predicted ({first.unit})"
    figure, axes = forest(table, [palette[one.where] for one in offsets], label, fold)
    margin = table["margin"]
    lower = 1 / margin if fold else -margin
    axes.barh(range(len(table)), margin - lower, 1, lower, color=GREY, alpha=0.13, zorder=0)
    axes.use_sticky_edges = False
    reference_line(axes, fold)
    caption = (
        f"Each group's offset from the prediction{of_endpoint(first.endpoint)}, "
        "with its 95% interval, not adjusted for the number of tests. The margin is shaded."
    )
    return picture(name, caption + _bound_note(table), figure, table)


def estimates_forest(
    estimates: Sequence[StatedEstimate],
    summary: PooledParameter,
    palette: Mapping[str, str],
    name: str,
) -> Picture:
    logs = summary.meta.scale == "log"
    pooled = np.array(
        [
            [summary.meta.pooled.mean, *ends]
            for ends in (summary.meta.pooled.interval, summary.new_interval)
        ]
    )
    pooled = pooled.clip(1e-130, 1e130) if logs else pooled
    rows: list[tuple[object, ...]] = [
        (one.group, one.estimate, *one.interval, one.partly_pooled) for one in estimates
    ]
    rows += [("pooled", *pooled[0], np.nan), ("a new one", *pooled[1], np.nan)]
    table = pd.DataFrame(rows, columns=["label", "size", "low", "high", "partly_pooled"])
    shades = [*(palette[one.group] for one in estimates), INK, GREY]
    figure, axes = forest(table, shades, short(summary.parameter or "estimate"), logs)
    axes.scatter(table["partly_pooled"], range(len(table)), marker="|", color=INK, s=110, zorder=4)
    if logs:
        log_ticks(axes.xaxis, axes.get_xlim(), 8)
    caption = (
        "Estimates with 95% intervals; ticks mark them partly pooled. Below them are the pooled "
        "mean and the interval for a new one."
    )
    return picture(name, caption, figure, table)


def rows_forest(interface: InterfaceResult, name: str) -> Picture:
    rows, fold = interface.table, interface.compare == "ratio"
    if "bound" in rows:
        rows = rows.assign(residual=rows["residual"].fillna(rows["residual_bound"]))
    rows = rows.dropna(subset="residual")
    keys = rows.columns[: rows.columns.get_loc("observed")][1:3]
    labels = [
        ", ".join(
            f"{key} {f'{row[key]:g}' if isinstance(row[key], float) else row[key]}" for key in keys
        )
        or f"row {row['row']}"
        for _, row in rows.iterrows()
    ]
    half = 1.96 * rows["se"]
    values = pd.DataFrame(
        {"size": rows["residual"], "low": rows["residual"] - half, "high": rows["residual"] + half}
    )
    table = (np.exp(values.clip(-300, 300)) if fold else values).assign(label=labels)
    table["bound"] = rows.get("bound")
    unit = f" ({short(interface.unit)})" if interface.unit else ""
    label = "observed / predicted" if fold else f"observed - predicted{unit}"
    figure, axes = forest(table, [BLUE] * len(table), label, fold)
    reference_line(axes, fold)
    caption = "Each row's residual, with 1.96 stated standard errors on either side."
    return picture(name, caption + _bound_note(table), figure, table)
