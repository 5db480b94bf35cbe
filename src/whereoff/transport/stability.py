"""Whether the first lead comes first again, from other starts and with other random effects."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from whereoff.estimation import Fit
from whereoff.model.model import Model
from whereoff.results.leads import Sensitivity
from whereoff.results.reasons import Reason
from whereoff.runtime.failures import FAILURES, failure
from whereoff.runtime.jobs import parallel_map
from whereoff.transport.confirm import Refit
from whereoff.transport.explain import explain
from whereoff.transport.grouped_design import GroupedDesign

_START_FOLD = 3.0


def stability(first: Refit, grouped: GroupedDesign) -> list[Sensitivity]:
    variants = list(_variants(grouped.problem.bound.model))
    return parallel_map(
        "Explaining variants of the model", partial(_again, first, grouped), variants
    )


def _variants(model: Model) -> Iterator[tuple[str, Reason, Model]]:
    fitted = {
        n: one
        for n, one in model.spec.parameters.items()
        if not one.fixed and one.transform == "log"
    }
    starts = {
        name: {"value": one.value * _START_FOLD ** (-1) ** i}
        for i, (name, one) in enumerate(fitted.items())
        if isinstance(one.value, float)
    }
    if starts:
        yield (
            "starting values",
            Reason("variation.starts", fold=_START_FOLD),
            model.with_parameters(starts),
        )
    if steady := [name for name, one in fitted.items() if not one.subject_sd]:
        more = model.with_parameters({name: {"subject_sd": 0.3} for name in steady})
        yield "random effects", Reason("variation.varying", names=steady), more
    varying = [
        name for name, one in model.spec.parameters.items() if one.subject_sd and not one.fixed_sd
    ]
    if len(varying) > 1:
        fewer = model.with_parameters({name: {"subject_sd": 0.0} for name in varying[1:]})
        yield (
            "random effects",
            Reason("variation.only_varying", name=varying[0]),
            fewer.revised(correlations=[]),
        )


def _again(first: Refit, grouped: GroupedDesign, variant: tuple[str, Reason, Model]) -> Sensitivity:
    kind, change, model = variant
    try:
        own = replace(grouped, problem=grouped.problem.under(model))
        leads = explain(Fit.descend(own.problem), own).leads
    except FAILURES as error:
        return Sensitivity(
            kind, change, None, reason=Reason("unknown.refit_failed", error=failure(error))
        )
    if not first.explanation.is_shared_structure:
        leads = [one for one in leads if not one.explanation.is_shared_structure]
    names = [one.explanation for one in leads[:1]] + [
        r.explanation for one in leads[:1] for r in one.rivals if r.same
    ]
    # One culprit, none, or a rule: each says that this parameter does not carry over.
    own_name = first.explanation.parameter if first.explanation.lies_between else None
    if first.explanation in names or any(
        one.lies_between and one.parameter == own_name for one in names
    ):
        return Sensitivity(kind, change, True)
    return Sensitivity(
        kind,
        change,
        False,
        reason=Reason("variation.other_first", label=names[0].label if names else None),
    )
