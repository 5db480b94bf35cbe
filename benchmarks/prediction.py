"""How well the human is predicted from animals, for drugs that the reference has not seen."""

import re
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import whereoff
from benchmarks.drug_cases import EXPONENTS, LOMBARDO, MEASURED, Design, concentrations, study
from benchmarks.pk import WEIGHTS
from benchmarks.reference import SETS, among, predicted, tuned
from benchmarks.tables import cell, row, scores
from whereoff.api.benchmarking import Disposition, parallel_map, read_past_drugs

SEED, FOLDS, LEVELS = 16, 10, (50, 80, 95)
_COVERS = [f"{level}% covers" for level in LEVELS]
_ACCURACY = ["drugs", "fold error", "within 2-fold", "95% spans", *_COVERS]
STUDIES = {
    "IV": Design(),
    "oral and IV, two compartments": Design(animals=8, routes=("iv", "po"), compartments=2),
    "oral and IV, rat and dog": Design(MEASURED[:2], 8, ("iv", "po")),
}


@cache
def _drugs():
    """All of them, and the fold of each."""
    drugs = read_past_drugs(LOMBARDO)
    return drugs, np.random.default_rng(SEED).permutation(len(drugs.values)) % FOLDS


def held_out(species, fold):
    """Return a fold's predictions, without and with unbound fractions, as learnt from the rest."""
    drugs, folds = _drugs()
    scatter, own = tuned(among(drugs, folds != fold), species), among(drugs, folds == fold)
    return [predicted(scatter, own, species, binding).tolist() for binding in (False, True)]


def _scored(seen, mean, scale, df):
    ends = {level: scale * stats.t.ppf(0.5 + level / 200, df) for level in LEVELS}
    covers = {f"{level}% covers": np.abs(seen - mean) <= end for level, end in ends.items()}
    return pd.DataFrame({"error": mean - seen, "width": 2 * ends[95], **covers}).dropna()


def _accuracy(errors):
    errors = np.abs(errors.dropna())
    return (
        str(len(errors)),
        f"{np.exp(errors.mean()):.2f}",
        cell((errors <= np.log(2)).mean(), len(errors)),
    )


def _cells(found):
    """Those of _ACCURACY, and the coverage among the narrowest quarter."""
    narrow = found[found["width"] <= found["width"].quantile(0.25)]
    covers = [cell(own[name].mean(), len(own)) for own in (found, narrow) for name in _COVERS]
    return *_accuracy(found["error"]), f"{np.exp(found['width'].median()):.1f}", *covers


def _usual_errors(species):
    """Yield the errors of the usual methods, for the drugs that have a value in all the species."""
    weights = np.array([WEIGHTS[one] for one in (*species, "human")])
    scaling = np.log(weights) * [[EXPONENTS["CL"]], [EXPONENTS["V"]]]
    for values, unbound in zip(*_drugs()[0].of([*species, "human"]), strict=True):
        logs = np.where(np.isfinite(values).all(axis=1)[:, None], values + scaling, np.nan)
        own = Disposition(
            [*species, "human"], weights, np.exp(unbound), 0 * weights, logs[None, :, :-1], scaling
        )
        for one in own.usual_methods():
            errors = np.log(np.array([one.clearance, one.volume], float)) - logs[:, -1]
            yield one.name, *errors


@cache
def _table():
    """The drugs as a user would give them, and the names of those that all four species had."""
    table = pd.read_csv(LOMBARDO, usecols=["DRUG", "SPECIES", "WT", "FU", "CL_L_H", "VSS_L"])
    whole = table[(table["CL_L_H"] > 0) & (table["VSS_L"] > 0)].value_counts("DRUG")
    return table, sorted(whole.index[whole == len(MEASURED)])


def run(name, index):
    """Predict a simulated study of one drug by the whole command, with the others as reference."""
    (table, names), design = _table(), STUDIES[name]
    rng = np.random.default_rng([SEED, list(STUDIES).index(name), index])
    case = study(rng, design, None, drug=names[index], unstudied=("human",))
    human, route = case.truth.loc[["human"]].reset_index(drop=True), design.routes[-1]
    for one in human.columns.intersection(list(EXPONENTS)):
        human[one] *= 70 ** EXPONENTS[one]
    oral, times = np.array([route == "po"]), np.geomspace(1e-4, 1e3, 2000)[None]
    truth = {
        "AUC": 100 * (human["F"][0] if route == "po" else 1) / human["CL"][0],
        "Cmax": concentrations(human, np.array([100.0]), oral, times).max(),
    }
    with tempfile.TemporaryDirectory() as folder:
        (model := Path(folder, "model.toml")).write_text(case.model, encoding="utf-8")
        given, others = {"WT": 70, "AMT": 100, "ROUTE": route}, table["DRUG"] != names[index]
        result = whereoff.predict(case.data, model, given, reference=table[others], seed=index)
    found = {}
    for metric, seen in truth.items():
        own = result.results.predictions[0].find(f"conc {metric}")
        found[f"{metric} error"] = np.log(own.value / seen)
        found[f"{metric} width"] = np.log(own.interval[1] / own.interval[0])
        for level, (low, high) in own.intervals.items():
            found[f"{metric} {level}% covers"] = bool(low <= seen <= high)
    return found


def rows(only):
    wanted, narrowest = re.compile(only).search, [f"narrowest: {level}%" for level in LEVELS]
    header = row("The human from", *_ACCURACY, *narrowest)
    for species in SETS:
        if not wanted(name := ", ".join(species)):
            continue
        folds = parallel_map(name, partial(held_out, species), range(FOLDS), inputs="benchmarks")
        plain, bound = np.concatenate(folds, axis=2)
        for i, quantity in enumerate(("CL", "Vss")):
            cells = _cells(_scored(*plain[..., i]))
            # From one species every drug has the same width, but for the chance of its fold.
            cells = cells if len(species) > 1 else (*cells[: len(_ACCURACY)], *[""] * len(LEVELS))
            yield header, row(f"{name}: {quantity}", *cells)
            if species[:2] == MEASURED[:2]:
                yield header, row(f"{name}: {quantity}, with FU", *_cells(_scored(*bound[..., i])))
    columns = [f"{quantity}: {one}" for quantity in ("CL", "Vss") for one in _ACCURACY[:3]]
    if wanted("usual methods"):
        errors = pd.DataFrame(_usual_errors(SETS[0]), columns=["method", "CL", "Vss"])
        for method, own in errors.groupby("method", sort=False):
            cells = *_accuracy(own["CL"]), *_accuracy(own["Vss"])
            yield row("Usual method", *columns), row(method, *cells)
    header = row("Simulated study", *_ACCURACY, *narrowest)
    for name in filter(wanted, STUDIES):
        found = scores(f"prediction, {name}", partial(run, name), len(_table()[1]))
        for metric in ("AUC", "Cmax"):
            own = found.filter(like=metric).rename(columns=lambda one: one.split(" ", 1)[1])
            yield header, row(f"{name}: {metric}", *_cells(own))
