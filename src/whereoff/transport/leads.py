"""An explanation that holds, told as a lead: its size, its rivals, and the views of it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from whereoff.results.findings import ALL, ALPHA, FOLD, Finding
from whereoff.results.leads import Alternative, ModelLead, Sensitivity, Strength, View
from whereoff.transport.confirm import Refit, Rival
from whereoff.transport.explain import Explained
from whereoff.transport.explanations import (
    ErrorSize,
    Explanation,
    GroupEffect,
    MisdescribedAbsorption,
    PowerOfColumn,
    SubgroupEffect,
)
from whereoff.transport.grouped_design import GroupedDesign
from whereoff.transport.noncompartmental import NONCOMPARTMENTAL
from whereoff.transport.rules import Differs, Rule
from whereoff.transport.sizes import Size, is_one_value, of_logs, profiled, size, wald

FEW_SUBJECTS = 6
_MOST_PROFILED = 3
"""A profile takes a dozen refits, so the leads after these get Wald intervals."""


def within(one: Explanation) -> dict[str, str]:
    return dict([one.within] if one.within else [])


def size_of(at: int, explained: Explained, grouped: GroupedDesign) -> Size:
    """A factor is sized against how drugs vary, and a pattern across all groups by their span."""
    one = (best := explained.leads[at]).explanation
    if (factor := explained.factors.get(one)) and is_one_value(best):
        return of_logs("fold", factor.size)
    found = profiled(best, grouped) if at < _MOST_PROFILED else wald(best, grouped, best.fitted)
    if (
        isinstance(one, Differs | Rule)
        and (logs := explained.deviations.span(one.parameter)) is not None
    ):
        span = of_logs("difference" if found.measure == "difference" else "span", logs)
        return (
            span
            if isinstance(one, Differs)
            else replace(found, fold=span.fold, fold_interval=span.fold_interval)
        )
    return found


def lead(
    explained: Explained,
    at: int,
    grouped: GroupedDesign,
    found: Size,
    views: list[View],
    varied: list[Sensitivity],
) -> ModelLead:
    best = explained.leads[at]
    one, rivals = best.explanation, _distinct(best.explanation, best.rivals, grouped)
    subjects = int(grouped.subjects(one.rows(grouped)).sum())
    return ModelLead(
        group=one.group,
        within={} if isinstance(one, MisdescribedAbsorption) else within(one),
        endpoint=one.parameter if isinstance(one, ErrorSize) else None,
        parameter=one.name,
        fold=found.fold,
        interval=found.fold_interval,
        rivals=tuple(
            r.explanation.place if r.explanation.name == one.name else r.explanation.label
            for r in rivals
        ),
        support=tuple(view.name for view in views if view.agrees),
        step=at + 1,
        kind=one.kind,
        label=one.label,
        power_of=one.power_of,
        measure=found.measure,
        value=found.value,
        value_interval=found.interval,
        value_name=best.value_name,
        final_value=size(best, grouped, explained.final_fit, None).value,
        subjects=subjects,
        dofv=-best.delta_ofv,
        p=best.p,
        p_adjusted=best.p_adjusted,
        disagrees_with=tuple(tied_groups(best)),
        alternatives=tuple(
            Alternative(
                r.explanation.label,
                r.explanation.kind,
                r.explanation.name,
                r.explanation.group,
                within(r.explanation),
                -r.delta_ofv,
                r.same,
                r.odds,
            )
            for r in rivals
        ),
        cleared=tuple(_cleared(explained, one, grouped, {r.explanation.group for r in rivals})),
        against=tuple(view.name for view in views if view.agrees is False),
        strength=_strength(views, subjects, any(_is_contest(one, r.explanation) for r in rivals)),
        views=tuple(views),
        sensitivity=tuple(varied),
        consequence=explained.consequences[at],
    )


def tied_groups(best: Refit) -> list[str]:
    """Return the groups that may just as well be the ones that are off."""
    one = best.explanation
    others = (rival.explanation for rival in best.rivals if rival.same and one.is_of_a_group)
    return list(dict.fromkeys(o.group for o in others if o == replace(one, group=o.group) != one))


def _distinct(one: Explanation, rivals: tuple[Rival, ...], grouped: GroupedDesign) -> list[Rival]:
    """Without those that only spell another in more words, or name the other of two levels."""

    def key(other: Explanation) -> object:
        if other.within is None:
            return other
        rows, column = other.rows(grouped), other.within[0]
        two = len(grouped.levels(column, grouped.rows(other.group))) == 2
        return other.name, column, other.group if two else rows.tobytes()

    kept: dict[object, Rival] = {}
    for rival in sorted(rivals, key=lambda rival: (not rival.same, -rival.odds)):
        other = rival.explanation
        spelt = (
            rival.same
            and other.name == one.name
            and (
                other.within and other.within[0] == one.within[0]
                if one.within
                else one.power_of and other.power_of == one.power_of
            )
        )
        if key(other) != key(one) and not spelt:
            kept.setdefault(key(other), rival)
    return list(kept.values())


def _cleared(
    explained: Explained, one: Explanation, grouped: GroupedDesign, rivals: set[str]
) -> Iterator[str]:
    """Yield the groups that stood out in its parameter only because it pulled the shared value."""
    others = {lead.explanation for lead in explained.leads} - {one}
    if not isinstance(one, GroupEffect | SubgroupEffect) or any(
        o.lies_between and o.parameter == one.parameter for o in others
    ):
        return
    for group in grouped.groups:
        before = explained.given_screen.find(GroupEffect(one.parameter, group))
        stood_out = before is not None and before.p <= ALPHA / len(grouped.groups)
        if stood_out and group not in {one.group, *rivals, *(o.group for o in others)}:
            yield group


def _is_contest(one: Explanation, rival: Explanation) -> bool:
    """One culprit against none is a matter of degree, and no other explanation."""
    return one.parameter != rival.parameter or {one.kind, rival.kind} != {"group", "differs"}


def _strength(views: list[View], subjects: int, contested: bool) -> Strength:
    agree, disagree = (sum(view.agrees is side for view in views) for side in (True, False))
    contradicted = any(view.name == NONCOMPARTMENTAL and view.agrees is False for view in views)
    if subjects < FEW_SUBJECTS or disagree > agree or contradicted:
        return "weak"
    contested |= any(view.name == "sensitivity" and view.agrees is False for view in views)
    return "strong" if agree >= max(4, 2 * disagree) and not contested else "moderate"


def as_finding(found: ModelLead, best: Refit, grouped: GroupedDesign, margin: float) -> Finding:
    """So that the list of findings holds every test that was flagged."""
    one = best.explanation
    pattern, against, part = one.pattern
    folds = found.fold is not None
    low, high = (found.interval if folds else found.value_interval) or (np.nan, np.nan)
    lowers = found.fold < 1 if found.fold else found.measure == "difference" and found.value < 0
    return Finding(
        where=one.group,
        endpoint=None,
        pattern=pattern,
        against=against,
        part=part,
        range=one.span(grouped) if isinstance(one, PowerOfColumn) else None,
        baseline="prediction" if one.group == ALL else "other groups",
        size=found.value if found.fold is None else found.fold,
        interval=(low, high),
        unit=FOLD if folds else found.value_name,
        margin=margin if folds else None,
        within_margin=1 / margin <= low and high <= margin if folds else None,
        statistic=best.reference.t(best.delta_ofv) * (-1 if lowers else 1),
        df=best.reference.df,
        p=best.p,
        p_adjusted=best.p_adjusted,
        flagged=True,
        rivals=found.rivals,
        parameter=one.name,
    )
