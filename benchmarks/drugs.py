"""Error rates of `whereoff species --model` where every species differs, as in real drugs."""

import re
import tempfile
import zlib
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.drug_cases import MEASURED, Design, study
from benchmarks.tables import cell, row, scores
from whereoff.api.benchmarking import decide_model

SEED = 15
_BOTH = ("iv", "po")
DEVELOPED_ON = {
    "IV": Design(),
    "IV, 3 animals": Design(animals=3),
    "oral, four species": Design(MEASURED, routes=("po",)),
    "two species, two studies each": Design(MEASURED[:2], 12, _BOTH, studies=2),
    "two compartments, IV and oral": Design(routes=_BOTH, compartments=2),
    "one sample each": Design(animals=48, samples=1),
    "20% censored": Design(routes=("po",), censored=True),
    "a response": Design(response=True),
}
SET_ASIDE = {
    "five species, 2 or 3 samples each": Design(("mouse", *MEASURED), 18, _BOTH, samples=3),
    "group means, two compartments": Design(animals=3, compartments=2, mean_of=4),
    "oral, a response, 3 animals": Design(MEASURED, 3, ("po",), response=True),
}
DESIGNS = DEVELOPED_ON | SET_ASIDE
FAULTS = {
    "CL changes 3-fold with dose in one species": "dose",
    "CL differs 2-fold by sex in one species": "sex",
    "CL follows an unbound fraction that spans 4-fold": "binding",
    "one species' DV or AMT is off 1,000-fold": "unit",
    "doses per kg are taken as totals": "per kg",
}
_BETWEEN_SPECIES = ("group", "differs", "rule", "exponent")


def run(name, set_aside, index):
    """A fault is planted in each design with serial samples in turn."""
    rng, fault = np.random.default_rng([SEED, zlib.crc32(name.encode()), index]), FAULTS.get(name)
    pool = (DESIGNS if set_aside else DEVELOPED_ON).values()
    serial = [one for one in pool if one.samples == Design.samples and one.mean_of == 1]
    design = serial[index % len(serial)] if fault else DESIGNS[name]
    design = replace(design, species=MEASURED) if fault == "binding" else design
    case = study(rng, design, set_aside, fault)
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.toml")
        model.write_text(case.model, encoding="utf-8")
        found = decide_model(case.data, model, index, case.species_data)
    labels = [label for label, _ in found.leads]
    wrong = [n for n, kind in found.leads if kind not in _BETWEEN_SPECIES and n not in case.right]
    wrong += [f.name for f in found.patterns if f.pattern == "subgroup" or f.against == "DOSE"]
    logs = np.log(case.truth)
    known = [one for one in found.deviations if one.interval and one.parameter in logs]
    covers = []
    for one in known:
        among = [other.group for other in known if other.parameter == one.parameter]
        fold = np.exp(logs.loc[one.group, one.parameter] - logs.loc[among, one.parameter].mean())
        covers.append(bool(one.interval[0] <= fold <= one.interval[1]))
    return {
        "false fault": bool(wrong),
        "pattern left": bool(found.patterns),
        "covered": sum(covers),
        "folds": len(covers),
        "named": bool({*labels} & {*case.right}),
        "named first": bool({*labels[:1]} & {*case.right}),
        "leads": labels,
        "wrong": wrong,
    }


def _coverage(found):
    """The folds of one study are correlated, so the study is the unit of its error."""
    rate = found["covered"].sum() / found["folds"].sum()
    error = (found["covered"] - rate * found["folds"]).std() / found["folds"].mean()
    return f"{100 * rate:.1f} ({100 * error / np.sqrt(len(found)):.1f})"


def _runs(name, n):
    return scores(f"drugs, {name}", partial(run, name, True), n)


def _cells(found, *columns):
    return f"{len(found):,}", *(cell(found[column].mean(), len(found)) for column in columns)


def rows(only):
    clean, columns = [], ("false fault", "pattern left")
    header = row("Clean study", "runs", *columns, "folds covered")
    for name in filter(re.compile(only).search, DESIGNS):
        clean.append(
            found := _runs(
                name, 500 if name == "IV, 3 animals" else 170 if name in SET_ASIDE else 100
            )
        )
        shown = name + " (set aside)" * (name in SET_ASIDE)
        yield header, row(shown, *_cells(found, *columns), _coverage(found))
    if len(clean) == len(DESIGNS):
        found = pd.concat(clean)
        yield header, row("all", *_cells(found, *columns), _coverage(found))
    columns = ("named", "named first", "false fault")
    for name in filter(re.compile(only).search, FAULTS):
        yield (
            row("Fault in a real drug", "runs", *columns),
            row(name, *_cells(_runs(name, 500), *columns)),
        )
