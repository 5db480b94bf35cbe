"""Each group's verdict on one endpoint."""

from collections import Counter

import numpy as np

from whereoff.patterns.sample import ALL, Sample
from whereoff.patterns.search import Searched
from whereoff.patterns.verdict import Judgement, judge_unflagged
from whereoff.runtime.words import count
from whereoff.species.evidence import Evidence

_LEAST_SUBJECTS = 3
_MOST_LEFT_OUT = 0.2


def judge(
    group: str, evidence: Evidence, sample: Sample, searched: Searched, left_out: Counter[str]
) -> Judgement:
    """`left_out` counts each group's observations that could have shown a misfit and gave none."""
    flagged = {finding.where for finding in searched.findings if finding.flagged}
    rows = sample.group == group
    if group in flagged or (flagged and sample.groups == [group]):
        return Judgement("misfit", "a pattern survives the adjustment for all tests")
    if ALL in flagged:
        return Judgement("inconclusive", "it does not stand out, but all groups share a misfit")
    if evidence.basis.individual:
        return Judgement(
            "inconclusive", "individual residuals are shrunk, and cannot clear a model"
        )
    subjects = len(np.unique(sample.subject[rows]))
    if subjects < _LEAST_SUBJECTS:
        return Judgement("inconclusive", f"it has only {count(subjects, 'subject')}")
    if left_out[group] > _MOST_LEFT_OUT * (rows.sum() + left_out[group]):
        return Judgement(
            "inconclusive", f"{left_out[group]:,} of its observations give no residual"
        )
    sized = [*searched.own[group], *(f for f in searched.findings if f.where == group)]
    return judge_unflagged(sample, group, sized, 1 - evidence.comparison.censored[rows].mean())
