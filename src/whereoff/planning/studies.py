"""A design with its true values, and studies simulated from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from whereoff.dataset.dataset import Dataset
from whereoff.engine.design import classify
from whereoff.engine.measuring import as_measured, as_planned, with_values
from whereoff.engine.population import Scale
from whereoff.engine.simulation import bind, replicates, simulation_design
from whereoff.engine.space import space_of
from whereoff.model.model import Model
from whereoff.runtime.seeds import generator
from whereoff.species.options import Options
from whereoff.species.with_model.inputs import grouped_design
from whereoff.transport.explain import Explained
from whereoff.transport.explanations import Explanation, FixedValue
from whereoff.transport.grouped_design import GroupedDesign


@dataclass(frozen=True)
class TrueModel:
    """What is true in a simulated study."""

    model: Model
    values: Mapping[str, float] = field(default_factory=dict)
    """By name and on the scale of x, where they are not the model's own."""

    @classmethod
    def carrying_over(cls, model: Model, explained: Explained) -> "TrueModel":
        """Return the model as fitted, with the variances that are left beside its leads."""
        base, final = explained.base_fit, explained.final_fit.values()
        spreads = (name for name, k in base.space.fitted.items() if k >= base.space.effects.stop)
        return cls(model, base.values() | {name: final[name] for name in spreads})

    def with_fault(
        self, fault: Explanation, grouped: GroupedDesign, size: float, add: bool
    ) -> "TrueModel":
        """`size` is added, or else is the log of a multiplier."""
        if isinstance(fault, FixedValue):
            stated = self.model.spec.parameters[fault.parameter]
            x = Scale(stated.transform, stated.lower, stated.upper).forward(
                cast(float, stated.value)
            )
            return replace(self, values={**self.values, fault.parameter: float(x) + size})
        *effects, new = fault.applied(self.model, grouped, add).spec.effects
        new = new.model_copy(update={"value": size if add else float(np.exp(size))})
        return replace(self, model=self.model.revised(effects=[*effects, new]))


@dataclass(frozen=True)
class Plan:
    table: Dataset
    """With one row for each value that is to be simulated."""
    true_model: TrueModel
    """With no fault. Its model is the one that is diagnosed."""
    options: Options

    def simulated(self, true_model: TrueModel, *purpose: str | int) -> GroupedDesign:
        rng, table = generator(self.options.seed, "simulated study", *purpose), self.table
        rows = classify(table, true_model.model, self.options.ids)
        bound = bind(true_model.model, simulation_design(rows, true_model.model))
        space = space_of(bound)
        truth = space.truth(space.at(true_model.values, fixed_too=True))
        drawn = next(replicates(bound, truth, 1, int(rng.integers(2**63))))
        return grouped_design(with_values(bound, drawn, rng), self.true_model.model, self.options)


def planned(table: Dataset, model: Model, options: Options) -> Plan:
    return Plan(as_planned(classify(table, model, options.ids), model), TrueModel(model), options)


def as_observed(true_model: TrueModel, grouped: GroupedDesign, options: Options) -> Plan:
    """The design of a real study, with the values that were fitted to it."""
    table = as_measured(grouped.problem, grouped.group)
    return Plan(table, true_model, replace(options, lloq=None, factors={}))
