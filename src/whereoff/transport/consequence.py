"""How far a lead moves the predicted exposure."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from whereoff.engine.design import lay_out
from whereoff.engine.simulation import bind, typical
from whereoff.engine.space import space_of
from whereoff.estimation import Fit
from whereoff.model.anatomy import Anatomy
from whereoff.runtime.arrays import Floats, logs_of
from whereoff.runtime.failures import FAILURES
from whereoff.transport.confirm import Refit
from whereoff.transport.explanations import ErrorSize
from whereoff.transport.grouped_design import GroupedDesign
from whereoff.transport.sizes import log_range

_TIMES = np.append(0, np.geomspace(1e-3, 3, 40))
"""In multiples of a group's last sampling time, so that an area is nearly whole."""


def consequences(leads: Sequence[Refit], grouped: GroupedDesign) -> list[float]:
    """Return each lead's largest fold change in the area or the peak of a typical curve.

    It is taken between the curves that the lead raises most and lowers most. A parameter of the
    response counts by its own fold, which for a potency is that of the exposure that is needed.
    """
    grid = _Grid(grouped) if leads else None
    return [float(np.exp(min(_log_change(one, grouped, grid), 700))) for one in leads if grid]


def _log_change(lead: Refit, grouped: GroupedDesign, grid: "_Grid") -> float:
    one, fitted = lead.explanation, lead.fitted
    if isinstance(one, ErrorSize):
        return 0.0
    roles = Anatomy(fitted.model, grouped.dosed).roles
    if (
        roles.get(one.parameter) == "response"
        and one.measure(fitted.model, lead.test.add) in _FOLDS
    ):
        return log_range(lead, grouped)
    try:
        changes = grid.log_metrics(fitted) - grid.log_metrics(lead.before)
    except FAILURES:
        return np.nan
    return float(np.ptp(np.vstack([np.nan_to_num(changes), np.zeros(2)]), axis=0).max())


_FOLDS = ("fold", "span", "exponent")


class _Grid:
    """One subject for each combination of group, factors and dose, followed densely."""

    def __init__(self, grouped: GroupedDesign) -> None:
        bound = grouped.problem.bound
        design, since = bound.design, grouped.since_dose
        dose = np.round(logs_of(grouped.numbers.get("DOSE", np.ones(len(since)))) * 2)
        cells = pd.DataFrame(grouped.labels | {"_dose": dose, "_output": design.output})
        first = (
            cells[~bound.is_integral & (~np.isnan(since) | np.isnan(since).all())]
            .drop_duplicates()
            .index
        )
        last = pd.Series(since).groupby(grouped.group).transform("max").to_numpy()
        # Repeated doses are followed over their interval, where the area is dose over clearance.
        interval = grouped.of_last_dose(design.schedule.records["interval"])
        last = np.where(interval > 0, interval / _TIMES[-1] * (1 - 1e-6), last)
        self.times = np.nan_to_num(last[first, None] * _TIMES)
        self.curve = np.repeat(np.arange(len(first)), len(_TIMES))
        start = design.time[first] - np.nan_to_num(since[first])
        time = (start[:, None] + self.times + 1e-9 * self.times[:, -1:]).ravel()
        rows, outputs = design.row[first][self.curve], design.output[first][self.curve]
        self.design = lay_out(design.rows, bound.model, rows, outputs, time, design.further)
        self.order = np.lexsort((self.design.time, self.design.output, self.design.row))
        self.back = np.argsort(np.lexsort((time, outputs, rows)))

    def log_metrics(self, fitted: Fit) -> Floats:
        bound = bind(fitted.model, self.design)
        space = space_of(bound)
        values = typical(bound, space.truth(space.at(fitted.values())))[0]
        curves = np.abs(values[self.order][self.back].reshape(self.times.shape))
        return logs_of(np.column_stack([np.trapezoid(curves, self.times), curves.max(axis=1)]))
