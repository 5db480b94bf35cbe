"""A species diagnosis from another tool's predictions, from the table to the verdicts."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from whereoff.comparison import residuals
from whereoff.patterns.findings import Caution, Finding, ranked
from whereoff.patterns.sample import ALL, Sample
from whereoff.patterns.search import Searched, search
from whereoff.patterns.studies import against_studies
from whereoff.patterns.verdict import Judgement, Verdict, worst
from whereoff.patterns.views import Scatter, scatter
from whereoff.readers.replicates import LongTable
from whereoff.readers.table import Table
from whereoff.runtime.arrays import Floats, Labels
from whereoff.runtime.errors import InputError
from whereoff.runtime.provenance import provenance
from whereoff.runtime.seeds import generator
from whereoff.species import cautions
from whereoff.species.account import EndpointAccount, account, not_assessed
from whereoff.species.basis import Basis, choose_basis
from whereoff.species.checks import Check, predictive_checks, standard_scores
from whereoff.species.endpoints import Endpoint, split_endpoints
from whereoff.species.evidence import CONSTANT, Evidence, unusable, weigh
from whereoff.species.guards import guard
from whereoff.species.leads import Lead, gather_leads
from whereoff.species.options import Options
from whereoff.species.residual_table import residual_table
from whereoff.species.sampling import to_sample
from whereoff.species.verdicts import judge
from whereoff.species.vpc import Vpc, vpc

_Means = dict[str, tuple[float, float]]

_STAND_IN_REPLICATES = 1000
_STAND_IN_CELLS = 40_000_000


@dataclass(frozen=True)
class Group:
    subjects: int
    observations: int
    mean_residual: float | None
    mean_residual_se: float | None
    verdict: Verdict
    reason: str
    endpoints: dict[str, Verdict]
    """Where there are several."""


@dataclass(frozen=True)
class SpeciesDiagnosis:
    by: str
    held_out: bool
    posterior: bool
    verdict: Verdict
    groups: dict[str, Group]
    findings: list[Finding]
    offsets: list[Finding]
    """Each group's offset against the prediction itself; sized, not tested."""
    leads: list[Lead]
    cautions: list[Caution]
    predictive_checks: list[Check]
    between_studies: list[dict[str, Any]]
    endpoints: list[EndpointAccount]
    not_assessed: list[str]
    residuals: pd.DataFrame
    views: list[Scatter]
    vpcs: list[Vpc]
    provenance: dict[str, Any]


@dataclass(frozen=True)
class Prepared:
    """One endpoint, ready for the search."""

    endpoint: Endpoint
    basis: Basis
    reason: Labels
    evidence: Evidence | None
    """None if no observation gives a residual."""
    corrections: list[Caution]

    @property
    def left_out(self) -> Counter[str]:
        return Counter(self.endpoint.group[pd.notna(self.reason) & (self.reason != CONSTANT)])


@dataclass(frozen=True)
class _Part:
    prepared: Prepared
    evidence: Evidence
    sample: Sample
    searched: Searched


def prepare(endpoint: Endpoint, options: Options) -> Prepared:
    endpoint, corrections = guard(endpoint, options)
    basis = choose_basis(endpoint, options)
    reason = unusable(endpoint, basis)
    rng, used = generator(options.seed, "evidence", str(endpoint.name)), pd.isna(reason)
    evidence = weigh(endpoint.take(used), basis, rng) if used.any() else None
    return Prepared(endpoint, basis, reason, evidence, corrections)


def diagnose(table: Table, replicates: LongTable | None, options: Options) -> SpeciesDiagnosis:
    study = split_endpoints(table, replicates, options)
    prepared = [prepare(endpoint, options) for endpoint in study.endpoints]
    excluded = Counter(reason for one in prepared for reason in one.reason if reason)
    parts = _search(prepared, options)
    if not parts:
        raise InputError(f"No observation in {table.name} gives a residual: {'; '.join(excluded)}.")
    if options.checks and replicates is None:
        raise InputError("A predictive check needs replicates. Give simulations as well.")
    findings = ranked(finding for part in parts for finding in part.searched.findings)
    checks, means = _checks_and_means(parts, options)
    groups = {name: _group(name, parts, prepared, means) for name in study.groups}
    overall = worst(Judgement(group.verdict, "") for group in groups.values()).verdict
    sources = [table.source(study.dropped | excluded), *filter(None, [study.replicate_source])]
    tables = [residual_table(one.endpoint, one.reason, one.evidence, options) for one in prepared]
    return SpeciesDiagnosis(
        by=options.by,
        held_out=options.held_out,
        posterior=options.posterior,
        verdict="misfit" if any(finding.flagged for finding in findings) else overall,
        groups=groups,
        findings=findings,
        offsets=[
            one
            for part in parts
            for own in part.searched.own.values()
            for one in own
            if one.pattern == "offset"
        ],
        leads=gather_leads(findings, {part.sample.endpoint: part.sample for part in parts}),
        cautions=_cautions(parts, prepared, groups, options),
        predictive_checks=checks,
        between_studies=[row for part in parts for row in _between_studies(part, options)],
        endpoints=[account(one.endpoint, one.basis, one.reason) for one in prepared],
        not_assessed=not_assessed([(p.evidence, p.sample, p.searched) for p in parts], options),
        residuals=_tidy(tables),
        views=[scatter(part.sample, ranked(part.searched.findings)) for part in parts],
        vpcs=[one for part in parts if (one := vpc(part.evidence, part.sample))],
        provenance=provenance(sources, options.seed, options.settings()),
    )


def _search(prepared: Sequence[Prepared], options: Options) -> list[_Part]:
    usable = [(one, one.evidence) for one in prepared if one.evidence is not None]
    if not usable:
        return []
    first, rows = usable[0][1], sum(len(evidence.endpoint) for _, evidence in usable)
    stand_in = min(_STAND_IN_REPLICATES, _STAND_IN_CELLS // rows)
    k = first.draws.shape[1] if first.basis.kind == "replicates" else stand_in
    samples = [to_sample(evidence, options, k) for _, evidence in usable]
    found = search(samples, options.held_out)
    return [
        _Part(*one, sample, searched)
        for one, sample, searched in zip(usable, samples, found, strict=True)
    ]


def _checks_and_means(parts: Sequence[_Part], options: Options) -> tuple[list[Check], _Means]:
    """Also each group's mean standardized residual and its standard error."""
    checks: list[Check] = []
    totals: dict[str, Any] = {}
    n: Counter[str] = Counter()
    for part in parts:
        evidence, sample = part.evidence, part.sample
        if evidence.basis.kind == "replicates":
            z = standard_scores(evidence, sample)
            checks += predictive_checks(evidence, sample, z, options)
        elif evidence.basis.kind == "prediction":
            continue
        else:
            plain = residuals.standardized(evidence.comparison)
            z = np.where(np.isnan(plain), sample.scores.observed, plain)[:, None]
        for group in sample.groups:
            totals[group] = totals.get(group, 0) + (sample.group == group) @ z
        n.update(sample.group)
    return checks, {group: _mean_and_se(total, n[group]) for group, total in totals.items()}


def _mean_and_se(total: Floats, n: int) -> tuple[float, float]:
    """`total` is the data's sum, followed by the sums of any replicates."""
    return float(total[0] / n), float(total[1:].std(ddof=1) / n if len(total) > 1 else n**-0.5)


def _group(name: str, parts: Sequence[_Part], prepared: Sequence[Prepared], means: _Means) -> Group:
    own = [part for part in parts if name in part.sample.groups]
    nothing = Judgement("inconclusive", "none of its observations gives a residual")
    judged = {one.endpoint.name: nothing for one in prepared if name in one.endpoint.group}
    for part in own:
        left_out = part.prepared.left_out
        judged[part.sample.endpoint] = judge(
            name, part.evidence, part.sample, part.searched, left_out
        )
    subjects = [s for part in own for s in part.sample.subject[part.sample.group == name]]
    mean, se = means.get(name, (None, None))
    overall = worst(judged.values())
    return Group(
        subjects=len(set(subjects)),
        observations=len(subjects),
        mean_residual=mean,
        mean_residual_se=se,
        verdict=overall.verdict,
        reason=overall.reason,
        endpoints={name: one.verdict for name, one in judged.items() if name is not None},
    )


def _cautions(
    parts: Sequence[_Part], prepared: Sequence[Prepared], groups: dict[str, Group], options: Options
) -> list[Caution]:
    word = "species" if options.by.upper() == "SPECIES" else options.by
    found = [caution for one in prepared for caution in _named(one.corrections, one.endpoint.name)]
    for one in prepared:
        found += _named(cautions.exclusion_cautions(one.endpoint, one.reason), one.endpoint.name)
    for part in parts:
        findings, studies = part.searched.findings, part.searched.studies
        found += cautions.design_cautions(part.sample, findings, word)
        found += _named(cautions.evidence_cautions(part.evidence), part.sample.endpoint)
        found += cautions.finding_cautions(part.sample, findings, studies, options)
    found += [
        Caution("wide_intervals", name, f"{name} cannot be cleared: {group.reason}.")
        for name, group in groups.items()
        if group.verdict == "inconclusive" and "interval" in group.reason
    ]
    return list(dict.fromkeys(found))


def _named(found: Iterable[Caution], endpoint: str | None) -> list[Caution]:
    start = "" if endpoint is None else f"DVID {endpoint}: "
    return [replace(caution, message=start + caution.message) for caution in found]


def _between_studies(part: _Part, options: Options) -> list[dict[str, Any]]:
    studies = part.searched.studies
    if studies is None:
        return []
    return [
        {"group": group, "endpoint": part.sample.endpoint}
        | against_studies(studies, group, options.held_out)
        for group in part.sample.groups
        if group != ALL
    ]


def _tidy(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(tables).sort_values("ROW").reset_index(drop=True)
    table = table[[*table.columns.drop("reason"), "reason"]]
    empty = [name for name in table if table[name].isna().all() and name != "residual"]
    return table.drop(columns=empty + ["CENS"] * (not table["CENS"].any()))
