"""A trial's practice as planned and as run: from its stage, its interface, and its records."""

from dataclasses import dataclass, replace

import numpy as np
from pydantic import ValidationError

from whereoff.chain import conduct as stated
from whereoff.chain.conduct import Audited
from whereoff.chain.inputs import Files
from whereoff.chain.spec import Deviation, Interface
from whereoff.chain.stage_spec import Stage
from whereoff.readers.table import Table
from whereoff.runtime.errors import InputError
from whereoff.trial import audit
from whereoff.trial.practice import ITEMS, Practice
from whereoff.trial.spec import Conduct


@dataclass(frozen=True)
class Audit:
    planned: Practice
    actual: Practice
    items: list[Audited]
    idle: list[str]
    """Items that differ, but that nothing says how to simulate."""

    @property
    def deviations(self) -> list[str]:
        return [one.item for one in self.items if one.differs and one.item not in self.idle]


def audited(
    stage: Stage, spec: Interface, records: Table | None, outcome: str, files: Files
) -> Audit:
    on_interface = {one.item: one for one in stated.audit(spec.conduct)}
    plan, run, known = _of_interface(spec, stage)
    planned = _practice(plan.updated(stage.planned), stage, files)
    actual = _practice(planned.conduct.updated(run).updated(stage.actual), stage, files, planned)
    shown = [*known, *stage.actual.model_fields_set]
    if records is not None:
        actual, recorded = audit.from_records(records, stage.arms, actual, outcome)
        shown += recorded
    items, idle = [], []
    for item in ITEMS:
        if item in shown:
            before, after = (
                round(audit.level(one, item, stage.arms), 4) for one in (planned, actual)
            )
            rule = item in stage.actual.model_fields_set and _rule(planned, item) != _rule(
                actual, item
            )
            differs = stated.differs(item, Deviation(planned=before, actual=after)) or rule
            items.append(
                on_interface[item] if item in known else Audited(item, before, after, differs)
            )
        elif item in on_interface:
            items.append(on_interface[item])
        if (
            items
            and items[-1].item == item
            and items[-1].differs
            and (item not in shown or _is_idle(actual.conduct, item))
        ):
            idle.append(item)
    return Audit(planned, actual, items, idle)


def _rule(practice: Practice, item: str) -> object:
    """All that an item says beside its level."""
    own = getattr(practice.conduct, item)
    return (
        None
        if item == "timing"
        else own.model_dump(exclude={"share", "rate", "excluded", "factor"})
    )


def _is_idle(conduct: Conduct, item: str) -> bool:
    if item == "comedication":
        return conduct.comedication.exposure == 1 and not conduct.comedication.effect
    return item == "rescue" and conduct.rescue.counts_as == "observed" and not conduct.rescue.effect


def _of_interface(spec: Interface, stage: Stage) -> tuple[Conduct, Conduct, list[str]]:
    """Numbers in the interface's own conduct: shares, hours, and for dosing any two doses."""
    sides: list[dict[str, object]] = [{}, {}]
    for item, deviation in spec.conduct:
        numbers = (
            [stated.number(value) for value in (deviation.planned, deviation.actual)]
            if deviation
            else [None]
        )
        if None in numbers or item == "population" or item in stage.actual.model_fields_set:
            continue
        values = np.array(numbers, float)
        if item == "timing" and values[0] != stage.planned.timing:
            raise InputError(
                f"conduct.timing is {values[0]:g} as planned, and stage {stage.name!r} "
                f"has {stage.planned.timing:g}. Give both in hours."
            )
        if item == "dosing":
            values /= max(values[0], 1e-300)
        elif item != "timing" and values.max() > 1:
            values /= 100
        for side, value in zip(sides, values.tolist(), strict=True):
            side[item] = {"share": 1.0, "factor": value} if item == "dosing" else value
    try:
        return Conduct.model_validate(sides[0]), Conduct.model_validate(sides[1]), list(sides[0])
    except ValidationError as error:
        raise InputError(
            f"conduct.{error.errors()[0]['loc'][0]} is out of range for a simulation."
        ) from error


def _practice(
    conduct: Conduct, stage: Stage, files: Files, earlier: Practice | None = None
) -> Practice:
    practice, adherence, subjects = (
        Practice(conduct),
        conduct.adherence,
        conduct.population.subjects,
    )
    if subjects:
        same = earlier is not None and earlier.conduct.population.subjects == subjects
        practice = replace(
            practice, subjects=earlier.subjects if earlier and same else files.dataset(subjects)
        )
    if adherence.table and adherence.column:
        shares = audit.shares_of(files.dataset(adherence.table), adherence.column)
        practice = practice.with_recorded(
            "adherence", [shares[np.isfinite(shares)]] * len(stage.arms)
        )
    return practice
