"""An interface at which a response stage predicts what was seen in a cohort."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from whereoff.chain.inputs import Fields
from whereoff.chain.pairs import Pairs, pair_up
from whereoff.chain.runs import ExposureError, Run, Rung, middle_95, two_sided
from whereoff.chain.sides import Values, from_draws
from whereoff.chain.spec import Interface
from whereoff.chain.stages import datasets, samples, spread
from whereoff.chain.stages.cohort import Exposures
from whereoff.chain.stages.levels import as_adjustment
from whereoff.chain.stages.links import JOINT, Context, check_targets, fields_of, one_target
from whereoff.chain.stages.own_exposures import Own, own_exposures
from whereoff.chain.stages.recalibration import recalibration
from whereoff.comparison.target import Target
from whereoff.estimation import terms
from whereoff.estimation.ensemble import Predictor
from whereoff.estimation.study import Study
from whereoff.patterns.findings import Caution
from whereoff.patterns.sample import PROBABILITY
from whereoff.readers.observations import optional_numbers
from whereoff.readers.table import from_frame
from whereoff.runtime.arrays import Floats, dense_codes
from whereoff.runtime.errors import InputError
from whereoff.runtime.failures import FAILURES
from whereoff.runtime.words import span
from whereoff.trial.outcomes import Endpoint
from whereoff.trial.simulator import EXPOSURE

OWN_EXPOSURE = "the subjects' own exposures"
_EVENT_BINS = 4


def judged_as(spec: Interface, endpoint: Endpoint, target: Target, typical: float) -> Interface:
    """A discrete outcome is judged against its replicates, with the margin as a difference."""
    margin = spec.margin
    if endpoint.error in ("binary", "count", "tte"):
        slope = typical * (1 - typical) if endpoint.error == "binary" else typical
        margin = (
            spec.margin
            if spec.margin and spec.family == "normal"
            else max(np.log(spec.margin or 2) * slope, 1e-9)
        )
        spec = spec.model_copy(update={"compare": "difference"})
    predicted = spec.predicted.model_copy(
        update={"unit": target.unit, "population": target.population}
    )
    return spec.model_copy(update={"family": "normal", "margin": margin, "predicted": predicted})


def as_discrete(pairs: Pairs, endpoint: Endpoint, unit: str) -> Pairs:
    if endpoint.error not in ("binary", "count", "tte"):
        return pairs
    return replace(
        pairs,
        comparison=replace(pairs.comparison, outcome="count"),
        unit=np.full(len(pairs.unit), unit, object),
    )


class ResponseLink:
    def __init__(self, spec: Interface, context: Context) -> None:
        self.context, self.stage = context, context.stages[str(spec.predicted.stage)]
        stage, column = self.stage, spec.observed.value
        if spec.table is None or not isinstance(column, str) or spec.observed.states_error:
            raise InputError(
                "a response stage needs a table, and on the observed side only the "
                "column of its outcomes as value."
            )
        whole = context.files.dataset(spec.table)
        self.table = stage.view(whole.renamed({"DV": column}), spec.where, whole.name)
        self.study, self.cohort = stage.study(self.table), stage.cohort(self.table)
        design, output = (
            self.study.bound.design,
            stage.observation(spec.predicted.output or stage.output),
        )
        observation = stage.model.spec.observations[output]
        self.endpoint, own = (
            Endpoint(observation.error),
            design.rows.endpoint[design.row] == list(stage.model.spec.observations).index(output),
        )
        self.seen, self.expected = (
            np.flatnonzero(own & (self.study.data.kind != kind))
            for kind in (terms.CUMULATIVE, terms.HAZARD)
        )
        if not len(self.seen):
            raise InputError(f"{whole.name} has no observation of {output}.")
        self.fields = fields_of(self.table, design.row[self.seen], design.rows.subject)
        stated = one_target(spec.predicted, self.fields)
        self.target = replace(
            stated, unit=observation.unit, population=stated.population or stage.spec.population
        )
        check_targets(spec, self.target, one_target(spec.observed, self.fields))
        self.spec = spec.model_copy(update={"id": spec.id or "ID"})

    def _means(self, exposure: Floats | None, study: Study, typical: bool = False) -> Floats:
        """Replicates by rows. With `typical`, at the estimates and with no random effects."""
        predictor = Predictor(self.stage.ensemble, study.bound)
        k = self.context.k if not typical else 1 if exposure is None else len(exposure)
        eta = predictor.random_effects(k, self.context.rng("response", self.spec.name))
        values = predictor(
            eta * (not typical),
            None if typical else self.stage.ensemble.draws,
            {} if exposure is None else {EXPOSURE: exposure},
        )
        mean = study.bound.noise(predictor.truth).centred(values[..., None])[:, self.expected, 0]
        self.endpoint.check(mean, self.stage.model)
        return mean

    def _effects(self, exposure: Floats | None, reference: float) -> Floats:
        """What a Shift takes. It is free of time at risk, covariates and random effects."""
        own = self._means(exposure, self.study, typical=True)
        return self.endpoint.link(own) - self.endpoint.link(self._typical_at(reference))

    def _typical_at(self, exposure: float) -> Floats:
        table = datasets.with_numbers(self.table, {self._driver: exposure})
        return self._means(None, self.stage.study(table), typical=True)

    def _reference(self, exposures: Floats) -> float:
        """No drug, unless the response then has no value on its link scale."""
        with suppress(*FAILURES):
            if self.endpoint.is_inside(self._typical_at(0.0)):
                return 0.0
        return float(np.median(exposures[exposures > 0])) if (exposures > 0).any() else 1.0

    @property
    def _driver(self) -> str:
        return EXPOSURE if self.cohort or self.table.has(EXPOSURE) else "DOSE"

    def _exposures(self) -> tuple[list[tuple[str, Floats | None]], Own | None]:
        """Each rung's, by replicates and subjects. Also the last, if the stage works them out."""
        stage, context, design = self.stage, self.context, self.study.bound.design
        first, rng = design.row[design.first[:-1]], context.rng("exposure", self.spec.name)
        if not (self.cohort and stage.source and stage.kinetics):
            sd = np.nan_to_num(optional_numbers(self.table, f"{EXPOSURE}_SD"))[first]
            if not self.table.has(EXPOSURE) or not sd.any():
                return [("", None)], None
            errors = sd * rng.standard_normal((context.k, len(sd)))
            return [("", self.table.numbers(EXPOSURE)[first] * np.expm1(errors))], None
        exposures, subject = Exposures(self.cohort, stage.source.ensemble), design.subject_codes
        who, factor = fields_of(self.table, first, design.rows.subject).whole, stage.kinetics.factor
        population = exposures.drawn(exposures.population, rng)[:, subject] * factor
        levels = context.levels(stage.kinetics.metric).rungs(stage.source.name)
        rungs = [(name, as_adjustment(one)(who, slice(None), population)) for name, one in levels]
        last, informed = rungs[-1][1], exposures.own.informed[subject]
        if not informed.any():
            return [*rungs], Own(last, np.median(last, axis=0), 0.0, None)
        level = np.broadcast_to(np.transpose(levels[-1][1](who)), last.shape)
        own = own_exposures(
            exposures,
            subject,
            None if stage.source.spec.data == self.spec.table else level,
            context.rng("own exposure", self.spec.name),
        )
        if own.gap is not None:
            context.levels(stage.kinetics.metric).add(OWN_EXPOSURE, own.gap)
        draws = np.where(informed, own.draws * factor, last)
        estimate = np.where(informed, own.estimate * factor, np.median(last, axis=0))
        own = replace(own, draws=draws, estimate=np.where(estimate > 1e-200, estimate, 0))
        return [*rungs, (OWN_EXPOSURE, draws)], own

    def run(self, _: Sequence[Run]) -> Run:
        context, stage, study, endpoint = self.context, self.stage, self.study, self.endpoint
        (exposures, own), design = self._exposures(), study.bound.design
        earlier = context.response.setdefault(stage.name, [])
        means = [(name, self._means(exposure, study)) for name, exposure in exposures]
        given, last, base = len(means) - 1, exposures[-1][1], means[-1][1]
        for name, shift in earlier:
            moved = shift(slice(None), self._effects(last, shift.reference))
            means.append((name, endpoint.mean(endpoint.link(base) + moved)))
        subject, rows = design.subject[self.seen], design.row[self.seen]
        observed = samples.censored(
            study, rows, study.observations.value[rows], context.rng("observed", self.spec.name)
        )
        fields, spec, size = self.fields, self.spec, study.bound.population.group_size[self.seen]
        if own:
            fields = replace(
                fields, whole=fields.whole.with_column(EXPOSURE, own.estimate[subject])
            )
        if fields.whole.has(EXPOSURE):
            units = ({EXPOSURE: stage.exposure_unit} if stage.exposure_unit else {}) | spec.units
            by = list(dict.fromkeys([*spec.by, EXPOSURE]))
            spec = spec.model_copy(update={"by": by, "units": units})
        drivers, cells = optional_numbers(fields.whole, self._driver), None
        if endpoint.error == "tte":
            fields, spec, cells = _event_cells(fields, spec)
            observed, size = observed @ cells, np.ones(cells.shape[1])
            means = [(name, mean @ cells) for name, mean in means]
        outcomes = [(name, self._outcomes(mean, size)) for name, mean in means]
        spec = judged_as(spec, endpoint, self.target, float(means[-1][1].mean()))
        sides = from_draws(outcomes[0][1], JOINT), Values(observed, np.zeros(len(observed)))
        pairs = as_discrete(
            pair_up(spec, context.files, context.seed, fields, sides),
            endpoint,
            PROBABILITY if endpoint.error == "binary" else "events",
        )
        notes = [one.basis for one in (stage.source if self.cohort else None, stage) if one]
        notes += samples.notes(study)
        if not pairs.used.any():
            return Run(pairs, pairs, notes=notes)
        rungs = [Rung(name, spread.on_scale(pairs, draws)) for name, draws in outcomes]
        seen = pairs.observed.value[pairs.used]
        reference = self._reference(drivers)
        shift = recalibration(
            endpoint,
            base,
            self._effects(last, reference),
            reference,
            lambda rows: (rows if cells is None else rows @ cells)[..., pairs.used],
            seen,
            outcomes[given][1][pairs.used],
            size[pairs.used],
        )
        earlier.append((spec.name, shift))
        uncertain = np.hstack([one.ensemble.draws for one in (stage, stage.source) if one])
        error = None
        if own and own.shrinkage and endpoint.error != "tte":
            naive = self._means(own.estimate[None], study, typical=True)[0][pairs.used]
            estimates, draws = own.estimate[subject][pairs.used], outcomes[-1][1][pairs.used]
            error = _exposure_error(own.shrinkage, estimates, naive, seen, draws)
            notes.append(
                "Each subject's exposure is drawn from its conditional distribution, and "
                "not taken as known."
            )
        tested = spread.with_draws(pairs, rungs[-1].draws)
        return Run(
            pairs,
            tested,
            rungs,
            spread.held_fixed(rungs[-1].draws, uncertain),
            notes=notes,
            cautions=[*_cautions(spec.name, own), *context.not_carried(stage, spec.name)],
            exposure_error=error,
        )

    def _outcomes(self, mean: Floats, size: Floats) -> Floats:
        """Rows by replicates, censored as the data were. Events in a time at risk are counts."""
        uniform = self.context.rng("outcomes", self.spec.name).random(mean.shape).clip(1e-15)
        if self.endpoint.error == "tte":
            return Endpoint("count").outcome(mean, size, uniform).T
        study, rows = self.study, self.study.bound.design.row[self.seen]
        errors = study.bound.population.error_terms(
            Predictor(self.stage.ensemble, study.bound).truth.errors
        )
        drawn = self.endpoint.outcome(mean, errors[self.seen], uniform, size)
        return samples.censored(study, rows, drawn, self.context.rng("limits", self.spec.name)).T


def _cautions(where: str, own: Own | None) -> list[Caution]:
    if own is None or own.gap is None:
        return []
    message = (
        f"The cohort's own samples put its exposure at {span(*middle_95(np.exp(own.gap)))} times "
        "what was expected of it. The response is judged over that range. Fit the PK stage to "
        "these samples to narrow it."
    )
    return [Caution("cohort_differs", where, message)]


def _event_cells(fields: Fields, spec: Interface) -> tuple[Fields, Interface, Floats]:
    """Events are set against the hazard run up, summed by condition and quarter of exposure."""
    frame = pd.DataFrame(
        {
            name: fields.numbers(name) if fields.table.is_numeric(name) else fields.labels(name)
            for name in spec.by
        },
        range(len(fields)),
    )
    keys = [
        np.ceil(_EVENT_BINS * own.rank(pct=True))
        if own.dtype.kind == "f" and own.nunique() > _EVENT_BINS
        else own
        for _, own in frame.items()
    ]
    cell = (
        dense_codes(frame.groupby(keys, dropna=False).ngroup().to_numpy())
        if keys
        else np.zeros(len(frame), int)
    )
    how = {name: "median" if own.dtype.kind == "f" else "first" for name, own in frame.items()}
    rows = frame.assign(ROWS=1).groupby(cell).agg(how | {"ROWS": "sum"})
    summed = Fields(from_frame(rows, fields.whole.name), np.ones(len(rows), bool), {})
    return (
        summed,
        spec.model_copy(update={"id": None, "cluster": None, "time": None}),
        np.eye(len(rows))[cell],
    )


def _exposure_error(
    shrinkage: float, estimate: Floats, naive: Floats, observed: Floats, draws: Floats
) -> ExposureError | None:
    dosed = estimate > 0
    x = np.log(estimate[dosed]) - np.log(estimate[dosed]).mean() if dosed.sum() > 2 else np.zeros(0)
    if not x @ x > 1e-12:
        return None
    slopes = x @ (np.column_stack([observed, draws]) - naive[:, None])[dosed] / (x @ x)
    return ExposureError(
        shrinkage,
        float(slopes[0]),
        float(slopes[1:].mean()),
        middle_95(slopes[1:]),
        two_sided(slopes[0], slopes[1:]),
    )
