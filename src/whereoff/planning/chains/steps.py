"""How each kind of interface gets its evidence in a simulated chain.

With a size of 0, the evidence follows the chain's first prediction. A fault holds from its
interface on.
"""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd

from whereoff.chain.stages.conditions import smoothed
from whereoff.chain.stages.levels import Level, added, as_adjustment, no_change
from whereoff.estimation.ensemble import Ensemble
from whereoff.planning.chains.measurements import Curves, Draft, Measurements
from whereoff.planning.chains.rows import Link
from whereoff.runtime.arrays import Bools, Floats, Ints
from whereoff.trial.exposure import Meter
from whereoff.trial.layout import EXPOSURE, Trial
from whereoff.trial.outcomes import Shift
from whereoff.trial.practice import Practice
from whereoff.trial.simulator import Scenario, simulate


class Step(Protocol):
    def draw(self, draft: Draft, size: float) -> None: ...


@dataclass(frozen=True)
class Gap:
    """What the prediction exceeds the sampled stage's by: in logs, by rows and replicates."""

    design: pd.DataFrame
    values: Floats
    row: Ints
    """For each row of the dataset, the row that it belongs to, or -1."""
    carried: bool
    """If not, it is only scatter that the prediction lacks."""


@dataclass(frozen=True)
class Samples:
    """Of a PK stage. Without an interface, they are only its own data."""

    interface: str | None
    measured: Measurements
    predicted: str
    is_exposure: bool = True
    gap: Gap | None = None

    def draw(self, draft: Draft, size: float) -> None:
        stage, who = self.measured.stage, self.measured.who
        if self.interface is None:
            return self.measured.draw(draft, who.at(draft.tied.get(stage, no_change)), None)
        shift = np.full(len(who.subject), size)
        if self.is_exposure:
            draft.level(self.predicted)
            draft.raise_exposure(size)
            shift = who.at(draft.level(self.predicted))
        if self.gap:
            own = self.gap.values[:, [draft.joint]]
            level = (
                smoothed(self.gap.design, own, np.ones(len(own))) if self.gap.carried else no_change
            )
            shift = shift + np.where(self.gap.row < 0, who.at(level), own[self.gap.row, 0])
            if self.gap.carried and self.is_exposure:
                draft.exposure[stage] = draft.tied[stage] = added(
                    draft.level(self.predicted), level
                )
        if self.is_exposure:
            levels = np.full(len(draft.tables[who.file]), np.nan)
            levels[who.places] = shift
            draft.levels.setdefault((stage, who.file), levels)
        return self.measured.draw(draft, shift, self.interface)


@dataclass(frozen=True)
class Kinetics:
    """A cohort's true exposures, and the samples that tell of them."""

    curves: Curves
    meter: Meter
    factor: float
    samples: Measurements | None

    def draw(self, draft: Draft, level: Level) -> Floats:
        who = self.curves.who
        shift = who.at(level)
        if (earlier := draft.levels.get((self.curves.stage, who.file))) is not None:
            shift = np.where(np.isnan(earlier[who.places]), shift, earlier[who.places])
        if self.samples:
            self.samples.draw(draft, shift, None)
        own = np.bincount(who.subject, shift) / np.bincount(who.subject)
        return (
            np.maximum(self.meter(self.curves.true(draft))[0, :, 0], 0) * self.factor * np.exp(own)
        )


@dataclass(frozen=True)
class Outcomes:
    """Of a response stage. Without an interface, they are only its own data."""

    interface: str | None
    measured: Measurements
    kinetics: Kinetics | None

    def draw(self, draft: Draft, size: float) -> None:
        stage, who, columns = self.measured.stage, self.measured.who, {}
        if self.kinetics:
            level = draft.level(self.kinetics.curves.stage)
            columns[EXPOSURE] = self.kinetics.draw(draft, level)
        elif who.covariates.has(EXPOSURE) and who.covariates.has(sd := f"{EXPOSURE}_SD"):
            z = draft.rng("exposure", who.file).standard_normal(who.person.max() + 1)[who.person]
            error = np.nan_to_num(who.covariates.numbers(sd)) * z
            columns[EXPOSURE] = who.covariates.numbers(EXPOSURE) * np.expm1(error)
        draft.effect[stage] = draft.effect.get(stage, 0) + size
        shift = np.full(len(who.subject), draft.effect[stage] * bool(self.interface))
        self.measured.draw(draft, shift, self.interface, columns)


@dataclass(frozen=True)
class Rows:
    """Of a table that no stage is fitted to."""

    link: Link
    stage: str | None
    """Whose exposure they show; for a table that carries one, the interface's own name."""

    def draw(self, draft: Draft, size: float) -> None:
        pairs, rng = self.link.pairs, draft.rng("rows", self.link.pairs.spec.name)
        y = self.link.drawn(rng, draft.joint, 0 if self.stage else size).comparison.observed
        if self.stage:
            draft.level(self.stage)
            draft.raise_exposure(size)
            shift = np.ravel(draft.level(self.stage)(pairs.fields.table.take(pairs.used)))
            y = y + shift if pairs.comparison.scale == "log" else y * np.exp(shift)
        draft.observed[pairs.spec.name] = pairs.spread_out(y)


@dataclass(frozen=True)
class Arms:
    """A trial, as it was run."""

    interface: str
    trial: Trial
    practice: Practice
    stages: tuple[str | None, str]
    ensembles: tuple[Ensemble | None, Ensemble]
    """The PK stage's, and the response's."""
    arm: Ints
    used: Bools
    logged: bool
    noise: Floats
    """Of the arms in use, by replicates: their stated errors beyond the simulation's."""

    def draw(self, draft: Draft, size: float) -> None:
        (source, stage), (kinetics, response) = self.stages, self.ensembles
        draft.effect[stage] = effect = draft.effect.get(stage, 0) + size

        moved = Shift(np.array([effect]), np.zeros(1))
        exposure = as_adjustment(draft.level(source)) if source else None
        (found,) = simulate(
            replace(self.trial, seed=draft.seed),
            kinetics and draft.truth(kinetics),
            draft.truth(response),
            [Scenario(self.practice, exposure, moved if effect else None)],
        )
        y = found.mean[0, self.arm]
        y = np.log(np.where(y > 0, y, np.nan)) if self.logged else y
        y[self.used] += self.noise[:, draft.joint]
        draft.observed[self.interface] = y
