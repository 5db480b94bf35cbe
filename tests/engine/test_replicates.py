"""Replicates have the distribution that the model file states."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import whereoff
from tests.helpers import ORAL, design, observed, verdicts

N = 20_000
ROWS = pd.DataFrame({"ID": 1, "TIME": [1, 2, 4], "OCC": [1, 1, 2]})


def draws(model_file, equations, rest, data=ROWS):
    return whereoff.simulate(data, model_file(equations, rest), N).values


@pytest.mark.parametrize(
    ("error", "law"),
    [
        ('"additive"\nsd = 0.3', stats.norm(0.5, 0.3)),
        ('"proportional"\nsd = 0.2', stats.norm(0.5, 0.1)),
        ('"combined"\nadditive_sd = 0.3\nproportional_sd = 0.8', stats.norm(0.5, 0.5)),
        ('"combined1"\nadditive_sd = 0.3\nproportional_sd = 0.8', stats.norm(0.5, 0.7)),
        ('"lognormal"\nsd = 0.3', stats.lognorm(0.3, scale=0.5)),
        ('"binary"', stats.bernoulli(0.5)),
        ('"count"', stats.poisson(0.5)),
    ],
)
@pytest.mark.parametrize("animals", [1, 4])
def test_errors(model_file, error, law, animals):
    y = draws(model_file, "y = 0.5", f"[observations.y]\nerror = {error}", ROWS.assign(N=animals))
    assert y.mean() == approx(law.mean(), abs=0.01)
    assert y.std() == approx(law.std() / animals**0.5, rel=0.03)


@pytest.mark.parametrize("effects", [1, 2, 5])
def test_a_group_mean_is_that_of_its_animals(model_file, effects):
    names = "ABCDE"[:effects]
    rest = "".join(
        f"{name} = {{ value = 1, subject_sd = {0.5 / effects**0.5} }}\n" for name in names
    )
    model = (
        f"y = exp(-TIME / 2 * {' * '.join(names)})",
        f'[parameters]\n{rest}[observations.y]\nerror = "lognormal"\nsd = 0.4',
    )
    animals, means = (draws(model_file, *model, ROWS.assign(N=n)) for n in (1, 10))
    assert means.mean(axis=0) == approx(animals.mean(axis=0), rel=0.02)


def test_correlations_between_effects_occasions_and_errors(model_file):
    rest = """[parameters]
    A = { value = 1, transform = "none", subject_sd = 2, occasion_sd = 1 }
    B = { value = 0, transform = "none", subject_sd = 0.5 }
    [[correlations]]
    parameters = ["B", "A"]
    values = [-0.6]
    [observations.y]
    error = "additive"
    sd = 1.5
    ar1 = 0.7"""
    t, same = ROWS["TIME"].to_numpy(), np.equal.outer(*[ROWS["OCC"].to_numpy()] * 2)
    expected = 4 + 0.25 * np.outer(t, t) - 0.6 * np.add.outer(t, t) + same
    expected += 2.25 * 0.7 ** np.abs(np.subtract.outer(t, t))
    assert np.cov(draws(model_file, "y = A + B * TIME", rest).T) == approx(expected, abs=0.2)


def test_times_to_event_follow_the_hazard(model_file):
    model = model_file("h = 0.1 * TIME", '[observations.h]\nerror = "tte"')
    table = whereoff.simulate(pd.DataFrame({"ID": [1], "TIME": 5}), model, 5000).table
    chance = -np.expm1(-0.05 * 25)
    assert table["DV"].mean() == approx(chance, abs=0.02)
    assert (table["TIME"][table["DV"] == 0] == 5).all()
    uniform = -np.expm1(-0.05 * table["TIME"][table["DV"] == 1] ** 2) / chance
    assert stats.kstest(uniform, "uniform").pvalue > 0.001


MODEL = """[parameters]
KA = 1
CL = { value = 2, subject_sd = 0.2 }
V = { value = 10, subject_sd = 0.2 }
[observations.conc]
error = "lognormal"
sd = 0.1
"""


def test_the_seed_alone_decides(model_file, monkeypatch):
    model = model_file(ORAL.replace("* central", "* central / (1 + conc)"), MODEL)
    found = []
    for threads, n, seed in (("1", 400, 1), ("3", 500, 1), ("1", 1, 2)):
        monkeypatch.setenv("WHEREOFF_THREADS", threads)
        found.append(whereoff.simulate(design(subjects=30), model, n, seed=seed).values)
    np.testing.assert_array_equal(found[0], found[1][:400])
    assert (found[0][0] != found[2][0]).all()


def test_the_written_replicates_serve_a_diagnosis(model_file, tmp_path):
    model = model_file(ORAL, MODEL)
    data = observed(design(subjects=30), model, seed=2)
    data["SPECIES"] = np.array(["rat", "dog", "monkey"])[data["ID"] % 3]
    data.loc[data["SPECIES"] == "dog", "DV"] *= 2
    path = whereoff.simulate(data, model, 200).write(tmp_path)
    assert list(pd.read_csv(path)) == ["REP", "ROW", "ID", "TIME", "DVID", "DV"]
    found = verdicts(whereoff.diagnose_species(data, path).to_dict())
    assert [name for name, verdict in found.items() if verdict == "misfit"] == ["dog"]
