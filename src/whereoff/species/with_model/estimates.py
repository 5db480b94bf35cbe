"""Each group's value of each parameter: fitted apart, freed jointly, and partly pooled."""

from dataclasses import asdict, dataclass
from functools import partial
from itertools import compress, product

import numpy as np
from scipy import special

from whereoff.dataset.columns import column_key
from whereoff.estimation import Fit
from whereoff.model.model import Model
from whereoff.results.estimates import Contrast, PooledParameter
from whereoff.results.fields import Interval
from whereoff.results.findings import ALL
from whereoff.results.model import GroupEstimate
from whereoff.results.reasons import Caution
from whereoff.runtime.arrays import Floats
from whereoff.runtime.failures import FAILURES, failure
from whereoff.runtime.jobs import parallel_map
from whereoff.species.estimates import pool
from whereoff.species.group_values import GroupValues
from whereoff.transport.deviations import Deviations
from whereoff.transport.grouped_design import GroupedDesign
from whereoff.transport.null_distribution import null_distribution
from whereoff.transport.transport_table import why_unknown


@dataclass(frozen=True)
class GroupEstimates:
    rows: list[GroupEstimate]
    contrasts: list[Contrast]
    summaries: list[PooledParameter]
    cautions: list[Caution]


def group_estimates(deviations: Deviations, base: Fit, grouped: GroupedDesign) -> GroupEstimates:
    """Return those of the model's own parameters. `base` is its fit as given."""
    names = [name for name in deviations.parameters if name in base.model.spec.parameters]
    groups = grouped.groups if names else []
    fits = parallel_map("Fitting each group apart", partial(_apart, base, grouped, names), groups)
    apart = dict(zip(groups, fits, strict=True))
    values = (_values(deviations, base.model, name) for name in names)
    estimates, contrasts, summaries = pool([one for one in values if len(one.groups) > 1])
    known = {(one.parameter, one.group): asdict(one) for one in estimates}
    rows = []
    for name, (j, group) in product(names, enumerate(grouped.groups)):
        i, own = deviations.parameters.index(name), apart.get(group)
        unknown = {"group": group, "parameter": name, "reason": why_unknown(deviations, i, j)}
        has_own = isinstance(own, dict) and deviations.informed[i, j] and name in own
        separate, interval = own[name] if isinstance(own, dict) and has_own else (None, None)
        rows.append(
            GroupEstimate(
                unit=base.model.spec.parameters[name].unit,
                separate=separate,
                separate_interval=interval,
                **known.get((name, group), unknown),
            )
        )
    cautions = [
        Caution.of("refit_failed.apart", ALL, group=group, error=own)
        for group, own in apart.items()
        if isinstance(own, str)
    ]
    return GroupEstimates(rows, contrasts, summaries, cautions)


def _values(deviations: Deviations, model: Model, name: str) -> GroupValues:
    """Return them on the parameter's own scale: its log, its logit, or itself."""
    i, stated, known = (
        deviations.parameters.index(name),
        model.spec.parameters[name],
        deviations.known_in(name),
    )
    value, slope = deviations.value[i, known], np.ones(known.sum())
    if deviations.is_log[i] and stated.transform != "log":
        value = slope = deviations.sign[i] * np.exp(value)
    if stated.transform == "logit":
        share = np.clip((value - stated.lower) / (stated.upper - stated.lower), 1e-9, 1 - 1e-9)
        value, slope = (
            special.logit(share),
            slope / (share * (1 - share) * (stated.upper - stated.lower)),
        )
    return GroupValues(
        name,
        list(compress(deviations.groups, known)),
        value,
        deviations.covariance_of(name)[np.ix_(known, known)] * np.outer(slope, slope),
        stated.transform == "log",
        (stated.lower, stated.upper) if stated.transform == "logit" else None,
        float(special.stdtrit(deviations.df[i, known].mean() if known.any() else 1, 0.975)),
    )


def _comparable(fitted: Fit, grouped: GroupedDesign, names: list[str]) -> Model:
    """With these parameters free and their exponents held, so that all groups have one scale.

    An effect of a whole group is part of how the groups differ, and goes into its value.
    """
    effects = [
        one
        for one in fitted.model.spec.effects
        if one.parameter not in names
        or one.power_of
        or [*map(column_key, one.where)] != [column_key(grouped.by)]
    ]
    values = fitted.values()
    changes = {
        name: {"fixed": False, "fit_allometry": False}
        | ({"allometry": values[f"{name} exponent"]} if f"{name} exponent" in values else {})
        for name in names
    }
    return fitted.model.with_parameters(changes).revised(effects=effects)


def _apart(
    base: Fit, grouped: GroupedDesign, names: list[str], group: str
) -> dict[str, tuple[float, Interval]] | str:
    subjects = grouped.subjects(grouped.rows(group))
    try:
        fitted = base.refit(base.problem.under(_comparable(base, grouped, names)).of(subjects))
        curvature, linear = fitted.observed_curvature(), fitted.linearised()
        found = {}
        for k in np.flatnonzero(
            fitted.space.free & curvature.identified & fitted.space.of_kind("typical")
        ):
            entry, reference = fitted.space.entries[k], null_distribution(linear, None, int(k))[0]
            se = np.sqrt(curvature.covariance[k, k] * reference.units / reference.df)
            reach: Floats = special.stdtrit(reference.df, 0.975) * se * np.array([0, -1, 1])
            value, low, high = entry.scale.back(fitted.x[k] + reach).tolist()
            found[entry.parameter] = value, (low, high)
    except FAILURES as error:
        return failure(error)
    return found
