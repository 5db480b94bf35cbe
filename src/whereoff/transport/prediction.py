"""Predict a group that has no data, with all that lies between the groups that have."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from whereoff.engine.layout import input_names
from whereoff.engine.records import Inputs
from whereoff.engine.simulation import BoundModel
from whereoff.engine.space import space_of
from whereoff.estimation import Fit
from whereoff.model.anatomy import Anatomy
from whereoff.results.estimates import PooledParameter
from whereoff.results.model import Predicted, Prediction
from whereoff.results.reasons import Reason
from whereoff.runtime.arrays import Floats
from whereoff.runtime.seeds import generator
from whereoff.transport.given import Given
from whereoff.transport.grouped_design import GroupedDesign
from whereoff.transport.leave_out import for_new_group
from whereoff.transport.new_design import new_design, unused

_DRAWS = 2000
_FARTHEST = np.log(1e4)
"""A t distribution with one degree of freedom would otherwise reach what no solver can."""


def predict(
    stated: Mapping[str, object],
    fitted: Fit,
    grouped: GroupedDesign,
    summaries: list[PooledParameter],
    seed: int,
) -> Prediction:
    given = Given(stated, grouped)
    bound, rng = new_design(stated, fitted.model, grouped), generator(seed, "new group")
    space, slots = space_of(bound), input_names(bound.model)
    x, pooled = for_new_group(space, fitted), {one.parameter: one for one in summaries}
    moves, bases = np.zeros((_DRAWS + 1, len(bound.model.spec.parameters))), []
    for i, (name, parameter) in enumerate(bound.model.spec.parameters.items()):
        k = next(k for k, entry in enumerate(space.entries) if entry.parameter == name)
        if name in given.parameters:
            bases.append(given.parameters[name][1])
            continue
        studied = parameter.per_species and space.entries[k].name in fitted.space.fitted
        if name in pooled and not studied:
            meta = pooled[name].meta
            on_own_scale = meta.scale == "logit" or parameter.transform == "log" == meta.scale
            x[k] = meta.mean if on_own_scale else meta.pooled.mean
        varied = pooled.get(name)
        sd, df, basis = _spread(name, varied, fitted, grouped, bound)
        if studied:
            varied, (sd, df, basis) = None, _own_error(space.entries[k].name, fitted)
        unit = abs(x[k]) if parameter.transform == "none" else 1
        sd *= unit if varied and varied.meta.scale == "log" else 1
        # Quantiles in place of draws, so that the parameter's own interval has no Monte Carlo
        # error.
        drawn = special.stdtrit(df, (rng.permutation(_DRAWS) + 0.5) / _DRAWS) * sd
        moves[1:, i] = drawn.clip(-_FARTHEST * unit, _FARTHEST * unit) if unit else drawn
        bases.append(basis)
    base = bound.population.base(x[space.effects])
    parameters = []
    for i, (name, basis) in enumerate(zip(bound.model.spec.parameters, bases, strict=True)):
        scale = next(entry.scale for entry in space.entries if entry.parameter == name)
        factor = np.exp(base[0, slots.index(f"{name}*")]) if f"{name}*" in slots else 1
        parameters.append(_summary(name, factor * scale.back(base[0, i] + moves[:, i]), basis))
    inputs = Inputs(
        base, np.arange(moves.shape[1]), np.ones((len(base), moves.shape[1])), np.nan_to_num(moves)
    )
    solution = bound.solver(inputs)
    values = np.where(solution.status[:, None] == 0, solution.values[..., 0], np.nan)
    if np.isnan(moves).any():
        values[1:] = np.nan
    curves = _curves(bound, values, Anatomy(bound.model, grouped.dosed).levels)
    return Prediction(dict(stated), parameters, *curves, (), tuple(unused(given, bound)))


def _own_error(name: str, fitted: Fit) -> tuple[float, float, Reason]:
    """As `_spread`, for a value that was estimated in this very species."""
    k = fitted.space.fitted[name]
    if not fitted.expected_curvature.identified[k]:
        return np.nan, 1e6, Reason("unknown.not_identified")
    return (
        float(np.sqrt(fitted.expected_curvature.covariance[k, k])),
        1e6,
        Reason("interval.own_error"),
    )


def _spread(
    name: str, summary: PooledParameter | None, fitted: Fit, grouped: GroupedDesign, new: BoundModel
) -> tuple[float, float, Reason]:
    """The scale and the degrees of freedom of a t distribution, and what it stands for."""
    if summary is None:
        k = fitted.space.fitted.get(name)
        if k is None and not fitted.model.spec.parameters[name].per_species:
            return 0.0, 1e6, Reason("interval.fixed")
        if k is None or not fitted.expected_curvature.identified[k]:
            return np.nan, 1e6, Reason("unknown.not_identified")
        return (
            float(np.sqrt(fitted.expected_curvature.covariance[k, k])),
            1e6,
            Reason("interval.error_alone"),
        )
    meta, has_exponent = summary.meta, fitted.model.spec.parameters[name].fit_allometry
    basis = Reason("interval.between_groups", exponent=has_exponent)
    if not has_exponent:
        return float(np.sqrt(meta.tau2 + meta.se**2)), meta.df, basis
    if meta.df < 2:
        return np.nan, 1, Reason("interval.two_groups")
    # The exponent has taken one degree of freedom, and its error grows with the distance in weight.
    weights = np.log([np.median(grouped.numbers["WT"][grouped.rows(g)]) for g in grouped.groups])
    distance = np.log(new.design.segments["WT"].iloc[0]) - weights.mean()
    leverage = 1 + len(weights) * distance**2 / ((weights - weights.mean()) ** 2).sum()
    variance = (meta.tau2 + meta.se**2 * leverage) * meta.df / (meta.df - 1)
    return float(np.sqrt(variance)), meta.df - 1, basis


def _ends(values: Floats) -> Floats:
    """Of the draws after the first. NaN if more of them failed than an end leaves out."""
    failed = np.isnan(values[1:])
    sides = (
        np.quantile(np.where(failed, side * 1e300, values[1:]), q, axis=0, method="nearest")
        for side, q in ((-1, 0.025), (1, 0.975))
    )
    ends = np.array(list(sides))
    return np.where((np.abs(ends) < 1e300).all(axis=0), ends, np.nan)


def _summary(name: str, values: Floats, basis: Reason) -> Predicted:
    low, high = _ends(values).tolist()
    return Predicted(name, float(values[0]), None if np.isnan(low) else (low, high), basis)


def _curves(
    bound: BoundModel, values: Floats, levels: list[str]
) -> tuple[list[Predicted], pd.DataFrame]:
    summaries, curves = [], []
    for i, endpoint in enumerate(bound.model.spec.observations):
        if (rows := bound.design.output == i).any():
            own, time = values[:, rows], bound.design.time[rows]
            low, high = _ends(own)
            curves.append(
                pd.DataFrame(
                    {
                        "endpoint": endpoint,
                        "time": time,
                        "typical": own[0],
                        "low": low,
                        "high": high,
                    }
                )
            )
            # A response may fall from its baseline, and then its lowest value is the peak.
            falls = endpoint not in levels and (
                own[0, 0] - own[0].min() > own[0].max() - own[0, 0]
                and own[0].argmin() < len(time) - 1
            )
            basis = Reason("interval.parameters")
            summaries.append(
                _summary(
                    f"{endpoint} {'lowest' if falls else 'peak'}",
                    own.min(axis=1) if falls else own.max(axis=1),
                    basis,
                )
            )
            summaries.append(
                _summary(
                    f"{endpoint} area to {float(f'{time[-1]:.4g}'):g}",
                    np.trapezoid(own, time),
                    basis,
                )
            )
    columns = ["endpoint", "time", "typical", "low", "high"]
    return summaries, pd.concat(curves, ignore_index=True) if curves else pd.DataFrame(
        columns=columns
    )
