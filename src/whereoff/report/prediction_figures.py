"""The curves of a prediction, with their bands."""

import numpy as np

from whereoff.report.drawing import ALARM, BLUE, log_ticks, panels, picture, with_unit
from whereoff.report.html import Picture
from whereoff.results.prediction import Prediction

_MOST_ROWS = 6
_BANDS = (("low", "high", "95%"), ("low_80", "high_80", "80%"), ("low_50", "high_50", "50%"))


def prediction_figure(prediction: Prediction, name: str) -> Picture | None:
    """Each variable is a row: on a linear axis, and on a log one if it is positive."""
    curves = list(prediction.curves.groupby("endpoint", sort=False))[:_MOST_ROWS]
    if not curves:
        return None
    figure, grid = panels(2 * len(curves), across=2, height=2.6)
    for (variable, own), linear, logs in zip(curves, grid[::2], grid[1::2], strict=True):
        for axes in (linear, logs):
            for (low, high, label), alpha in zip(_BANDS, (0.13, 0.18, 0.25), strict=True):
                axes.fill_between(
                    own["time"], own[low], own[high], color=BLUE, alpha=alpha, lw=0, label=label
                )
            axes.plot(own["time"], own["typical"], color=BLUE, label="typical")
            if (dose := prediction.dose) and dose.variable == variable and dose.metric != "AUC":
                axes.axhline(dose.level, color=ALARM, lw=1, ls="--", label=f"target {dose.metric}")
            axes.set(
                xlabel=with_unit("TIME", prediction.units["TIME"]),
                ylabel=with_unit(str(variable), prediction.units[str(variable)]),
            )
        # The widest band would leave no room for the curve.
        low, high = (
            own[["typical", end]].agg(pick).agg(pick)
            for end, pick in (("low_80", "min"), ("high_80", "max"))
        )
        if high > low:
            linear.set_ylim(low - 0.03 * (high - low), high + 0.15 * (high - low))
        if (own["typical"] >= 0).all() and (peak := own["typical"].max()) > 0:
            floor = max(peak / 1e3, np.nan_to_num(own["low"].min()) / 1.5)
            logs.set(yscale="log", ylim=(floor, 1.5 * own[["typical", "high"]].max(axis=None)))
            log_ticks(logs.yaxis, logs.get_ylim())
        else:
            logs.set_visible(False)
    drawn = max((axes.get_legend_handles_labels() for axes in grid), key=lambda one: len(one[1]))
    figure.legend(*drawn, loc="outside upper center", ncols=5)
    caption = (
        "The typical subject's curve, in bands that allow for how species differ. "
        "They do not show how individuals do."
    )
    return picture(name, caption, figure, prediction.curves)
