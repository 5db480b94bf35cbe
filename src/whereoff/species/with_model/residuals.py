"""The residual patterns of a fit, from its own replicates and with its own sensitivities."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from whereoff.comparison.predictive import Draws
from whereoff.dataset.dataset import Dataset
from whereoff.dataset.observations import EXCLUDED
from whereoff.dataset.units import split_units
from whereoff.engine.design import lay_out
from whereoff.engine.simulation import bind, typical
from whereoff.estimation import Fit
from whereoff.model.anatomy import Anatomy
from whereoff.model.spec import UNIT_ERROR
from whereoff.runtime.arrays import Floats
from whereoff.species.endpoints import FittedRows, SplitDataset, split_endpoints
from whereoff.species.examination import Examination, examine_endpoints
from whereoff.species.mismatches import unit_cautions
from whereoff.species.options import Options, ScaleChoice
from whereoff.transport.grouped_design import GroupedDesign
from whereoff.transport.weights import PATTERN_SHARE

_REPLICATES, _LEAST_REPLICATES, _MOST_VALUES = 600, 300, 20_000_000


@dataclass(frozen=True)
class FitResiduals:
    fitted: Fit
    grouped: GroupedDesign
    given: Options

    @cached_property
    def options(self) -> Options:
        """The model says what each endpoint is, and has had the limits and the factors."""
        observations = self.fitted.model.spec.observations
        logged = [name for name, one in observations.items() if one.error == "lognormal"]
        observed = {*self.table.labels("DVID")}
        scale = dict.fromkeys((name for name in logged if name in observed), "log")
        return replace(
            self.given, scale=cast(Mapping[str, ScaleChoice], scale), lloq=None, factors={}
        )

    def _by_row(self, values: Floats) -> Floats:
        """Return the table's rows from the solver's values, with NaN where nothing is observed."""
        bound = self.fitted.problem.bound
        found = np.full(len(bound.design.rows.table), np.nan)
        found[bound.design.row[~bound.is_integral]] = values[~bound.is_integral]
        return found

    @cached_property
    def draws(self) -> Floats:
        """Predicted values by replicates."""
        k = np.clip(_MOST_VALUES // len(self.fitted.problem.data.y), _LEAST_REPLICATES, _REPLICATES)
        return self.fitted.simulate(k, self.given.seed)

    @cached_property
    def table(self) -> Dataset:
        """The dataset as the model took it, with the dose and the exposure that it worked out."""
        rows, observations = (
            self.fitted.problem.bound.design.rows,
            self.fitted.model.spec.observations,
        )
        table, names = rows.table, np.array(list(observations), object)
        columns: dict[str, np.ndarray] = {EXCLUDED: rows.reason, "DVID": names[rows.endpoint]}
        if not split_units(table, "DV")[1]:
            units = [one.unit for one in observations.values()]
            columns["UNIT"] = np.array(units, object)[rows.endpoint]
        dose = np.nan_to_num(self.grouped.numbers.get("DOSE", np.zeros(1)))
        if not table.has("DOSE") and dose.max() > 1.5 * dose[dose > 0].min(initial=np.inf):
            columns["DOSE"] = self._by_row(np.array([float(f"{one:.2g}") for one in dose]))
        if not table.has("EXPOSURE") and (exposure := self._exposure()) is not None:
            columns["EXPOSURE"] = exposure
        for name, values in columns.items():
            table = table.with_column(name, values)
        return table

    def _exposure(self) -> Floats | None:
        """For a response, the typical concentration at its time."""
        bound = self.fitted.problem.bound
        design, model, anatomy = bound.design, bound.model, Anatomy(bound.model, self.grouped.dosed)
        responds = np.array([name in anatomy.responses for name in model.spec.observations])
        rows = responds[design.rows.endpoint[design.row]] & ~bound.is_integral
        if (name := anatomy.concentration) is None or not rows.any():
            return None
        if name not in model.spec.observations:
            seen = {name: UNIT_ERROR}
            model = model.revised(observations=model.spec.observations | seen)
        single = ~bound.is_integral
        output = np.full(single.sum(), list(model.spec.observations).index(name))
        own = lay_out(
            design.rows, model, design.row[single], output, design.time[single], design.further
        )
        found = np.full(len(design.rows.table), np.nan)
        found[own.row] = typical(bind(model, own, bound.solver.tolerance), self.fitted.truth)[0]
        return np.where(np.isin(np.arange(len(found)), design.row[rows]), found, np.nan)

    @cached_property
    def _split(self) -> SplitDataset:
        return split_endpoints(self.table, None, self.options)

    def examined(self, draws: Floats | None = None) -> Examination:
        """Return the search of the fit's comparisons, by default with its own replicates."""
        fit = self.fitted
        comparisons = {
            c.endpoint: c for c in fit.comparisons(self.draws if draws is None else draws)
        }
        bound = fit.problem.bound
        conditional = fit.conditional.rename(columns=str.upper).set_index(bound.design.row)
        conditional = conditional[~bound.is_integral]
        endpoints = []
        for one in self._split.endpoints:
            comparison = comparisons[one.dvid]
            comparison = comparison.take(
                pd.Index(comparison.design["ROW"]).get_indexer(one.row - 1)
            )
            one = replace(one, fitted=FittedRows(comparison, conditional.loc[one.row - 1]))
            if isinstance(comparison.predictive, Draws):
                one = replace(one, replicates=comparison.predictive.values)
            endpoints.append(
                (one, unit_cautions(one, self.options) if one.replicates is not None else [])
            )
        return examine_endpoints(self.table, self._split, endpoints, self.options, PATTERN_SHARE)
