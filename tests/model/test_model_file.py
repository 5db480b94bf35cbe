"""What a model file may say, and how its mistakes are reported."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import whereoff
from tests.helpers import IV, PLAIN, design, observed
from whereoff import InputError
from whereoff.api.models import ready_models
from whereoff.model.equations import parse_equations

VALUES = "[parameters]\nCL = 2\nV = 10\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-X^2 + 2^-1", -8.5),
        ("2^3^2 / X / 2", 512 / 6),
        ("exp(log(X)) + sqrt(X * 3) + log10(100) + abs(-X)", 11),
        ("min(X, 2) + max(X, 2) + pow(X, 0.5)", 5 + 3**0.5),
        ("ifelse(X > 2 && X <= 3, 5, 7) + (X == 3) + (X != 3) + (1 < X < 2)", 6),
        ('(SEX == "f") + 2 * (SEX != "F")', 1),
        ("logit(expit(X)) + tanh(X) + sin(X) * cos(X)", 3 + np.tanh(3) + np.sin(6) / 2),
        ("lambda + E + I\nlambda = 1\nE = 2 * I\nI = (X  # a note\n + TIME)", 13),
    ],
)
def test_arithmetic(model_file, text, expected):
    data = pd.DataFrame({"ID": [1], "TIME": 1, "X": 3, "SEX": "F"})
    found = whereoff.simulate(data, model_file(f"conc = {text}", PLAIN), typical=True)
    assert found.values[0] == approx([expected])


@pytest.mark.parametrize(
    ("equations", "rest", "message"),
    [
        (IV.replace("-CL", "-Cl"), VALUES + PLAIN, r"line 2: Cl is not .* Did you mean '?CL"),
        (IV + " * expp(V)", VALUES + PLAIN, r"line 3: there is no function expp\. Did you mean"),
        (IV + "\nV = 3", VALUES + PLAIN, "V is a parameter, and is also defined on line 4"),
        (IV + "\na = b\nb = a", VALUES + PLAIN, "depends on itself"),
        (IV, VALUES + PLAIN.replace("conc", "cnoc"), "cnoc is not a variable.*conc"),
        (IV, VALUES + "K = { value = 1, subjct_sd = 1 }\n" + PLAIN, "subjct_sd.*subject_sd"),
        (IV, VALUES.replace("2", "-2") + PLAIN, 'transform = "none"'),
        (IV, VALUES + PLAIN.replace("additive", "combined"), "additive_sd and proportional_sd"),
        (IV, VALUES + PLAIN + '[doses]\niv = { into = "centrl" }', "centrl.*central"),
        (IV + " * " + "(1 + " * 40 + "1" + ")" * 40, VALUES + PLAIN, "limit of 30"),
        ("\n".join(f"d/dt(x{i}) = 1" for i in range(51)), PLAIN, "limit of 50"),
        (IV + " + 1" * 600, VALUES + PLAIN, "limit of 2,000"),
        (IV + " * 9^9^9^9", VALUES + PLAIN, "ID 1 at time 0.5: a value is not finite"),
    ],
    ids=lambda value: value[-12:],
)
def test_mistakes(model_file, equations, rest, message):
    with pytest.raises(InputError, match=message):
        whereoff.simulate(design(), model_file(equations, rest), typical=True)


@pytest.mark.parametrize(
    "text",
    ["open('{}', 'w')", "__import__('pathlib').Path('{}').touch()", "[1][0]", "V.real", "'a'"],
)
def test_an_equation_cannot_run_python(model_file, tmp_path, text):
    model = model_file(f"conc = {text.format((tmp_path / 'ran').as_posix())}", VALUES + PLAIN)
    with pytest.raises(InputError, match="line 2"):
        whereoff.simulate(design(), model)
    assert not (tmp_path / "ran").exists()


@given(st.lists(st.sampled_from([*"ab1.e()+-*/^,=<>!&|'\"\n #[:\\", "exp", "d/dt(", "not "])))
def test_any_text_is_parsed_or_refused(tokens):
    try:
        assert list(parse_equations("y = " + "".join(tokens)))
    except InputError as error:
        assert "line" in str(error)


@pytest.mark.parametrize("name", ready_models())
@pytest.mark.slow
def test_a_ready_model_recovers_its_own_values(tmp_path, name):
    model = whereoff.copy_model(name, tmp_path / "model.toml")
    data = design([0.5, 1, 2, 4, 8, 24, 72], 24, AMT=200.0).assign(WT=lambda t: 50 + 2 * t["ID"])
    if name == "pbpk":
        data = data[data["ID"] <= 8].assign(
            SPECIES="human", ROUTE="po", FORM="solution", FOOD="fasted"
        )
    if name == "logistic":
        data = pd.DataFrame({"ID": range(400), "EXPOSURE": np.arange(400) % 80})
    elif "dvid = 2" in model.read_text():
        second = data[data["EVID"] == 0].assign(DVID=2)
        data = pd.concat([data.assign(DVID=1), second]).sort_values(["ID", "TIME"], kind="stable")
    data = observed(data, model)
    truth, found = (
        whereoff.fit(data, model, evaluate=only).to_dict()["fit"] for only in (True, False)
    )
    free = sum(not one["fixed"] for one in found["parameters"].values())
    assert found["converged"]
    assert 0 < truth["ofv"] - found["ofv"] < stats.chi2.isf(1e-4, free)
    with pytest.raises(InputError, match="exists"):
        whereoff.copy_model(name, model)


@pytest.mark.parametrize("time", ["TIME", "t"])
def test_a_model_of_time_needs_times(model_file, time):
    with pytest.raises(InputError, match="no column TIME"):
        whereoff.simulate(pd.DataFrame({"ID": [1]}), model_file(f"conc = 2 * {time}", PLAIN))
