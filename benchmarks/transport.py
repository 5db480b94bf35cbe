"""Error rates of `whereoff species --model`, beside the usual checks.

python -m benchmarks.transport [--runs 1000] [--other-runs 200] [--only TEXT]
"""

import tempfile
import zlib
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import transport_cases as cases
from benchmarks.pk import one_sample, serial
from benchmarks.tables import cell, head, main, row
from whereoff.engine.simulation import replicates
from whereoff.model.model import read_model
from whereoff.planning.harness import diagnosed, scored
from whereoff.readers.table import from_frame
from whereoff.runtime.jobs import each
from whereoff.species.options import Options
from whereoff.species.transport.inputs import setting_of

SEED = 50
_case = partial(partial, cases.study, design=serial(6))
_EXPONENT = {"model": cases.FITTED_EXPONENT}
MAIN = ("6 animals", "3 animals", "20% censoring")
TRUE_MODELS = {
    "6 animals": _case(),
    "3 animals": _case(design=serial(3)),
    "20% censoring": _case(unkind="censoring"),
    "a fitted exponent": _case(**_EXPONENT),
    "20, 12, 3, 4 and 2 animals": _case(design=serial([20, 12, 3, 4, 2])),
    "16 animals, one sample each": _case(design=one_sample(16)),
    **{
        name: _case(unkind=name)
        for name in (
            "design columns",
            "heavy tails",
            "outliers",
            "study effects",
            "wrong error model",
        )
    },
}
FAULTS = {
    **{f"{name} 2-fold": _case(faults=[(name, 2)]) for name in ("CL", "V", "EC50")},
    "CL 2-fold, fitted exponent": _case(faults=[("CL", 2)], **_EXPONENT),
    "CL and EC50 2-fold, in two species": _case(faults=[("CL", 2), ("EC50", 2)]),
    "a delay in one species": _case(structure="delay"),
    "a delay in all": _case(structure="shared delay"),
    "a Hill slope of 1.8 in all": _case(structure="shared Hill"),
}
_CHECKS = ("rows as independent", "pooled npde", "npde by species", "largest mean")
_RIGHT = (
    "right group",
    "right first",
    "right or rival",
    "all found",
    "covers",
    "wrong alone",
    "innocent blamed",
    "cleared",
)


@cache
def _model(text):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.toml").write_text(text, encoding="utf-8")
        return read_model(Path(folder, "model.toml"))


def run(name, index):
    case = (TRUE_MODELS | FAULTS)[name](
        np.random.default_rng([SEED, zlib.crc32(name.encode()), index])
    )
    options = Options(seed=index)
    setting = setting_of(from_frame(case.data, "the data"), _model(case.model), options)
    found = diagnosed(setting, options)
    study, guilty = setting.study, {one.explanations[0].group for one in case.planted}
    drawn = (
        found.patterns.draws
        if not found.sequence.taken
        else np.concatenate(
            list(replicates(study.bound, found.sequence.first.point.truth, 500, index))
        ).T
    )
    flagged = cases.usual_checks(
        study.data.y, study.scaled(drawn[:, :500].T).T, study.bound.design.subject, setting.group
    )
    specific = guilty and "all" not in guilty
    usual = {
        check: own in {*guilty, "?"} if specific else own != "" for check, own in flagged.items()
    }
    return scored(found, case.planted) | (
        dict.fromkeys(usual, np.nan) if study.data.side.any() else usual
    )


def rates(name, runs):
    scores = pd.DataFrame(each(name, partial(run, name), range(runs))).drop(columns="first")
    return scores.astype(float).agg(["mean", "count"])


def tables(runs, other_runs, only=""):
    for title, own, columns in (
        ("True model", TRUE_MODELS, ("lead", "alarm", *_CHECKS)),
        ("Planted fault", FAULTS, (*_RIGHT, *_CHECKS[1:])),
    ):
        yield from head(title, "runs", *columns)
        for name in (name for name in own if only in name):
            n = runs if name in MAIN else 2 * other_runs if name.endswith(" 2-fold") else other_runs
            found = rates(name, n)
            yield row(name, f"{n:,}", *(cell(*found[column]) for column in columns))


if __name__ == "__main__":
    main(tables, __doc__, 200)
