"""What all interfaces with a stage share: the chain so far, and both sides' targets."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from whereoff.chain.inputs import Fields, Files
from whereoff.chain.spec import Interface, Side
from whereoff.chain.stages.levels import Levels
from whereoff.chain.stages.models import ModelStage
from whereoff.comparison.target import Target, match_targets
from whereoff.patterns.findings import Caution
from whereoff.readers.table import Table
from whereoff.runtime.arrays import Ints
from whereoff.runtime.errors import InputError
from whereoff.runtime.seeds import generator
from whereoff.runtime.words import listing
from whereoff.trial.outcomes import Shift

JOINT = ("joint",)
"""The name of the replicates that every stage shares."""


@dataclass
class Context:
    files: Files
    k: int
    seed: int
    stages: Mapping[str, ModelStage]
    exposure: dict[str, Levels] = field(default_factory=dict)
    response: dict[str, list[tuple[str, Shift]]] = field(default_factory=dict)
    """By stage: each interface's recalibration of it."""

    def levels(self, metric: str) -> Levels:
        """An error in a peak need not be one in an area, so each metric carries its own."""
        return self.exposure.setdefault("AUC" if metric == "average" else metric, Levels())

    def not_carried(self, stage: ModelStage, where: str) -> list[Caution]:
        """If all that was seen of the exposure upstream is in another metric than the stage's."""
        seen = [metric for metric, levels in self.exposure.items() if levels.observed]
        if not (stage.kinetics and seen) or self.levels(stage.kinetics.metric).observed:
            return []
        message = (
            f"Stage {stage.name!r} takes the {stage.kinetics.metric}, and only the {listing(seen)} "
            "was compared upstream. An error in exposure therefore counts as new here."
        )
        return [Caution("not_carried", where, message)]

    def rng(self, *purpose: str) -> np.random.Generator:
        return generator(self.seed, "stages", *purpose)


def fields_of(table: Table, rows: Ints, subject: Ints | None = None) -> Fields:
    """Some rows of a dataset as an interface's own. A gap takes the subject's first value."""
    if subject is not None:
        frame = table.frame.replace({"": None, ".": None})
        table = Table(
            table.name,
            frame.fillna(frame.groupby(subject).transform("first"))
            if frame.columns.is_unique
            else frame,
            table.sha256,
            table.place,
            table.units,
        )
    return Fields(table.take(rows), np.ones(len(rows), bool), {}, True, rows)


def one_target(side: Side, fields: Fields) -> Target:
    found = {target.spelt_out() for target in fields.targets(side)}
    if len({(one.metric, one.window) for one in found}) > 1:
        raise InputError(
            "its rows differ in metric or window, and a stage computes one. Select some with where."
        )
    return min(found, key=str)


def stating(side: Side, target: Target) -> Side:
    window = target.window and [edge if np.isfinite(edge) else "inf" for edge in target.window]
    keys = {
        "metric": target.metric,
        "window": window,
        "unit": target.unit,
        "population": target.population,
    }
    return side.model_copy(update=keys)


def check_targets(spec: Interface, predicted: Target, observed: Target) -> None:
    """Before anything is fitted or simulated."""
    if differences := match_targets(predicted, observed, spec.molecular_weight).differences:
        ours, theirs = (
            f"stage {side.stage!r}" if side.stage else f"the {role} side"
            for role, side in (("predicted", spec.predicted), ("observed", spec.observed))
        )
        raise InputError(f"{ours} and {theirs} do not fit together: {'; '.join(differences)}.")
