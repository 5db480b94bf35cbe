"""What limits the naming of a parameter."""

from collections.abc import Iterator
from itertools import chain, compress

import numpy as np

from whereoff.comparison.units import likely_unit_factor
from whereoff.results.findings import ALL
from whereoff.results.leads import ModelLead
from whereoff.results.model import LeftOut
from whereoff.results.reasons import Caution, Reason
from whereoff.results.transport import Noncompartmental
from whereoff.transport.confirm import FailedRefit, Refit
from whereoff.transport.explain import Explained
from whereoff.transport.grouped_design import GroupedDesign
from whereoff.transport.leads import FEW_SUBJECTS
from whereoff.transport.noncompartmental import NONCOMPARTMENTAL
from whereoff.transport.reference import LARGEST_COMMON_FOLD
from whereoff.transport.stepwise import MOST_STEPS


def of_design(explained: Explained, grouped: GroupedDesign, word: str) -> Iterator[Caution]:
    routes = (
        {g: grouped.levels("ROUTE", grouped.rows(g)) for g in grouped.groups}
        if "ROUTE" in grouped.factors
        else {}
    )
    blind: dict[tuple[str, ...], list[str]] = {}
    for name, informed in zip(
        explained.deviations.parameters, explained.deviations.informed, strict=True
    ):
        groups = list(compress(grouped.groups, ~informed))
        if 0 < len(groups) < len(grouped.groups):
            blind.setdefault(tuple(groups), []).append(name)
    for some, names in blind.items():
        where = some[0] if len(some) == 1 else ALL
        yield Caution.of("not_identifiable.groups", where, groups=some, names=names)
        if len({*chain(*routes.values())}) > 1 and any(len(routes[group]) == 1 for group in some):
            only = [
                Reason("item.only_route", group=group, route=own[0])
                for group, own in routes.items()
                if len(own) == 1
            ]
            facts = {"word": word, "names": names, "only": only}
            yield Caution.of("confounded_with_route.parameters", ALL, **facts)


def of_explaining(explained: Explained) -> Iterator[Caution]:
    if explained.failure:
        yield Caution.of("refit_failed.free", ALL, error=explained.failure)
    if found := explained.together:
        grouped = explained.freedom.grouped
        yield Caution.of(
            "moves_together",
            found.group,
            names=found.parameters,
            fold=found.fold,
            beyond=abs(np.log(found.fold)) > np.log(LARGEST_COMMON_FOLD),
            absorbed=bool(grouped.is_absorbed[grouped.rows(found.group)].all()),
        )
    for one in explained.tried:
        explanation = one.test.explanation
        if isinstance(one, FailedRefit) and not one.is_void:
            facts = {"label": explanation.label, "reason": one.reason}
            yield Caution.of("refit_failed.explanation", explanation.group, **facts)
    vetoed = [one for one in explained.tried if isinstance(one, Refit) and one.explained_by_studies]
    for name in dict.fromkeys(one.explanation.parameter for one in vetoed):
        places = (one.explanation.place for one in vetoed if one.explanation.parameter == name)
        yield Caution.of(
            "studies_differ.parameter", ALL, parameter=name, places=list(dict.fromkeys(places))
        )
    if left := [one.label for one in explained.left_over]:
        yield Caution.of("more_remains", ALL, steps=MOST_STEPS, labels=left)


def of_leads(
    leads: list[ModelLead], groups: int, plural: str, clearance: str | None
) -> Iterator[Caution]:
    for one in leads:
        if one.disagrees_with:
            facts = {"names": [one.group, *one.disagrees_with], "parameter": one.parameter}
            yield Caution.of("no_culprit", one.group, groups=groups, plural=plural, **facts)
        if one.strength == "weak" and one.subjects < FEW_SUBJECTS:
            yield Caution.of("weak_evidence.subjects", one.group, label=one.label, n=one.subjects)
        elif one.strength == "weak" and NONCOMPARTMENTAL in one.against:
            detail = next(view.detail for view in one.views if view.name == NONCOMPARTMENTAL)
            yield Caution.of(
                "weak_evidence.contradicted", one.group, label=one.label, detail=detail
            )
        elif one.strength == "weak":
            yield Caution.of("weak_evidence.views", one.group, label=one.label, views=one.against)
        if lost := [own.change for own in one.sensitivity if own.holds is False]:
            yield Caution.of("unstable", one.group, label=one.label, changes=lost)
        if not one.fold or one.measure != "fold":
            continue
        if likely_unit_factor(one.fold):
            yield Caution.of("unit_error.amounts", one.group, label=one.label, fold=one.fold)
        elif one.parameter == clearance and _like_a_unit_of_time(one.fold):
            yield Caution.of("unit_error.time", one.group, label=one.label, fold=one.fold)


def _like_a_unit_of_time(fold: float) -> bool:
    return any(abs(abs(np.log(fold)) - np.log(factor)) < np.log(1.3) for factor in (24, 60))


def of_leave_out(
    left_out: dict[str, LeftOut], leads: list[ModelLead], margin: float
) -> Iterator[Caution]:
    """A miss beyond the margin, in a group that no test names."""
    named = {
        name
        for one in leads
        if one.strength != "weak"
        for name in (one.group, *one.cleared, *one.disagrees_with)
    }
    far, is_explained = [], any(one.group == ALL and one.strength != "weak" for one in leads)
    for group, own in left_out.items():
        if own.failure:
            yield Caution.of("refit_failed.left_out", group, error=own.failure)
        worst = max(
            own.parts, key=lambda part: (part.distance, part.route is not None), default=None
        )
        if worst and worst.distance > np.log(margin) and group not in named:
            what = group, worst.route, worst.endpoint
            far.append((worst.distance, Reason("item.miss", what=what, fold=worst.fold)))
    if far and not named and not is_explained:
        misses = [miss for _, miss in sorted(far, key=lambda pair: -pair[0])]
        yield Caution.of("weak_evidence.left_out", ALL, misses=misses)


def of_proportionality(
    seen: list[Noncompartmental], predicted: list[Noncompartmental], margin: float
) -> Iterator[Caution]:
    """Areas that depart from the dose by the margin, and surely 1.25-fold, beyond the model's."""
    for row, theirs in zip(seen, predicted, strict=True):
        found, expected = row.proportionality, theirs.proportionality
        if found and found.interval and expected and row.dose == found.doses[0]:
            reach = np.log(found.doses[1] / row.dose)
            power, low, high = (np.array([found.power, *found.interval]) - expected.power) * reach
            if abs(power) > np.log(margin) and max(low, -high) > np.log(1.25):
                yield Caution.of(
                    "not_proportional",
                    row.group,
                    route=row.route,
                    found=found,
                    expected=expected.power,
                )
