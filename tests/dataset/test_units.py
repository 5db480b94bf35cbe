"""Stated units reach the model converted. Expected values are closed forms."""

import numpy as np
import pandas as pd
import pytest

import whereoff
from tests.helpers import CASES, IV, dog_doubled, places, study, table, typical, verdicts
from whereoff import InputError
from whereoff.comparison.units import conversion
from whereoff.model.model import read_model
from whereoff.model.units import ModelUnits

BOLUS = 10 * np.exp(-0.2 * 2)
INFUSED = 12.5 * (1 - np.exp(-0.2 * 2))
REPEATED = 10 * (np.exp(-0.2 * 26) + np.exp(-0.2 * 2))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ID,TIME (min),AMT;1,0,100;1,120,", BOLUS),
        ("ID,Time [Days],AMT (\u00b5g);1,0,1e5;1,0.083333333333,", BOLUS),
        ("ID,Time (min after dose),AMT;1,0,100;1,120,", BOLUS),
        ("ID,TIME (nominal),AMT;1,0,100;1,2,", BOLUS),
        ("ID,TIME,AMT;1,0 h,0.1 g;1,120 min,", BOLUS),
        ("ID,TIME,TIMEU,AMT,AMTU;1,0,HOURS,100000,UG;1,120,MIN,,", BOLUS),
        ("ID,TIME,EVID,AMT,UNIT;1,0,1,0.1,g;1,2,0,,ng/mL", BOLUS),
        ("ID,TIME,AMT (mg/kg),WT (g);1,0,400,250;1,2,,250", BOLUS),
        ("ID,TIME,AMT (mg/kg),WT;1,0,50,;1,2,,2", BOLUS),
        ("ID,TIME,AMT (mg/m\u00b2),BSA;1,0,50,2;1,2,,2", BOLUS),
        ("ID,TIME (day),AMT,II,ADDL;1,0,100,1,1;1,1.083333333333,,,", REPEATED),
        ("ID,TIME (h),AMT,II (day),ADDL;1,0,100,1,1;1,26,,,", REPEATED),
        ("ID,TIME,AMT,II,ADDL;1,0,100,24:00,1;1,26,,,", REPEATED),
        ("ID,TIME (min),AMT,DUR;1,0,100,240;1,120,,", INFUSED),
        ("ID,TIME,AMT,DUR (min);1,0,100,240;1,2,,", INFUSED),
        ("ID,TIME (min),AMT (ug),RATE;1,0,100000,416.666666667;1,120,,", INFUSED),
        ("ID,TIME,AMT (mg/kg),RATE,WT;1,0,50,12.5,2;1,2,,,2", INFUSED),
        ("ID,TIME,AMT,RATE (ug/kg/min),WT;1,0,100,208.333333333,2;1,2,,,2", INFUSED),
    ],
)
def test_doses_and_times_in_any_unit(in_hours, text, expected):
    assert typical(table(text), in_hours) == pytest.approx([expected])


def test_a_row_of_units_is_honoured(in_hours, tmp_path):
    (tmp_path / "d.csv").write_text("ID,TIME,AMT\n,min,g\n1,0,0.1\n1,120,\n")
    assert typical(tmp_path / "d.csv", in_hours) == pytest.approx([BOLUS])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ID,TIME,AMT (mg/kg);1,0,1;1,2,", "no positive WT"),
        ("ID,TIME,AMT (mg/m2),WT;1,0,1,70;1,2,,70", "no positive BSA"),
        ("ID,TIME,AMT (umol);1,0,1;1,2,", "molecular_weight"),
        ("ID,TIME,AMT (mg/kg/day),WT;1,0,1,2;1,2,,2", "do not convert"),
        ("ID,TIME [mg],AMT;1,0,1;1,2,", "do not convert"),
        ("ID,TIME,AMT,DV (ng/mll);1,0,1,;1,2,,3", "not a known unit"),
        ("ID,TIME,AMT,DV (nM);1,0,1,;1,2,,3", "molecular_weight"),
        ("ID,TIME,AMT,DV (log);1,0,1,;1,2,,3", "the values themselves"),
        ("ID,TIME (h),TIME_UNIT,AMT;1,0,min,1;1,2,min,", "the heading of TIME says h"),
    ],
)
def test_units_that_cannot_be_honoured_are_refused(in_hours, text, message):
    with pytest.raises(InputError, match=message):
        typical(table(text), in_hours)


def test_a_model_with_no_units_takes_the_data_as_they_are(plain):
    assert typical(table("ID,TIME (day),AMT (ug);1,0,100;1,2,"), plain) == pytest.approx([BOLUS])
    with pytest.raises(InputError, match="unit of TIME"):
        typical(table("ID,TIME,AMT,DUR (min);1,0,100,240;1,2,,"), plain)


def test_observed_values_move_with_their_limits(in_hours):
    def ofv(text):
        return whereoff.fit(table(text), in_hours, evaluate=True).results.fit.ofv

    clean = ofv("ID,TIME,AMT,DV,LLOQ;1,0,100,,;1,2,,7,0.5;1,9,,BLQ,0.5;1,20,,<0.3,0.5")
    for text in (
        "ID,TIME,AMT,DV (ng/ML),LLOQ;1,0,100,,;1,2,,7000,500;1,9,,BLQ,500;1,20,,<300,500",
        "ID,TIME,AMT,DV (ngEq/mL),LLOQ (mg/L);1,0,100,,;1,2,,7000,0.5;1,9,,BLQ,0.5;1,20,,<300,0.5",
        "ID,TIME,AMT,DV,LLOQ (mg/L);1,0,100,,;1,2,,7 ug/mL,0.5;1,9,,BLQ,0.5;1,20,,<300 ng/mL,0.5",
    ):
        assert ofv(text) == pytest.approx(clean)
    with pytest.raises(InputError, match="'BLQ', with no unit"):
        ofv("ID,TIME,AMT,DV,LLOQ;1,0,100,,;1,2,,7 ug/mL,0.5;1,9,,BLQ,0.5;1,20,,<300 ng/mL,500")


def test_a_molecular_weight_and_a_covariate_unit(model_file):
    model = model_file(
        IV.replace("CL / V", "CL * CRCL / 6 / V"),
        'molecular_weight = 500\n[units]\nAMT = "mg"\nCRCL = "L/h"\n[parameters]\nCL = 2\nV = 10\n'
        '[observations.conc]\nerror = "additive"\nsd = 0.5',
    )
    data = table("ID,TIME,AMT (umol),CRCL (mL/min);1,0,200,100;1,2,,100")
    assert typical(data, model) == pytest.approx([BOLUS])


@pytest.mark.parametrize("rest", ['[doses]\niv = { into = "central", per_kg = true }\n', ""])
@pytest.mark.parametrize("dose", ["AMT (mg/kg),WT;1,0,50,2", "AMT (mg),WT;1,0,100,2"])
def test_a_dose_is_multiplied_by_weight_once(model_file, rest, dose):
    text = rest + '[parameters]\nCL = 2\nV = 10\n[observations.conc]\nerror = "additive"\nsd = 1'
    assert typical(table(f"ID,TIME,{dose};1,2,,2"), model_file(IV, text)) == pytest.approx([BOLUS])


@pytest.mark.parametrize(
    ("equations", "cl", "v", "conc", "time", "amount"),
    [
        (IV, "L/day", "L", "ng/mL", "day", "ug"),
        (IV, "mL/min", "mL", "ug/mL", "min", "ug"),
        (IV, "L/h/kg", "L/kg", "mg/L", "h", "mg/kg"),
        (IV, "L/h", "L", "nM", "h", "nmol"),
        (IV.replace("= central", "= 1000 * central"), "L/h", "L", "ng/mL", "h", "mg"),
        (IV.replace("-CL", "-CL * 60 / 1000"), "mL/min", "L", "mg/L", "h", "mg"),
        (IV.replace("CL / V", "0.693 / CL"), "day", "L", "mg/L", "day", "mg"),
        (IV.replace("= central", "= 1000 / 325.4 * central"), "L/h", "L", "uM", "h", None),
    ],
)
def test_a_models_units_follow_from_its_equations(model_file, equations, cl, v, conc, time, amount):
    rest = (
        f'[parameters]\nCL = {{ value = 2, unit = "{cl}" }}\nV = {{ value = 9, unit = "{v}" }}\n'
        f'[observations.conc]\nerror = "additive"\nsd = 1\nunit = "{conc}"'
    )
    units = ModelUnits(read_model(model_file(equations, rest)))
    assert (units.time, units.amount) == (time, amount)


def test_a_volume_in_litres_says_what_an_observation_is_in(model_file):
    model = model_file(
        IV,
        '[parameters]\nCL = 2\nV = { value = 10, unit = "L" }\n[observations.conc]\n'
        'error = "additive"\nsd = 0.5',
    )
    data = table("ID,TIME,AMT (mg),DV (ng/mL);1,0,100,;1,2,,7000")
    assert whereoff.fit(data, model, evaluate=True).residuals["DV"][0] == pytest.approx(7)


@pytest.mark.parametrize(
    ("source", "target", "factor"),
    [
        ("ng/ML", "mg/L", 1e-3),
        ("ng-h/mL", "mg*h/L", 1e-3),
        ("/h", "1/day", 24),
        ("10^9/L", "cells/uL", 1000),
        ("x10E9/L", "10\u00b3/mm3", 1),
        ("ngEq/mL", "ug/L", 1),
        ("mL min-1 kg-1", "L/h/kg", 0.06),
    ],
)
def test_the_fields_spellings(source, target, factor):
    assert conversion(source, target) == pytest.approx(factor)


def test_brackets_that_hold_part_of_a_name_state_no_unit():
    found = whereoff.read(table("ID,TIME (h),DV (rat),PRED (pk);1,1,2,2")).results
    assert found.units == {"TIME": "h"}


def estimates(data, model):
    return whereoff.fit(data, model).estimates.set_index("name")["value"]


@pytest.mark.parametrize(
    "file",
    [
        *(f"stated-units-ignored/{name}.csv" for name in ("wt_g", "dv_ng", "time_min")),
        "amt-per-kg-heading/data.csv",
    ],
)
def test_a_heading_that_contradicts_the_model_is_converted(file):
    found = estimates(CASES / file, (CASES / file).parent / "model.toml")
    assert (found["CL"], found["V"]) == pytest.approx((0.404, 1.48), rel=0.003)


def test_weights_in_grams_give_the_right_human_peak():
    folder = CASES / "stated-units-ignored"
    given = {"WT": 70, "AMT": 100}
    result = whereoff.predict(folder / "wt_g.csv", folder / "model.toml", given, reference="none")
    assert result.results.predictions[0].summaries[0].value == pytest.approx(0.96, rel=0.02)


def test_an_interval_follows_its_own_files_time():
    folder = CASES / "stacked-ii-in-days"
    result = whereoff.diagnose_species(
        folder / "study_*.csv", model=folder / "model.toml", quick=True
    )
    assert set(verdicts(result.to_dict()).values()) == {"consistent"}


def test_the_table_that_read_writes_keeps_its_units(in_hours):
    written = whereoff.read(table("ID,Time (min),Amount (g),DUR (h);1,0,0.1,4;1,120,,")).table
    assert typical(written, in_hours) == pytest.approx([INFUSED])


def test_replicates_in_the_models_units_match_data_in_others():
    folder = CASES / "stated-units-ignored"
    data = pd.read_csv(folder / "dv_ng.csv")
    data = data.assign(TIME=data["TIME"] * 60).rename(columns={"TIME": "TIME (min)"})
    drawn = whereoff.simulate(data, folder / "model.toml", 200).table
    assert not places(whereoff.diagnose_species(data, drawn).to_dict())


def test_predictions_and_relative_errors_follow_dv():
    data, _ = study(shift=dog_doubled, k=1)
    clean = whereoff.diagnose_species(data.assign(PRED_SD=0.3 * data["PRED"])).residuals
    other = data.assign(DV=data["DV"] * 1000, **{"PRED_SD (%)": 30})
    other = other.rename(columns={"DV": "DV (ng/mL)", "PRED": "PRED (mg/L)"})
    found = whereoff.diagnose_species(other).residuals
    np.testing.assert_allclose(found["standardized"], clean["standardized"])


def test_a_limit_on_the_command_line_is_in_the_datas_unit():
    folder = CASES / "stated-units-ignored"
    data = pd.read_csv(folder / "dv_ng.csv")
    result = whereoff.diagnose_species(data, model=folder / "model.toml", quick=True, lloq=500.0)
    assert result.residuals["CENS"].sum() == (data["DV (ng/mL)"] < 500).sum() > 0


def test_the_unit_option_is_honoured_or_refused():
    folder = CASES / "stated-units-ignored"
    data = pd.read_csv(folder / "time_min.csv")
    with pytest.raises(InputError, match="states min"):
        whereoff.diagnose_species(data, model=folder / "model.toml", units={"TIME": "h"})
    bare = data.rename(columns={"TIME (min)": "TIME"})
    result = whereoff.diagnose_species(
        bare, None, folder / "model.toml", quick=True, units={"TIME": "min"}
    )
    assert result.fit.estimates["value"][0] == pytest.approx(0.404, rel=0.003)


def test_one_relative_error_among_absolute_ones():
    estimates = table("SPECIES,ESTIMATE,SE;rat,3,10%;dog,2,0.24")
    found = whereoff.compare_estimates(estimates).results.estimates
    assert [one.se for one in found] == pytest.approx([0.3, 0.24])
