"""A design with its true values, and studies simulated from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
import pandas as pd

from whereoff.engine.design import Rows, classify
from whereoff.engine.population import Scale
from whereoff.engine.simulation import as_rows, bind, replicates, simulation_design
from whereoff.estimation.refit import FAILURES, carried, failure
from whereoff.estimation.space import space_of
from whereoff.model.model import Model
from whereoff.planning.results import Score
from whereoff.readers.observations import EXCLUDED, optional_numbers, read_observations
from whereoff.readers.table import Table
from whereoff.runtime.seeds import generator
from whereoff.species.options import Options
from whereoff.species.transport.explanations import Explanation
from whereoff.species.transport.inputs import setting_of
from whereoff.species.transport.setting import Setting

_UPPER = "UPPER_LIMIT"


@dataclass(frozen=True)
class World:
    """What is true in a simulated study."""

    model: Model
    values: Mapping[str, float] = field(default_factory=dict)
    """By name and on the scale of x, where they are not the model's own."""

    def with_fault(self, fault: Explanation, setting: Setting, size: float, add: bool) -> "World":
        """`size` is added, or else is the log of a multiplier."""
        if fault.kind == "value":
            stated = self.model.spec.parameters[fault.parameter]
            x = Scale(stated.transform, stated.lower, stated.upper).forward(
                cast(float, stated.value)
            )
            return replace(self, values={**self.values, fault.parameter: float(x) + size})
        *effects, new = fault.applied(self.model, setting, add).spec.effects
        new = new.model_copy(update={"value": size if add else float(np.exp(size))})
        return replace(self, model=self.model.revised(effects=[*effects, new]))


@dataclass(frozen=True)
class Plan:
    table: Table
    """With one row for each value that is to be simulated."""
    world: World
    """With no fault. Its model is the one that is diagnosed."""
    options: Options

    def simulated(self, world: World, *purpose: str | int) -> Setting:
        rng, table = generator(self.options.seed, "simulated study", *purpose), self.table
        rows = classify(table, world.model, self.options.ids)
        bound = bind(world.model, simulation_design(rows, world.model))
        space = space_of(bound)
        truth = space.truth(carried(space, world.values, fixed_too=True))
        drawn = next(replicates(bound, truth, 1, int(rng.integers(2**63))))
        row, _, (when,), (what,) = as_rows(bound, drawn, rng)
        dv, time = np.full(len(table), np.nan), rows.time.copy()
        dv[row], time[row] = what, when
        upper = optional_numbers(table, _UPPER)
        table = table.with_column("DV", np.where(dv > upper, upper, dv))
        table = table.with_column("CENS", -1.0 * (dv > upper))
        if bound.of_kind("cumulative").any():
            table = table.with_column("TIME", time)
        return setting_of(table, self.world.model, self.options)


def or_failed(score: Callable[[], Score]) -> Score:
    try:
        return score()
    except FAILURES as error:
        return {"failed": failure(error)}


def has_values(table: Table) -> bool:
    """A planned design has no DV, or the same placeholder throughout."""
    if not table.has("DV"):
        return False
    found = read_observations(table, limit_needed=False)
    return len(set(found.value[found.used])) > 1


def planned(table: Table, model: Model, options: Options) -> Plan:
    return Plan(_laid_out(classify(table, model, options.ids), model), World(model), options)


def as_observed(world: World, setting: Setting, options: Options) -> Plan:
    """The design of a real study, with the values that were fitted to it."""
    study, model = setting.study, world.model
    rows, seen = study.bound.design.rows, study.observations
    group = np.full(len(rows.table), "", object)
    group[study.bound.design.row] = setting.group
    # Data often give a limit only on the rows that lie beyond it.
    lower, upper = pd.Series(seen.lloq), pd.Series(seen.value).where(seen.side == -1)
    for keys in ([rows.endpoint, group], [rows.endpoint]):
        lower = lower.fillna(lower.where(seen.side == 1).groupby(keys).transform("min"))
        upper = upper.fillna(upper.groupby(keys).transform("max"))
    table = rows.table.with_column("LLOQ", lower.mask(seen.value < lower).to_numpy())
    table = table.with_column(_UPPER, upper.mask(seen.value > upper).to_numpy())
    timed = np.array([one.error == "tte" for one in model.spec.observations.values()])
    if (events := pd.isna(rows.reason) & timed[rows.endpoint]).any():
        # A subject who had an event would otherwise have been followed as long as any other.
        ended = events & (seen.value == 1) & (np.bincount(rows.subject, events)[rows.subject] == 1)
        table = table.with_column("TIME", np.where(ended, rows.time[events].max(), rows.time))
    return Plan(
        _laid_out(replace(rows, table=table), model),
        world,
        replace(options, lloq=None, factors={}),
    )


def _laid_out(rows: Rows, model: Model) -> Table:
    names, observed = np.array(list(model.spec.observations), object), pd.isna(rows.reason)
    table = rows.table.with_column(
        EXCLUDED, pd.Series(rows.reason, dtype=object).where(rows.evid == 0, None).to_numpy()
    )
    table = table.with_column("DV", np.where(observed, 1.0, np.nan))
    if not (observed & (rows.endpoint < 0)).any():
        return table
    # A row without a DVID stands for every endpoint.
    at = np.arange(len(table)).repeat(np.where(observed, len(names), 1))
    return table.take(at).with_column("DVID", names[pd.Series(at).groupby(at).cumcount()])
