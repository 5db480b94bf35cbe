"""A chain diagnosis from tables: every interface in order, as one family of tests."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from whereoff.chain import notes, summaries
from whereoff.chain.carry import Carry, carry
from whereoff.chain.conduct import ITEMS, Audited, audit
from whereoff.chain.inputs import Files
from whereoff.chain.pairs import NOT_COMPARABLE, Pairs, pair_up
from whereoff.chain.rows import row_table
from whereoff.chain.sampling import Part, parts
from whereoff.chain.spec import Chain
from whereoff.comparison.predictive import Draws
from whereoff.patterns.findings import Caution, Finding, ranked
from whereoff.patterns.search import Searched, search
from whereoff.patterns.verdict import Judgement, Verdict, judge_unflagged, worst
from whereoff.patterns.views import Scatter, scatter
from whereoff.readers.toml import read_toml
from whereoff.runtime.arrays import Bools
from whereoff.runtime.errors import InputError
from whereoff.runtime.provenance import Source, file_hash, provenance
from whereoff.runtime.words import count, listing

_REFERENCE_REPLICATES = 4000
_REFERENCE_CELLS = 20_000_000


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


@contextmanager
def _at(path: Path, name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path.name}, interface {name!r}: {error}") from error


def diagnose(path: Path, frames: Mapping[str, pd.DataFrame], seed: int) -> ChainDiagnosis:
    chain = read_toml(path, Chain)
    files = Files(path.parent, frames, [Source(path.name, file_hash(path))])
    paired: list[Pairs] = []
    for spec in chain.interface:
        with _at(path, spec.name):
            paired.append(pair_up(spec, files, seed))
    k = _replicates(paired)
    slips = [summaries.unit_errors(pairs) for pairs in paired]
    split = [parts(pairs, aside, k, seed) for pairs, (_, aside) in zip(paired, slips, strict=True)]
    samples = [part.sample for own in split for part in own if part.sample]
    # An interface's claim is that its residuals are zero, so it is tested against zero.
    searched = iter(search(samples, True, [sample.groups[0] for sample in samples]))
    results, findings = [], []
    cautions: list[Caution] = []
    for i, (pairs, own, (factor, aside)) in enumerate(zip(paired, split, slips, strict=True)):
        found = [next(searched) if part.sample else None for part in own]
        with _at(path, pairs.spec.name):
            results.append(_interface(pairs, paired[:i], own, found, aside))
        findings += [finding for one in found if one for finding in one.findings]
        cautions += notes.interface_cautions(pairs, own, factor, aside)
        if pairs.spec.table:
            dropped = pairs.fields.dropped | results[-1].excluded
            files.sources.append(pairs.fields.whole.source(dropped))
    return _conclude(results, ranked(findings), cautions, provenance(files.sources, seed, {}))


def _replicates(paired: Sequence[Pairs]) -> int:
    """One family needs the same number of reference replicates at every interface."""
    rows = sum(len(pairs.comparison) for pairs in paired)
    predictives = (pairs.comparison.predictive for pairs in paired)
    drawn = [one.values.shape[1] for one in predictives if isinstance(one, Draws)]
    return min(_REFERENCE_REPLICATES, max(_REFERENCE_CELLS // max(rows, 1), 200), *drawn)


def _interface(
    pairs: Pairs,
    earlier: list[Pairs],
    own: list[Part],
    found: Sequence[Searched | None],
    aside: Bools,
) -> InterfaceResult:
    spec, judgement = pairs.spec, _judge(pairs, own, found, aside)
    carried, inherited = carry(pairs, earlier)
    units = set(pairs.unit[pairs.used])
    return InterfaceResult(
        name=spec.name,
        verdict=judgement.verdict,
        reason=judgement.reason,
        compare=spec.compare,
        family=spec.family,
        unit="events" if spec.family != "normal" else units.pop() if len(units) == 1 else None,
        held_out=spec.held_out,
        assumptions=list(notes.assumptions(pairs, own)) if own else [],
        rows=row_table(pairs, inherited, aside),
        excluded=dict(Counter(pairs.reason[~pairs.used])),
        fold_errors=summaries.fold_errors(pairs, aside),
        cohort=summaries.cohort(pairs, own),
        carry=carried,
        conduct=audit(spec.conduct),
        views=[
            scatter(part.sample, ranked(one.findings), with_factors=True)
            for part, one in zip(own, found, strict=True)
            if part.sample and one
        ],
    )


def _judge(
    pairs: Pairs, own: list[Part], found: Sequence[Searched | None], aside: Bools
) -> Judgement:
    name, reasons = pairs.spec.name, Counter(pairs.reason[~pairs.used])
    different = [reason for reason in reasons if reason.startswith(NOT_COMPARABLE)]
    if not own:
        if different:
            return Judgement("not-comparable", different[0].removeprefix(NOT_COMPARABLE))
        return Judgement("inconclusive", f"no row gives a residual: {listing(reasons)}")
    judgements = []
    if aside.any():
        judgements.append(Judgement("inconclusive", "a likely unit error must be settled first"))
    if different:
        judgements.append(Judgement("inconclusive", "some of its rows are not comparable"))
    for part, one in zip(own, found, strict=True):
        if part.sample is None or one is None:
            rows = count(int(part.rows.sum()), "row")
            judgements.append(Judgement("inconclusive", f"it has {rows} and no stated uncertainty"))
        elif any(finding.flagged for finding in one.findings):
            judgements.append(
                Judgement("misfit", "a pattern survives the adjustment for all tests")
            )
        else:
            judgements.append(judge_unflagged(part.sample, name, one.findings))
    untested = len(pairs.reason) - int(np.sum([part.rows for part in own]))
    if untested > 0.2 * len(pairs.reason):
        judgements.append(
            Judgement("inconclusive", f"{untested:,} of its rows could not be tested")
        )
    return worst(judgements)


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
