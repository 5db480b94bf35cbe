"""Which added experiment would settle a question: by expected information, then by simulation."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from whereoff.engine.space import space_of
from whereoff.estimation import Fit
from whereoff.planning.arms import AddedArm, arms
from whereoff.planning.curve import NEEDED
from whereoff.planning.harness import Planted, explained, lead_scores
from whereoff.planning.scores import MOST_EXPERIMENTS, MOST_QUESTIONS, SAME, Score, or_failed, rate
from whereoff.planning.studies import Plan, TrueModel
from whereoff.results.findings import ALL
from whereoff.results.power import Advice, Experiment
from whereoff.results.reasons import Reason
from whereoff.runtime.failures import FAILURES
from whereoff.runtime.jobs import parallel_map
from whereoff.transport.explain import Explained
from whereoff.transport.explanations import Explanation, GroupEffect, ScaleError
from whereoff.transport.grouped_design import GroupedDesign
from whereoff.transport.rules import Differs
from whereoff.transport.screen import NO_DATA, Screen, screen
from whereoff.transport.sizes import log_range

_HOPELESS_Z = 1.0
_WORTH_CHANGING = 1.03
"""A change must gain this much over the design that is known to work."""
_FAILED = Reason("power.failed")


@dataclass(frozen=True)
class Question:
    asked: Reason
    truth: Explanation
    rivals: tuple[Explanation, ...]
    size: float
    """Of the truth's coefficient in the screen."""
    true_models: tuple[TrueModel, ...]
    """In which it is true. Studies take them in turn."""


def of_rivals(explained: Explained, plan: Plan) -> Iterator[Question]:
    """For the first lead that has rivals. One with no direction is told by any added subjects."""
    for best in explained.leads:
        named = [
            one
            for one in (
                best.explanation,
                *(
                    r.explanation
                    for r in best.rivals
                    if not (r.same and isinstance(r.explanation, ScaleError))
                ),
            )
            if not isinstance(one, Differs)
        ]
        if named[:1] != [best.explanation] or len(named) < 2:
            continue
        final, grouped = explained.final_fit, explained.freedom.grouped
        true_model = TrueModel(final.model, {**plan.true_model.values, **final.values()})
        if test := screen(explained.base_fit, grouped, named[:1]).find(best.explanation):
            size = (
                abs(test.step)
                if test.trial_size
                else log_range(best, grouped) / best.explanation.reach(grouped)
            )
            question = Reason(
                "question.rivals", label=named[0].label, others=[r.label for r in named[1:]]
            )
            yield Question(question, named[0], tuple(named[1:]), size, (true_model,))
            return


def of_open_groups(
    groups: Collection[str],
    only: Collection[str],
    pilot: Screen,
    grouped: GroupedDesign,
    plan: Plan,
) -> Iterator[Question]:
    """For each group, the parameter in which a fault as large as the margin would show least."""
    margin = plan.options.margin
    tests = [own for test in pilot.tests for own in test.under_each_name if not own.add]
    errors = {one.explanation: one.se for one in tests}
    blind = {one: np.inf for one, reason in pilot.dropped.items() if reason == NO_DATA}
    seen = {one.parameter for one in errors if isinstance(one, GroupEffect)}
    seen &= {*only} or seen
    asked: set[str] = set()
    for one, se in sorted((errors | blind).items(), key=lambda pair: -pair[1]):
        weak = (
            isinstance(one, GroupEffect) and one.parameter in seen and NEEDED * se > np.log(margin)
        )
        if weak and one.group in {*groups} - asked:
            asked.add(one.group)
            question = Reason("question.found", margin=margin, label=one.label)
            size = float(np.log(margin))
            true_models = tuple(
                plan.true_model.with_fault(one, grouped, s, False) for s in (size, -size)
            )
            yield Question(question, one, (), size, true_models)


def at_truth(plan: Plan, grouped: GroupedDesign) -> Fit:
    return Fit.at(grouped.problem, space_of(grouped.problem.bound).at(plan.true_model.values))


def advise(
    questions: Sequence[Question], plan: Plan, grouped: GroupedDesign, runs: int, inputs: object
) -> list[Advice]:
    return [_advice(one, plan, grouped, runs, inputs) for one in questions[:MOST_QUESTIONS]]


def _advice(
    question: Question, plan: Plan, grouped: GroupedDesign, runs: int, inputs: object
) -> Advice:
    places = {one.group for one in (question.truth, *question.rivals)}
    groups = [group for group in grouped.groups if places & {group, ALL}]
    added = [arm for group in groups for arm in arms(plan.table, grouped, group)]
    plans = [plan, *(replace(plan, table=arm.table) for arm in added)]
    now, *gains = parallel_map("Weighing added experiments", partial(_expected_z, question), plans)
    ranked: list[tuple[float, AddedArm, Plan]] = sorted(
        (one for one in zip(gains, added, plans[1:], strict=True) if np.isfinite(one[0])),
        key=lambda one: -one[0] * (_WORTH_CHANGING if one[1].change == SAME else 1),
    )
    shown = [Experiment(a.group, a.change, a.subjects, a.observations, z) for z, a, _ in ranked]
    advice = Advice(question.asked, now, shown[:MOST_EXPERIMENTS])
    if not ranked:
        return replace(advice, reason=_FAILED)
    if ranked[0][0] < _HOPELESS_Z:
        return replace(advice, reason=Reason("power.hopeless"))
    before, after = (
        parallel_map(
            f"Simulating {question.truth.label} {title}",
            partial(_settles, question, own),
            range(runs),
            inputs,
        )
        for title, own in (("as designed", plan), ("with the best experiment", ranked[0][2]))
    )
    if any(all("failed" in one for one in scores) for scores in (before, after)):
        return replace(advice, reason=_FAILED)
    return replace(advice, settled_before=rate(before, "found"), settled_after=rate(after, "found"))


def _expected_z(question: Question, plan: Plan) -> float:
    """Against the rival that imitates the truth best. NaN if the design cannot be simulated."""
    truth, rivals = question.truth, question.rivals
    try:
        grouped = plan.simulated(
            question.true_models[0] if rivals else plan.true_model, "information"
        )
        found = screen(at_truth(plan, grouped), grouped, [truth, *rivals])
    except FAILURES:
        return np.nan
    if (test := found.find(truth)) is None:
        return 0.0
    imitated = max((found.correlation(truth, one) ** 2 for one in rivals), default=0)
    return float(question.size / test.se * np.sqrt(max(1 - imitated, 0)))


def _settles(question: Question, plan: Plan, index: int) -> Score:
    def score() -> Score:
        true_model = question.true_models[index % len(question.true_models)]
        steps = explained(
            plan.simulated(true_model, "question", question.truth.label, index),
            plan.true_model.values,
        )
        scores = lead_scores(steps, [Planted(question.truth.group, (question.truth.label,))])
        standing = {r.explanation for one in steps.leads for r in one.rivals} & {*question.rivals}
        is_right = scores["all_found"] if question.rivals else scores["right_or_rival"]
        return Score(found=is_right and not standing)

    return or_failed(score)
