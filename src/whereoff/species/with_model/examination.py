"""From a fit to the explanations that hold and the verdicts: the part that decides."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from whereoff.estimation import Fit
from whereoff.patterns.verdict import Judgement, judge
from whereoff.results.findings import ALL
from whereoff.results.reasons import Reason
from whereoff.runtime.progress import announce
from whereoff.species.examination import Examination
from whereoff.species.options import Options
from whereoff.species.with_model.residuals import FitResiduals
from whereoff.transport.confirm import FailedRefit, Refit
from whereoff.transport.explain import Explained, explain
from whereoff.transport.explanations import ScaleError
from whereoff.transport.grouped_design import GroupedDesign
from whereoff.transport.leads import tied_groups


@dataclass(frozen=True)
class ModelExamination:
    grouped: GroupedDesign
    explained: Explained
    patterns: FitResiduals
    remaining: Examination
    """The patterns that remain once every lead is allowed for."""
    judgements: dict[str, Judgement]

    @cached_property
    def as_given(self) -> tuple[FitResiduals, Examination]:
        """The patterns of the model with no lead allowed for."""
        if not self.explained.leads:
            return self.patterns, self.remaining
        patterns = replace(self.patterns, fitted=self.explained.base_fit)
        return patterns, patterns.examined()


def examine(fitted: Fit, grouped: GroupedDesign, options: Options) -> ModelExamination:
    explained = explain(fitted, grouped)
    announce("Searching the residuals")
    patterns = FitResiduals(explained.final_fit, grouped, options)
    remaining = patterns.examined()
    judged = {
        group: judge(
            [
                *_leads(group, explained),
                remaining.judgement(group).reason,
                *_doubts(group, explained),
            ]
        )
        for group in remaining.judgements
    }
    return ModelExamination(grouped, explained, patterns, remaining, judged)


def _leads(group: str, explained: Explained) -> Iterator[Reason]:
    """Yield the leads that lie in this group."""
    for lead in explained.leads:
        one, tied = lead.explanation, tied_groups(lead)
        if tied and group in (one.group, *tied):
            yield Reason("verdict.disagrees", parameter=one.name)
        elif one.group == group or (one.kind == ScaleError.kind and one.lies_between):
            yield Reason("verdict.confirmed", label=one.label)
        elif one.lies_between and one.group == ALL and group in explained.deviations.groups:
            apart = explained.deviations.from_mean(one.parameter, group)
            if apart is not None and apart[1] * apart[2] > 0:
                yield Reason("verdict.deviates", parameter=one.name)


def _doubts(group: str, explained: Explained) -> Iterator[Reason]:
    """Yield what the screens and the refits leave against clearing this group."""
    if any(rival.explanation.group == group for one in explained.leads for rival in one.rivals):
        yield Reason("verdict.rival_of_lead")
    if explained.failure:
        yield Reason("verdict.refit_failed")
    for tried in explained.tried:
        if tried.test.explanation.group == group:
            if isinstance(tried, FailedRefit) and not tried.is_void:
                yield Reason("verdict.refit_failed")
            elif isinstance(tried, Refit) and tried.explained_by_studies:
                yield Reason("verdict.studies_differ")
    if {one.group for one in explained.left_over} & {group, ALL}:
        yield Reason("verdict.still_screened")
    for one in (lead.explanation for lead in explained.leads):
        if group != ALL and one.group == ALL:
            yield Reason("verdict.others_deviate" if one.lies_between else "verdict.shared_misfit")
