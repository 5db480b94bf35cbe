"""Joint draws of a stage's values: from a fit here, from another tool's fit, or from its priors."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from whereoff.chain.stage_spec import Stage
from whereoff.engine.population import Scale, effect_name
from whereoff.estimation import fitting
from whereoff.estimation.ensemble import Ensemble
from whereoff.estimation.gradient import Differentiator
from whereoff.estimation.linear import Linear
from whereoff.estimation.refit import Fitted
from whereoff.estimation.study import Study
from whereoff.model.model import Model
from whereoff.readers.contents import Contents
from whereoff.readers.names import column_key
from whereoff.runtime.arrays import Floats, Labels
from whereoff.runtime.errors import InputError, suggest
from whereoff.runtime.words import listing


@dataclass(frozen=True)
class StageFit:
    linear: Linear
    covariance: Floats
    """Of the fixed effects that are free."""
    confirmed: bool

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.linear.fitted.space.entries[k].name for k in self.linear.free)

    @property
    def ids(self) -> Labels:
        return self.linear.study.bound.design.ids


def fit_stage(study: Study, seed: int) -> StageFit:
    objective, optimum, curvature, _ = fitting.optimise(study, seed)
    linear = Linear(Fitted(Differentiator(objective), optimum.slope))
    if lost := [
        objective.space.entries[k].name for k in linear.free if not curvature.identified[k]
    ]:
        raise InputError(
            f"its data do not identify {listing(lost)}, so no prediction can be drawn. "
            "Fix a value, or give it a prior."
        )
    return StageFit(
        linear, curvature.covariance[np.ix_(linear.free, linear.free)], optimum.confirmed
    )


def normal_draws(covariance: Floats, k: int, rng: np.random.Generator) -> Floats:
    z = rng.standard_normal((k, len(covariance)))
    return (z - z.mean(axis=0)) @ _root(covariance).T


def _root(covariance: Floats) -> Floats:
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(values, 0))


def bootstrap_draws(fit: StageFit, counts: pd.DataFrame, rng: np.random.Generator) -> Floats:
    """One Newton step for each resample of the subjects. `counts` is resamples by IDs.

    Stages that share the resamples get their covariance from it. Each keeps its own variances.
    """
    linear, root = fit.linear, _root(fit.covariance)
    influence = linear.sums(linear.design * linear.score[:, None]) @ root
    influence -= influence.mean(axis=0)
    values, vectors = np.linalg.eigh(influence.T @ influence)
    z = (counts[fit.ids].to_numpy() - 1) @ influence @ vectors / np.sqrt(np.maximum(values, 1e-12))
    # Few subjects do not span every direction.
    z = np.where(values > 0.05, z, rng.standard_normal(z.shape))
    return (z - z.mean(axis=0)) @ vectors.T @ root.T


def _scales(model: Model) -> dict[str, Scale]:
    """Of the fixed effects, by the names that a fit gives them."""
    spec = model.spec
    scales = {
        name: Scale(one.transform, one.lower, one.upper)
        for name, one in spec.parameters.items()
        if not one.per_species
    }
    scales |= {
        f"{name} exponent": Scale("none")
        for name, one in spec.parameters.items()
        if one.allometry is not None
    }
    return scales | {
        effect_name(one): Scale("log" if one.multiplies else "none")
        for one in spec.effects
        if one.parameter
    }


def from_priors(model: Model, k: int, rng: np.random.Generator) -> Ensemble:
    """About the file's own values. A value without a prior is exact."""
    sds = {
        name: one.prior.sd
        for name, one in model.spec.parameters.items()
        if one.prior and not one.per_species
    }
    return Ensemble(
        model, normal_draws(np.diag([sd**2 for sd in sds.values()]), k, rng), tuple(sds)
    )


def imported(
    stage: Stage, model: Model, fit: Contents, k: int, rng: np.random.Generator
) -> Ensemble:
    """Typical values and their covariance. Variances stay those of the model file."""
    if "estimates" in fit.parts:
        table = fit.parts["estimates"].set_index("PARAMETER")
    else:
        own = fit.table.renamed_where_present({"PARAMETER": "name", "ESTIMATE": "value"})
        table = pd.DataFrame(
            {name: own.numbers(name) for name in ("ESTIMATE", "SE")}, own.labels("PARAMETER")
        )
    scales, theirs = (
        _scales(model),
        _matched(stage, model, [str(name) for name in table.index], fit.table.name),
    )
    value, se = (
        table.loc[list(theirs.values()), name].to_numpy(float) for name in ("ESTIMATE", "SE")
    )
    covariance = np.diag(np.nan_to_num(se) ** 2)
    if "covariance" in fit.parts:
        names = list(theirs.values())
        covariance = (
            fit.parts["covariance"]
            .set_index("PARAMETER")
            .reindex(index=names, columns=names)
            .fillna(0)
            .to_numpy(float)
        )
    x, slope = np.empty((2, len(value)))
    for i, (name, own_value) in enumerate(zip(theirs, value, strict=True)):
        scale = Scale("none") if stage.logged else scales[name]
        low, high = {
            "log": (0, np.inf),
            "logit": (scale.lower, scale.upper),
            "none": (-np.inf, np.inf),
        }[scale.kind]
        if not low < own_value < high:
            raise InputError(
                f"{fit.table.name} gives {name} the value {own_value:g}, which it cannot "
                "have. If these are logs, add logged = true."
            )
        x[i] = scale.forward(own_value)
        slope[i] = 2e-6 / (scale.back(x[i] + 1e-6) - scale.back(x[i] - 1e-6))
    draws = normal_draws(covariance * np.outer(slope, slope), k, rng)
    return Ensemble(model, draws, tuple(theirs), dict(zip(theirs, x.tolist(), strict=True)))


def _matched(stage: Stage, model: Model, available: list[str], file: str) -> Mapping[str, str]:
    """Their name for each of our parameters: as `names` says, or else the same."""
    spelling, ours = {column_key(name): name for name in available}, _scales(model)
    for name, theirs in stage.names.items():
        if name not in ours:
            raise InputError(
                f"names: {name} is no parameter of {model.source.name}. {suggest(name, ours)}"
            )
        if column_key(theirs) not in spelling:
            raise InputError(f"names: {file} has no {theirs}. {suggest(theirs, available)}")
    wanted = {name: column_key(stage.names.get(name, name)) for name in ours}
    if not (found := {name: spelling[key] for name, key in wanted.items() if key in spelling}):
        example = f'{next(iter(ours), "CL")} = "{available[0]}"'
        raise InputError(
            f"{file} has no parameter of {model.source.name}. Pair them, as in names = "
            f"{{ {example} }}."
        )
    return found
