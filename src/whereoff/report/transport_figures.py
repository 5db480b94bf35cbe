"""Figures of a diagnosis from a model file: the screen, the estimates, leave-out and prediction."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from whereoff.report.drawing import (
    GREY,
    INK,
    MOST_PANELS,
    log_ticks,
    of_endpoint,
    panels,
    picture,
    short,
    title,
    with_unit,
    x_scale,
)
from whereoff.report.forest import forest, reference_line
from whereoff.report.html import Picture
from whereoff.report.wording import say
from whereoff.results.estimates import PooledParameter
from whereoff.results.findings import FOLD, ResidualPlot
from whereoff.results.model import GroupEstimate, LeftOut, ModelDiagnosis
from whereoff.results.storage import plain_data

_MOST_PAIRS = 10
_REACH = 30


def before_and_after(
    before: ResidualPlot, after: ResidualPlot, palette: Mapping[str, str], name: str
) -> Picture:
    axis = next(iter(before.points["axis"]))
    both = pd.concat(
        {"as given": before.points, "revised": after.points}, names=["model"]
    ).reset_index("model")
    both = both[both["axis"] == axis].drop(columns=["level", "subgroup"])
    groups = [group for group in palette if (both["group"] == group).any()][:_MOST_PAIRS]
    figure, grid = panels(len(groups), share_y=True)
    for axes, group in zip(grid, groups, strict=True):
        own = both[both["group"] == group]
        for (model, rows), view in zip(own.groupby("model"), (before, after), strict=False):
            colour = palette[group] if model == "revised" else GREY
            axes.scatter(
                rows["x"],
                rows["residual"],
                s=float(np.clip(2000 / len(rows), 2, 14)),
                color=colour,
                alpha=0.45,
                lw=0,
            )
            means = view.means[(view.means["group"] == group) & (view.means["axis"] == axis)]
            axes.plot(
                means["x"],
                means["residual"],
                color=INK,
                ls="-" if model == "revised" else ":",
                lw=1.4,
                label=model,
            )
        axes.axhline(1 if before.unit == FOLD else 0, color=GREY, lw=0.8, zorder=0)
        axes.set_title(title(group))
        x_scale(axes, own["x"])
    if before.unit == FOLD:
        grid[0].set_yscale("log")
        log_ticks(grid[0].yaxis, [*both["residual"].agg(["min", "max"]), 1], 7)
    grid[0].legend()
    figure.supxlabel(with_unit(axis, before.units.get(axis)), fontsize=9)
    figure.supylabel(
        "observed / predicted" if before.unit == FOLD else f"observed - predicted ({before.unit})",
        fontsize=9,
    )
    caption = (
        f"Residuals{of_endpoint(before.endpoint)} of the model as given (grey, dotted means) "
        "and with every lead allowed for (coloured)."
    )
    return picture(name, caption, figure, both)


def deviations_figure(result: ModelDiagnosis, palette: Mapping[str, str]) -> Picture | None:
    rows = [one for one in result.deviations if one.fold and one.interval]
    if not (shown := [t for t in result.transport if t.span][:MOST_PANELS]):
        return None
    figure, grid = panels(len(shown), across=6, height=0.75 + 0.27 * len(palette), share_y=True)
    margin, groups = result.provenance.settings["margin"], list(palette)
    reach = 1.3 * max(1.2 * margin, *(max(one.fold or 1, 1 / (one.fold or 1)) for one in rows))
    for axes, parameter in zip(grid, shown, strict=True):
        axes.axvspan(1 / margin, margin, color=GREY, alpha=0.12, lw=0)
        axes.axvline(1, color=GREY, lw=0.8)
        for one in (one for one in rows if one.parameter == parameter.parameter):
            y, colour = groups.index(one.group), palette[one.group]
            axes.plot(one.interval or (), [y, y], color=colour, lw=2)
            axes.plot([one.fold or 1], [y], "o", color=colour, ms=5)
        axes.set(xscale="log", xlim=(1 / reach, reach), ylim=(len(groups) - 0.5, -0.5))
        axes.set_title(f"{short(parameter.parameter, 12)}: {parameter.pattern}")
        axes.set_yticks(range(len(groups)), [short(group, 14) for group in groups])
        log_ticks(axes.xaxis, (1 / reach, reach), 4)
    figure.supxlabel("times the scaling", fontsize=9)
    caption = "Each group's own value over the scaling, with 95% intervals. The band is the margin."
    return picture("deviations", caption, figure, pd.DataFrame(plain_data(rows, say)))


def estimates_figure(
    rows: Sequence[GroupEstimate], summaries: Sequence[PooledParameter], palette: Mapping[str, str]
) -> Picture:
    shown = list(summaries)[:MOST_PANELS]
    figure, grid = panels(len(shown), across=3, height=0.9 + 0.3 * (len(palette) + 1))
    for axes, summary in zip(grid, shown, strict=True):
        own = [row for row in rows if row.parameter == summary.parameter]
        for y, row in enumerate(own):
            for value, ends, shift, fill in (
                (row.estimate, row.interval, -0.15, None),
                (row.separate, row.separate_interval, 0.2, "white"),
            ):
                if value is not None and ends is not None:
                    axes.plot(ends, [y + shift] * 2, color=palette[row.group], lw=1 if fill else 2)
                    axes.plot(value, y + shift, "o", color=palette[row.group], mfc=fill, ms=5)
            if row.partly_pooled is not None:
                axes.plot(row.partly_pooled, y - 0.15, "|", color=INK, ms=10)
        if summary.meta.scale == "log":
            axes.set_xscale("log")
        limits = axes.get_xlim()
        if summary.meta.scale == "log":  # One very wide interval must not squeeze all the others.
            values = [row.estimate for row in own if row.estimate]
            limits = max(limits[0], min(values) / _REACH), min(limits[1], max(values) * _REACH)
        axes.plot(
            np.clip(summary.new_interval, *limits),
            [len(own)] * 2,
            color=GREY,
            lw=2,
        )
        axes.plot(summary.meta.pooled.mean, len(own), "D", color=GREY, ms=5)
        axes.set(xlim=limits, ylim=(len(own) + 0.6, -0.6))
        axes.set_yticks(range(len(own) + 1), [*(short(row.group, 14) for row in own), "a new one"])
        axes.set_xlabel(with_unit(str(summary.parameter), own[0].unit))
        if summary.meta.scale == "log":
            log_ticks(axes.xaxis, limits, 4)
    caption = (
        "Each group's value, with 95% intervals: freed in the joint model (filled), "
        "fitted apart (open) and "
        "partly pooled (tick). A very wide interval runs past the edge."
    )
    return picture("estimates", caption, figure, pd.DataFrame(plain_data(rows, say)))


def leave_out_figure(left_out: Mapping[str, LeftOut], palette: Mapping[str, str]) -> Picture | None:
    rows = []
    for group, own in left_out.items():
        split = {part.endpoint for part in own.parts if part.route}
        several = len({part.endpoint for part in own.parts}) > 1
        for part in own.parts:
            if part.fold and part.interval and (part.route or part.endpoint not in split):
                label = ", ".join(
                    filter(None, [group, part.endpoint if several else None, part.route])
                )
                rows.append((label, part.fold, *np.clip(part.interval, 1e-6, 1e6), group))
    if not rows:
        return None
    table = pd.DataFrame(rows, columns=["label", "size", "low", "high", "group"])
    figure, axes = forest(
        table, [palette[group] for group in table["group"]], "observed / predicted", True
    )
    reference_line(axes, True)
    return picture(
        "leave-out",
        "Each group against its prediction from a fit without it, with 95% intervals.",
        figure,
        table,
    )
