"""One simulated study's diagnosis, scored against what was planted in it.

`whereoff power`, `--calibrate` and the benchmarks of `--model` all score their studies here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from whereoff.estimation import Fit
from whereoff.planning.scores import Score
from whereoff.results.findings import ALL
from whereoff.species.options import Options
from whereoff.species.with_model.examination import ModelExamination, examine
from whereoff.transport.confirm import Refit
from whereoff.transport.explain import Explained, explain
from whereoff.transport.grouped_design import GroupedDesign
from whereoff.transport.leads import size_of

Starts = Mapping[str, float] | None


@dataclass(frozen=True)
class Planted:
    """An explanation with any of these `labels` is a right answer."""

    group: str
    labels: tuple[str, ...]
    fold: float | None = None


def diagnosed(grouped: GroupedDesign, options: Options, starts: Starts = None) -> ModelExamination:
    """As `whereoff species --model` decides. A fit that starts at the truth needs no restarts."""
    return examine(Fit.descend(grouped.problem, starts), grouped, options)


def explained(grouped: GroupedDesign, starts: Starts = None) -> Explained:
    """The part of that which names the leads."""
    return explain(Fit.descend(grouped.problem, starts), grouped)


def smallest_p(found: ModelExamination) -> float:
    """The adjusted p of the strongest test. An alarm is one of at most 5%."""
    refits = [
        one for one in (*found.explained.leads, *found.explained.tried) if isinstance(one, Refit)
    ]
    return min(
        [
            1.0,
            *(one.p_adjusted for one in refits),
            *(one.p_adjusted for one in found.remaining.findings),
        ]
    )


def lead_scores(found: Explained, planted: Sequence[Planted]) -> Score:
    named = [one.explanation.label for one in found.leads]
    right = {label for fault in planted for label in fault.labels}
    rivals = {rival.explanation.label for one in found.leads[:1] for rival in one.rivals}
    hit = bool(named) and named[0] in right
    return Score(
        first=named[0] if named else "",
        right_group=bool(named) and found.leads[0].explanation.group in {p.group for p in planted},
        right_first=hit,
        right_or_rival=hit or bool(rivals & right),
        all_found=all({*one.labels} & {*named} for one in planted),
        wrong_alone=bool(named) and not hit and not rivals,
    )


def scored(found: ModelExamination, planted: Sequence[Planted]) -> Score:
    """Return what the diagnosis got right and wrong, as far as each question arises."""
    taken, judged = found.explained.leads, found.judgements
    first = taken[0].explanation.label if taken else ""
    patterns = {one.where for one in found.remaining.findings if one.flagged}
    places = {one.explanation.group for one in taken if not one.explanation.is_shared_structure}
    score = Score(first=first, alarm=bool(taken or patterns), lead=bool(places | patterns - {ALL}))
    if not planted:
        return score
    guilty = {fault.group for fault in planted}
    blamed = {name for name, one in judged.items() if one.verdict == "misfit"}
    score["innocent_blamed"] = bool(blamed - guilty - {ALL})
    score["cleared"] = any(judged[name].verdict == "consistent" for name in guilty & {*judged})
    if fold := next((one.fold for one in planted if first in one.labels), None):
        interval = size_of(0, found.explained, found.grouped).fold_interval
        score["covers"] = bool(interval and interval[0] <= fold <= interval[1])
    return score | lead_scores(found.explained, planted)
