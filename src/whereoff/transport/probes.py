"""Structural probes: a further step at a few trial sizes, and where each moves the predictions."""

from dataclasses import dataclass, replace

import numpy as np

from whereoff.engine.layout import input_names
from whereoff.engine.records import Inputs
from whereoff.engine.simulation import typical
from whereoff.engine.space import space_of
from whereoff.estimation import Fit, LinearisedFit
from whereoff.model.anatomy import Anatomy
from whereoff.model.model import Model
from whereoff.model.spec import Parameter
from whereoff.model.structures import (
    DOSE_SCALE,
    Dimension,
    NotApplicableError,
    Rewriting,
    Where,
    rewrite,
    scales,
)
from whereoff.results.findings import ALL
from whereoff.runtime.arrays import Floats, logs_of
from whereoff.transport.explanations import Explanation, Structure
from whereoff.transport.grouped_design import GroupedDesign

_WITH_WEIGHT: dict[Dimension, float] = {"time": 0.25, "rate": -0.25}
_RATIO, _SLOPE, _DOSE_STEP = 0.3, 1.2, 1e-3
_known: dict[tuple[object, ...], Rewriting] = {}


@dataclass(frozen=True)
class StepSize:
    """One size of a step."""

    values: tuple[float, ...]
    """Of its parameters, at the reference weight."""
    scaled: bool
    """Its times grow with the fourth root of the weight."""
    reserved: tuple[str, ...] = ()
    """The parameters that the model had when it was tried. Its own names then stay as they are."""


def _rewritten(
    model: Model, dosed: list[str], structure: str, where: Where, reserved: tuple[str, ...] = ()
) -> Rewriting:
    """Every screen asks again, and only the names in a model bear on the answer."""
    names = (tuple(model.spec.parameters), tuple(model.spec.observations), tuple(dosed))
    key = (model.spec.equations, *names, structure, where, reserved)
    if key not in _known:
        _known[key] = rewrite(model, dosed, structure, where, reserved)
    return _known[key]


def with_structure(
    model: Model, grouped: GroupedDesign, step: Explanation, trial: StepSize, stretch: float = 1.0
) -> Model:
    """`stretch` is how many times the trial's size the step should start at."""
    where = None if step.group == ALL else (str(grouped.by), step.group)
    found = _rewritten(model, grouped.dosed, step.parameter, where, trial.reserved)
    parameters = dict(model.spec.parameters)
    for i, ((name, dimension), value) in enumerate(
        zip(found.parameters.items(), trial.values, strict=True)
    ):
        exponent = _WITH_WEIGHT.get(dimension) if trial.scaled else None
        if exponent and where:
            kilograms = float(np.median(grouped.numbers["WT"][step.rows(grouped)]))
            value, exponent = value * (kilograms / model.spec.reference_weight) ** exponent, None
        if dimension == "power":
            value **= np.clip(stretch, -4, 4)
        elif i == 0:
            value *= np.clip(stretch, 0.05, 2) ** (-1 if dimension == "concentration" else 1)
        parameters[name] = Parameter(value=float(value), allometry=exponent)
    return model.revised(equations=found.equations, parameters=parameters)


def probe(
    linear: LinearisedFit, grouped: GroupedDesign, structure: str
) -> tuple[list[StepSize], Floats]:
    """The trials that could be solved, and a column for each: its change in the predictions."""
    fitted, problem = linear.fitted, linear.problem
    dimensions = tuple(_rewritten(fitted.model, grouped.dosed, structure, None).parameters.values())
    trials = _trials(linear, grouped, dimensions)
    step, plain = Structure(structure), StepSize((1.0,) * len(dimensions), False)
    bound = problem.under(with_structure(fitted.model, grouped, step, plain)).bound
    space, population, design = space_of(bound), bound.population, bound.design
    new = [
        input_names(bound.model).index(n)
        for n in list(bound.model.spec.parameters)[-len(dimensions) :]
    ]
    base = population.base(space.at(fitted.values())[space.effects])
    base[:, new] = 0
    kilograms = design.segments["WT"].to_numpy() if "WT" in grouped.numbers else np.ones(len(base))
    logs = np.log(kilograms / bound.model.spec.reference_weight)
    exponents = np.array([_WITH_WEIGHT.get(one, 0) for one in dimensions])
    moves = np.array([[*np.log(one.values), *exponents * one.scaled] for one in trials])
    inputs = Inputs(
        base,
        np.append(population.eta_slot, new * 2),
        np.column_stack(
            [population.eta_weight, *[np.ones(len(base))] * len(new), *[logs] * len(new)]
        ),
        np.hstack([np.tile(linear.eta, (len(trials), 1)), moves.repeat(design.subjects, axis=0)]),
    )
    solution = bound.solver(inputs)
    solved = ~solution.status.reshape(len(trials), -1).any(axis=1)
    values = linear.noise.centred(solution.values[solved])[..., 0]
    logged = problem.bound.is_logged & (linear.f > 0)
    ratio = np.divide(values, linear.f, out=np.ones(values.shape), where=logged)
    # Far down a curve a small change is a huge ratio, and would decide the score alone.
    change = np.where(logged, linear.f * np.log(ratio.clip(0.05, 20)), values - linear.f)
    if not solved.any():
        raise NotApplicableError("the model cannot be solved with it")
    names = tuple(fitted.model.spec.parameters)
    return [replace(trials[i], reserved=names) for i in np.flatnonzero(solved)], change.T


def _trials(
    linear: LinearisedFit, grouped: GroupedDesign, dimensions: tuple[Dimension, ...]
) -> list[StepSize]:
    if dimensions == ("power",):
        return [StepSize((_SLOPE,), False)]
    model = linear.fitted.model
    if dimensions == ("concentration",):
        name = Anatomy(model, grouped.dosed).concentration
        if name not in model.spec.observations:
            raise NotApplicableError("the concentration is not observed")
        seen = linear.f[
            linear.problem.bound.design.output == list(model.spec.observations).index(name)
        ]
        if not (seen > 0).any():
            raise NotApplicableError("the concentration is not observed")
        return [StepSize((3 * level,), False) for level in np.quantile(seen[seen > 0], [0.5, 0.95])]
    after, kilograms = grouped.since_dose > 0, grouped.numbers.get("WT", np.ones(1))
    if not after.any():
        raise NotApplicableError("no sample follows a dose")
    scalings = [False, True] if kilograms.max() > 2 * kilograms.min() else [False]
    trials = []
    for scaled in scalings:
        pace = (kilograms[after] / model.spec.reference_weight) ** 0.25 if scaled else 1
        early, late = np.quantile(grouped.since_dose[after] / pace, [0.05, 0.8])
        times = np.geomspace(early, late, 3)
        trials += [
            StepSize((t / 4,) if len(dimensions) == 1 else (_RATIO, 1 / t), scaled) for t in times
        ]
    return trials


def scale_column(linear: LinearisedFit, grouped: GroupedDesign, scale: str) -> Floats:
    """Return how the predictions move with the log of a factor on the doses or an observation."""
    fitted, bound = linear.fitted, linear.problem.bound
    if scale != DOSE_SCALE:
        name = scales(fitted.model, grouped.dosed)[scale]
        return linear.f * (
            bound.design.output == list(fitted.model.spec.observations).index(str(name))
        )
    _rewritten(fitted.model, grouped.dosed, scale, None)
    solver = bound.with_doses(1 + _DOSE_STEP)
    values = bound.solved(solver(bound.inputs(fitted.truth.effects, linear.eta)))
    return (linear.noise.centred(values)[0, :, 0] - linear.f) / _DOSE_STEP


def log_ratios_to_typical(fitted: Fit, grouped: GroupedDesign, scale: str) -> Floats:
    """Return observed over typically predicted where a scale shows, and NaN elsewhere."""
    problem, name = fitted.problem, scales(fitted.model, grouped.dosed)[scale]
    design, names = problem.bound.design, np.array([*fitted.model.spec.observations, ""])
    (f,), seen = typical(problem.bound, fitted.truth), problem.observations.value[design.row]
    rows = (names[design.output.clip(max=len(names) - 1)] == name) & (problem.data.side == 0)
    return logs_of(np.divide(seen, f, out=np.zeros(len(f)), where=rows & (f != 0)))
