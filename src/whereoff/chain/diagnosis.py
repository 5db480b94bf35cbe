"""A chain diagnosis from tables: what each interface shows, and what follows along the chain."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from whereoff.chain import notes, summaries
from whereoff.chain.carry import Carry, carry
from whereoff.chain.conduct import ITEMS, Audited
from whereoff.chain.examination import Examined, examine, in_interface
from whereoff.chain.pairs import Pairs
from whereoff.chain.rows import row_table
from whereoff.patterns.findings import Caution, Finding, ranked
from whereoff.patterns.verdict import Verdict
from whereoff.patterns.views import Scatter, scatter
from whereoff.runtime.provenance import provenance
from whereoff.runtime.words import listing


@dataclass(frozen=True)
class InterfaceResult:
    name: str
    verdict: Verdict
    reason: str
    compare: str
    family: str
    unit: str | None
    held_out: bool
    assumptions: list[str]
    rows: pd.DataFrame
    excluded: dict[str, int]
    fold_errors: list[summaries.FoldErrors]
    cohort: summaries.Cohort | None
    carry: Carry | None
    conduct: list[Audited]
    views: list[Scatter]


@dataclass(frozen=True)
class ChainLead:
    group: str
    """The interface."""
    within: dict[str, str]
    item: str | None
    """The audit item, for a lead from trial conduct."""
    support: tuple[str, ...]


@dataclass(frozen=True)
class ChainDiagnosis:
    first_interface: str | None
    unjudged_before: list[str]
    """Earlier interfaces where a misfit could not have been seen."""
    interfaces: list[InterfaceResult]
    findings: list[Finding]
    leads: list[ChainLead]
    cautions: list[Caution]
    not_assessed: list[str]
    provenance: dict[str, Any]


def diagnose(path: Path, frames: Mapping[str, pd.DataFrame], seed: int) -> ChainDiagnosis:
    examined, sources = examine(path, frames, seed)
    results = []
    cautions: list[Caution] = []
    for i, one in enumerate(examined):
        with in_interface(path, one.pairs.spec.name):
            results.append(_interface(one, [earlier.pairs for earlier in examined[:i]]))
        cautions += notes.interface_cautions(one.pairs, one.parts, one.unit_factor, one.set_aside)
    findings = ranked(finding for one in examined for finding in one.findings)
    return _conclude(results, findings, cautions, provenance(sources, seed, {}))


def _interface(one: Examined, earlier: list[Pairs]) -> InterfaceResult:
    pairs, spec = one.pairs, one.pairs.spec
    carried, inherited = carry(pairs, earlier)
    units = set(pairs.unit[pairs.used])
    return InterfaceResult(
        name=spec.name,
        verdict=one.judgement.verdict,
        reason=one.judgement.reason,
        compare=spec.compare,
        family=spec.family,
        unit="events" if spec.family != "normal" else units.pop() if len(units) == 1 else None,
        held_out=spec.held_out,
        assumptions=list(notes.assumptions(pairs, one.parts)) if one.parts else [],
        rows=row_table(pairs, inherited, one.set_aside),
        excluded=dict(Counter(pairs.reason[~pairs.used])),
        fold_errors=summaries.fold_errors(pairs, one.set_aside),
        cohort=summaries.cohort(pairs, one.parts),
        carry=carried,
        conduct=one.conduct,
        views=[
            scatter(part.sample, [f for f in one.findings if f.endpoint == part.name], True)
            for part in one.parts
            if part.sample
        ],
    )


def _conclude(
    results: list[InterfaceResult],
    findings: list[Finding],
    cautions: list[Caution],
    made_from: dict[str, Any],
) -> ChainDiagnosis:
    names, flagged = [one.name for one in results], [one for one in findings if one.flagged]
    first = next((one.name for one in results if one.verdict == "misfit"), None)
    before = results[: names.index(first)] if first else []
    unjudged = [one.name for one in before if one.verdict != "consistent"]
    if first and unjudged:
        message = f"The fault may start earlier: {listing(unjudged)} could not be judged."
        cautions.insert(0, Caution("earlier_unjudged", first, message))
    cautions += [*notes.along_the_chain(names, flagged), *_cancellations(results, first)]
    return ChainDiagnosis(
        first_interface=first,
        unjudged_before=unjudged,
        interfaces=results,
        findings=findings,
        leads=list(_leads(results, flagged)),
        cautions=list(dict.fromkeys(cautions)),
        not_assessed=list(_not_assessed(results)),
        provenance=made_from,
    )


def _cancellations(results: list[InterfaceResult], first: str | None) -> Iterator[Caution]:
    for one in results:
        if one.carry and one.carry.cancels:
            message = "The inherited and the new error have opposite signs, and offset each other."
            yield Caution("cancellation", one.name, message)
    last = results[-1]
    if first and last.verdict == "consistent" and not (last.carry and last.carry.cancels):
        yield Caution(
            "cancellation",
            last.name,
            f"The end of the chain agrees although {first} misses. Two errors may offset each "
            "other, or this quantity may respond little to that one.",
        )


def _leads(results: list[InterfaceResult], flagged: list[Finding]) -> Iterator[ChainLead]:
    for result in results:
        own = [one for one in flagged if one.where == result.name]
        if own:
            subgroup = own[0].pattern == "subgroup"
            within = {str(own[0].against): str(own[0].part)} if subgroup else {}
            yield ChainLead(result.name, within, None, tuple(dict.fromkeys(f.name for f in own)))
        for item in result.conduct if result.verdict != "consistent" else ():
            if item.differs:
                support = f"{item.item}: {item.planned} planned, {item.actual} actual"
                yield ChainLead(result.name, {}, item.item, (support,))


def _not_assessed(results: list[InterfaceResult]) -> Iterator[str]:
    for i, one in enumerate(results):
        if one.verdict in ("not-comparable", "inconclusive"):
            yield f"Whether {one.name} holds: {one.reason}."
        if i and one.verdict == "misfit" and not (one.carry and one.carry.inherited):
            yield (
                f"How much of the residual at {one.name} is inherited: it needs joint draws with "
                "an id, or the prediction at the observed input (given)."
            )
        stated = {item.item for item in one.conduct}
        if stated and (left := [item for item in ITEMS if item not in stated]):
            yield f"Trial conduct at {one.name}: nothing is stated on {listing(left, 7)}."
    if not any(one.conduct for one in results):
        yield "Trial conduct: no interface states it."
    else:
        yield "Whether a deviation in conduct could explain a miss: it needs a re-simulation."
