"""The screen and the refits as tidy tables."""

import numpy as np

from whereoff.results.findings import ALPHA
from whereoff.results.model import DroppedRow, RefitRow, ScreenRow
from whereoff.transport.confirm import FailedRefit
from whereoff.transport.explain import Explained
from whereoff.transport.explanations import (
    Explanation,
    FixedValue,
    ScaleError,
)
from whereoff.transport.grouped_design import GroupedDesign
from whereoff.transport.leads import within
from whereoff.transport.screen import Screen
from whereoff.transport.sizes import wald


def _name(one: Explanation) -> tuple[str, str, str, str, dict[str, str]]:
    return one.label, one.kind, one.name, one.group, within(one)


def screen_rows(*screens: Screen) -> list[ScreenRow]:
    rows, tests = [], [test for one in screens for test in one.tests]
    for test in sorted(tests, key=lambda one: one.p / one.share):
        names = [test.explanation, *test.same]
        for own in test.under_each_name:
            one, adjusted = own.explanation, test.adjusted(test.p)
            multiplies = not (
                own.add
                or own.trial_size
                or one.power_of
                or isinstance(one, FixedValue | ScaleError)
            )
            fold = float(np.exp(np.clip(own.step, -50, 50))) if multiplies else None
            others = [other.label for other in names if other != one]
            rows.append(
                ScreenRow(*_name(one), own.z, fold, test.p, adjusted, adjusted <= ALPHA, others)
            )
    return rows


def dropped_rows(*screens: Screen) -> list[DroppedRow]:
    return [DroppedRow(*_name(one), why) for own in screens for one, why in own.dropped.items()]


def refit_rows(explained: Explained, grouped: GroupedDesign) -> list[RefitRow]:
    rows = []
    for one in [*explained.leads, *explained.tried]:
        name = _name(one.test.explanation)
        is_within = any(
            one.test is own.test for own in (*explained.within.held, *explained.within.tried)
        )
        step = 1 if is_within else 2
        if isinstance(one, FailedRefit):
            rows.append(RefitRow(*name, step, "failed", failure=one.reason))
            continue
        size = wald(one, grouped, one.fitted)
        rows.append(
            RefitRow(
                *name,
                step=step,
                status="taken" if any(one is lead for lead in explained.leads) else "fitted",
                ofv=one.fitted.ofv,
                dofv=-one.delta_ofv,
                value=size.value,
                fold=size.fold,
                interval=size.fold_interval,
                p_adjusted=one.p_adjusted,
            )
        )
    return sorted(rows, key=lambda row: (row.step, row.dofv or 0))
