"""Small cases whose answers can be worked out on paper."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from benchmarks.pk import long_table
from tests.helpers import codes, column, flagged
from whereoff import compare_estimates, diagnose_species

ONE = '[[interface]]\nname = "a"\n'


@pytest.mark.parametrize("name", ["STANDARDIZED", "CWRES", "IWRES"])
@pytest.mark.parametrize("held_out", [False, True])
def test_four_high_residuals_are_a_signal_but_no_conclusion(name, held_out):
    values = [-0.4, 0.2, 0.1, -0.1, 1.1, 1.3, 0.9, 1.1]
    data = pd.DataFrame({"ID": range(8), "SPECIES": list("AAAABBBB"), name: values})
    content = diagnose_species(data, held_out=held_out).to_dict()
    a, b = content["groups"].values()
    assert (a["mean_residual"], b["mean_residual"]) == approx((-0.05, 1.10))
    assert (a["mean_residual_se"], b["mean_residual_se"]) == approx((0.5, 0.5))
    assert b["mean_residual"] / b["mean_residual_se"] == approx(2.20)
    assert b["verdict"] == "inconclusive"
    assert "few_subjects" in codes(content, "B")


def test_nine_independent_residuals_have_a_standard_error_of_a_third():
    data = pd.DataFrame({"ID": range(9), "SPECIES": "rat", "CWRES": np.linspace(-1, 1, 9)})
    assert diagnose_species(data).to_dict()["groups"]["rat"]["mean_residual_se"] == approx(1 / 3)


def test_contrast_of_normalised_clearances():
    table = pd.DataFrame(
        {"SPECIES": list("abc"), "ESTIMATE": [0.8, 1.05, 1.62], "SE": [0.1, 0.12, 0.2]}
    )
    contrast = compare_estimates(table).to_dict()["contrasts"][-1]
    assert (contrast["a"], contrast["b"]) == ("c", "b")
    assert [contrast[key] for key in ("difference", "se", "z")] == approx(
        [0.57, 0.233, 2.44], abs=5e-3
    )


def test_largest_species_mean_against_replicates():
    # Each row's replicates have mean 0 and SD 1, and six of them in each row reach 2.6.
    body = np.linspace(-1, 1, 994)
    row = np.append([-3, 3] * 3, body * np.sqrt((999 - 6 * 9) / (body @ body)))
    replicates = np.column_stack([np.roll(row, shift) for shift in (0, 300, 600)])
    data = pd.DataFrame({"ID": [1, 2, 3], "SPECIES": list("abc"), "DV": [0.2, -0.4, 2.6]})
    check = diagnose_species(data, long_table(replicates)).to_dict()["predictive_checks"][0]
    assert (check["name"], check["group"]) == ("max_abs_mean", "c")
    assert (check["observed"], check["tail"]) == approx((2.6, 0.018))
    assert check["mc_error"] == approx(np.sqrt(0.018 * 0.982 / 1000))


def test_cmax_against_a_prediction_with_an_sd(run_chain):
    text = ONE + 'table = "t.csv"\npredicted = { value = 96, sd = 12 }\nobserved = { value = "C" }'
    (interface,) = run_chain(text, t=pd.DataFrame({"C": [100, 120]}))["interfaces"]
    assert column(interface, "residual") == approx([4, 24])
    assert column(interface, "standardized") == approx([1 / 3, 2])


def test_three_aucs_are_too_few_for_a_trend(run_chain):
    table = pd.DataFrame({"DOSE": [1, 2, 3], "O": [21, 25, 29], "P": [20, 22, 24]})
    sides = 'predicted = { value = "P", se = 2.0 }\nobserved = { value = "O", se = 1.5 }'
    content = run_chain(ONE + 'table = "t.csv"\nby = ["DOSE"]\n' + sides, t=table)
    (interface,) = content["interfaces"]
    assert column(interface, "se") == approx([2.5] * 3)
    assert column(interface, "standardized") == approx([0.4, 1.2, 2.0])
    assert "trend" not in {finding["pattern"] for finding in content["findings"]}
    assert "few_rows" in codes(content)
    assert interface["verdict"] == "inconclusive"


def test_responders_against_a_fixed_probability(run_chain):
    sides = "predicted = { value = 0.30 }\nobserved = { events = 42, n = 100 }"
    (row,) = run_chain(ONE + 'family = "binomial"\n' + sides)["interfaces"][0]["rows"]
    found = [row[key] for key in ("predicted", "se", "residual", "standardized")]
    assert found == approx([30, 4.583, 12, 2.619], abs=5e-4)


def test_trial_rate_with_poor_adherence(run_chain):
    content = run_chain(
        ONE
        + 'predicted = { value = 40, sd = 6, unit = "%" }\nobserved = { value = 25, unit = "%" }\n'
        "conduct.adherence = { planned = 0.90, actual = 0.65 }"
    )
    (interface,) = content["interfaces"]
    assert (interface["rows"][0]["residual"], interface["rows"][0]["standardized"]) == (-15, -2.5)
    assert [(item["item"], item["differs"]) for item in interface["conduct"]] == [
        ("adherence", True)
    ]
    assert "adherence" in [lead["item"] for lead in content["leads"]]
    assert flagged(content)[0]["size"] == approx(-15)


@pytest.mark.parametrize(
    ("sides", "key", "expected"),
    [
        ("predicted.value = 20\nobserved.value = 18", "residual", -2),
        (
            "covariance = 6\npredicted = { value = 1, se = 3 }\nobserved = { value = 2, se = 4 }",
            "se",
            13**0.5,
        ),
        ("predicted = { value = 50, sd = 3 }\nobserved.value = 56", "standardized", 2),
    ],
)
def test_lone_rows(run_chain, sides, key, expected):
    assert run_chain(ONE + sides)["interfaces"][0]["rows"][0][key] == approx(expected)
