"""Faults that no one parameter of a richer model takes up, and predictions in spite of faults."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg

import whereoff
from tests.helpers import codes, nearly_covers, verdicts

WEIGHTS = {"mouse": 0.025, "rat": 0.25, "monkey": 4.0, "dog": 10.0}
EQUATIONS = """d/dt(depot) = -KA * depot
d/dt(central) = KA * depot - (CL + Q) / V1 * central + Q / V2 * tissue
d/dt(tissue) = Q / V1 * central - Q / V2 * tissue
conc = central / V1"""
REST = """[parameters]
CL = { value = 0.5, allometry = 0.75, subject_sd = 0.3 }
V1 = { value = 1.0, allometry = 1.0, subject_sd = 0.2 }
Q = { value = 1.0, allometry = 0.75 }
V2 = { value = 2.0, allometry = 1.0 }
KA = 1.2
F = { value = 0.3, transform = "logit" }
[doses]
po = { into = "depot", fraction = "F" }
iv = { into = "central" }
[observations.conc]
error = "lognormal"
sd = 0.15
"""


def study(clearance=lambda who: 1, fraction=lambda who: 0.3, route=None):
    """Each function takes a subject. The curves are matrix exponentials."""
    rng, rows = np.random.default_rng(0), []
    for i, species in enumerate(np.repeat(list(WEIGHTS), 8)):
        w = WEIGHTS[species]
        who = {"ID": i, "SPECIES": species, "WT": w, "SEX": "MF"[i // 2 % 2]}
        who["ROUTE"] = route(who) if route else ("iv", "po")[i % 2]
        cl, v, q = (
            0.5 * w**0.75 * rng.lognormal(0, 0.25) * clearance(who),
            w * rng.lognormal(0, 0.2),
            w**0.75,
        )
        rates = np.array([[-1.2, 0, 0], [1.2, -(cl + q) / v, q / 2 / w], [0, q / v, -q / 2 / w]])
        start = [w * fraction(who), 0, 0] if who["ROUTE"] == "po" else [0, w, 0]
        rows.append(who | {"TIME": 0.0, "EVID": 1, "AMT": w})
        for time in np.array([0.1, 0.25, 0.5, 1, 2, 4, 8, 12, 24]) * (w / 2) ** 0.2:
            value = (linalg.expm(rates * time) @ start)[1] / v * rng.lognormal(0, 0.15)
            rows.append(who | {"TIME": time, "EVID": 0, "DV": value})
    return pd.DataFrame(rows)


@pytest.fixture(scope="module")
def quick(model_file):
    def run(data, more="", **options):
        model = model_file(EQUATIONS, REST + more)
        return whereoff.diagnose_species(data, model=model, quick=True, **options).to_dict()

    return run


@pytest.mark.parametrize(
    ("column", "factor", "kinds"),
    [("DV", 3, {"group"}), ("DV", 1e3, {"scale"}), ("AMT", 4, {"group"})],
)
def test_data_that_are_off_by_a_factor_are_no_further_compartment(quick, column, factor, kinds):
    """A factor that drugs can show is told as binding, with the data as its rival."""
    data = study()
    data.loc[data["SPECIES"] == "rat", column] *= factor
    found = quick(data)
    lead = found["leads"][0]
    assert ({one["kind"] for one in found["leads"]}, found["shared"]) == (kinds, [])
    assert "dose scale (rat)" in lead["rivals"]
    assert nearly_covers(
        lead["interval"], factor if (column, kinds) != ("DV", {"group"}) else 1 / factor
    )
    assert [name for name, one in verdicts(found).items() if one == "misfit"] == ["rat"]


def test_one_study_in_another_unit_is_named(quick):
    data = study()
    data["STUDY"] = data["ID"] // 4
    data.loc[data["STUDY"] == 3, "DV"] *= 1000
    lead = quick(data)["leads"][0]
    assert (lead["kind"], lead["within"]) == ("scale", {"STUDY": "3"})
    assert nearly_covers(lead["interval"], 1000)


def test_a_bioavailability_near_its_bound_has_a_lower_limit_and_no_rival(quick):
    (lead,) = quick(study(fraction=lambda who: 1 if who["SPECIES"] == "dog" else 0.3))["leads"]
    assert (lead["label"], lead["rivals"]) == ("F (dog)", []) and lead["interval"][0] > 2


@pytest.mark.parametrize("oral", ["mouse", "dog"])
def test_a_species_with_a_route_of_its_own_is_said_to_be_confounded(quick, oral):
    found = quick(study(route=lambda who: "po" if who["SPECIES"] == oral else "iv"))
    assert "confounded_with_route" in codes(found, "all")


HUMAN = {"WT": 70, "AMT": 70, "ROUTE": "iv", "TIME": 2000}


def clearance(found):
    return next(one for one in found["prediction"]["parameters"] if one["name"] == "CL")


def test_an_effect_of_one_species_still_counts_as_variation_between_species(quick):
    data = study(lambda who: 4 if who["SPECIES"] == "rat" else 1)
    effect = '[[effects]]\nparameter = "CL"\nwhere.SPECIES = "rat"'
    plain, revised = (clearance(quick(data, more, predict=HUMAN)) for more in ("", effect))
    assert revised["interval"] == pytest.approx(plain["interval"], rel=0.05)


def test_repeated_doses_have_the_area_that_their_clearance_gives(quick):
    found = quick(study(), predict=HUMAN | {"II": 24, "ADDL": 89, "TIME": 3000})
    peak, area, *_ = found["prediction"]["summaries"]
    assert area["value"] == pytest.approx(90 * 70 / clearance(found)["value"], rel=0.01)
    assert peak["name"] == "conc peak" and peak["value"] > 0.9


@pytest.mark.parametrize("error", ['"proportional"\nsd = 0.1', '"additive"\nsd = 3.0'])
@pytest.mark.parametrize("state", [False, True])
def test_a_response_in_another_unit_is_one_fault(model_file, error, state):
    rng, data = np.random.default_rng(1), study().assign(DVID="conc")
    samples = data[data["EVID"] == 0]
    mean = 20 + 30 * samples["TIME"] ** 0.5 if not state else 20 + 3 * samples["TIME"]
    noise = rng.standard_normal(len(mean)) * (3 if "additive" in error else 0.1 * mean)
    value = (mean + noise) * np.where(samples["SPECIES"] == "dog", 1000, 1)
    data = pd.concat([data, samples.assign(DVID="y", DV=value)]).sort_values(["ID", "TIME"])
    response = "y(0) = BASE\nd/dt(y) = RISE / 10" if state else "y = BASE + RISE * sqrt(TIME)"
    rest = (
        REST.replace("KA =", "BASE = 20.0\nRISE = 30.0\nKA =")
        + f"[observations.y]\nerror = {error}"
    )
    found = whereoff.diagnose_species(
        data, model=model_file(f"{EQUATIONS}\n{response}", rest), quick=True
    ).to_dict()
    assert found["leads"][0]["label"] == "y scale (dog)"
    assert nearly_covers(found["leads"][0]["interval"], 1000)
    assert not {"BASE", "RISE"} & {one["parameter"] for one in found["leads"]}
