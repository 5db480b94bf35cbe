"""The answer that a result opens with: a headline and a few sentences."""

from collections.abc import Iterator
from dataclasses import dataclass

from whereoff.report.losses import loss_lines
from whereoff.report.sentences import describe, most_telling, p_value, sex
from whereoff.report.wording import say
from whereoff.results.estimates import EstimatesComparison, PooledParameter
from whereoff.results.findings import ALL, Finding
from whereoff.results.reading import ReadSummary
from whereoff.results.species import SpeciesDiagnosis
from whereoff.runtime.words import count, listing, number, span
from whereoff.species.options import group_words

_MOST_PLACES = 5
_URGENT = ("unit_error", "zeros_censored", "sign_reversed", "log_transformed", "pred_is_likelihood")


@dataclass(frozen=True)
class Answer:
    headline: str
    details: list[str]


def species_answer(result: SpeciesDiagnosis) -> Answer:
    plural = group_words(result.by)[1]
    flagged = [finding for finding in result.findings if finding.flagged]
    details = []
    told: set[str] = set()
    several = len({finding.where for finding in flagged if not finding.rivals} - {ALL}) > 1
    others = f"the {'unflagged' if several else 'other'} {plural}"
    for where in list(dict.fromkeys(finding.where for finding in flagged))[:_MOST_PLACES]:
        own = [f for f in flagged if f.where == where and not told & set(f.rivals)]
        for finding in most_telling(own, 2 if not told else 1):
            shared = "All data" if len(result.groups) == 1 else f"Shared by all {plural}"
            place = (shared if where == ALL else where) + endpoint_of(finding, "DVID ")
            details.append(f"{place}: {describe(finding, others)}")
        told.add(where)
    details += [*verdict_lines(result), *loss_lines(result.losses)]
    named = {finding.where for finding in flagged}
    urgent = [
        say(caution.message)
        for caution in result.cautions
        if caution.code in _URGENT
        or (caution.code.startswith("confounded") and caution.where in named)
    ]
    return Answer(species_headline(result), details + urgent[:3])


def verdict_lines(result: SpeciesDiagnosis) -> Iterator[str]:
    for verdict, start in (
        ("consistent", "Consistent within the margin"),
        ("inconclusive", "Cannot tell"),
    ):
        reasons: dict[str, list[str]] = {}
        for name, group in result.groups.items():
            if group.verdict == verdict and (name != ALL or verdict != "consistent"):
                reasons.setdefault(say(group.reason), []).append(name)
        for reason, names in reasons.items():
            why = f": in each, {reason}" if len(names) > 1 else f": {reason}"
            yield f"{start} for {listing(names)}{why if verdict == 'inconclusive' else ''}."


def endpoint_of(finding: Finding, prefix: str = "") -> str:
    return f", {prefix}{finding.endpoint}" if finding.endpoint else ""


def species_headline(result: SpeciesDiagnosis) -> str:
    one, plural = group_words(result.by)
    if result.verdict == "consistent":
        return "No misfit was found, and these data could have shown one as large as the margin."
    if result.verdict != "misfit":
        where = "" if len(result.groups) == 1 else f" in every {one}"
        return f"No misfit was found, but these data cannot rule one out{where}."
    first = result.findings[0]
    flagged = [one for one in result.findings if one.flagged]
    if all(one.where == ALL and one.pattern == "spread" for one in flagged):
        return "The model misses only in the spread of its residuals."
    if first.where == ALL and len(result.groups) == 1:
        small = all(one.within_margin for one in flagged)
        return "The model misses, by less than the margin." if small else "The model misses."
    if first.where == ALL:
        return f"The model misses in a way that all {plural} share."
    if rivals := [name for name in first.rivals if name in result.groups]:
        return f"{first.where} and {listing(rivals)} disagree; these data cannot tell which is off."
    place = first.where
    if first.pattern == "subgroup":
        place = f"{sex(first)} {place}" if sex(first) else f"{place} with {first.name}"
    also = [
        name for name in dict.fromkeys(lead.group for lead in result.leads) if name != first.where
    ]
    if also:
        return f"The model misses most in {place}, and also in {listing(also)}."
    return f"The model misses in {place}."


def estimates_answer(result: EstimatesComparison) -> Answer:
    one, plural = group_words(result.by)
    ranked = sorted(result.contrasts, key=lambda contrast: contrast.p)
    flagged = [contrast for contrast in ranked if contrast.flagged]
    details = []
    for c in (flagged or ranked[:1])[:_MOST_PLACES]:
        told = (
            f"{c.a} minus {c.b} is {number(c.difference)} (95% interval {span(*c.interval)}, "
            f"z {number(c.z)})"
        )
        if c.fold_interval and result.provenance.settings["log"]:
            told = f"{c.a} is {number(c.fold)} times {c.b} (95% interval {span(*c.fold_interval)})"
        parameter = f"{c.parameter}: " if c.parameter else ""
        details.append(f"{parameter}{told}; adjusted p {p_value(c.p_adjusted)}.")
    details += [_pooled(summary, one) for summary in result.summaries]
    headline = f"No two {plural} differ beyond their errors, which does not show that they agree."
    if flagged:
        headline = f"The estimates differ, most clearly between {flagged[0].a} and {flagged[0].b}."
    return Answer(headline, details)


def read_answer(summary: ReadSummary) -> Answer:
    counts = [count(summary.rows, "row"), count(len(summary.columns), "column")]
    for noun, n in (
        ("observation", summary.observations),
        ("subject", summary.subjects),
        ("replicate", summary.replicates),
    ):
        counts += [count(n, noun)] if n is not None else []
    details = [f"Columns: {listing(summary.columns, 40)}."]
    if summary.renamed:
        details.append(
            f"Renamed: {listing((f'{old} to {new}' for new, old in summary.renamed.items()), 20)}."
        )
    if summary.censored:
        details.append(f"{summary.censored:,} of the observations are censored.")
    for source in summary.provenance.inputs:
        dropped = "".join(
            f"; {n:,} left out: {reason}" for reason, n in source.rows_dropped.items()
        )
        used = source.rows_used
        details.append(
            " ".join(
                [
                    f"{source.name}: {source.rows_read:,} rows read, {used:,} used{dropped}.",
                    *source.notes,
                ]
            )
        )
    if summary.beside:
        details.append(f"Also found: {listing(summary.beside)}.")
    details += [f"A diagnosis would stop at this: {problem}" for problem in summary.problems]
    return Answer(f"Read as {summary.source_format}: {listing(counts)}.", details)


def _pooled(summary: PooledParameter, one: str) -> str:
    pooled, new = summary.meta.pooled, summary.new_species
    name = summary.parameter or "estimate"
    start = f"Pooled {name}: {number(pooled.mean)} ({span(*pooled.interval)})."
    if new is None or new.interval is None:
        ends = span(*pooled.prediction_interval)
        return f"{start} By classical meta-analysis, a new {one} would lie in {ends}."
    ends = span(*new.interval, 2)
    return f"{start} A new {one} would lie in {ends}, given how species usually scatter."
