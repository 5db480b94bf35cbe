"""What a reviewer asks of an evaluation: its data, what was set beforehand, how it was run."""

from collections.abc import Iterator
from functools import singledispatch

from whereoff.report.wording import say
from whereoff.results.chain import ChainDiagnosis, InterfaceResult
from whereoff.results.changes import Changes
from whereoff.results.common import Results, Review
from whereoff.results.estimates import EstimatesComparison
from whereoff.results.fit import FitResults
from whereoff.results.model import ModelDiagnosis
from whereoff.results.power import PowerAnalysis
from whereoff.results.prediction import PredictionResults
from whereoff.results.species import SpeciesDiagnosis
from whereoff.runtime.words import count, listing, number

_FITTED = "These data count as used in the fit, so agreement with them is no test of prediction."
_HELD_OUT = "These data were held out of the fit, as stated for this run."
_FAMILY = "held together to a 5% chance of any false alarm"
_MIN_P = "Tests were adjusted by weighted min-P over joint replicates."


@singledispatch
def review_of(results: Results) -> Review:
    raise TypeError(f"{results.command} has no report.")


@review_of.register
def of_species(result: SpeciesDiagnosis) -> Review:
    settings, patterns = (
        result.provenance.settings,
        [f for f in result.findings if not f.parameter],
    )
    axes = listing(dict.fromkeys(one.against for one in patterns if one.against), 12)
    checks = (
        f"{count(len(result.predictive_checks), 'predictive check')}, not adjusted for "
        "their number."
    )
    against = "zero" if result.held_out or len(result.groups) == 1 else "the other groups"
    return Review(
        data_use=_HELD_OUT if result.held_out else _FITTED,
        prespecified=[
            f"The margin: {number(settings['margin'])}-fold for ratios and odds, and otherwise "
            f"{number(settings['margin_sd'])} predictive SD.",
            f"{count(len(patterns), 'test')} of residual patterns, by {axes or 'group'}, "
            f"{_FAMILY}.",
        ],
        exploratory=[
            "The figures, and the size of whatever was flagged, which selection tends to "
            "overstate.",
            *([checks] if result.predictive_checks else []),
            *(["The tests with the study as the unit."] if result.between_studies else []),
        ],
        methods=[
            *(
                (f"DVID {one.name}: " if one.name else "")
                + f"{count(one.observations, 'observation')} "
                f"of a {one.outcome} outcome, on the {one.scale} scale, judged by "
                f"{say(one.residual)}."
                for one in result.endpoints
            ),
            f"Each group was tested against {against}, with the subject as the unit of evidence.",
            _MIN_P,
        ],
    )


@review_of.register
def of_model(result: ModelDiagnosis) -> Review:
    plain, refits = of_species(result), [one.status for one in result.refits]
    views = {
        "leads after the first": len(result.steps) > 1,
        "each group's estimates": result.estimates,
        "leave-out": result.leave_out,
        "sensitivity": any(one.sensitivity for one in result.steps),
        "cross-validation": result.cross_validation,
        "the prediction for a new group": result.prediction,
        "the revised model": result.revised,
    }
    ran = listing((name for name, done in views.items() if done), 9)
    return Review(
        data_use=plain.data_use,
        prespecified=[
            *plain.prespecified,
            f"In the same family, a screen of {count(len(result.screen), 'change')} to the model.",
        ],
        exploratory=[*plain.exploratory, *([f"{ran[:1].upper()}{ran[1:]}."] if ran else [])],
        methods=[
            *([] if result.held_out else of_fit(result).methods),
            "Every parameter was freed in every group. Changes within groups were screened against "
            "that fit by score tests, and patterns between groups were ranked by marginal "
            "likelihood. Both were held to one weighted Bonferroni family, and decided by "
            f"refit: {count(len(refits), 'refit')}, of which {refits.count('failed')} failed.",
            *plain.methods,
            *(
                [
                    "Predictive checks used "
                    f"{'posterior draws' if result.posterior else 'the estimates'}."
                ]
                if result.predictive_checks
                else []
            ),
        ],
    )


@review_of.register(FitResults)
def of_fit(result: FitResults | ModelDiagnosis) -> Review:
    fit = result.fit
    how = (
        f"evaluated at its own values, by {fit.method}"
        if fit.converged is None
        else f"fitted by {fit.method}, in {count(len(fit.descents), 'descent')}, and the optimum "
        f"was {'found again' if fit.converged else 'not found again'}"
    )
    return Review(
        data_use=None if fit.converged is None else _FITTED, methods=[f"The model was {how}."]
    )


@review_of.register
def of_chain(result: ChainDiagnosis) -> Review:
    held = [one.name for one in result.interfaces if one.held_out]
    used = [one.name for one in result.interfaces if not one.held_out]
    roles = {"Held out of the fit, as stated": held, "Counted as used in the fit": used}
    views = {
        "The split into inherited and new.": any(one.carry for one in result.interfaces),
        "The parts of the final gap, which depend on their order.": result.attribution,
        "The trial's scenarios.": result.resimulation,
        "The audit of trial conduct.": any(one.conduct for one in result.interfaces),
    }
    return Review(
        data_use=" ".join(f"{role}: {listing(own, 50)}." for role, own in roles.items() if own),
        prespecified=[
            *(f"The margin at {one.name}: {_margin(one)}." for one in result.interfaces),
            f"{count(len(result.findings), 'test')} of residual patterns, {_FAMILY}.",
        ],
        exploratory=[
            "The figures, the fold errors, and each row's own tail.",
            *(name for name, done in views.items() if done),
        ],
        methods=[*_chain_methods(result), "Every interface was tested against zero.", _MIN_P],
    )


def _margin(one: InterfaceResult) -> str:
    if one.compare == "ratio" or one.family != "normal":
        return f"{number(one.margin or 2)}-fold"
    return f"{number(one.margin)} {one.unit or ''}".strip() if one.margin else "one predictive SD"


def _chain_methods(result: ChainDiagnosis) -> Iterator[str]:
    for one in result.interfaces:
        rows = f"{len(one.table) - sum(one.excluded.values()):,} of {count(len(one.table), 'row')}"
        how = f"{one.family} counts" if one.family != "normal" else f"{one.compare}s"
        yield f"{one.name}: {rows} compared as {how}."


@review_of.register
def of_power(found: PowerAnalysis) -> Review:
    faults = sum(one.runs for one in found.detectable)
    meaning = (
        "it is the first lead, or a rival of that"
        if found.of == "species"
        else "its interface is the first misfit"
    )
    return Review(
        data_use=f"All studies are simulated, from {say(found.basis)}.",
        methods=[
            f"{count(found.false_alarms.runs, 'study', 'studies')} with no fault and {faults:,} "
            f"with one were diagnosed. A fault counts as found if {meaning}.",
            "The size at 80% power is from a probit curve through three rounds of planted faults, "
            "too high and too low alike."
            + (" Counts in a table always fall short." if found.of == "chain" else ""),
        ],
    )


@review_of.register
def of_predictions(result: PredictionResults) -> Review:
    references = dict.fromkeys(say(one.reference) for one in result.predictions if one.reference)
    return Review(
        data_use="A prediction, which no data of this run test.",
        exploratory=["The usual methods, and how far each lead would move the answer."],
        methods=[*references, "Intervals are those of a typical subject, from 1,024 draws."],
    )


@review_of.register
def of_estimates(_: EstimatesComparison) -> Review:
    return Review(
        prespecified=["All pairwise contrasts, adjusted by Holm's method to 5%."],
        exploratory=["The pooled mean, and the prediction interval."],
        methods=[
            "Random effects by REML, with Knapp-Hartung intervals.",
            "For a new species, a weak prior on the scatter between species.",
        ],
    )


@review_of.register
def of_comparison(_: Changes) -> Review:
    return Review(
        exploratory=["The whole comparison: no test of a difference between the runs was made."],
        methods=[
            "A pattern is mended if its interval now lies inside the margin, or its place is "
            "cleared. It is smaller, worse or reversed if it is flagged in both runs and the "
            "intervals do not overlap."
        ],
    )
